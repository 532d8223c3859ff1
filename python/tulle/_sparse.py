"""`tulle.sparse`."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from tulle import _core, _expect, _matrix_arrays, _sparse_sources, error
from tulle._matrix import SparseMatrix
from tulle._sparse_sources import Shape, Source
from tulle.target import Target


def _from_file(
    path: Any, shape: Shape | None, dtype: str | None, target: object, prepare: bool
) -> _core.Matrix:
    from tulle._matrix_file import read_arrays  # That module imports this one.

    file = read_arrays(path, dtype)
    rows, columns = file.shape
    indptr = file.indptr
    # An edge list does not mention the nodes without edges that come last.
    if shape is not None and shape[0] >= rows and shape[1] >= columns:
        indptr = np.asarray(_core.empty(shape[0] + 1, file.indptr.dtype, None))
        indptr[: rows + 1], indptr[rows + 1 :] = file.indptr, file.indptr[-1]
        rows, columns = shape
    source = Source("csr", file.data, (file.indices, indptr), (rows, columns))
    return _sparse_sources.build(source, dtype, target, prepare, file.is_pattern and dtype is None)


def _from_matrix(
    matrix: _core.Matrix, dtype: str | None, target: object, prepare: bool
) -> _core.Matrix:
    place = (matrix.target, matrix.device.device_id)
    if target is not None:
        place = _sparse_sources.place(target, matrix.device, "sparse: target")
    if dtype is not None:
        matrix = matrix.astype(dtype)
    if matrix.prepares == prepare:
        return matrix.to(*place)
    data, indices, indptr = matrix.csr_arrays()
    options = _core.MatrixOptions(None, *place, prepare, matrix.is_pattern)
    return _core.Matrix.from_csr(matrix.rows, matrix.columns, data, indices, indptr, options)


def sparse(
    source: Any,
    shape: tuple[int, int] | None = None,
    dtype: Any = None,
    target: str | Target | _core.Context | None = None,
    prepare: bool = True,
) -> SparseMatrix:
    """Checks and copies a matrix, for products such as `A @ x` and `X @ A.T`.

    `source` is a SciPy sparse matrix or array, a PyTorch sparse tensor, a dense array, the path of
    a file, `(data, indices, indptr)`, `(data, (row, col))`, a `SparseMatrix`, or what its `to_csr`,
    `to_csc`, `to_coo` or `to_bsr` gives. Entries may come in any order, and duplicates add.

    `shape` is by default the least that holds a tuple's entries. It may enlarge a file's matrix,
    and must equal any other source's. `dtype` is by default the source's, with float32 for
    booleans and patterns. `target` follows the source's device by default. `prepare=False` keeps
    plain CSR, for a matrix that is used once.
    """
    shape = None if shape is None else _sparse_sources.checked_shape(shape, "sparse: shape")
    dtype = None if dtype is None else _matrix_arrays.dtype_name(dtype, "sparse: dtype")
    prepare = _expect.flag(prepare, "sparse: prepare")
    if isinstance(source, (str, bytes, os.PathLike)):
        matrix = _from_file(source, shape, dtype, target, prepare)
    elif isinstance(source, SparseMatrix):
        matrix = _from_matrix(source._native, dtype, target, prepare)
    else:
        found = _sparse_sources.read_source(source, shape)
        matrix = _sparse_sources.build(found, dtype, target, prepare)
    actual = (matrix.rows, matrix.columns)
    if shape is not None and shape != actual:
        raise error.ValueError(f"sparse: shape is {shape}, but the source has shape {actual}")
    return SparseMatrix._wrap(matrix)
