"""Turns Python values into the compiler's expressions."""

from __future__ import annotations

from typing import Any

import numpy as np

from tulle import _core, _expect, error


class Operand:
    """An object that can stand for one value in an expression."""

    __slots__ = ()

    # Makes `np.float32(2) * expr` call the expression's reflected operator.
    __array_ufunc__ = None

    def _scalar(self, where: str) -> _core.Expr:
        raise NotImplementedError


Number = bool | int | float | complex | np.generic
ExprLike = Operand | Number
Size = Operand | int | np.integer[Any]
ShapeLike = Size | tuple[Size, ...] | list[Any]

NUMBER_TYPES = (int, float, complex, np.generic)

_MAX_RANK = 64  # As in NumPy.


def constant(value: object, dtype: str, where: str) -> _core.Expr:
    """A number as a constant of `dtype`."""
    number = value.item() if isinstance(value, np.generic) else value
    if isinstance(number, complex):
        parts = [_core.constant("float64", part) for part in (number.real, number.imag)]
        return _core.operate("complex", parts).cast(dtype)
    if not isinstance(number, (int, float)):
        raise _expect.mismatch(where, "a number", value)
    try:
        if isinstance(number, int) and -(1 << 63) <= number < 1 << 64:
            return _core.constant(dtype, int(number))
        return _core.constant(dtype, float(number))
    except (OverflowError, error.ValueError):
        raise error.ValueError(
            f"{where} is {_expect.shown(number)}, which does not fit in {dtype}"
        ) from None


def scalar(value: object, where: str) -> _core.Expr:
    """An expression or a number. A Python number adapts to what it is combined with."""
    if isinstance(value, Operand):
        return value._scalar(where)
    if isinstance(value, np.generic):
        return constant(value, _expect.dtype(value.dtype, f"{where}: the dtype"), where)
    if isinstance(value, bool):
        return constant(value, "bool", where)
    if isinstance(value, int):
        if -(1 << 63) <= value < 1 << 63:
            return _core.Expr(value)
        return constant(value, "uint64" if value > 0 else "int64", where)
    if isinstance(value, float):
        return _core.Expr(value)
    if isinstance(value, complex):
        return constant(value, "complex128", where)
    raise _expect.mismatch(where, "an expression or a number", value)


def element(value: object, where: str) -> _core.Expr:
    """As `scalar`, for a value that has no other operand: a Python integer is int32 if it fits."""
    if type(value) is int and -(1 << 31) <= value < 1 << 31:
        return constant(value, "int32", where)
    return scalar(value, where)


def whole(value: object) -> object:
    """A float without a fraction as an integer. TVM's scripts compute extents with `/`."""
    return int(value) if isinstance(value, (float, np.floating)) and value.is_integer() else value


def size(value: object, where: str) -> _core.Expr:
    """An integer expression or a whole number, such as `1024 / 32`, as a 64-bit size."""
    if not isinstance(value, Operand):
        return _core.Expr(_expect.integer(whole(value), where, bits=64))
    handle = value._scalar(where)
    if is_floating(handle):
        if isinstance(number := whole(handle.number()), int):
            return size(number, where)
        raise error.TypeError(
            f"{where} must be an integer, but {handle.text()} is {handle.dtype()}"
        )
    return _core.operate("to_index", [handle])


def shape(value: object, where: str) -> list[_core.Expr]:
    """A list or tuple of sizes, or one size."""
    items = _expect.each(value, where)
    if len(items) > _MAX_RANK:
        raise error.ValueError(
            f"{where} has {len(items)} axes, but at most {_MAX_RANK} are allowed"
        )
    extents = []
    for item, place in items:
        extent = size(item, place)
        known = extent.number()
        if known is not None and known < 0:
            raise error.ValueError(f"{place} must not be negative, but is {known}")
        extents.append(extent)
    return extents


def is_floating(handle: _core.Expr) -> bool:
    return "float" in handle.dtype() or "complex" in handle.dtype()


def operate(name: str, *operands: object) -> _core.Expr:
    """Applies an operator or a math function. As in C, `/` truncates integers."""
    handles = [
        scalar(operand, f"{name}: operand {position}")
        for position, operand in enumerate(operands, start=1)
    ]
    # Beside single precision, a Python number must not make it double.
    if any(handle.dtype() in ("float32", "complex64") for handle in handles):
        for position, operand in enumerate(operands):
            if type(operand) is complex:
                handles[position] = handles[position].cast("complex64")
    if name == "/" and not any(map(is_floating, handles)):
        name = "truncdiv"
    return _core.operate(name, handles)
