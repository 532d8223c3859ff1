"""Element-wise operators. Operands broadcast, and each may be a number or an expression."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from tulle import _core, _expect
from tulle._te import coerce
from tulle._te.coerce import ExprLike
from tulle.expr import Expr
from tulle.tensor import Tensor, _elementwise

F = TypeVar("F", bound=Callable[..., Any])


def _named(function: F, name: str, doc: str) -> F:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _unary(name: str, doc: str) -> Callable[[ExprLike], Any]:
    return _named(lambda x: _elementwise(name, x=x), name, doc)


def _binary(name: str, doc: str) -> Callable[[ExprLike, ExprLike], Any]:
    return _named(lambda lhs, rhs: _elementwise(name, lhs=lhs, rhs=rhs), name, doc)


abs = _unary("abs", "The magnitude.")
acos = _unary("acos", "The inverse cosine.")
asin = _unary("asin", "The inverse sine.")
atan = _unary("atan", "The inverse tangent.")
bitwise_not = _unary("bitwise_not", "Every bit inverted.")
ceil = _unary("ceil", "`x` rounded up.")
cos = _unary("cos", "The cosine of `x` radians.")
cosh = _unary("cosh", "The hyperbolic cosine.")
erf = _unary("erf", "The error function.")
exp = _unary("exp", "e to the power `x`.")
expm1 = _unary("expm1", "exp(x) - 1, accurate near 0.")
floor = _unary("floor", "`x` rounded down.")
isfinite = _unary("isfinite", "Whether `x` is neither infinite nor NaN.")
isinf = _unary("isinf", "Whether `x` is infinite.")
isnan = _unary("isnan", "Whether `x` is NaN.")
log = _unary("log", "The natural logarithm.")
log1p = _unary("log1p", "log(1 + x), accurate near 0.")
logical_not = _unary("logical_not", "Whether `x` is zero.")
negative = _unary("negative", "-x.")
round = _unary("round", "`x` rounded to the nearest integer, halves to even.")
rsqrt = _unary("rsqrt", "1 / sqrt(x).")
sigmoid = _unary("sigmoid", "1 / (1 + exp(-x)).")
sign = _unary("sign", "-1, 0 or 1, and NaN for NaN.")
sin = _unary("sin", "The sine of `x` radians.")
sinh = _unary("sinh", "The hyperbolic sine.")
sqrt = _unary("sqrt", "The square root.")
square = _unary("square", "x * x.")
tan = _unary("tan", "The tangent of `x` radians.")
tanh = _unary("tanh", "The hyperbolic tangent.")
trunc = _unary("trunc", "`x` rounded towards zero.")

add = _binary("add", "lhs + rhs.")
atan2 = _binary("atan2", "The angle of the point with y = `lhs` and x = `rhs`.")
bitwise_and = _binary("bitwise_and", "lhs & rhs.")
bitwise_or = _binary("bitwise_or", "lhs | rhs.")
bitwise_xor = _binary("bitwise_xor", "lhs ^ rhs.")
divide = _binary("divide", "lhs / rhs. Integers round towards zero.")
equal = _binary("equal", "lhs == rhs.")
floor_divide = _binary("floor_divide", "The quotient rounded down.")
floor_mod = _binary("floor_mod", "The remainder with the sign of `rhs`, as in Python.")
greater = _binary("greater", "lhs > rhs.")
greater_equal = _binary("greater_equal", "lhs >= rhs.")
left_shift = _binary("left_shift", "lhs << rhs.")
less = _binary("less", "lhs < rhs.")
less_equal = _binary("less_equal", "lhs <= rhs.")
logical_and = _binary("logical_and", "Whether neither is zero.")
logical_or = _binary("logical_or", "Whether either is not zero.")
logical_xor = _binary("logical_xor", "Whether exactly one is zero.")
maximum = _binary("maximum", "The greater one, or NaN if either is.")
minimum = _binary("minimum", "The lesser one, or NaN if either is.")
mod = _binary("mod", "The remainder with the sign of `lhs`, as in C.")
multiply = _binary("multiply", "lhs * rhs.")
not_equal = _binary("not_equal", "lhs != rhs.")
power = _binary("power", "`lhs` to the power `rhs`. Integers give integers.")
right_shift = _binary("right_shift", "lhs >> rhs.")
subtract = _binary("subtract", "lhs - rhs.")


def where(condition: ExprLike, x: ExprLike, y: ExprLike) -> Any:
    """`x` where `condition` is not zero, else `y`."""
    return _elementwise("where", condition=condition, x=x, y=y)


def clip(x: ExprLike, a_min: ExprLike, a_max: ExprLike) -> Any:
    """minimum(maximum(x, a_min), a_max)."""
    return _elementwise("clip", x=x, a_min=a_min, a_max=a_max)


def cast(x: ExprLike, dtype: _expect.DataType) -> Any:
    """`x` converted to `dtype`."""
    name = _expect.dtype(dtype, "cast: dtype")
    if isinstance(x, Tensor):
        return Tensor(_core.cast_elements(x._handle, name))
    return Expr(coerce.scalar(x, "cast: x").cast(name))
