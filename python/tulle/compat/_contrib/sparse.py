"""CSR matrices as three tensors or three arrays, with a shape."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tulle import _expect, error, ndarray
from tulle._expect import DataType
from tulle._te import coerce, definitions
from tulle._te.coerce import ShapeLike, Size
from tulle.expr import Expr, Var
from tulle.tensor import Tensor

__all__ = ["CSRNDArray", "CSRPlaceholderOp", "array", "placeholder"]


@dataclass(eq=False)
class CSRPlaceholderOp:
    """A CSR input of a definition. Pass its three tensors to `build`."""

    data: Tensor
    indices: Tensor
    indptr: Tensor
    shape: tuple[Expr, ...]
    name: str
    stype: ClassVar[str] = "csr"

    @property
    def dtype(self) -> str:
        return self.data.dtype


@dataclass(eq=False)
class CSRNDArray:
    """A CSR matrix on a device. Pass its three arrays to a built function."""

    data: ndarray.NDArray
    indices: ndarray.NDArray
    indptr: ndarray.NDArray
    shape: tuple[int, int]
    stype: ClassVar[str] = "csr"

    @property
    def dtype(self) -> str:
        return self.data.dtype

    def asnumpy(self) -> NDArray[Any]:
        """The dense matrix. Duplicates add."""
        data, indices, indptr = self._checked("asnumpy")
        rows = np.repeat(np.arange(self.shape[0]), np.diff(indptr).astype(np.int64))
        stored = slice(int(indptr[0]), int(indptr[-1]))
        dense = np.zeros(self.shape, data.dtype)
        np.add.at(dense, (rows, indices[stored]), data[stored])
        return dense

    def _checked(self, user: str) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        data, indices, indptr = (part.asnumpy() for part in (self.data, self.indices, self.indptr))
        rows, columns = self.shape
        if indices.dtype.kind not in "iu" or indptr.dtype.kind not in "iu":
            raise error.TypeError(
                f"{user}: indices and indptr must be integers, "
                f"but are {indices.dtype} and {indptr.dtype}"
            )
        if data.ndim != 1 or indices.shape != data.shape or indptr.shape != (rows + 1,):
            raise error.ValueError(
                f"{user}: data and indices must be vectors of one length, and indptr one of "
                f"{rows + 1}, but their shapes are {data.shape}, {indices.shape} and {indptr.shape}"
            )
        if indptr[0] < 0 or indptr[-1] > data.size or (indptr[1:] < indptr[:-1]).any():
            raise error.ValueError(f"{user}: indptr must not decrease or leave 0..{data.size}")
        outside = np.flatnonzero((indices < 0) | (indices >= columns))
        if outside.size:
            raise error.ValueError(
                f"{user}: indices[{outside[0]}] is {indices[outside[0]]}, "
                f"but the matrix has {columns} columns"
            )
        return data, indices, indptr


def placeholder(
    shape: ShapeLike,
    nonzeros: Size | None = None,
    dtype: DataType | None = None,
    name: str = "placeholder",
    stype: str | None = None,
) -> CSRPlaceholderOp:
    """A CSR input with int32 indices. Without `nonzeros`, it takes any number of entries."""
    _expect.choice("csr" if stype is None else stype, ("csr",), "sparse.placeholder: stype")
    _expect.text(name, "sparse.placeholder: name")
    extents = tuple(map(Expr, coerce.shape(shape, "sparse.placeholder: shape")))
    if len(extents) != 2:
        raise error.ValueError(f"sparse.placeholder: shape must have 2 axes, but is {extents}")
    if nonzeros is None:
        nonzeros = Var(f"{name}_nnz", "int32")
    count = Expr(coerce.size(nonzeros, "sparse.placeholder: nonzeros"))
    return CSRPlaceholderOp(
        definitions.placeholder((count,), dtype, f"{name}_data"),
        definitions.placeholder((count,), "int32", f"{name}_indices"),
        definitions.placeholder((extents[0] + 1,), "int32", f"{name}_indptr"),
        extents,
        name,
    )


def array(
    source_array: object,
    ctx: ndarray.Context | None = None,
    shape: tuple[int, int] | None = None,
    stype: str = "csr",
) -> CSRNDArray:
    """A checked copy of a dense matrix, or of `(data, indices, indptr)`, which needs `shape`."""
    _expect.choice(stype, ("csr",), "sparse.array: stype")
    if isinstance(source_array, tuple):
        if len(source_array) != 3:
            raise error.ValueError(
                "sparse.array: a tuple must be (data, indices, indptr), "
                f"but has {len(source_array)} items"
            )
        parts: tuple[object, ...] = source_array
        extents = _matrix_shape(shape)
    else:
        dense = ndarray.array(source_array).asnumpy()
        extents = _matrix_shape(dense.shape)
        parts = _compress(dense)
        if shape is not None and _matrix_shape(shape) != extents:
            raise error.ValueError(f"sparse.array: shape is {shape}, but the matrix is {extents}")
    data, indices, indptr = (ndarray.array(part, ctx) for part in parts)
    matrix = CSRNDArray(data, indices, indptr, extents)
    matrix._checked("sparse.array")
    return matrix


def _matrix_shape(shape: object) -> tuple[int, int]:
    if not isinstance(shape, (list, tuple)):
        raise _expect.mismatch("sparse.array: shape", "(rows, columns)", shape)
    extents = [_expect.integer(*item, 64) for item in _expect.each(shape, "sparse.array: shape")]
    if len(extents) != 2 or min(extents) < 0:
        raise error.ValueError(f"sparse.array: shape must be (rows, columns), but is {shape}")
    return extents[0], extents[1]


def _compress(dense: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    rows, columns = np.nonzero(dense)
    fits = max(rows.size, dense.shape[1]) <= np.iinfo(np.int32).max
    index_type = np.int32 if fits else np.int64
    indptr = np.searchsorted(rows, np.arange(dense.shape[0] + 1))
    return dense[rows, columns], columns.astype(index_type), indptr.astype(index_type)
