"""Reductions along the rows or the columns of a sparse matrix, in time for its entries alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tulle import _core, _expect, topi
from tulle._jit import dtypes
from tulle._jit.registry import register
from tulle._jit.sparse_tensor import SparseTensor
from tulle._te import definitions, functions, reductions, scalars
from tulle._te.coerce import size
from tulle.expr import Expr
from tulle.ops._sparse import cast
from tulle.tensor import Tensor

_product = reductions.comm_reducer(lambda a, b: a * b, lambda dtype: scalars.const(1, dtype))


def _numbers(values: Tensor) -> Tensor:
    return cast(values, "int8") if values.dtype == "bool" else values


def _fold(
    lines: SparseTensor, reducer: Callable[..., Expr], term: Callable[[Any, Any], Expr], name: str
) -> Tensor:
    """Reduces `term(row, position)` over the entries of each row."""
    offsets = lines.offsets

    def element(row: Any) -> Expr:
        position = reductions.reduce_axis((offsets[row], offsets[row + 1]))
        return reducer(term(row, position), axis=position)

    return definitions.compute((lines.shape[0],), element, name)


def _lengths(lines: SparseTensor) -> Tensor:
    return cast(Tensor(_core.row_lengths(lines.offsets._handle)), "int64")


@register("line_ones")
def _line_ones(matrix: SparseTensor, axis: int, dtype: str) -> Tensor:
    one = scalars.const(1, _expect.dtype(dtype, "dtype"))
    return definitions.compute((matrix.shape[bool(axis)],), lambda _: one, "ones")


@register("line_extremes")
def _line_extremes(matrix: SparseTensor, which: str, axis: int) -> Tensor:
    """The "minimum" or "maximum" along an axis that has some length."""
    lines = matrix if axis else matrix.T
    values, offsets = _numbers(lines.in_row_order(lines.values)), lines.offsets
    name = _expect.choice(which, ("minimum", "maximum"), "which")
    length = size(lines.shape[1], "a length")
    extremes = Tensor(_core.row_extremes(name, values._handle, offsets._handle, length))
    return cast(extremes, matrix.dtype)


@register("line_positions")
def _line_positions(matrix: SparseTensor, wanted: Tensor, axis: int) -> Any:
    """The first place in each line that has NaN or its element of `wanted`."""
    lines = matrix if axis else matrix.T
    (data, indices, offsets), wanted = lines.csr(), _numbers(wanted)
    values, coordinates = _numbers(data), cast(indices, "int64")
    none = Expr(size(lines.shape[1], "a length")).astype("int64")

    def if_stored(row: Any, at: Any) -> Expr:
        is_found = scalars.any(values[at] == wanted[row], functions.isnan(values[at]))
        return scalars.if_then_else(is_found, coordinates[at], none)

    def if_skipped(row: Any, at: Any) -> Expr:
        """Coordinates rise, so the first that exceeds its rank has skipped that place."""
        rank = (at - offsets[row]).astype("int64")
        return scalars.if_then_else(coordinates[at] > rank, rank, none)

    stored = _fold(lines, reductions.min, if_stored, "first_stored")
    absent = topi.minimum(_fold(lines, reductions.min, if_skipped, "first_gap"), _lengths(lines))
    return topi.where(topi.equal(wanted, 0), topi.minimum(stored, absent), stored)


@register("line_products")
def _line_products(matrix: SparseTensor, axis: int) -> Tensor:
    """In a line that lacks an entry, each factor is times zero, which Inf and NaN survive."""
    lines, dtype = matrix if axis else matrix.T, dtypes.total(matrix.dtype)
    working = "float64" if dtypes.is_floating(dtype) else dtype
    values = cast(lines.in_row_order(lines.values), working)
    is_full = cast(topi.equal(_lengths(lines), lines.shape[1]), working)
    stored = _fold(lines, _product, lambda row, at: values[at] * is_full[row], "line_products")
    return cast(topi.multiply(stored, is_full), dtype)
