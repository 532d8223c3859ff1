"""Reads constants out of expressions."""

from __future__ import annotations

from collections.abc import Sequence

from tulle import _expect, error
from tulle._te import coerce
from tulle._te.coerce import Size
from tulle.expr import Expr

__all__ = ["get_const_int", "get_const_tuple"]


def get_const_int(expr: Size) -> int:
    """The value of an integer expression that simplifies to a constant."""
    handle = coerce.size(expr, "get_const_int: expr")
    value = handle.number()
    if value is None:
        raise error.ValueError(f"get_const_int: {handle.text()} is not a constant")
    return int(value)


def get_const_tuple(in_tuple: Sequence[Size]) -> tuple[int | Expr, ...]:
    """A shape with its constant extents as integers. Symbolic ones stay expressions."""
    handles = [coerce.size(*item) for item in _expect.each(in_tuple, "get_const_tuple: in_tuple")]
    return tuple(Expr(h) if (value := h.number()) is None else int(value) for h in handles)
