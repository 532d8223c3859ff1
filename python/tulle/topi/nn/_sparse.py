"""Operators on a sparse matrix that is given as data, indices and indptr, laid out as in SciPy."""

from __future__ import annotations

from tulle import _core, _expect, error
from tulle._te import coerce
from tulle._te.coerce import Size
from tulle.target import _chosen
from tulle.tensor import Tensor, _tensor
from tulle.topi._transform import expand_dims
from tulle.topi.sparse.formats import _compressed_rows


def sparse_dense(
    data: Tensor,
    weight_data: Tensor,
    weight_indices: Tensor,
    weight_indptr: Tensor,
    sparse_lhs: bool = False,
) -> Tensor:
    """For dense `data` [M, K] and a sparse weight [N, K]: data · weightᵀ [M, N].

    With `sparse_lhs`, weight · dataᵀ [N, M]. The weight is BSR if `weight_data` has rank 3.
    If the enclosing target has -libs=cusparse, a floating product is a call of cuSPARSE, and the
    offsets must start at 0 and end at the number of entries.
    """
    dense = _tensor(data, "sparse_dense: data")
    weight = _compressed_rows("sparse_dense", "weight_", weight_data, weight_indices, weight_indptr)
    on_left = _expect.flag(sparse_lhs, "sparse_dense: sparse_lhs")
    return Tensor(_core.sparse_dense(dense, weight, on_left, _chosen()._handle))


def sparse_conv2d(
    dense_data: Tensor,
    sparse_data: Tensor,
    sparse_indices: Tensor,
    sparse_indptr: Tensor,
    layout: str = "NHWC",
    kernel_size: int = 1,
) -> Tensor:
    """A 1×1 convolution of "NHWC" or "NCHW" images with a CSR or BSR weight [F, C].

    `sparse_data` is [entries], [blocks, height] for blocks of one column, or [blocks, height,
    width]. `tulle.ops.conv2d` takes a sparse filter of any size.
    """
    user = "sparse_conv2d"
    images = _tensor(dense_data, f"{user}: dense_data")
    data = Tensor(_tensor(sparse_data, f"{user}: sparse_data"))
    if _expect.integer(kernel_size, f"{user}: kernel_size") != 1:
        raise error.ValueError(f"{user}: kernel_size must be 1, but is {kernel_size}")
    blocks = expand_dims(data, 2) if data.ndim == 2 else data
    weight = _compressed_rows(user, "sparse_", blocks, sparse_indices, sparse_indptr)
    is_last = _expect.choice(layout, ("NHWC", "NCHW"), f"{user}: layout") == "NHWC"
    return Tensor(_core.sparse_conv2d(images, weight, is_last, _chosen()._handle))


def sparse_transpose(
    sparse_data: Tensor, sparse_indices: Tensor, sparse_indptr: Tensor, columns: Size | None = None
) -> list[Tensor]:
    """The [data, indices, indptr] of a CSR matrix's transpose, with sorted rows and any duplicates.

    The matrix has `columns` columns; by default it is square.
    """
    user = "sparse_transpose"
    matrix = _compressed_rows(user, "sparse_", sparse_data, sparse_indices, sparse_indptr)
    width = None if columns is None else coerce.size(columns, f"{user}: columns")
    return [Tensor(part) for part in _core.sparse_transpose(matrix, width, _chosen()._handle)]


def sparse_add(
    dense_data: Tensor, sparse_data: Tensor, sparse_indices: Tensor, sparse_indptr: Tensor
) -> Tensor:
    """A dense matrix plus a CSR one, as a dense matrix."""
    dense = _tensor(dense_data, "sparse_add: dense_data")
    matrix = _compressed_rows("sparse_add", "sparse_", sparse_data, sparse_indices, sparse_indptr)
    return Tensor(_core.sparse_add(dense, matrix, _chosen()._handle))
