"""Parts of sparse matrices, and sparse matrices put together."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tulle import _arrays as arrays
from tulle import _core, _expect, error
from tulle import _dtypes as dtypes
from tulle._dispatch.detect import visible
from tulle._files.from_any import sparse, with_own_matrices
from tulle._jit.trace import apply, current, traceable
from tulle._jit.traced import Traced
from tulle._matrix.edge_list import MERGED
from tulle._matrix.matrix import SparseMatrix
from tulle.ops._sparse import dense

# One position, some at equal steps, or an array of them.
Subscript = int | range | NDArray[np.int64]

_AXES = ("rows", "columns")
_FAR = 1 << 62


def _numbered(matrices: Sequence[SparseMatrix]) -> tuple[list[_core.Matrix], Any]:
    """Matrices whose values are positions in a tensor of a zero and all their values."""
    torch = sys.modules["torch"]
    values = [x.torch_values() for x in matrices]
    starts = np.cumsum([1, *map(len, values)])
    numbers = [
        x._structure.with_values(np.arange(start, start + x.nnz))._native
        for x, start in zip(matrices, starts, strict=False)
    ]
    return numbers, torch.cat([values[0].new_zeros(1), *values])


def rearranged(matrices: Sequence[SparseMatrix], make: Callable[..., _core.Matrix]) -> SparseMatrix:
    """`make` only moves entries, so that gradients can follow them."""
    if any(x.requires_grad for x in matrices):
        numbers, values = _numbered(matrices)
        places = SparseMatrix._wrap(make(*numbers))
        result = places.with_values(values[places.torch_values()])
    else:
        result = SparseMatrix._wrap(make(*(x._native for x in matrices)))
    if not result._structure._is_pattern and any(x._parallel_edges for x in matrices):
        result._edges = MERGED
    return result


# Subscripts.


def _outside(position: int, length: int, axis: str) -> error.IndexError:
    return error.IndexError(f"the subscript {position} is outside a matrix of {length} {axis}")


def _subscript(item: Any, length: int, axis: str) -> Subscript:
    if isinstance(item, slice):
        for bound in (item.start, item.stop, item.step):
            _expect.integer(0 if bound is None else bound, "a bound of a slice", bits=64)
        if item.step == 0:
            raise error.ValueError("the step of a slice must not be 0")
        return range(length)[item]
    if isinstance(item, (int, np.integer)) and not isinstance(item, bool):
        if not -length <= item < length:
            raise _outside(int(item), length, axis)
        return int(item) % length
    if item is None or isinstance(item, (str, float, bool, SparseMatrix)):
        raise _expect.mismatch("a subscript", "an integer, a slice, an array or a mask", item)
    array = arrays.shared(item, "a subscript").asnumpy()
    if array.dtype == bool:
        if array.shape != (length,):
            raise error.IndexError(f"a mask of shape {array.shape} does not fit {length} {axis}")
        return np.flatnonzero(array)
    if array.size and array.dtype.kind not in "iu":
        raise error.TypeError(f"subscripts must be integers or booleans, but are {array.dtype}")
    for extreme in (array.min(), array.max()) if array.size else ():
        _subscript(int(extreme), length, axis)
    return array.astype(np.int64) if array.ndim else int(array) % length


def _selector(subscript: Subscript) -> tuple[int, int, int] | _core.NDArray:
    if isinstance(subscript, int):
        return subscript, 1, 1
    if isinstance(subscript, range):
        return subscript.start, len(subscript), subscript.step
    if subscript.ndim != 1:
        raise error.IndexError(f"beside a slice, subscripts need 1 axis, not {subscript.ndim}")
    return arrays.view(subscript, "a subscript")


def _elements(matrix: SparseMatrix, rows: Any, columns: Any) -> Any:
    try:
        both = np.broadcast_arrays(rows, columns)
    except ValueError:
        raise error.IndexError(
            f"subscripts of shapes {np.shape(rows)} and {np.shape(columns)} do not broadcast. "
            "For a block, write A[rows][:, columns]"
        ) from None
    flat = [_selector(x.ravel()) for x in both]
    if matrix.requires_grad:
        (numbers,), values = _numbered([matrix])
        return values[_core.matrix_elements(numbers, *flat).asnumpy()].reshape(both[0].shape)
    return _core.matrix_elements(matrix._native, *flat).asnumpy().reshape(both[0].shape)[()]


def _block(matrix: SparseMatrix, rows: Subscript, columns: Subscript) -> SparseMatrix:
    return rearranged([matrix], lambda x: _core.submatrix(x, _selector(rows), _selector(columns)))


def _vector(line: SparseMatrix) -> Any:
    """Of one row or one column."""
    coordinates = line.indices if line.shape[0] == 1 else np.flatnonzero(np.diff(line.indptr))
    shape = (math.prod(line.shape),)
    vector = sparse((line.detach().data, (coordinates,)), shape, target=line.target)
    return vector.with_values(line.torch_values()) if line.requires_grad else vector


def _masked(matrix: SparseMatrix, mask: Any) -> Any:
    if mask.shape != matrix.shape:
        raise error.IndexError(f"a mask of shape {mask.shape} does not fit shape {matrix.shape}")
    return _elements(matrix, *mask.nonzero())


@visible
def select(matrix: SparseMatrix, subscripts: Any) -> Any:
    """`matrix[subscripts]`, as for SciPy's sparse arrays."""
    is_sparse = isinstance(subscripts, SparseMatrix) or arrays.is_scipy_sparse(subscripts)
    has_two_axes = is_sparse or (isinstance(subscripts, np.ndarray) and subscripts.ndim == 2)
    if has_two_axes and subscripts.dtype == bool:
        return _masked(matrix, subscripts)
    items = list(subscripts) if isinstance(subscripts, tuple) else [subscripts]
    dots = [i for i, item in enumerate(items) if item is Ellipsis] or [len(items)]
    items[dots[0] : dots[0] + 1] = [slice(None)] * (2 - len(items) + (dots[0] < len(items)))
    if len(items) != 2 or len(dots) > 1:
        raise error.IndexError("there are too many subscripts for a matrix")
    rows, columns = map(_subscript, items, matrix.shape, _AXES)
    if isinstance(rows, range) or isinstance(columns, range):
        block = _block(matrix, rows, columns)
        return _vector(block) if int in (type(rows), type(columns)) else block
    if np.ndim(rows) == 2 and np.shape(rows)[1] == 1 and np.shape(columns)[:-1] in ((), (1,)):
        return _block(matrix, np.ravel(rows), np.ravel(columns))  # As `numpy.ix_` gives them.
    return _elements(matrix, rows, columns)


