"""Variables, constants and conditions."""

from __future__ import annotations

import functools
from typing import Any

from tulle import _core, _expect, error
from tulle._expect import DataType
from tulle._te import coerce
from tulle._te.coerce import ExprLike, Number
from tulle.expr import Expr, Select, Var


def var(name: str = "tindex", dtype: DataType = "int32") -> Var:
    """A symbolic size or a scalar argument. An int32 variable is a size, and so has 64 bits."""
    return Var(name, dtype)


def const(value: Number, dtype: DataType | None = None) -> Expr:
    """A constant. Without `dtype`, an int is int32 if it fits, and a float is float32."""
    if dtype is not None:
        return Expr(coerce.constant(value, _expect.dtype(dtype, "const: dtype"), "const: value"))
    if not isinstance(value, coerce.NUMBER_TYPES):
        raise _expect.mismatch("const: value", "a number", value)
    handle = coerce.element(value, "const: value")
    return Expr(handle.cast(handle.dtype()))


def convert(value: Any) -> Any:
    """`value` with its numbers made expressions, also inside lists, tuples and dicts."""
    try:
        return _convert(value)
    except RecursionError:
        raise error.ValueError("convert: value is nested too deeply, or contains itself") from None


def _convert(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_convert(item) for item in value]
    if isinstance(value, dict):
        return {key: _convert(item) for key, item in value.items()}
    if value is None or isinstance(value, (coerce.Operand, str)):
        return value
    return Expr(coerce.scalar(value, "convert: value"))


def min_value(dtype: DataType) -> Expr:
    """The lowest finite value of a type."""
    return Expr(_core.min_value(_expect.dtype(dtype, "min_value: dtype")))


def max_value(dtype: DataType) -> Expr:
    """The highest finite value of a type."""
    return Expr(_core.max_value(_expect.dtype(dtype, "max_value: dtype")))


def thread_count() -> Expr:
    """The number of threads that the running call may use."""
    return Expr(_core.thread_count())


def if_then_else(cond: ExprLike, t: ExprLike, f: ExprLike) -> Expr:
    """`t` where `cond` holds, else `f`. Only that one is read: `cond` may guard a subscript."""
    return Select(cond, t, f)


def all(*args: ExprLike) -> Expr:
    """Whether every condition holds. Each is read only where those before it hold."""
    return _connect("all", args)


def any(*args: ExprLike) -> Expr:
    """Whether some condition holds. Each is read only where none before it holds."""
    return _connect("any", args)


def _connect(name: str, conditions: tuple[ExprLike, ...]) -> Expr:
    if not conditions:
        raise error.ValueError(f"{name} needs at least one condition")
    handles = [
        coerce.scalar(condition, where).cast("bool")
        for condition, where in _expect.each(conditions, f"{name}: args")
    ]
    return Expr(functools.reduce(lambda a, b: _core.operate(name, [a, b]), handles))
