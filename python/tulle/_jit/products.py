"""The planned product of a sparse matrix, as a part of a larger definition."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tulle import _core
from tulle._matrix.product import USUAL, Options
from tulle._te.coerce import Size, size
from tulle.tensor import Tensor

if TYPE_CHECKING:
    from tulle._matrix.matrix import SparseMatrix


class PreparedProduct:
    """What `prepare` gives. Its definition needs no index checks, and is quicker without them."""

    __slots__ = ("_native", "_operands", "recipe")

    def __init__(self, native: _core.PreparedProduct) -> None:
        self._native = native
        self._operands: list[_core.NDArray] | None = None
        #: Equal for two products whose `define` makes the same of the same tensors and rows.
        self.recipe = native.recipe()

    def is_current(self) -> bool:
        """False once tuning may have changed the plan. The product stays right in any case."""
        return self._native.is_current()

    def define(
        self, dense: Tensor, rows: Size, values: Tensor | None = None, alpha: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """The result, and the placeholders that must be arguments of the function.

        `rows` is the length that the matrix gives the result. It, and any length of `dense`, may be
        a variable, which must then be right in each call.
        `alpha` has rank 0, and scales the result before it is rounded.
        """
        result, arguments = self._native.define(
            dense._handle,
            None if values is None else values._handle,
            size(rows, "rows"),
            None if alpha is None else alpha()._handle,
        )
        return Tensor(result), [Tensor(argument) for argument in arguments]

    @property
    def operands(self) -> list[_core.NDArray]:
        """The arrays for those placeholders, on the matrix's device."""
        if self._operands is None:
            self._operands = self._native.operands()
        return self._operands

    @property
    def constants(self) -> list[_core.NDArray]:
        """The same on the host, for a module to bind. It needs no device."""
        return self._native.constants()


def prepare(
    matrix: SparseMatrix,
    on_right: bool,
    dense_shape: Sequence[int],
    dense_dtype: str,
    result_dtype: str,
    *,
    transposed: bool = False,
    takes_values: bool = False,
    may_tune: bool = True,
    options: Options = USUAL,
) -> PreparedProduct:
    """Plans `matrix @ dense`, or with `on_right`, `dense @ matrix`, for the matrix's target.

    With `transposed` the factor is `matrix.T`. With `takes_values`, `define` gets the values, in
    the order of `matrix.data` in either case. Without `may_tune`, nothing runs on the target.
    """
    return PreparedProduct(
        _core.PreparedProduct(
            matrix._native,
            on_right,
            dense_shape,
            dense_dtype,
            result_dtype,
            transposed,
            takes_values,
            may_tune,
            *options,
        )
    )