# Triangles and diagonals.


def _offset(k: Any, user: str) -> int:
    return min(max(_expect.integer(k, f"{user}: k", bits=64), -_FAR), _FAR)


def _band(x: SparseMatrix, is_lower: bool, k: int) -> SparseMatrix:
    ends = (-_FAR, k) if is_lower else (k, _FAR)
    return rearranged([x], lambda native: _core.matrix_band(native, *ends, False))


@traceable
def _traced_triangle(x: Any, is_lower: bool, k: int, user: str) -> Any:
    if isinstance(x, Traced) and x._pattern and (known := current().known_matrix(x)) is not None:
        return current().lift(_band(known, is_lower, k), user)
    return apply("triangle", dense(x, user), lower=is_lower, k=k)


def _triangle(user: str, x: Any, k: Any) -> Any:
    (x,), how = with_own_matrices(x), (user == "tril", _offset(k, user))
    return _band(x, *how) if isinstance(x, SparseMatrix) else _traced_triangle(x, *how, user)


def tril(x: Any, k: int = 0) -> Any:
    """The elements on and below the diagonal `k`, which lies `k` columns right of the main one."""
    return _triangle("tril", x, k)


def triu(x: Any, k: int = 0) -> Any:
    """The elements on and above the diagonal `k`, which lies `k` columns right of the main one."""
    return _triangle("triu", x, k)


@visible
def with_diagonal(matrix: SparseMatrix, values: Any, k: int) -> Any:
    offset, (rows, columns) = _offset(k, "with_diagonal"), matrix.shape
    first = max(-offset, 0)
    length = max(min(rows - first, columns - max(offset, 0)), 0)
    is_trained = arrays.needs_gradient(values)
    given = values if is_trained else arrays.shared(values, "with_diagonal: values").asnumpy()
    if tuple(given.shape) not in ((), (length,)):
        raise error.ValueError(
            f"with_diagonal: values must be one number or {length}, but has shape {(*given.shape,)}"
        )
    row = np.arange(first, first + length)
    place = matrix._structure._native
    line = SparseMatrix._from_coo(None, row, row + offset, matrix.shape, target=place.device)
    line = line.to(place.target).with_values(
        values.expand(length) if is_trained else np.broadcast_to(given, length)
    )
    rest = rearranged([matrix], lambda native: _core.matrix_band(native, offset, offset, True))
    # Values of a wider kind, such as fractions for integers, widen the result.
    is_wider = dtypes.kind(line._dtype_name) > dtypes.kind(matrix._dtype_name)
    return operator.add(rest, line if is_wider else line.astype(matrix._dtype_name))


def concatenate(parts: Sequence[SparseMatrix], axis: int) -> SparseMatrix:
    return rearranged(parts, lambda *natives: _core.concatenate_matrices([*natives], axis))


@visible
def without_zeros(matrix: SparseMatrix) -> SparseMatrix:
    if not matrix.requires_grad:
        return rearranged([matrix], _core.Matrix.without_zeros)
    is_kept = matrix.detach().data != 0

    def kept(numbers: _core.Matrix) -> _core.Matrix:
        places = np.asarray(numbers.csr_arrays()[0]) * is_kept
        return numbers.with_values(arrays.view(places, "without_zeros")).without_zeros()

    return rearranged([matrix], kept)
