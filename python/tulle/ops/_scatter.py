"""The gradient of `take`."""

from __future__ import annotations

import math
from typing import Any

from tulle import _expect, error, topi
from tulle._jit import dtypes
from tulle._jit.graph import Spec
from tulle._jit.registry import register
from tulle._jit.trace import apply, traceable
from tulle._te import definitions, scalars
from tulle.ops import _axes, _elementwise, _shapes, _sparse
from tulle.tensor import Tensor


def _lengths(rows: Spec, indices: Spec, length: int) -> tuple[int, ...]:
    return (*rows.shape, length)


@register("add_rows_at", takes_indices=True, pins=_lengths)
def _define(rows: Tensor, indices: Tensor, length: int) -> Tensor:
    """`take` multiplies by a matrix with a single one in each row, and this by its transpose."""
    count = int(indices.shape[0])
    ones = definitions.compute((count,), lambda _: scalars.const(1, rows.dtype), "ones")
    offsets = definitions.compute((count + 1,), lambda i: i.astype(indices.dtype), "offsets")
    columns = definitions.compute((count,), indices, "indices")  # A failed check names it.
    data, sources, starts = topi.nn.sparse_transpose(ones, columns, offsets, length)
    return topi.sparse.spmm(data, sources, starts, rows)


@traceable
def take_backward(dy: Any, indices: Any, length: int, axis: int = 0) -> Any:
    """The gradient of the `x` of `take`, which has that `length` along `axis`.

    Each element sums `dy` over the places that it was taken to.
    """
    gradient, places = (_sparse.dense(x, "take_backward") for x in (dy, indices))
    if "int" not in places._spec.dtype:
        raise error.TypeError(f"take_backward: indices must be integers, not {places._spec.dtype}")
    count = _expect.count(length, "take_backward: length")
    shape, taken = gradient._spec.shape, places._spec.shape
    first = _axes.one(axis, max(len(shape) - len(taken), 0) + 1, "take_backward: axis")
    before, after = shape[:first], shape[first + len(taken) :]
    if shape != (*before, *taken, *after):
        raise error.ValueError(
            f"take_backward: dy must have the shape {taken} of indices from axis {first} on, "
            f"but has shape {shape}"
        )
    outer, inner = math.prod(before), math.prod(after)
    floating = _elementwise.astype(gradient, dtypes.floating(gradient._spec.dtype))
    blocks = _shapes.swapaxes(_shapes.reshape(floating, (outer, math.prod(taken), inner)), 0, 1)
    rows = _shapes.reshape(blocks, (math.prod(taken), outer * inner))
    flat = _elementwise.astype(_shapes.ravel(places), "int64")
    if not places._spec.dtype.startswith("u"):
        flat = _elementwise.where((flat < 0) & (flat >= -count), flat + count, flat)
    sums = _shapes.reshape(apply("add_rows_at", rows, flat, length=count), (count, outer, inner))
    return _shapes.reshape(_shapes.swapaxes(sums, 0, 1), (*before, count, *after))
