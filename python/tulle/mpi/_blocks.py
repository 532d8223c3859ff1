"""A rank's rows, cut into the columns that it owns and those that it does not."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tulle import _arrays as arrays
from tulle import _core
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.product import USUAL
from tulle._matrix.sources import Shape


class Rows(NamedTuple):
    """Checked CSR arrays, with the columns of the whole matrix."""

    data: NDArray[Any]
    indices: NDArray[Any]
    indptr: NDArray[Any]
    columns: int
    is_pattern: bool
    target: str
    device_id: int

    def matrix(self, data: Any, indices: Any, indptr: Any, shape: Shape) -> SparseMatrix:
        """Another matrix for the same target."""
        options = _core.MatrixOptions(None, self.target, self.device_id, True, self.is_pattern)
        data, indices, indptr = (arrays.view(array, "rows") for array in (data, indices, indptr))
        return SparseMatrix._wrap(_core.Matrix.from_csr(*shape, data, indices, indptr, options))

    def selection(self, picked: NDArray[Any], length: int) -> SparseMatrix:
        """The matrix whose product with `x` is `x[picked]`."""
        count = len(picked)
        return self.matrix(np.ones(count, "float32"), picked, np.arange(count + 1), (count, length))


class Border:
    """The rows of a result that ghosts add to."""

    def __init__(self, rows: Rows, numbers: NDArray[Any], length: int, on_host: bool) -> None:
        self._numbers = numbers
        self._selection = None if on_host else rows.selection(numbers, length)
        self._spreaders: dict[str, _core.Matrix] = {}

    def take(self, y: _core.NDArray) -> NDArray[Any]:
        """Those rows of `y`, on the host."""
        if self._selection is None:
            return np.take(np.asarray(y), self._numbers, axis=0)
        part = _core.empty((len(self._numbers), *y.shape[1:]), y.dtype, y.ctx)
        self._spreader(y.dtype).transposed().multiply(False, (y, part, 1, 0), USUAL)
        return part.asnumpy()

    def add(self, y: _core.NDArray, part: _core.NDArray) -> None:
        if self._selection is None:
            with np.errstate(all="ignore"):
                np.asarray(y)[self._numbers] += np.asarray(part)
        else:
            part = part if part.ctx == y.ctx else part.copyto(y.ctx)
            self._spreader(y.dtype).multiply(False, (part, y, 1, 1), USUAL)

    def _spreader(self, dtype: str) -> _core.Matrix:
        assert self._selection is not None
        if dtype not in self._spreaders:
            self._spreaders[dtype] = self._selection.astype(dtype)._native.transposed()
        return self._spreaders[dtype]


class Blocks(NamedTuple):
    # Every row, and the columns that this rank owns.
    local: SparseMatrix
    # The rows of `border`, and a column for each ghost.
    remote: SparseMatrix
    border: Border


def cut(rows: Rows, owned: range) -> tuple[Blocks, NDArray[np.int64]]:
    """The blocks, and the column of each ghost in the whole matrix, in rising order."""
    data, indices, indptr = rows.data, rows.indices, rows.indptr
    count = len(indptr) - 1
    is_owned = (indices >= owned.start) & (indices < owned.stop)
    positions = np.flatnonzero(~is_owned)
    offsets = np.searchsorted(positions, indptr)
    own_columns = indices[is_owned] - np.int64(owned.start)
    local = rows.matrix(data[is_owned], own_columns, indptr - offsets, (count, len(owned)))
    border = np.flatnonzero(np.diff(offsets))
    ghosts, columns = np.unique(indices[positions], return_inverse=True)
    offsets = np.append(offsets[border], len(positions))
    remote = rows.matrix(data[positions], columns, offsets, (len(border), len(ghosts)))
    blocks = Blocks(local, remote, Border(rows, border, count, local._on_host))
    return blocks, ghosts.astype(np.int64)
