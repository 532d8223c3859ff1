"""A graph as one step of PyTorch's autograd."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from tulle import _arrays as arrays
from tulle._autograd.backward import Backward, backward_of
from tulle._jit.definition import ResultPattern, survey
from tulle._jit.graph import Graph, Node
from tulle._jit.place import Place
from tulle._jit.run import run_at
from tulle._matrix.live import LiveMatrix, View
from tulle._matrix.matrix import SparseMatrix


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
        results = run_at(call.graph, list(map(arrays.detached, operands)), call.place)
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
            backward = backward_of(graph, ctx.others, wanted, seeded)
        saved = dict(zip(ctx.saved_sources, ctx.saved_tensors, strict=True))

        def fetch(kind: str, which: Any) -> Any:
            if kind == "gradient":
                return arrays.differentiable(gradients[which], "a gradient")
            if kind == "number":
                return which
            return saved[kind, which] if (kind, which) in saved else ctx.others[which]

        found: list[Any] = [None] * len(graph.inputs)
        if backward.targets:
            results = run_at(backward.graph, [fetch(*x) for x in backward.sources], place)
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


@functools.lru_cache(maxsize=1024)
def densely(graph: Graph) -> tuple[Graph, list[ResultPattern | None]]:
    """The graph that gives the values of each sparse output instead, and their patterns."""
    patterns, nodes, outputs = survey(graph).patterns, list(graph.nodes), list(graph.outputs)
    for position, pattern in enumerate(patterns):
        if pattern is not None:
            nodes.append(Node("values", (outputs[position],), ()))
            outputs[position] = (len(nodes) - 1, 0)
    return Graph(graph.inputs, tuple(nodes), tuple(outputs)), patterns


def _matrix(pattern: ResultPattern, operands: Sequence[Any], values: Any) -> SparseMatrix:
    tensor = as_tensor(values)
    if not tensor.is_floating_point():
        return pattern.matrix(operands, tensor)
    return LiveMatrix(operands[pattern.position], tensor, View(is_turned=pattern.transposed), ())


def sparse_results(
    results: Sequence[Any], patterns: Sequence[ResultPattern | None], operands: Sequence[Any]
) -> list[Any]:
    """The outputs of a graph, from those that it gives `densely`."""
    return [
        result if pattern is None else _matrix(pattern, operands, result)
        for result, pattern in zip(results, patterns, strict=True)
    ]


def _record(graph: Graph, operands: Sequence[Any], place: Place) -> Sequence[Any]:
    tensors = [
        as_tensor(x) if spec.kind == "array" else x
        for spec, x in zip(graph.inputs, operands, strict=True)
    ]
    wanted = tuple([i for i, x in enumerate(tensors) if arrays.requires_gradient(x)])
    call = _Call(graph, place, wanted, backward_of(graph, tensors, wanted))
    results: Sequence[Any] = TulleFunction.apply(call, *tensors)
    return results


def run_recorded(graph: Graph, operands: Sequence[Any], place: Place) -> list[Any]:
    """As `run_at`, where an operand requires a gradient. Sparse results hold their tensors."""
    dense, patterns = densely(graph)
    if torch.is_grad_enabled():
        results = _record(dense, operands, place)
    else:
        results = run_at(dense, list(map(arrays.detached, operands)), place)
    return sparse_results(results, patterns, operands)
