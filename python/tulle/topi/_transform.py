"""Operators that move elements, as NumPy's do. A negative axis counts from the end."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from tulle import _core, _expect
from tulle._te import coerce
from tulle._te.coerce import ShapeLike, Size
from tulle.target import _chosen
from tulle.tensor import Tensor, _tensor, _tensors

Axes = int | Sequence[int] | None


def broadcast_to(data: Tensor, shape: ShapeLike) -> Tensor:
    """`data` repeated along new leading axes and along its axes of length 1."""
    lengths = coerce.shape(shape, "broadcast_to: shape")
    return Tensor(_core.broadcast_to(_tensor(data, "broadcast_to: data"), lengths))


def transpose(a: Tensor, axes: Axes = None) -> Tensor:
    """Axis d of the result is `axes[d]` of `a`. By default they are reversed."""
    return Tensor(_core.transpose(_tensor(a, "transpose: a"), _axes(axes, "transpose: axes")))


def reshape(a: Tensor, newshape: ShapeLike) -> Tensor:
    """The same elements in row-major order. One length may be -1, for what is left."""
    lengths = [coerce.size(*length) for length in _expect.each(newshape, "reshape: newshape")]
    return Tensor(_core.reshape(_tensor(a, "reshape: a"), lengths))


def expand_dims(a: Tensor, axis: int, num_newaxis: int = 1) -> Tensor:
    """Inserts axes of length 1."""
    place = _expect.integer(axis, "expand_dims: axis")
    count = _expect.integer(num_newaxis, "expand_dims: num_newaxis")
    return Tensor(_core.expand_dims(_tensor(a, "expand_dims: a"), place, count))


def squeeze(a: Tensor, axis: Axes = None) -> Tensor:
    """Removes axes of length 1; by default, all of them."""
    return Tensor(_core.squeeze(_tensor(a, "squeeze: a"), _axes(axis, "squeeze: axis")))


def concatenate(a_tuple: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Joins tensors along an axis that they have."""
    tensors = _tensors(a_tuple, "concatenate: a_tuple")
    return Tensor(_core.concatenate(tensors, _expect.integer(axis, "concatenate: axis")))


def strided_slice(
    a: Tensor,
    begin: Sequence[Size | None],
    end: Sequence[Size | None],
    strides: Sequence[int | None] | None = None,
) -> Tensor:
    """`a[begin[0]:end[0]:strides[0], ...]`. What is missing or None is open, as in Python."""
    slices = [
        _core.Slice(
            None if first is None else coerce.size(first, "strided_slice: begin"),
            None if last is None else coerce.size(last, "strided_slice: end"),
            1 if step is None else _expect.integer(step, "strided_slice: strides", bits=64),
        )
        for first, last, step in itertools.zip_longest(
            _expect.listed(begin),
            _expect.listed(end),
            [] if strides is None else _expect.listed(strides),
        )
    ]
    return Tensor(_core.strided_slice(_tensor(a, "strided_slice: a"), slices))


def sparse_to_dense(
    sparse_indices: Tensor, output_shape: ShapeLike, sparse_values: Tensor, default_value: float = 0
) -> Tensor:
    """`sparse_values` at `sparse_indices` [entries, rank], and `default_value` elsewhere.

    For a vector the indices may have rank 1 or 0, and values of rank 0 serve all entries. Of those
    at one place the last counts, and a coordinate out of range makes the call raise.
    """
    user = "sparse_to_dense"
    indices = _tensor(sparse_indices, f"{user}: sparse_indices")
    shape = coerce.shape(output_shape, f"{user}: output_shape")
    values = _tensor(sparse_values, f"{user}: sparse_values")
    fill = coerce.constant(default_value, sparse_values.dtype, f"{user}: default_value")
    return Tensor(_core.sparse_to_dense(indices, shape, values, fill, _chosen()._handle))


def take(a: Tensor, indices: Tensor, axis: int | None = None) -> Tensor:
    """The elements at `indices` along `axis`, or of the flattened `a`.

    A negative index counts from the end, and one out of range makes the call raise.
    """
    place = None if axis is None else _expect.integer(axis, "take: axis")
    return Tensor(_core.take(_tensor(a, "take: a"), _tensor(indices, "take: indices"), place))


def _axes(value: object, where: str) -> list[int] | None:
    if value is None:
        return None
    return [_expect.integer(*axis) for axis in _expect.each(value, where)]
