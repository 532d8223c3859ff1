"""The product of two sparse matrices."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tulle import _core, error
from tulle import _dtypes as dtypes
from tulle._matrix import product

if TYPE_CHECKING:
    from tulle._matrix.matrix import SparseMatrix


def promoted(a: SparseMatrix, b: SparseMatrix) -> list[_core.Matrix]:
    """As in NumPy, a floating factor is widened to hold the integers of the other."""
    factors = [a._native, b._native]
    for side, (own, other) in enumerate(zip(factors, factors[::-1], strict=True)):
        if dtypes.is_inexact(own.dtype) and not dtypes.is_inexact(other.dtype):
            factors[side] = own.astype(own.result_type(other.dtype, True))
    return factors


def multiply(a: SparseMatrix, b: SparseMatrix) -> SparseMatrix:
    return a._wrap(_core.spgemm(*promoted(a, b)))


def kept_product(a: SparseMatrix, b: SparseMatrix) -> SparseMatrix:
    """For a function that is traced at each call. The product is kept while both factors live."""
    if b._structure is not b:  # Its values may change.
        return multiply(a, b)
    kept: dict[str, SparseMatrix] = a._kept_with(b)
    if "product" not in kept:
        kept["product"] = multiply(a, b)
    return kept["product"]


def refuse_output(out: Any, beta: Any) -> None:
    if out is not None:
        raise error.ValueError(
            "matmul: two sparse factors give a new SparseMatrix, so there can be no out"
        )
    if product.factor(beta, "beta") != 0:
        raise product.nothing_to_scale(beta)


def traced_factor(name: str) -> error.TypeError:
    return error.TypeError(
        f"matmul: {name} is a sparse matrix that this jit function computes, and such a one cannot "
        "be multiplied by another sparse matrix. Multiply them outside the function, or apply them "
        "to the dense operand in turn: a @ (b @ x)."
    )
