"""How much work a graph is, next to reading and copying its arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping

from tulle._jit.graph import Listing, Node, Ref, Spec
from tulle._reuse import direct

# Operations for each element, where that is not 1. Fingerprinting or copying one counts as 1.
_WEIGHTS = {
    **dict.fromkeys(["reshape", "transpose", "expand_dims", "squeeze", "detach"], 0),
    **dict.fromkeys(["exp", "expm1", "log", "log1p", "sigmoid", "tanh", "sin", "cos", "erf"], 2),
    **dict.fromkeys(["softmax", "softmax_backward", "pool_backward"], 4),
    **dict.fromkeys(["entry_softmax", "entry_softmax_backward"], 4),
    "pool": 2,
    **dict.fromkeys(["gelu", "power", "tan", "sinh", "cosh"], 8),
    **dict.fromkeys(["arcsin", "arccos", "arctan", "arctan2"], 8),
}

# No operation is quicker or slower than these. A time beyond them was spent on something else,
# such as compiling the kernel or waiting for a core.
_LEAST_SECONDS = 0.02e-9
_MOST_SECONDS = 0.6e-9


def _elements(spec: Spec) -> int:
    return spec.entries if spec.kind == "matrix" else math.prod(spec.shape)


def _convolution(name: str, operands: list[Spec], result: Spec) -> int:
    """Forward and backward, each output of the forward pass meets each weight of one filter."""
    outputs, filters = {
        "convolution": (result, operands[1]),
        "convolution_backward_data": (operands[0], operands[1]),
        "convolution_backward_filter": (operands[1], result),
    }[name]
    return 2 * _elements(outputs) * math.prod(filters.shape[1:])


def _operations(node: Node, operands: list[Spec], result: Spec) -> int:
    if node.operator.startswith("convolution"):
        return _convolution(node.operator, operands, result)
    if node.operator.startswith("sparse_convolution"):
        return 2 * operands[0].entries * _elements(result) // max(result.shape[1], 1)
    if node.operator in ("sddmm", "entry_dots", "weighted_neighbours", "attention"):
        # Each entry meets one row of k and, in attention, one of v.
        return 2 * operands[0].entries * sum(math.prod(x.shape[1:]) for x in operands[2:4])
    if node.operator.startswith("lstm"):
        products = 1 if node.operator == "lstm" else 3
        return 2 * products * math.prod(operands[0].shape[:2]) * sum(map(_elements, operands[1:3]))
    if "matmul" not in node.operator:
        return _WEIGHTS.get(node.operator, 1) * max(map(_elements, [result, *operands]))
    matrix = next((spec for spec in operands if spec.kind == "matrix"), None)
    if matrix is None:
        return 2 * _elements(result) * operands[0].shape[-1]
    dense = next(spec for spec in operands if spec is not matrix)
    # The operand and the result have one row of the width for each column and row of the matrix.
    width = (_elements(dense) + _elements(result)) // max(sum(matrix.shape), 1)
    return 2 * matrix.entries * width


def operations(graph: Listing, specs: Mapping[Ref, Spec]) -> int:
    return sum(
        _operations(node, [specs[operand] for operand in node.operands], specs[position, 0])
        for position, node in enumerate(graph.nodes)
    )


def operations_to_save(graph: Listing) -> int:
    """0 for a graph that bypasses the cache. A matrix is read only once, so it does not count."""
    specs = direct.specs_of(graph)
    results = [specs[output] for output in graph.outputs]
    if any(result.kind != "array" for result in results):
        return 0
    work = operations(graph, specs)
    passed = sum(_elements(spec) for spec in [*graph.inputs, *results] if spec.kind == "array")
    return work if work > passed else 0


def plausible_seconds(measured: float, work: int) -> float:
    return min(max(measured, work * _LEAST_SECONDS), work * _MOST_SECONDS)
