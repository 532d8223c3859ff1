"""`tulle.sparse`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from tulle import _arrays, _core, _expect, error
from tulle._files.matrix_file import is_tensor_file, read_arrays, read_coordinates
from tulle._matrix import sources, tensor
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.sources import Shape, Source
from tulle.target import Target

_PATHS = (str, bytes, os.PathLike)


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


def matrix_of(
    source: Any,
    shape: Any = None,
    dtype: str | None = None,
    target: object = None,
    prepare: bool = True,
) -> SparseMatrix:
    """As `sparse`, where nothing but a matrix will do."""
    shape = None if shape is None else sources.checked_shape(shape, "sparse: shape")
    if isinstance(source, _PATHS):
        return _from_file(source, shape, dtype, target, prepare)
    if isinstance(source, SparseMatrix):
        return _from_matrix(source, dtype, target, prepare)
    found = sources.read_source(source, shape)
    return SparseMatrix._from_source(found, dtype=dtype, target=target, prepare=prepare)


def with_own_matrices(*operands: Any) -> tuple[Any, ...]:
    """With a new `SparseMatrix` for each of SciPy's, on the target of any other among them."""
    if not any(map(_arrays.is_scipy_sparse, operands)):
        return operands
    model = next((x._structure._native for x in operands if isinstance(x, SparseMatrix)), None)

    def converted(source: Any) -> SparseMatrix:
        matrix = matrix_of(source)
        if model is None:
            return matrix
        return matrix._wrap(matrix._native.to(model.target, model.device.device_id))

    return tuple(converted(x) if _arrays.is_scipy_sparse(x) else x for x in operands)


def _layout(order: Any, levels: Any) -> tensor.Layout:
    axes = () if order is None else _expect.each(order, "sparse: order")
    kinds = () if levels is None else _expect.each(levels, "sparse: levels")
    return tensor.Layout(
        tuple(_expect.integer(*axis) for axis in axes),
        tuple(_expect.choice(kind, tensor.LEVELS, where) == "dense" for kind, where in kinds),
    )


def _coordinates(source: Any, shape: Any, dtype: str | None) -> tensor.Coordinates | None:
    if not isinstance(source, _PATHS):
        return tensor.coordinates_of(source, shape)
    if not is_tensor_file(path := _expect.path(source, "read: path")):
        return None
    found = read_coordinates(path, dtype)
    return found._replace(shape=found.shape or shape)


def sparse(
    source: Any,
    shape: Sequence[int] | None = None,
    dtype: Any = None,
    target: str | Target | _core.Context | None = None,
    prepare: bool = True,
    *,
    order: Sequence[int] | None = None,
    levels: Sequence[str] | None = None,
) -> SparseMatrix | Any:
    """Checks and copies a matrix, for products such as `A @ x`, or a tensor of another rank.

    `source` is a sparse array of SciPy, PyTorch or PyData, a dense array, the path of a file,
    `(data, indices, indptr)`, `(data, (row, col))` with any number of axes, a `SparseMatrix`, or
    what its `to_csr`, `to_csc`, `to_coo` or `to_bsr` gives. Entries may come in any order, and
    duplicates add.

    `shape` is by default the least that holds a tuple's entries. It may enlarge a file's matrix,
    and must equal any other source's. `dtype` is by default the source's, or float32 if that has
    no values. `target` follows the source's device by default. `prepare=False` keeps
    plain CSR, for a matrix that is used once.

    A tensor has a level for each axis. `order` gives the axis of each, and `levels` says whether
    each is "dense" or "compressed".
    """
    shape = None if shape is None else sources.checked_lengths(shape, "sparse: shape")
    dtype = None if dtype is None else _arrays.dtype_name(dtype, "sparse: dtype")
    prepare, layout = _expect.flag(prepare, "sparse: prepare"), _layout(order, levels)
    if (found := _coordinates(source, shape, dtype)) is None:
        tensor.refuse_layout(layout)
        result: Any = matrix_of(source, shape, dtype, target, prepare)
    else:
        if target is None and isinstance(source, tensor.SparseTensor):
            target = source.target
        result = tensor.from_coordinates(found, dtype, target, prepare, layout)
    if shape is not None and shape != result.shape:
        raise error.ValueError(f"sparse: shape is {shape}, but the source has shape {result.shape}")
    return result
