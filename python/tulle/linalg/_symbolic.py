"""A product of sparse matrices in two phases."""

from __future__ import annotations

from tulle import _core, _expect
from tulle._dispatch import context
from tulle._matrix import spgemm
from tulle._matrix.matrix import SparseMatrix


def _factors(a: SparseMatrix, b: SparseMatrix) -> list[_core.Matrix]:
    for name, factor in (("a", a), ("b", b)):
        if context.is_traced(factor):
            raise spgemm.traced_factor(name)
        if not isinstance(factor, SparseMatrix):
            raise _expect.mismatch(f"SymbolicProduct: {name}", "a SparseMatrix", factor)
    return spgemm.promoted(a, b)


class SymbolicProduct:
    """The pattern of `a @ b`, found once for factors whose values change."""

    __slots__ = ("_native", "_shape")
    __module__ = "tulle.linalg"

    def __init__(self, a: SparseMatrix, b: SparseMatrix) -> None:
        self._native = _core.SymbolicProduct(*_factors(a, b))
        self._shape = (a.shape[0], b.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def nnz(self) -> int:
        """The number of entries that the product stores."""
        return self._native.entries

    def __call__(self, a: SparseMatrix, b: SparseMatrix) -> SparseMatrix:
        """`a @ b`, for factors with the patterns of the first two and values of any type.

        All results share one pattern, and the layouts that are prepared for it.
        """
        return SparseMatrix._wrap(self._native.multiply(*_factors(a, b)))

    def __repr__(self) -> str:
        return f"<tulle.linalg.SymbolicProduct shape={self.shape}, nnz={self.nnz}>"
