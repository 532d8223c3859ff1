"""Converters of the operators that measure, make and move elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tulle import error, ops
from tulle.onnx._nodes import Node
from tulle.onnx._sizes import (
    Length,
    Size,
    apply,
    arange,
    exactly,
    example,
    from_lengths,
    recording,
    shape_of,
)
from tulle.onnx._table import converts
from tulle.ops import _axes

# No axis is this long, so a bound beyond it stands for the end.
_ENDLESS = 1 << 40


def _product(lengths: Sequence[Any]) -> Any:
    return math.prod(lengths)


def unreshaped(x: Any) -> Any:
    """What `x` is a reshape of, or else `x`."""
    return recording().reshaped.get(getattr(x, "_ref", None), x)  # type: ignore[arg-type]


def have_lengths(lengths: Sequence[Length], model: Sequence[Length]) -> bool:
    """Whether `lengths` are those of `model`, on which the graph then relies."""
    return list(map(example, lengths)) == list(map(example, model)) and lengths == model


def reshaped(x: Any, shape: Sequence[Length]) -> Any:
    """A plain -1 stands for what is left.

    Exporters merge axes for one operator, and then split them again. Where the operator can work
    on the source instead, such a pair cancels here, and no kernel divides by a free length.
    """
    source = unreshaped(recording().lift(x, "reshape"))
    lengths = [-1 if example(n) == -1 and n == -1 else exactly(n) for n in shape]
    result = apply("reshape", [source], shape=lengths)
    if result.shape == source.shape:
        recording().equal += zip(shape_of(result), shape_of(source), strict=True)
        return source
    recording().reshaped[result._ref] = source
    return result


def sliced(x: Any, bounds: Mapping[int, tuple[Length | None, Length | None, int]]) -> Any:
    """With Python's start, stop and step on some axes."""
    slices: list[Any] = [(None, None, None)] * x.ndim
    for axis, (start, stop, step) in bounds.items():
        slices[_axes.one(axis, x.ndim, "an axis")] = (
            exactly((0 if step > 0 else -1) if start is None else start),
            None if stop is None else exactly(stop),
            step,
        )
    return apply("slice", [x], slices=slices) if bounds else x


def _along(values: Any, axis: int, rank: int) -> Any:
    """A vector, shaped to broadcast along an axis."""
    return ops.expand_dims(values, [d for d in range(rank) if d != axis])


@converts("Shape")
def _shape(x: Any, start: int = 0, end: int | None = None) -> Any:
    return from_lengths(shape_of(x)[start:end])


@converts("Size")
def _size(x: Any) -> Any:
    return from_lengths(_product(shape_of(x)))


@converts("Reshape", known=(1,))
def _reshape(x: Any, shape: list[Length], allowzero: int = 0) -> Any:
    own = shape_of(x)
    copies = [not allowzero and example(n) == 0 and n == 0 for n in shape]
    return reshaped(x, [own[axis] if copies[axis] else n for axis, n in enumerate(shape)])


@converts("Flatten")
def flatten(x: Any, axis: int = 1) -> Any:
    shape = shape_of(x)
    return reshaped(x, [_product(shape[:axis]), _product(shape[axis:])])


@converts("Transpose")
def _transpose(x: Any, perm: Sequence[int] | None = None) -> Any:
    source = unreshaped(x)
    swaps_last = perm is not None and list(perm) == [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]
    shape = shape_of(x)
    if swaps_last and source is not x and have_lengths(shape[-2:], shape_of(source)[-2:]):
        return reshaped(ops.swapaxes(source, -1, -2), [*shape[:-2], shape[-1], shape[-2]])
    return ops.transpose(x, perm)


@converts("Squeeze", known=(1,))
def _squeeze(x: Any, axes: list[int] | None = None) -> Any:
    if axes is None:
        axes = [axis for axis, length in enumerate(shape_of(x)) if length == 1]
    return ops.squeeze(x, list(map(int, np.ravel(axes))))


@converts("Unsqueeze", known=(1,))
def _unsqueeze(x: Any, axes: list[int]) -> Any:
    return ops.expand_dims(x, list(map(int, np.ravel(axes))))


@converts("Expand", known=(1,))
def _expand(x: Any, shape: list[Length]) -> Any:
    pairs = itertools.zip_longest(reversed(shape_of(x)), reversed(shape), fillvalue=1)
    lengths = [exactly(own if example(n) == 1 and n == 1 else n) for own, n in pairs]
    return apply("broadcast_to", [x], shape=lengths[::-1])


@converts("ConstantOfShape", known=(0,))
def _constant_of_shape(shape: list[Length], value: Any = None) -> Any:
    return _expand(np.float32(0) if value is None else value.reshape(())[()], shape)


