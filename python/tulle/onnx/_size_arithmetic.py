"""The nodes with which a model computes its shapes, on arrays that hold sizes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from tulle.onnx._nodes import Array, Node
from tulle.onnx._sizes import Length, example, from_lengths, has_sizes

_ON_FIRST = "Expand Flatten Gather Identity Reshape Slice Split Squeeze Tile Transpose Unsqueeze"
# For the operators that only move elements, the operands that those come from.
_MOVED = dict.fromkeys(_ON_FIRST.split(), slice(1)) | {"Concat": slice(None), "Where": slice(1, 3)}


def _quotient(a: Length, b: Length) -> Any:
    """It rounds towards zero."""
    if example(a) >= 0 and example(b) > 0:
        return a // b
    a, b = int(a), int(b)
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _quotient,
    "Mod": operator.mod,
    "Neg": operator.neg,
    "Abs": lambda a: max(a, -a),
    "Min": lambda *lengths: min(lengths),
    "Max": lambda *lengths: max(lengths),
}

_COMPARISONS: dict[str, Callable[..., Any]] = {
    "Equal": operator.eq,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
}


def _moved(node: Node, operands: list[Any]) -> list[Array]:
    """Applies the operator to the numbers of the elements."""
    elements: list[Length] = []
    for position in range(len(operands))[_MOVED[node.operator]]:
        array = operands[position]
        operands[position] = np.arange(array.size).reshape(array.shape) + len(elements)
        elements += array.ravel().tolist()
    table = np.array(elements, object)
    return [
        from_lengths(table[numbers]) for numbers in node.folded(list(map(as_numbers, operands)))
    ]


def _each(function: Callable[..., Any], operands: Sequence[Array]) -> Any:
    return np.frompyfunc(function, len(operands), 1)(*(x.astype(object) for x in operands))


def as_numbers(value: Any) -> Any:
    """The graph then holds only for the example's lengths."""
    return np.array(_each(int, [value]), np.int64) if has_sizes(value) else value


def computed(node: Node, operands: Sequence[Any]) -> list[Array] | None:
    """The results for arrays of which some hold sizes, or None if they are no sizes in turn."""
    name, first = node.operator, operands[0]
    if name in _MOVED:
        others = list(operands)
        del others[_MOVED[name]]
        return None if any(map(has_sizes, others)) else _moved(node, list(operands))
    if name == "Cast" and node.attributes["to"] == onnx.TensorProto.INT64:
        return [first]
    if name == "CastLike" and operands[1].dtype == np.int64:
        return [first]
    if name == "ReduceProd" and first.ndim == 1 and not node.attributes.get("noop_with_empty_axes"):
        product = functools.reduce(operator.mul, first)
        return [from_lengths([product] if node.attributes.get("keepdims", 1) else product)]
    if name not in _ARITHMETIC | _COMPARISONS or any(x.size > 8 for x in operands):
        return None
    if name in _COMPARISONS:
        return [np.array(_each(_COMPARISONS[name], operands), bool)]
    if name == "Mod" and any(example(n) < 1 for x in operands for n in x.flat):
        return None
    return [from_lengths(_each(_ARITHMETIC[name], operands))]
