"""A graph as one step of PyTorch's autograd."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import torch

from tulle import _arrays as arrays
from tulle._jit.graph import Graph
from tulle._jit.operands import leader
from tulle._jit.run import Where, choose, run, run_dense, run_detached
from tulle._matrix.live import LiveMatrix, View
from tulle._matrix.matrix import SparseMatrix

# An input or an output of the forward graph or that output's gradient, by position; or a number.
Source = tuple[Literal["input", "output", "gradient", "number"], Any]

_CONSTANTS = (int, float, SparseMatrix)


class Backward(NamedTuple):
    """`graph` computes again what it needs of the forward values, other than the outputs."""

    graph: Graph
    # What each of its inputs is.
    sources: tuple[Source, ...]
    # For each of its outputs, the forward input whose gradient that is.
    targets: tuple[int, ...]
    # The forward outputs that vary with the inputs in question.
    varying: tuple[int, ...]


@functools.lru_cache(maxsize=1024)
def backward_of(
    graph: Graph, wanted: tuple[int, ...], seeded: tuple[int, ...] | None = None
) -> Backward:
    """For the inputs `wanted`, from the gradients of the outputs `seeded`, by default all."""
    return Backward(*graph.backward(wanted, seeded))


def _picker(positions: list[int]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    """An `itemgetter` that gives a tuple for any number of positions."""
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return operator.itemgetter(
        slice(positions[0], positions[0] + 1 or None) if positions else slice(0)
    )


class _Step:
    """A graph, with what autograd needs of it when the inputs `wanted` require gradients."""

    def __init__(self, graph: Graph, wanted: tuple[int, ...]) -> None:
        self.dense, self.is_sparse, self.wanted = graph.densely(), any(graph.patterns), wanted
        self.backward = backward = backward_of(self.dense, wanted)
        inputs, outputs = graph.inputs, range(len(graph.outputs))
        # The inputs that are no arrays.
        self.constants = [i for i, spec in enumerate(inputs) if spec.kind != "array"]
        # The arrays that the backward pass reads. An output counts from the end.
        self.saved = [
            which if kind == "input" else which - len(outputs)
            for kind, which in backward.sources
            if kind == "output" or (kind == "input" and which not in self.constants)
        ]
        self.pick_saved, self.pick_constants = _picker(self.saved), _picker(self.constants)
        # The outputs that have no gradient.
        self.fixed = [i for i in outputs if i not in backward.varying]


_step_of = functools.lru_cache(maxsize=1024)(_Step)


class Call:
    """Runs a graph as `densely` gives it, on tensors, matrices and numbers.

    It serves for any operands that are like the first, in the same mode and for the same target.
    """

    __slots__ = ("devices", "graph", "leader", "place", "step", "visibly")

    def __init__(self, graph: Graph, operands: list[Any], where: Where = None) -> None:
        # For a graph of one output: its backward pass in PyTorch's operators, which takes the
        # saved inputs by position and the output's gradient, and gives those of the inputs.
        self.visibly: Callable[[Call, dict[int, Any], Any], list[Any]] | None = None
        self.place, model = choose(operands, where), leader(operands)
        # Those of the inputs that require a gradient.
        self.devices: dict[int, Any] = {}
        for position, operand in enumerate(operands):
            if operand is model:
                self.leader = position
            if isinstance(operand, torch.Tensor) and operand.requires_grad:
                self.devices[position] = operand.device
        is_recorded = self.devices and torch.is_grad_enabled()
        self.step = _step_of(graph, (*self.devices,)) if is_recorded else None
        self.graph = graph.densely() if self.step is None else self.step.dense

    def bound(self, *first: Any) -> Callable[..., Sequence[Any]]:
        """A function of the operands after `first`, which gives the outputs."""
        return functools.partial(
            _unrecorded if self.step is None else TulleFunction.apply, self, *first
        )


def _unrecorded(call: Call, *operands: Any) -> Sequence[Any]:
    return run_dense(call.graph, [*operands], call.place, operands[call.leader])


def _is_watched(gradient: Any) -> bool:
    """Whether a tracer or `vmap` takes part in this backward pass, or may in the next one."""
    return bool(
        torch.is_grad_enabled()
        or torch._C._len_torch_dispatch_stack()
        or not torch._C._has_storage(gradient)
    )


class TulleFunction(torch.autograd.Function):  # type: ignore[misc]
    """Its backward pass is a graph like any other, and so has a gradient in turn."""

    @staticmethod
    def forward(ctx: Any, call: Any, *operands: Any) -> tuple[Any, ...]:
        step = call.step
        results = (*run_dense(call.graph, [*operands], call.place, operands[call.leader]),)
        # All that `save_for_backward` and `set_materialize_grads` do, without the two calls.
        ctx.to_save, ctx.materialize_grads = step.pick_saved(operands + results), False
        ctx.call = call, step.pick_constants(operands)
        if step.fixed:
            ctx.mark_non_differentiable(*[results[i] for i in step.fixed])
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        call, constants = ctx.call
        step = call.step
        backward = step.backward
        seeded = tuple([i for i in backward.varying if gradients[i] is not None])
        if seeded != backward.varying:
            backward = backward_of(call.graph, step.wanted, seeded)
        known = dict(
            zip(step.saved + step.constants, (*ctx.saved_tensors, *constants), strict=True)
        )
        if call.visibly is not None and seeded and _is_watched(gradients[0]):
            return None, *call.visibly(call, known, gradients[0])

        def fetch(kind: str, which: Any) -> Any:
            if kind == "gradient":
                return arrays.differentiable(gradients[which], "a gradient")
            if kind == "number":
                return which
            return known[which if kind == "input" else which - len(gradients)]

        found: list[Any] = [None] * len(ctx.needs_input_grad)
        if backward.targets:
            runner = run if torch.is_grad_enabled() else run_detached
            results = runner(backward.graph, [fetch(*x) for x in backward.sources], call.place)
            for position, result in zip(backward.targets, results, strict=True):
                found[1 + position] = result.to(call.devices[position])
        return tuple(found)


def as_tensor(array: Any) -> Any:
    """Another library's array is copied, because autograd could not see it change."""
    if isinstance(array, torch.Tensor):
        return array
    view = arrays.view(array, "an operand")
    return torch.from_dlpack(view.copyto(view.ctx))


