"""`tulle.Semiring`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tulle import _core, _expect
from tulle._te import coerce
from tulle._te.definitions import check_arity
from tulle.expr import Expr, IterVar


class Semiring:
    """What takes the place of the sum and the product in `ops.einsum` and `ops.matmul`.

    `reducer` is `tulle.sum`, `tulle.min`, `tulle.max`, or what `tulle.comm_reducer` gives.
    `combine(a, b)` makes an expression of two factors, and is applied from left to right. Both are
    called once for each type of the operands.
    """

    __module__ = "tulle"

    def __init__(self, reducer: Callable[..., Any], combine: Callable[[Any, Any], Any]) -> None:
        _expect.function(reducer, "Semiring: reducer")
        check_arity(combine, 2, "Semiring: combine", "the factors")

        def reduced(value: _core.Expr, axis: _core.Axis) -> _core.Expr:
            result = reducer(Expr(value), axis=IterVar(axis))
            return coerce.scalar(result, "Semiring: the result of reducer")

        def combined(a: _core.Expr, b: _core.Expr) -> _core.Expr:
            return coerce.scalar(combine(Expr(a), Expr(b)), "Semiring: the result of combine")

        self._functions = reducer, combine
        self._native = _core.Semiring(reduced, combined)

    def __reduce__(self) -> Any:
        return Semiring, self._functions
