"""A graph as one step of PyTorch's autograd."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch

from tulle import _arrays as arrays
from tulle._jit.graph import Graph
from tulle._jit.run import Place, run
from tulle._matrix.live import LiveMatrix, View
from tulle._matrix.matrix import SparseMatrix

# An input or an output of the forward graph or that output's gradient, by position; or a number.
Source = tuple[Literal["input", "output", "gradient", "number"], Any]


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


class _Call(NamedTuple):
    """`graph` has dense outputs. `backward` is for the inputs `wanted`, from all the outputs."""

    graph: Graph
    place: Place
    wanted: tuple[int, ...]
    backward: Backward


class TulleFunction(torch.autograd.Function):  # type: ignore[misc]
    """Its backward pass is a graph like any other, and so has a gradient in turn."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *operands: Any) -> tuple[Any, ...]:
        results = run(call.graph, list(map(arrays.detached, operands)), call.place)
        known = {"input": operands, "output": results}
        read = {(kind, i): known[kind][i] for kind, i in call.backward.sources if kind in known}
        saved = {source: x for source, x in read.items() if isinstance(x, torch.Tensor)}
        ctx.save_for_backward(*saved.values())
        ctx.call, ctx.saved_sources = call, tuple(saved)
        ctx.others = [None if isinstance(x, torch.Tensor) else x for x in operands]
        ctx.devices = {i: operands[i].device for i in call.wanted}
        ctx.set_materialize_grads(False)
        varying = call.backward.varying
        if len(varying) < len(results):
            ctx.mark_non_differentiable(*(x for i, x in enumerate(results) if i not in varying))
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        graph, place, wanted, backward = ctx.call
        seeded = tuple([i for i in backward.varying if gradients[i] is not None])
        if seeded != backward.varying:
            backward = backward_of(graph, wanted, seeded)
        saved = dict(zip(ctx.saved_sources, ctx.saved_tensors, strict=True))

        def fetch(kind: str, which: Any) -> Any:
            if kind == "gradient":
                return arrays.differentiable(gradients[which], "a gradient")
            if kind == "number":
                return which
            return saved[kind, which] if (kind, which) in saved else ctx.others[which]

        found: list[Any] = [None] * len(ctx.others)
        if backward.targets:
            results = run(backward.graph, [fetch(*x) for x in backward.sources], place)
            for position, result in zip(backward.targets, results, strict=True):
                found[position] = result.to(ctx.devices[position])
        return None, *found


class PlainProduct(torch.autograd.Function):  # type: ignore[misc]
    """A lone product with constant values. On a small graph, tracing it would take the longest."""

    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, on_right: bool, dense: Any) -> Any:
        ctx.matrix, ctx.on_right = matrix, on_right
        return matrix._multiply_now(on_right, dense)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        return None, None, ctx.matrix.T._multiply(ctx.on_right, gradient)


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


def _record(graph: Graph, operands: Sequence[Any], place: Place) -> Sequence[Any]:
    tensors = [x if isinstance(x, (int, float, SparseMatrix)) else as_tensor(x) for x in operands]
    wanted = tuple([i for i, x in enumerate(tensors) if arrays.requires_gradient(x)])
    call = _Call(graph, place, wanted, backward_of(graph, wanted))
    results: Sequence[Any] = TulleFunction.apply(call, *tensors)
    return results


def run_recorded(graph: Graph, operands: Sequence[Any], place: Place) -> list[Any]:
    """As `run`, where an operand requires a gradient. Sparse results hold their tensors."""
    dense = graph.densely()
    if torch.is_grad_enabled():
        results = _record(dense, operands, place)
    else:
        results = run(dense, list(map(arrays.detached, operands)), place)
    return sparse_results(results, graph, operands)