def _matrix(pattern: tuple[int, bool, bool], operands: Sequence[Any], values: Any) -> SparseMatrix:
    position, is_turned, sheds_zeros = pattern
    tensor = as_tensor(values)
    if tensor.is_floating_point():
        return LiveMatrix(operands[position], tensor, View(is_turned=is_turned), ())
    result: SparseMatrix = operands[position].with_values(tensor)
    if sheds_zeros and type(result) is SparseMatrix:
        result = result._wrap(result._native.without_zeros())
    return result.T if is_turned else result


def sparse_results(results: Sequence[Any], graph: Graph, operands: Sequence[Any]) -> list[Any]:
    """The outputs of a graph, from those that it gives `densely`."""
    return [
        result if pattern is None else _matrix(pattern, operands, result)
        for result, pattern in zip(results, graph.patterns, strict=True)
    ]


def run_recorded(graph: Graph, operands: list[Any], where: Where) -> list[Any]:
    """As `run`, where an operand requires a gradient. Sparse results hold their tensors."""
    if not torch.is_grad_enabled():
        return sparse_results(run_detached(graph.densely(), operands, where), graph, operands)
    tensors = [x if isinstance(x, _CONSTANTS) else as_tensor(x) for x in operands]
    call = Call(graph, tensors, where)
    results = TulleFunction.apply(call, *tensors)
    is_sparse = call.step is not None and call.step.is_sparse
    return sparse_results(results, graph, operands) if is_sparse else [*results]
