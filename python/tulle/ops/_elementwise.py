"""Element-wise operators. Operands broadcast, and types promote as in NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle import _dtypes as dtypes
from tulle import _expect
from tulle._jit.trace import NUMBERS, current, traceable
from tulle.ops import _parallel
from tulle.ops._joins import merging


def _record(name: str, *operands: Any, **attributes: Any) -> Any:
    trace = current()
    result = trace.record(name, operands, **attributes)
    if trace.has_edges:
        _parallel.follow_elementwise(result, operands)
    return result


def _publish(function: Callable[..., Any], name: str, doc: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return traceable(function)


def _unary(name: str, doc: str) -> Callable[[Any], Any]:
    where = f"{name}: x"
    return _publish(lambda x: _record(name, current().lift(x, where)), name, doc)


def _binary(name: str, doc: str) -> Callable[[Any, Any], Any]:
    return _publish(lambda a, b: _record(name, a, b), name, doc)


negative = _unary("negative", "-x.")
abs = _unary("abs", "The magnitude.")
conjugate = _unary("conjugate", "The complex conjugate.")
real = _unary("real", "The real part.")
imag = _unary("imag", "The imaginary part.")
sign = _unary("sign", "-1, 0 or 1, and NaN for NaN.")
square = _unary("square", "x * x.")
floor = _unary("floor", "`x` rounded down.")
ceil = _unary("ceil", "`x` rounded up.")
trunc = _unary("trunc", "`x` rounded towards zero.")
round = _unary("round", "`x` rounded to the nearest integer, halves to even.")
relu = _unary("relu", "maximum(x, 0).")
sqrt = _unary("sqrt", "The square root.")
rsqrt = _unary("rsqrt", "1 / sqrt(x).")
exp = _unary("exp", "e to the power `x`.")
expm1 = _unary("expm1", "exp(x) - 1, accurate near 0.")
log = _unary("log", "The natural logarithm.")
log1p = _unary("log1p", "log(1 + x), accurate near 0.")
sigmoid = _unary("sigmoid", "1 / (1 + exp(-x)).")
erf = _unary("erf", "The error function.")
sin = _unary("sin", "The sine of `x` radians.")
cos = _unary("cos", "The cosine of `x` radians.")
tan = _unary("tan", "The tangent of `x` radians.")
arcsin = _unary("arcsin", "The inverse sine.")
arccos = _unary("arccos", "The inverse cosine.")
arctan = _unary("arctan", "The inverse tangent.")
sinh = _unary("sinh", "The hyperbolic sine.")
cosh = _unary("cosh", "The hyperbolic cosine.")
tanh = _unary("tanh", "The hyperbolic tangent.")
isnan = _unary("isnan", "Whether `x` is NaN.")
isinf = _unary("isinf", "Whether `x` is infinite.")
isfinite = _unary("isfinite", "Whether `x` is neither infinite nor NaN.")
logical_not = _unary("logical_not", "Whether `x` is zero.")
invert = _unary("invert", "~x.")

add = merging(_binary("add", "a + b."))
subtract = merging(_binary("subtract", "a - b."))
multiply = merging(_binary("multiply", "a * b."))
divide = _binary("divide", "a / b; float64 for integers.")
floor_divide = _binary("floor_divide", "The quotient rounded down.")
mod = _binary("mod", "The remainder with the sign of `b`.")
fmod = _binary("fmod", "The remainder with the sign of `a`.")
maximum = merging(_binary("maximum", "The greater one, or NaN if either is."))
minimum = merging(_binary("minimum", "The lesser one, or NaN if either is."))
arctan2 = _binary("arctan2", "The angle of the point with y = `a` and x = `b`.")
equal = _binary("equal", "a == b.")
not_equal = merging(_binary("not_equal", "a != b."))
less = merging(_binary("less", "a < b."))
less_equal = _binary("less_equal", "a <= b.")
greater = merging(_binary("greater", "a > b."))
greater_equal = _binary("greater_equal", "a >= b.")
logical_and = merging(_binary("logical_and", "Whether neither is zero."))
logical_or = merging(_binary("logical_or", "Whether either is not zero."))
logical_xor = merging(_binary("logical_xor", "Whether exactly one is zero."))
bitwise_and = _binary("bitwise_and", "a & b.")
bitwise_or = _binary("bitwise_or", "a | b.")
bitwise_xor = _binary("bitwise_xor", "a ^ b.")
left_shift = _binary("left_shift", "a << b.")
right_shift = _binary("right_shift", "a >> b.")


@traceable
def power(a: Any, b: Any) -> Any:
    """`a` to the power `b`. Integers give integers, and a negative exponent then rounds to zero.

    As in SciPy, one exponent for a whole sparse matrix acts on its entries. But 0 gives ones
    everywhere, as in NumPy.
    """
    return _record("power", a, b)


@traceable
def astype(x: Any, dtype: Any) -> Any:
    """`x` converted to `dtype`."""
    name = arrays.dtype_name(dtype, "astype: dtype")
    return _record("astype", current().lift(x, "astype: x"), dtype=name)


@traceable
def positive(x: Any) -> Any:
    """+x."""
    return current().lift(x, "positive: x").copy()


@traceable
def reciprocal(x: Any) -> Any:
    """1 / x; float64 for integers."""
    return divide(1, x)


@traceable
def where(condition: Any, x: Any, y: Any) -> Any:
    """`x` where `condition` is not zero, else `y`."""
    return _record("where", current().lift(condition, "where: condition"), x, y)


@traceable
def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    """minimum(maximum(x, min), max). A bound that is None is open."""
    if int in (type(min), type(max)) and type(x) not in NUMBERS:
        x = current().lift(x, "clip: x")
        if "int" in x._spec.dtype:
            # As in NumPy, a bound that no element of the type can pass is open.
            limits = np.iinfo(x._spec.dtype)
            min = None if type(min) is int and min < limits.min else min
            max = None if type(max) is int and max > limits.max else max
    if min is None and max is None:
        return positive(x)
    if min is None or max is None:
        x = x if type(x) in NUMBERS else current().lift(x, "clip: x")
        is_number = isinstance(max if min is None else min, (*NUMBERS, np.generic))
        # A tensor shares the gradient of a tie, as in `maximum`, and a number does not.
        if not is_number or type(x) in NUMBERS or not dtypes.is_floating(x._spec.dtype):
            return minimum(x, max) if min is None else maximum(x, min)
        min, max = (-np.inf, max) if min is None else (min, np.inf)
    return _record("clip", x, min, max)


@traceable
def gelu(x: Any, approximate: str = "none") -> Any:
    """`x` times the normal distribution's share below it, or with "tanh" an approximation."""
    how = _expect.choice(approximate, ("none", "tanh"), "gelu: approximate")
    return _record("gelu", current().lift(x, "gelu: x"), approximate=how)


@traceable
def leaky_relu(x: Any, negative_slope: Any = 0.01) -> Any:
    """`x` where it is positive, else x * negative_slope."""
    return _record("leaky_relu", x, negative_slope)
