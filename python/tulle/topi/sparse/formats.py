"""Sparse formats: the entries of a row, and the layouts that an inspector fits to a matrix."""

from __future__ import annotations

from typing import NamedTuple

from tulle import _core
from tulle._te import coerce
from tulle._te.coerce import Size
from tulle.expr import Expr, IterVar
from tulle.tensor import Tensor, _tensor
from tulle.topi.sparse._layouts import Inspection, LaidOutMatrix, inspect

__all__ = ["CompressedRows", "Inspection", "LaidOutMatrix", "RowEntries", "inspect"]


class RowEntries(NamedTuple):
    """The stored entries of one row: reduce an expression of `column` and `value` over `axes`.

    The first axis runs over positions; any others are of constant extent.
    """

    axes: list[IterVar]
    column: Expr
    value: Expr


class CompressedRows:
    """A CSR matrix, or a BSR one if `data` has rank 3, laid out as in SciPy."""

    __slots__ = ("_handle",)

    def __init__(self, data: Tensor, indices: Tensor, indptr: Tensor) -> None:
        self._handle = _compressed_rows("CompressedRows", "", data, indices, indptr)

    @property
    def block_shape(self) -> tuple[int, int]:
        """(1, 1) for CSR."""
        return self._handle.block_height(), self._handle.block_width()

    @property
    def block_rows(self) -> Expr:
        """The rows of blocks; for CSR, the rows."""
        return Expr(self._handle.block_rows())

    def entries(self, block_row: Size, row_in_block: Size = 0) -> RowEntries:
        """The entries of one row. For CSR, `block_row` is the row."""
        axes, column, value = self._handle.entries(
            coerce.size(block_row, "entries: block_row"),
            coerce.size(row_in_block, "entries: row_in_block"),
        )
        return RowEntries([IterVar(axis) for axis in axes], Expr(column), Expr(value))

    def cost_before(self, block_row: Size) -> Expr:
        """The work in the block rows before `block_row`, for `Stage.balance`."""
        return Expr(self._handle.cost_before(coerce.size(block_row, "cost_before: block_row")))


def _compressed_rows(
    user: str, prefix: str, data: object, indices: object, indptr: object
) -> _core.CompressedRows:
    """For the function `user`, whose three parameters' names start with `prefix`."""
    return _core.CompressedRows(
        _tensor(data, f"{user}: {prefix}data"),
        _tensor(indices, f"{user}: {prefix}indices"),
        _tensor(indptr, f"{user}: {prefix}indptr"),
        user,
    )
