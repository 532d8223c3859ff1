"""Products with a sparse matrix."""

from __future__ import annotations

from typing import Any

from tulle import error
from tulle._matrix import SparseMatrix


def matmul(a: Any, b: Any, *, out: Any = None, alpha: float = 1, beta: float = 0) -> Any:
    """`alpha * (a @ b) + beta * out`, where one factor is a `SparseMatrix` and the other is dense.

    The dense factor is a NumPy, PyTorch, CuPy or `tulle.nd` array with any strides and leading
    batch axes. The result is `out`, or else a new array of that factor's kind, on its device.

    `out` has the result's shape, and its type or a wider one. It must not overlap the dense
    factor. With `beta=0` it is never read. An integer result needs integers as `alpha` and `beta`.
    """
    if isinstance(a, SparseMatrix):
        return a._multiply(False, b, out, alpha, beta)
    if isinstance(b, SparseMatrix):
        return b._multiply(True, a, out, alpha, beta)
    raise error.TypeError(
        f"matmul: a or b must be a tulle.SparseMatrix, but got {type(a).__name__} and "
        f"{type(b).__name__}. Make one with tulle.sparse."
    )
