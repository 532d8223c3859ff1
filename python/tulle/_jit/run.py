"""Runs a graph. Every operator and every jit function comes through `run`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle import _core
from tulle._arrays import HOST
from tulle._jit import context, matrices
from tulle._jit.graph import INPUT, Graph
from tulle._jit.operands import (
    PLAIN,
    Order,
    compacted,
    device_of,
    empty_like,
    flattened,
    leader,
    moved,
)
from tulle._jit.place import Place, choose
from tulle._jit.plan import Plan, plan_for
from tulle._jit.registry import infer
from tulle._matrix.product import Options
from tulle.target import Target


def run(graph: Graph, operands: Sequence[Any], target: str | Target | None = None) -> list[Any]:
    """New arrays or matrices, one for each output.

    The operands are `readable` arrays, Python numbers and matrices, which fit the graph's inputs.
    """
    return run_at(graph, operands, choose(operands, target))


def run_at(graph: Graph, operands: Sequence[Any], place: Place) -> list[Any]:
    for operand in operands:
        if type(operand) not in PLAIN and arrays.requires_gradient(operand):
            from tulle._autograd.function import run_recorded  # That imports PyTorch.

            return run_recorded(graph, operands, place)
    return (context.interceptor.get() or execute)(graph, operands, place)


def arrange(graph: Graph, operands: Sequence[Any]) -> tuple[list[Any], tuple[Order, ...]]:
    """The numbers and the compact arrays among the operands, and the order of each operand."""
    arguments, orders = [], []
    for spec, operand in zip(graph.inputs, operands, strict=True):
        order = None
        if spec.kind == "array" and not (
            type(operand) is np.ndarray and operand.flags.c_contiguous
        ):
            operand, order = compacted(operand)
        if spec.kind != "matrix":
            arguments.append(operand)
        orders.append(order)
    return arguments, tuple(orders)


def execute(graph: Graph, operands: Sequence[Any], place: Place) -> list[Any]:
    model = leader(operands)
    if _is_bare_product(graph) and device_of(model) in (HOST, place.device):
        return [_multiply(graph, operands, place, model)]
    arguments, orders = arrange(graph, operands)
    plan = plan_for(graph, orders, place.target)
    results = [empty_like(model, spec) for spec in plan.outputs]
    if not plan.is_empty:
        is_there = model is None or type(model) is np.ndarray or device_of(model) == HOST
        launch = _launch if is_there and place.device is HOST else _launch_with_copies
        launch(plan, operands, place, arguments, results)
    if not any(plan.patterns):
        return results
    return [
        result if pattern is None else pattern.matrix(operands, result)
        for result, pattern in zip(results, plan.patterns, strict=True)
    ]


def _is_bare_product(graph: Graph) -> bool:
    """A matrix runs that by itself, on operands of any strides, and with the bits of `A @ x`."""
    nodes = graph.nodes
    is_product = len(nodes) == 1 and nodes[0].operator == "sparse_matmul"
    return is_product and len(nodes[0].operands) == 2 and graph.outputs == ((0, 0),)


def _multiply(graph: Graph, operands: Sequence[Any], place: Place, model: Any) -> Any:
    node = graph.nodes[0]
    positions = [position for source, position in node.operands if source == INPUT]
    (spec,) = infer(node.operator, tuple(graph.inputs[i] for i in positions), node.attributes)
    matrix, dense = (operands[i] for i in positions)
    if dense is not model and device_of(dense) != device_of(model):
        dense = moved(dense, device_of(model))
    attributes = dict(node.attributes)
    return matrices.placed(matrix, place)._multiply_now(
        attributes["on_right"], dense, empty_like(model, spec), options=Options.among(attributes)
    )


def _is_number(argument: object) -> bool:
    return isinstance(argument, (int, float))


def _launch(
    plan: Plan, operands: Sequence[Any], place: Place, arguments: list[Any], results: list[Any]
) -> None:
    if plan.is_flat:
        arguments = [x if _is_number(x) or not x.shape else flattened(x) for x in arguments]
        results = [flattened(x) if x.shape else x for x in results]
    parts = plan.parts(operands, place)
    for _, part in parts:
        arguments += part.operands
    plan.function(parts)(*arguments, *results)


def _launch_with_copies(
    plan: Plan, operands: Sequence[Any], place: Place, arguments: list[Any], results: list[Any]
) -> None:
    device = place.device
    arguments = [x if _is_number(x) else moved(x, device) for x in arguments]
    if device_of(results[0]) == device:
        return _launch(plan, operands, place, arguments, results)
    written = [_core.empty(spec.shape, spec.dtype, device) for spec in plan.outputs]
    _launch(plan, operands, place, arguments, written)
    for source, result in zip(written, results, strict=True):
        source.copyto(arrays.view(result, "a result"))
    return None
