"""Follows the nodes of a model, and records them as one graph."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tulle import error
from tulle._jit.traced import Traced
from tulle.onnx import _size_arithmetic, _sizes
from tulle.onnx._nodes import Node
from tulle.onnx._table import CONVERTERS
from tulle.onnx._weights import Weight


def operand(value: Any) -> Any:
    """A known value as `tulle.ops` takes it. A scalar goes into the code, and not into memory."""
    if _sizes.has_sizes(value):
        return _sizes.traced(value)
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


def _known(value: Any) -> Any:
    if isinstance(value, Traced):
        raise error.ValueError("it needs to know an operand that depends on the model's inputs")
    return None if value is None else value.tolist()


def _results(node: Node, given: list[Any], is_needed: bool, weights: Mapping[str, Weight]) -> Any:
    converter = CONVERTERS.get(node.operator)
    if node.operator == "CastLike":  # Only the type of its second operand counts.
        given[1] = np.zeros((), np.int64 if _sizes.has_sizes(given[1]) else given[1].dtype)
    is_known = not any(isinstance(x, Traced) for x in given)
    is_known &= all(x is not None for name, x in zip(node.inputs, given, strict=True) if name)
    if is_known and node.operator not in ("Shape", "Size"):
        has_sizes = any(map(_sizes.has_sizes, given))
        if has_sizes and (found := _size_arithmetic.computed(node, given)) is not None:
            return found
        if is_needed or not (has_sizes or (converter and not converter.folds)):
            return node.folded(list(map(_size_arithmetic.as_numbers, given)))
    if converter is None:
        raise error.ValueError("this operator is not supported")
    operands = [
        weights[name]
        if position in converter.weights and name in weights
        else (_known if position in converter.known else operand)(value)
        for position, (name, value) in enumerate(zip(node.inputs, given, strict=True))
    ]
    extra = {"node": node} if "node" in converter.parameters else {}
    results = converter.record(*operands, **node.attributes, **extra)
    return results if isinstance(results, (list, tuple)) else [results]


def follow(
    nodes: Sequence[Node],
    values: dict[str, Any],
    needed: Collection[str],
    weights: Mapping[str, Weight],
) -> None:
    """Adds the results of the nodes to `values`. Those that are `needed` are worked out at once."""
    for node in nodes:
        given = [values.get(name) for name in node.inputs]
        try:
            results = _results(node, given, any(x in needed for x in node.outputs), weights)
        except (ValueError, TypeError, LookupError, ArithmeticError) as cause:
            # Operands of the wrong shapes can stop a converter anywhere.
            raise (cause if str(cause).startswith("node ") else node.mistake(cause)) from None
        for name, result in zip(node.outputs, results, strict=False):
            if name:
                values[name] = np.asarray(result) if isinstance(result, np.generic) else result
