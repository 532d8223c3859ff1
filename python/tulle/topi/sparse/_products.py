"""The product of a sparse matrix with a dense one. It calls cuSPARSE as `nn.sparse_dense` does."""

from __future__ import annotations

from tulle import _core
from tulle.target import _chosen
from tulle.tensor import Tensor, _tensor
from tulle.topi.sparse.formats import _compressed_rows


def spmm(data: Tensor, indices: Tensor, indptr: Tensor, B: Tensor) -> Tensor:
    """A · B, for a CSR or BSR matrix A and a row-major `B` [K, n] or a vector [K]."""
    matrix = _compressed_rows("spmm", "", data, indices, indptr)
    return Tensor(_core.spmm(matrix, _tensor(B, "spmm: B"), _chosen()._handle))
