"""The steps between a sparse matrix and dense arrays, of which its operators are made."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from tulle import error, topi
from tulle._jit.graph import Spec
from tulle._jit.registry import register
from tulle._jit.sparse_tensor import SparseTensor
from tulle._jit.trace import current, traceable
from tulle._jit.traced import Traced
from tulle._te import definitions, scalars
from tulle.tensor import Tensor

# An operator makes a matrix dense by itself up to so many elements, or so many for each entry.
_MOST_DENSE = 1 << 26
_MOST_GROWTH = 16


def shape_of_first(matrix: Spec, *others: Spec, **attributes: Any) -> tuple[int, ...]:
    return matrix.shape


def cast(x: Tensor, dtype: str) -> Tensor:
    return x if x.dtype == dtype else topi.cast(x, dtype)


@register("values")
def _values(matrix: SparseTensor) -> Tensor:
    return matrix.values


@register("with_values")
def _with_values(matrix: SparseTensor, values: Tensor) -> SparseTensor:
    return matrix.with_values(values)


@register("without_zeros")
def _without_zeros(matrix: SparseTensor) -> SparseTensor:
    return dataclasses.replace(matrix, sheds_zeros=True)


@register("at_entries")
def _at_entries(matrix: SparseTensor, x: Tensor) -> Tensor:
    """The elements of `x`, broadcast to the matrix's shape, where that has its entries."""
    rows, columns = (1, 1, *(length._handle.number() for length in x.shape))[-2:]
    if rows == 1 and columns == 1:
        return topi.reshape(x, ())
    if rows == 1 or columns == 1:
        return topi.take(x, matrix.coordinates(int(rows == 1)))
    row, column = (cast(matrix.coordinates(axis), "int64") for axis in (0, 1))
    return topi.take(x, topi.add(topi.multiply(row, x.shape[-1].astype("int64")), column))


@register("to_dense", pins=shape_of_first)
def _define_to_dense(matrix: SparseTensor) -> Tensor:
    if matrix.transposed:
        return topi.transpose(_define_to_dense(matrix.T))
    zeros = definitions.compute(matrix.shape, lambda *_: scalars.const(0, matrix.dtype), "zeros")
    return cast(topi.nn.sparse_add(zeros, *matrix.csr()), matrix.dtype)


def check_dense_size(user: str, shape: tuple[int, ...], stored: int) -> None:
    """`stored` is how many values the operands hold as they are."""
    if math.prod(shape) > max(_MOST_DENSE, _MOST_GROWTH * stored):
        raise error.MemoryError(
            f"{user}: this has no sparse form, and would make a dense array of shape {shape} from "
            f"{stored} stored values. Call toarray() first if that is meant. To change only the "
            "stored values, use A.with_values(f(A.data))."
        )


def dense(x: Any, user: str) -> Traced:
    """Any operand as a traced value that is not sparse."""
    lifted = current().lift(x, f"{user}: an operand")
    if lifted._pattern is None:
        return lifted
    check_dense_size(user, lifted._spec.shape, lifted._spec.entries)
    return to_dense(lifted)  # type: ignore[no-any-return]


@traceable
def to_dense(x: Any) -> Any:
    lifted = current().lift(x, "toarray: x")
    return lifted if lifted._pattern is None else current().record("to_dense", [lifted])


@traceable
def with_values(matrix: Any, data: Any) -> Any:
    trace = current()
    pattern, values = trace.lift(matrix, "with_values"), dense(data, "with_values")
    if values._spec.shape != (pattern._spec.entries,):
        raise error.ValueError(
            f"with_values: data must have shape ({pattern._spec.entries},), one value for each "
            f"stored entry, but has shape {values._spec.shape}"
        )
    return trace.record("with_values", [pattern, values])


def same_pattern(a: Traced, b: Traced) -> bool:
    """Whether both are known to have the same entries in the same order."""
    assert a._pattern is not None
    assert b._pattern is not None
    (first, first_turned), (second, second_turned) = a._pattern, b._pattern
    return first_turned == second_turned and (
        first is second or first._native.shares_pattern(second._native)
    )


def at_entries(x: Traced, matrix: Traced) -> Any:
    """A value for each entry of `matrix`, or one for all."""
    if x._pattern is not None:
        return current().record("values", [x])
    return current().record("at_entries", [matrix, x]) if x._spec.shape else x
