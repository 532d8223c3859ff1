"""Dot products at a matrix's entries, softmax over them, and attention.

Values for the entries are [entries] or [entries, heads]. Nothing else grows with the entries.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from tulle import ops
from tulle._autograd.rules.sparse import values
from tulle._autograd.table import Step, define
from tulle._jit import dtypes
from tulle._jit.trace import apply
from tulle.ops._attention import entry_dots, weighted_neighbours


def _wide(s: Step, x: Any) -> Any:
    """In the type that the operator worked in."""
    dtype = dtypes.common(s.y._spec.dtype, "float32")
    return x if x._spec.dtype == dtype else ops.astype(x, dtype)


def _factor(s: Step, weights: Any) -> Any:
    """That of q or of k, which follow the matrix, given that of their dot products."""
    matrix, q, k = s.operands[:3]
    other, axis = (k, 1) if s.position == 1 else (q, 0)
    return weighted_neighbours(matrix, weights, _wide(s, other), axis)


def _dots(s: Step) -> Any:
    matrix, q, k = s.operands[:3]
    return entry_dots(matrix, _wide(s, q), _wide(s, k))


define("entry_dots", None, lambda s: _factor(s, s.dy))
define(
    "sddmm",
    lambda s: s.dy * _dots(s),
    lambda s: _factor(s, s.dy * _wide(s, values(s.operands[0]))),
)


def _weights(s: Step) -> Any:
    matrix, _, x = s.operands
    factors = (s.dy, x) if s.attributes["axis"] else (x, s.dy)
    return entry_dots(matrix, *factors)


def _neighbours(s: Step) -> Any:
    matrix, weights, _ = s.operands
    return weighted_neighbours(matrix, weights, s.dy, int(not s.attributes["axis"]))


define("weighted_neighbours", None, _weights, _neighbours)


def _softmax_backward(s: Step, y: Any, dy: Any) -> Any:
    return apply("entry_softmax_backward", s.operands[0], y, dy, **s.attributes)


def _line_totals(s: Step, x: Any) -> Any:
    """For each entry, the sum over its line: what log_softmax_backward subtracts where y is 0."""
    attributes = {**s.attributes, "algorithm": "log"}
    return x - apply("entry_softmax_backward", s.operands[0], ops.zeros_like(x), x, **attributes)


def _softmax_backward_y(s: Step) -> Any:
    _, y, dy = s.operands
    if s.attributes["algorithm"] == "log":
        return -s.dy * ops.exp(y) * _line_totals(s, dy)
    return s.dy * (dy - _line_totals(s, y * dy)) - dy * _line_totals(s, s.dy * y)


def _softmax_backward_dy(s: Step) -> Any:
    y = s.operands[1]
    if s.attributes["algorithm"] == "log":
        return s.dy - _line_totals(s, s.dy * ops.exp(y))
    return _softmax_backward(s, y, s.dy)


define("entry_softmax", None, lambda s: _softmax_backward(s, s.y, s.dy))
define("entry_softmax_backward", None, _softmax_backward_y, _softmax_backward_dy)


class _Scores(NamedTuple):
    """The steps of attention, computed again. A score is the product of the first three."""

    stored: Any
    dots: Any
    scale: Any
    weights: Any
    gradient: Any


def _scores(s: Step) -> _Scores:
    matrix, _, _, v, scale = s.operands
    stored, dots, scale = _wide(s, values(matrix)), _dots(s), _wide(s, scale)
    if dots.ndim == 2:
        stored = ops.expand_dims(stored, 1)
    along_rows = {"axis": 1, "algorithm": "accurate"}
    weights = apply("entry_softmax", matrix, stored * dots * scale, **along_rows)
    incoming = entry_dots(matrix, _wide(s, s.dy), _wide(s, v))
    gradient = apply("entry_softmax_backward", matrix, weights, incoming, **along_rows)
    return _Scores(stored, dots, scale, weights, gradient)


def _attention_values(s: Step) -> Any:
    scores = _scores(s)
    terms = scores.gradient * scores.dots * scores.scale
    return terms if terms.ndim == 1 else ops.sum(terms, 1)


def _attention_factor(s: Step) -> Any:
    scores = _scores(s)
    return _factor(s, scores.gradient * scores.stored * scores.scale)


def _attention_v(s: Step) -> Any:
    return weighted_neighbours(s.operands[0], _scores(s).weights, _wide(s, s.dy), 0)


def _attention_scale(s: Step) -> Any:
    scores = _scores(s)
    return scores.gradient * scores.stored * scores.dots


define(
    "attention",
    _attention_values,
    _attention_factor,
    _attention_factor,
    _attention_v,
    _attention_scale,
)
