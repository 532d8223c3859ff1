"""How NumPy types an element-wise operator. Each rule applies one of topi's in that way."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tulle import error, topi
from tulle._jit import dtypes
from tulle.ops._sparse import cast
from tulle.tensor import Tensor

Function = Callable[..., Any]
Rule = Callable[..., Any]


def _common(operands: tuple[Tensor, ...]) -> str:
    return dtypes.common(*(x.dtype for x in operands))


def _in_type(dtype: str, function: Function, operands: tuple[Tensor, ...]) -> Any:
    return function(*(cast(x, dtype) for x in operands))


def number(function: Function, *operands: Tensor) -> Any:
    """In the common type, with int8 for booleans."""
    dtype = _common(operands)
    return _in_type("int8" if dtype == "bool" else dtype, function, operands)


def same(function: Function, *operands: Tensor) -> Any:
    """In the common type."""
    return cast(number(function, *operands), _common(operands))


def signed(function: Function, *operands: Tensor) -> Any:
    """In the common type, which is not bool."""
    if _common(operands) == "bool":
        raise error.TypeError(
            f"{function.__name__}: takes no booleans; use the logical operators, or astype"
        )
    return same(function, *operands)


def floating(function: Function, *operands: Tensor) -> Any:
    return _in_type(dtypes.floating(*(x.dtype for x in operands)), function, operands)


def quotient(function: Function, *operands: Tensor) -> Any:
    dtype = _common(operands)
    return _in_type(dtype if dtypes.is_floating(dtype) else "float64", function, operands)


def logical(function: Function, *operands: Tensor) -> Any:
    return _in_type("bool", function, operands)


def comparison(function: Function, a: Tensor, b: Tensor) -> Any:
    """Exact also between uint64 and a signed type, whose common type is float64."""
    if any(dtypes.is_floating(x.dtype) for x in (a, b)) or _common((a, b)) != "float64":
        return number(function, a, b)
    is_negative = topi.less(b if a.dtype == "uint64" else a, 0)
    return topi.where(is_negative, number(function, a, b), _in_type("uint64", function, (a, b)))


# Their results do not depend on the width of an integer operand.
WIDENING = (quotient, logical, comparison)
