"""A call of cuSPARSE, whatever libraries the target names."""

from __future__ import annotations

from tulle import _core, _expect, error
from tulle.tensor import Tensor, _tensor

__all__ = ["matmul"]


def matmul(
    lhs: Tensor, rhs_data: Tensor, rhs_indices: Tensor, rhs_indptr: Tensor, transb: bool = False
) -> Tensor:
    """For dense `lhs` [M, K] and a floating CSR or BSR matrix rhs [N, K]: lhs · rhsᵀ [M, N].

    Build it for "cuda". The offsets must start at 0 and end at the number of entries.
    `transb=True` is not supported.
    """
    user = "cusparse.matmul"
    if _expect.flag(transb, f"{user}: transb"):
        raise error.ValueError(
            f"{user}: transb must be False; topi.nn.sparse_transpose gives the transposed matrix"
        )
    dense = _tensor(lhs, f"{user}: lhs")
    matrix = _core.CompressedRows(
        _tensor(rhs_data, f"{user}: rhs_data"),
        _tensor(rhs_indices, f"{user}: rhs_indices"),
        _tensor(rhs_indptr, f"{user}: rhs_indptr"),
        user,
    )
    if "float" not in rhs_data.dtype:
        raise error.TypeError(f"{user}: rhs_data must be floating, but is {rhs_data.dtype}")
    return Tensor(_core.cusparse_matmul(dense, matrix))
