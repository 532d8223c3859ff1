"""`tulle.sparse`."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from tulle import _arrays, _core, _expect, error
from tulle._files.matrix_file import read_arrays
from tulle._matrix import sources
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.sources import Shape, Source
from tulle.target import Target


def _from_file(
    path: Any, shape: Shape | None, dtype: str | None, target: object, prepare: bool
) -> SparseMatrix:
    file = read_arrays(path, dtype)
    rows, columns = file.shape
    indptr = file.indptr
    # An edge list does not mention the nodes without edges that come last.
    if shape is not None and shape[0] >= rows and shape[1] >= columns:
        indptr = np.asarray(_core.empty(shape[0] + 1, file.indptr.dtype, None))
        indptr[: rows + 1], indptr[rows + 1 :] = file.indptr, file.indptr[-1]
        rows, columns = shape
    source = Source("csr", file.data, (file.indices, indptr), (rows, columns))
    return SparseMatrix._from_source(
        source, dtype=dtype, is_pattern=file.is_pattern, target=target, prepare=prepare
    )


def _from_matrix(
    source: SparseMatrix, dtype: str | None, target: object, prepare: bool
) -> SparseMatrix:
    matrix = source._alike(source._native, source._edges and source._edges.mapped("detach"))
    if dtype is not None:
        matrix = matrix.astype(dtype)
    native = matrix._native
    place = (native.target, native.device.device_id)
    if target is not None:
        place = sources.place(target, native.device, "sparse: target")
    if native.prepares == prepare:
        return matrix._alike(native.to(*place), matrix._edges)
    data, indices, indptr = native.csr_arrays()
    options = _core.MatrixOptions(None, *place, prepare, native.is_pattern)
    copy = _core.Matrix.from_csr(native.rows, native.columns, data, indices, indptr, options)
    return matrix._alike(copy, matrix._edges)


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
    and must equal any other source's. `dtype` is by default the source's, or float32 if that has
    no values. `target` follows the source's device by default. `prepare=False` keeps
    plain CSR, for a matrix that is used once.
    """
    shape = None if shape is None else sources.checked_shape(shape, "sparse: shape")
    dtype = None if dtype is None else _arrays.dtype_name(dtype, "sparse: dtype")
    prepare = _expect.flag(prepare, "sparse: prepare")
    if isinstance(source, (str, bytes, os.PathLike)):
        matrix = _from_file(source, shape, dtype, target, prepare)
    elif isinstance(source, SparseMatrix):
        matrix = _from_matrix(source, dtype, target, prepare)
    else:
        found = sources.read_source(source, shape)
        matrix = SparseMatrix._from_source(found, dtype=dtype, target=target, prepare=prepare)
    if shape is not None and shape != matrix.shape:
        raise error.ValueError(f"sparse: shape is {shape}, but the source has shape {matrix.shape}")
    return matrix
