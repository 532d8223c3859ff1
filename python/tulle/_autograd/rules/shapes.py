"""Operators that move elements."""

from __future__ import annotations

from typing import Any

from tulle import ops
from tulle._autograd.table import Step, define
from tulle._jit.trace import apply, current


def sliced(x: Any, axis: int, part: slice) -> Any:
    return x[(slice(None),) * axis + (part,)]


def flipped(x: Any, axis: int) -> Any:
    return sliced(x, axis, slice(None, None, -1))


def padded(x: Any, axis: int, before: int, after: int, fill: int = 0) -> Any:
    widths = tuple((before, after) if i == axis else (0, 0) for i in range(x.ndim))
    return ops.pad(x, widths, constant_values=fill)


def _transpose(s: Step) -> Any:
    axes = s.attributes["axes"]
    return ops.transpose(s.dy, [axes.index(axis) for axis in range(len(axes))])


def _concatenate(s: Step) -> Any:
    axis = s.attributes["axis"]
    start = sum(x.shape[axis] for x in s.operands[: s.position])
    return sliced(s.dy, axis, slice(start, start + s.x.shape[axis]))


def _placed(dy: Any, axis: int, places: range, length: int) -> Any:
    """An axis of zeros that has the elements of `dy` at `places`."""
    if not places:
        return padded(dy, axis, 0, length)
    if places.step < 0:
        dy, places = flipped(dy, axis), places[::-1]
    if places.step > 1 and len(places) > 1:
        spaced = padded(ops.expand_dims(dy, axis + 1), axis + 1, 0, places.step - 1)
        shape = (*dy.shape[:axis], len(places) * places.step, *dy.shape[axis + 1 :])
        dy = sliced(ops.reshape(spaced, shape), axis, slice(1 - places.step))
    return padded(dy, axis, places[0], length - 1 - places[-1])


def _slice(s: Step) -> Any:
    dy = s.dy
    for axis, (length, part) in enumerate(zip(s.x.shape, s.attributes["slices"], strict=True)):
        if (places := range(length)[slice(*part)]) != range(length):
            dy = _placed(dy, axis, places, length)
    return dy


def _take(s: Step) -> Any:
    if (axis := s.attributes["axis"]) is None:
        return ops.reshape(ops.take_backward(s.dy, s.other, s.x.size), s.x.shape)
    return ops.take_backward(s.dy, s.other, s.x.shape[axis], axis)


def _pad_value(s: Step) -> Any:
    data, *values = s.operands
    marks = [
        current().add_number(i == s.position, "int8", "pad") for i in range(1, len(values) + 1)
    ]
    filled = apply("pad", ops.zeros_like(data, "int8"), *marks, **s.attributes)
    return ops.where(filled, s.dy, 0)


define("detach", None)
define("full_like", None)
define("broadcast_to", lambda s: s.dy)
define("reshape", lambda s: ops.reshape(s.dy, s.x.shape))
define("squeeze", lambda s: ops.expand_dims(s.dy, s.attributes["axis"]))
define("expand_dims", lambda s: ops.squeeze(s.dy, s.attributes["axes"]))
define("transpose", _transpose)
define("concatenate", _concatenate)
define("slice", _slice)
define("take", _take, None)
define("add_rows_at", lambda s: ops.take(s.dy, s.other, 0), None)
define("pad", lambda s: apply("pad_backward", s.dy, **s.attributes), _pad_value)
define("pad_backward", lambda s: ops.pad(s.dy, s.attributes["widths"], s.attributes["mode"]))