@converts("Tile", known=(1,))
def _tile(x: Any, repeats: list[Length]) -> Any:
    pairs = list(zip(repeats, shape_of(x), strict=True))
    spread = _expand(ops.expand_dims(x, list(range(0, 2 * x.ndim, 2))), [*itertools.chain(*pairs)])
    return reshaped(spread, [count * length for count, length in pairs])


@converts("Range", known=(0, 1, 2))
def _range(start: Any, limit: Any, delta: Any, stash_type: int = 1) -> Any:
    """Where all three are plain numbers, it has been folded."""
    if (step := int(delta)) == 0:
        raise error.ValueError("delta must not be 0")
    span = max(limit - start if step > 0 else start - limit, 0)
    return arange(span if abs(step) == 1 else (span + abs(step) - 1) // abs(step), start, step)


@converts("Concat")
def _concatenate(*parts: Any, axis: int) -> Any:
    filled = [part for part in parts if part.shape[axis] != 0]
    return filled[0] if len(filled) == 1 else ops.concatenate(filled or parts, axis)


@converts("Slice", known=(1, 2, 3, 4))
def _slice(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    along = range(len(starts)) if axes is None else axes
    bounds = {}
    for axis, start, end, step in zip(along, starts, ends, steps or [1] * len(starts), strict=True):
        stride, length = int(step), shape_of(x)[int(axis)]
        if stride < 0 and example(start) < 0 and start + length < 0:
            start = 0  # Python would take nothing.
        is_open = not isinstance(end, Size) and end * (1 if stride > 0 else -1) > _ENDLESS
        bounds[int(axis)] = (start, None if is_open else end, stride)
    return sliced(x, bounds)


@converts("Split", known=(1,), outputs=1 << 30)
def _split(x: Any, split: Any = None, *, node: Node, axis: int = 0, num_outputs: int = 0) -> Any:
    length, count = shape_of(x)[axis], len(node.outputs)
    if not split:
        most = (length + count - 1) // count
        split = [most] * (count - 1) + [length - most * (count - 1)]
    ends = list(itertools.accumulate(split, initial=0))
    if len(split) != count or min(map(example, split)) < 0 or ends[-1] != length:
        raise error.ValueError(f"an axis of length {length} cannot be split into {split}")
    return [sliced(x, {axis: (*pair, 1)}) for pair in itertools.pairwise(ends)]


@converts("Gather")
def _gather(x: Any, indices: Any, axis: int = 0) -> Any:
    if not isinstance(indices, np.generic):
        return ops.take(x, indices, axis)
    index, length = int(indices), shape_of(x)[axis]
    if not -length <= index < length:
        raise error.ValueError(f"the index {index} is outside an axis of length {length}")
    return ops.squeeze(sliced(x, {axis: (index, index + 1 or None, 1)}), axis)


@converts("GatherElements")
def _gather_elements(x: Any, indices: Any, axis: int = 0) -> Any:
    places = [_along(arange(n), d, x.ndim) for d, n in enumerate(shape_of(indices))]
    places[axis] = indices
    return apply("gather", [x, *places])


@converts("GatherND")
def _gather_nd(x: Any, indices: Any, batch_dims: int = 0) -> Any:
    *outer, depth = shape_of(indices)
    places = [_along(arange(outer[d]), d, len(outer)) for d in range(batch_dims)]
    places += [_gather(indices, np.int64(i), -1) for i in range(depth)]
    return apply("gather", [x, *places])


@converts("Trilu")
def _triangle(x: Any, k: Any = None, upper: int = 1) -> Any:
    rows, columns = shape_of(x)[-2:]
    above = arange(columns) - ops.expand_dims(arange(rows), 1)
    is_kept = (ops.greater_equal if upper else ops.less_equal)(above, 0 if k is None else k)
    return ops.where(is_kept, x, x.dtype.type(0))


@converts("Pad", known=(1, 3), accepts={"mode": ("constant", "edge", "reflect").__contains__})
def _pad(x: Any, pads: Any, value: Any = None, axes: Any = None, mode: str = "constant") -> Any:
    along = range(x.ndim) if axes is None else axes
    numbers = list(map(int, pads))
    widths, cuts = [(0, 0)] * x.ndim, {}
    for axis, before, after in zip(
        along, numbers[: len(along)], numbers[len(along) :], strict=True
    ):
        widths[axis] = (max(before, 0), max(after, 0))
        if min(before, after) < 0:
            cuts[axis] = (max(-before, 0), min(after, 0) or None, 1)
    if not any(map(any, widths)):
        return sliced(x, cuts)
    if mode != "constant":
        return ops.pad(sliced(x, cuts), widths, mode)
    fill = 0 if value is None else reshaped(value, []) if np.ndim(value) else value
    return sliced(ops.pad(x, widths, constant_values=fill), cuts)
