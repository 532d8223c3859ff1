"""Operators that move elements. Each gives a new array, never a view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tulle import _arrays as arrays
from tulle import _expect, error
from tulle._files.from_any import with_own_matrices
from tulle._jit.free_length import FreeLength
from tulle._jit.operands import is_array
from tulle._jit.trace import apply, current, traceable
from tulle._jit.traced import Traced, unsupported
from tulle._matrix.matrix import SparseMatrix
from tulle.ops import _axes, _selections
from tulle.ops._axes import Axes
from tulle.ops._sparse import dense

# The start, the stop and the step.
Slice = tuple[int | None, int | None, int | None]

_WHOLE = (None, None, None)


def _lengths(shape: Any, x: Traced, where: str) -> tuple[int | None, ...]:
    """None stands for the length that `x` has on that axis, so that the graph serves any."""
    lengths: list[int | None] = []
    for axis, given in enumerate(_expect.listed(shape)):
        is_free = isinstance(given, FreeLength)
        length = given.length if is_free else _expect.integer(given, where, bits=64)
        lengths.append(None if x._spec.shape[axis : axis + 1] == (length,) else length)
    return tuple(lengths)


def _view(name: str, x: Traced, **attributes: Any) -> Any:
    """The result of an operator that would give a view in NumPy."""
    result = apply(name, x, **attributes)
    result._memory = x._shared_memory()
    return result


@traceable
def reshape(x: Any, shape: Any) -> Any:
    """The same elements in row-major order. One length may be -1, for what is left."""
    operand = dense(x, "reshape")
    return _view("reshape", operand, shape=_lengths(shape, operand, "reshape: shape"))


@traceable
def ravel(x: Any) -> Any:
    """The elements on one axis, in row-major order."""
    return _view("reshape", dense(x, "ravel"), shape=(-1,))


@traceable
def broadcast_to(x: Any, shape: Any) -> Any:
    """`x` repeated along new leading axes and along its axes of length 1."""
    operand = dense(x, "broadcast_to")
    return _view("broadcast_to", operand, shape=_lengths(shape, operand, "broadcast_to: shape"))


@traceable
def transpose(x: Any, axes: Axes = None) -> Any:
    """Axis d of the result is `axes[d]` of `x`. By default they are reversed."""
    operand = x if isinstance(x, SparseMatrix) else current().lift(x, "transpose: x")
    order = _axes.several(axes, operand.ndim, "transpose: axes")[:: -1 if axes is None else 1]
    if order == tuple(range(operand.ndim)):
        return operand
    if len(order) != operand.ndim:
        raise error.ValueError(f"transpose: axes is {axes}, but there are {operand.ndim} axes")
    if isinstance(operand, SparseMatrix):
        return operand.T
    if operand._pattern is None:
        return _view("transpose", operand, axes=order)
    result = apply("sparse_transpose", operand)
    result._edges = operand._edges and operand._edges.T
    return result


@traceable
def swapaxes(x: Any, axis1: int, axis2: int) -> Any:
    """`x` with two axes exchanged."""
    order = list(range(current().lift(x, "swapaxes: x").ndim))
    a, b = (_axes.one(axis, len(order), "swapaxes: an axis") for axis in (axis1, axis2))
    order[a], order[b] = b, a
    return transpose(x, order)


@traceable
def expand_dims(x: Any, axis: int | Sequence[int]) -> Any:
    """Inserts axes of length 1, at these places of the result."""
    operand, given = dense(x, "expand_dims"), _expect.listed(axis)
    axes = _axes.several(given, operand.ndim + len(given), "expand_dims: axis")
    return _view("expand_dims", operand, axes=tuple(sorted(axes))) if axes else operand


@traceable
def squeeze(x: Any, axis: Axes = None) -> Any:
    """Removes axes of length 1; by default, all of them."""
    operand = dense(x, "squeeze")
    if axis is None:
        axis = [i for i, length in enumerate(operand._spec.shape) if length == 1]
    axes = _axes.several(axis, operand.ndim, "squeeze: axis")
    return _view("squeeze", operand, axis=axes) if axes else operand


def _parts(given: Any, user: str) -> list[Traced]:
    if not isinstance(given, (list, tuple)):
        raise _expect.mismatch(f"{user}: arrays", "a list or a tuple", given)
    if not given:
        raise error.ValueError(f"{user}: arrays is empty")
    return [dense(part, user) for part in given]


def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    """Joins arrays along an axis that they have; with `axis=None`, the flattened ones.

    Sparse matrices alone give a sparse matrix.
    """
    if isinstance(arrays, (list, tuple)) and arrays and axis is not None:
        parts = with_own_matrices(*arrays)
        if all(isinstance(part, SparseMatrix) for part in parts):
            return _selections.concatenate(parts, _axes.one(axis, 2, "concatenate: axis"))
    return _concatenate(arrays, axis)


@traceable
def _concatenate(arrays: Sequence[Any], axis: int | None) -> Any:
    parts = _parts(arrays, "concatenate")
    if axis is None:
        return apply("concatenate", *map(ravel, parts), axis=0)
    return apply("concatenate", *parts, axis=_axes.one(axis, parts[0].ndim, "concatenate: axis"))


@traceable
def stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    """Joins arrays of one shape along a new axis."""
    return concatenate([expand_dims(part, axis) for part in _parts(arrays, "stack")], axis)


@traceable
def take(x: Any, indices: Any, axis: int | None = None) -> Any:
    """The elements at `indices` along `axis`, or of the flattened `x`.

    A negative index counts from the end, and one out of range raises.
    """
    operand = dense(x, "take")
    along = None if axis is None else _axes.one(axis, operand.ndim, "take: axis")
    return apply("take", operand, dense(indices, "take"), axis=along)


@traceable
def take_backward(dy: Any, indices: Any, length: int, axis: int = 0) -> Any:
    """The gradient of the `x` of `take`, which has that `length` along `axis`.

    Each element sums `dy` over the places that it was taken to.
    """
    count = _expect.count(length, "take_backward: length")
    along = _expect.integer(axis, "take_backward: axis")
    return apply("take_backward", dy, indices, length=count, axis=along)


def _full_like(user: str, x: Any, value: int, dtype: Any) -> Any:
    operand = dense(x, user)
    name = operand._spec.dtype if dtype is None else arrays.dtype_name(dtype, f"{user}: dtype")
    return apply("full_like", operand, value=value, dtype=name)


@traceable
def zeros_like(x: Any, dtype: Any = None) -> Any:
    """Zeros in the shape of `x`, and by default of its type."""
    return _full_like("zeros_like", x, 0, dtype)


@traceable
def ones_like(x: Any, dtype: Any = None) -> Any:
    """Ones in the shape of `x`, and by default of its type."""
    return _full_like("ones_like", x, 1, dtype)


def _slice(given: slice) -> Slice:
    start, stop, step = (
        None if bound is None else _expect.integer(bound, "a bound of a slice", bits=64)
        for bound in (given.start, given.stop, given.step)
    )
    if step == 0:
        raise error.ValueError("the step of a slice must not be 0")
    return start, stop, step


def _one_position(given: object, axis: int, length: int) -> Slice:
    position = _expect.integer(given, "a subscript", bits=64)
    if not -length <= position < length:
        raise error.ValueError(
            f"the subscript {position} is outside axis {axis} of length {length}"
        )
    return position, position + 1 or None, None


def _is_index_array(item: object) -> bool:
    return isinstance(item, (Traced, list)) or is_array(item)


def _spelled_out(subscripts: Any, rank: int) -> list[Any]:
    """With whole slices for an ellipsis and for the axes at the end."""
    items = list(subscripts) if isinstance(subscripts, tuple) else [subscripts]
    dots = [i for i, item in enumerate(items) if item is Ellipsis]
    missing = rank - len([item for item in items if item is not None]) + len(dots)
    if missing < 0 or len(dots) > 1:
        raise error.ValueError(f"there are too many subscripts for {rank} axes")
    place = dots[0] if dots else len(items)
    items[place : place + 1] = [slice(None)] * missing
    return items


def _take_subscript(x: Traced, items: list[Any]) -> Any:
    (axis, indices), *others = [
        (axis, item)
        for axis, item in enumerate(items)
        if not (isinstance(item, slice) and _slice(item) == _WHOLE)
    ]
    if others:
        raise unsupported("an array as a subscript, beside other subscripts,")
    lifted = dense(indices, "a subscript")
    if lifted._spec.dtype == "bool":
        raise unsupported("a mask as a subscript, whose result has no fixed shape,")
    return take(x, lifted, axis)


@traceable
def subscript(x: Any, subscripts: Any) -> Any:
    """x[subscripts], for integers, slices, None and an ellipsis, or for one array of integers."""
    result = dense(x, "a subscript")
    shape = result._spec.shape
    items = _spelled_out(subscripts, len(shape))
    if any(map(_is_index_array, items)):
        return _take_subscript(result, items)
    real = [item for item in items if item is not None]
    slices = tuple(
        _slice(item) if isinstance(item, slice) else _one_position(item, axis, shape[axis])
        for axis, item in enumerate(real)
    )
    if any(part != _WHOLE for part in slices):
        result = _view("slice", result, slices=slices)
    result = squeeze(result, [i for i, item in enumerate(real) if not isinstance(item, slice)])
    kept = [item for item in items if item is None or isinstance(item, slice)]
    return expand_dims(result, [axis for axis, item in enumerate(kept) if item is None])
