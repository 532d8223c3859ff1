"""Reductions and scans. No rule divides by an element, so zeros need no care."""

from __future__ import annotations

import math
from typing import Any

from tulle import ops
from tulle._autograd.rules.shapes import flipped, padded, sliced
from tulle._autograd.table import Step, define


def _beside(s: Step, reduced: Any) -> Any:
    """Broadcasts against the operand."""
    return reduced if s.attributes["keepdims"] else ops.expand_dims(reduced, s.attributes["axis"])


def _count(s: Step) -> int:
    return math.prod(s.x.shape[axis] for axis in s.attributes["axis"])


def _working(x: Any) -> Any:
    """Half precision cannot hold a count."""
    return ops.astype(x, "float32") if x._spec.dtype.endswith("16") else x


def _repeated(s: Step, dy: Any) -> Any:
    """Unlike `broadcast_to`, this serves any lengths with the same code."""
    return ops.ones_like(s.x) * dy


def _variance(s: Step) -> Any:
    x = _working(s.x)
    distances = x - ops.mean(x, s.attributes["axis"], keepdims=True)
    return _beside(s, s.dy) * (2 * distances / max(_count(s) - s.attributes["ddof"], 0))


def _extreme(s: Step) -> Any:
    """Ties share the gradient."""
    is_chosen = (s.x == _beside(s, s.y)) | ops.isnan(s.x)
    dy = _working(_beside(s, s.dy))
    ties = ops.sum(is_chosen, s.attributes["axis"], keepdims=True)
    return ops.where(is_chosen, dy / ops.astype(ties, dy._spec.dtype), 0)


def _delayed(x: Any, axis: int, first: int) -> Any:
    return sliced(padded(x, axis, 1, 0, first), axis, slice(-1))


def _product_before(x: Any, axis: int) -> Any:
    return _delayed(ops.cumprod(x, axis), axis, 1)


def _product(s: Step) -> Any:
    x, gradient = s.x, _beside(s, s.dy)
    for axis in s.attributes["axis"]:
        after = flipped(_product_before(flipped(x, axis), axis), axis)
        gradient = gradient * _product_before(x, axis) * after
        x = ops.prod(x, axis, keepdims=True)
    return gradient


define("sum", lambda s: _repeated(s, _beside(s, s.dy)))
define("mean", lambda s: _repeated(s, _working(_beside(s, s.dy)) / _count(s)))
define("var", _variance)
define("min", _extreme)
define("max", _extreme)
define("prod", _product)
define("linalg.sum", lambda s: _repeated(s, s.dy))
define("linalg.dot", lambda s: s.dy * s.other)
define("linalg.nrm1", lambda s: s.dy * ops.sign(s.x))
define("linalg.nrm2", lambda s: ops.where(s.y == 0, 0, s.dy * (s.x / s.y)))


def _carried_back(s: Step, factors: Any) -> Any:
    """r[i] = dy[i] + factors[i + 1] * r[i + 1]."""
    axis = s.attributes["axis"]
    later = _delayed(flipped(factors, axis), axis, 0)
    return flipped(ops.cumsumprod(flipped(s.dy, axis), later, axis), axis)


def _cumsum(s: Step) -> Any:
    axis = s.attributes["axis"]
    return flipped(ops.cumsum(flipped(s.dy, axis), axis), axis)


def _running_extreme(s: Step) -> Any:
    """The latest of equal elements gets the gradient."""
    is_record = (s.x == s.y) | ops.isnan(s.x)
    return ops.where(is_record, _carried_back(s, ops.astype(~is_record, s.y._spec.dtype)), 0)


define("cumsum", _cumsum)
define("cumprod", lambda s: _carried_back(s, s.x) * _delayed(s.y, s.attributes["axis"], 1))
define("cummin", _running_extreme)
define("cummax", _running_extreme)
define(
    "cumsumprod",
    lambda s: _carried_back(s, s.other),
    lambda s: _carried_back(s, s.x) * _delayed(s.y, s.attributes["axis"], 0),
)
