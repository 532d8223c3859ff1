"""Element-wise operators. Operands broadcast, and types promote as in NumPy."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle import _expect, error, topi
from tulle._jit import dtypes
from tulle._jit.trace import NUMBERS, current, traceable
from tulle.ops import _typing_rules as rules
from tulle.ops._broadcasting import lift_together, record_elementwise, register_elementwise
from tulle.ops._joins import merging
from tulle.ops._sparse import cast, dense
from tulle.ops._typing_rules import Function, Rule
from tulle.tensor import Tensor
from tulle.topi._elementwise import _named


def _keeps_zero(x: Any, *others: Any, **attributes: Any) -> Any:
    return x


def _moves_zero(x: Any) -> Any:
    return x + 1


def _publish(function: Function, name: str, doc: str) -> Function:
    return traceable(_named(function, name, doc))


def _unary(
    name: str, function: Function, rule: Rule, doc: str, on_scalars: Function | None = None
) -> Callable[[Any], Any]:
    register_elementwise(name, functools.partial(rule, function), on_scalars or getattr(np, name))
    where = f"{name}: x"
    return _publish(lambda x: record_elementwise(name, [current().lift(x, where)]), name, doc)


def _binary(name: str, function: Function, rule: Rule, doc: str) -> Callable[[Any, Any], Any]:
    register_elementwise(name, functools.partial(rule, function), getattr(np, name))
    widens = rule in rules.WIDENING
    return _publish(
        lambda a, b: record_elementwise(name, lift_together(name, (a, b), widens)), name, doc
    )


def _define_invert(function: Function, x: Tensor) -> Any:
    return topi.logical_not(x) if x.dtype == "bool" else function(x)


negative = _unary("negative", topi.negative, rules.signed, "-x.")
abs = _unary("abs", topi.abs, rules.same, "The magnitude.")
sign = _unary("sign", topi.sign, rules.signed, "-1, 0 or 1, and NaN for NaN.")
square = _unary("square", topi.square, rules.number, "x * x.")
floor = _unary("floor", topi.floor, rules.same, "`x` rounded down.")
ceil = _unary("ceil", topi.ceil, rules.same, "`x` rounded up.")
trunc = _unary("trunc", topi.trunc, rules.same, "`x` rounded towards zero.")
round = _unary(
    "round", topi.round, rules.same, "`x` rounded to the nearest integer, halves to even."
)
relu = _unary("relu", topi.nn.relu, rules.same, "maximum(x, 0).", _keeps_zero)
sqrt = _unary("sqrt", topi.sqrt, rules.floating, "The square root.")
rsqrt = _unary("rsqrt", topi.rsqrt, rules.floating, "1 / sqrt(x).", _moves_zero)
exp = _unary("exp", topi.exp, rules.floating, "e to the power `x`.")
expm1 = _unary("expm1", topi.expm1, rules.floating, "exp(x) - 1, accurate near 0.")
log = _unary("log", topi.log, rules.floating, "The natural logarithm.")
log1p = _unary("log1p", topi.log1p, rules.floating, "log(1 + x), accurate near 0.")
sigmoid = _unary("sigmoid", topi.sigmoid, rules.floating, "1 / (1 + exp(-x)).", _moves_zero)
erf = _unary("erf", topi.erf, rules.floating, "The error function.", _keeps_zero)
sin = _unary("sin", topi.sin, rules.floating, "The sine of `x` radians.")
cos = _unary("cos", topi.cos, rules.floating, "The cosine of `x` radians.")
tan = _unary("tan", topi.tan, rules.floating, "The tangent of `x` radians.")
arcsin = _unary("arcsin", topi.asin, rules.floating, "The inverse sine.")
arccos = _unary("arccos", topi.acos, rules.floating, "The inverse cosine.")
arctan = _unary("arctan", topi.atan, rules.floating, "The inverse tangent.")
sinh = _unary("sinh", topi.sinh, rules.floating, "The hyperbolic sine.")
cosh = _unary("cosh", topi.cosh, rules.floating, "The hyperbolic cosine.")
tanh = _unary("tanh", topi.tanh, rules.floating, "The hyperbolic tangent.")
isnan = _unary("isnan", topi.isnan, rules.number, "Whether `x` is NaN.")
isinf = _unary("isinf", topi.isinf, rules.number, "Whether `x` is infinite.")
isfinite = _unary(
    "isfinite", topi.isfinite, rules.number, "Whether `x` is neither infinite nor NaN."
)
logical_not = _unary("logical_not", topi.logical_not, rules.logical, "Whether `x` is zero.")
invert = _unary("invert", topi.bitwise_not, _define_invert, "~x.")

add = merging(_binary("add", topi.add, rules.same, "a + b."))
subtract = merging(_binary("subtract", topi.subtract, rules.signed, "a - b."))
multiply = merging(_binary("multiply", topi.multiply, rules.same, "a * b."))
divide = _binary("divide", topi.divide, rules.quotient, "a / b; float64 for integers.")
floor_divide = _binary(
    "floor_divide", topi.floor_divide, rules.number, "The quotient rounded down."
)
mod = _binary("mod", topi.floor_mod, rules.number, "The remainder with the sign of `b`.")
fmod = _binary("fmod", topi.mod, rules.number, "The remainder with the sign of `a`.")
maximum = merging(
    _binary("maximum", topi.maximum, rules.same, "The greater one, or NaN if either is.")
)
minimum = merging(
    _binary("minimum", topi.minimum, rules.same, "The lesser one, or NaN if either is.")
)
arctan2 = _binary(
    "arctan2", topi.atan2, rules.floating, "The angle of the point with y = `a` and x = `b`."
)
equal = _binary("equal", topi.equal, rules.comparison, "a == b.")
not_equal = merging(_binary("not_equal", topi.not_equal, rules.comparison, "a != b."))
less = merging(_binary("less", topi.less, rules.comparison, "a < b."))
less_equal = _binary("less_equal", topi.less_equal, rules.comparison, "a <= b.")
greater = merging(_binary("greater", topi.greater, rules.comparison, "a > b."))
greater_equal = _binary("greater_equal", topi.greater_equal, rules.comparison, "a >= b.")
logical_and = merging(
    _binary("logical_and", topi.logical_and, rules.logical, "Whether neither is zero.")
)
logical_or = merging(
    _binary("logical_or", topi.logical_or, rules.logical, "Whether either is not zero.")
)
logical_xor = merging(
    _binary("logical_xor", topi.logical_xor, rules.logical, "Whether exactly one is zero.")
)
bitwise_and = _binary("bitwise_and", topi.bitwise_and, rules.same, "a & b.")
bitwise_or = _binary("bitwise_or", topi.bitwise_or, rules.same, "a | b.")
bitwise_xor = _binary("bitwise_xor", topi.bitwise_xor, rules.same, "a ^ b.")
left_shift = _binary("left_shift", topi.left_shift, rules.number, "a << b.")
right_shift = _binary("right_shift", topi.right_shift, rules.number, "a >> b.")

_power = _binary("power", topi.power, rules.number, "")

# As constants, these exponents need no logarithm.
_PLAIN_EXPONENTS = (1, 2, 3, 4, -1, -2, 0.5)
_INTEGER_EXPONENTS = range(256)

register_elementwise(
    "constant_power",
    lambda x, exponent, dtype: topi.power(cast(x, dtype), exponent),
    lambda x, exponent, dtype: np.float64(x) ** exponent,
)


@traceable
def power(a: Any, b: Any) -> Any:
    """`a` to the power `b`. Integers give integers, and a negative exponent then rounds to zero.

    As in SciPy, one exponent for a whole sparse matrix acts on its entries. But 0 gives ones
    everywhere, as in NumPy.
    """
    if type(a) in (int, float):
        return _power(a, b)
    base = current().lift(a, "power: a")
    if isinstance(b, numbers.Real) and b == 0:
        base = dense(base, "power")
    if type(b) not in (int, float):
        return _power(base, b)
    dtype = dtypes.common(base._spec.dtype, type(b))
    if not dtypes.is_floating(dtype) and b < 0:
        raise error.ValueError(f"power: integers take no negative exponent, but b is {b}")
    plain = _PLAIN_EXPONENTS if dtypes.is_floating(dtype) else _INTEGER_EXPONENTS
    if b not in plain or not dtypes.holds(dtype, b):
        return _power(base, b)
    return record_elementwise(
        "constant_power", [base], exponent=b if b % 1 else int(b), dtype=dtype
    )


register_elementwise("astype", cast, _keeps_zero)


@traceable
def astype(x: Any, dtype: Any) -> Any:
    """`x` converted to `dtype`."""
    name = arrays.dtype_name(dtype, "astype: dtype")
    return record_elementwise("astype", [current().lift(x, "astype: x")], dtype=name)


@traceable
def positive(x: Any) -> Any:
    """+x."""
    return current().lift(x, "positive: x").copy()


@traceable
def reciprocal(x: Any) -> Any:
    """1 / x; float64 for integers."""
    return divide(1, x)


def _define_where(condition: Tensor, x: Tensor, y: Tensor) -> Any:
    dtype = dtypes.common(x.dtype, y.dtype)
    return topi.where(cast(condition, "bool"), cast(x, dtype), cast(y, dtype))


register_elementwise("where", _define_where, np.where)


@traceable
def where(condition: Any, x: Any, y: Any) -> Any:
    """`x` where `condition` is not zero, else `y`."""
    lifted = current().lift(condition, "where: condition")
    return record_elementwise("where", [lifted, *lift_together("where", (x, y))])


register_elementwise(
    "clip", functools.partial(rules.same, topi.clip), lambda x, low, high: np.clip(x, low, high)
)


@traceable
def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    """minimum(maximum(x, min), max). A bound that is None is open."""
    if int in (type(min), type(max)) and type(x) not in NUMBERS:
        x = current().lift(x, "clip: x")
        is_integer = "int" in x._spec.dtype
        # As in NumPy, a bound that no element of the type can pass is open.
        if is_integer and type(min) is int and min < 0 and not dtypes.holds(x._spec.dtype, min):
            min = None
        if is_integer and type(max) is int and max > 0 and not dtypes.holds(x._spec.dtype, max):
            max = None
    if min is None and max is None:
        return positive(x)
    if min is None or max is None:
        x, bound = lift_together("clip", (x, max if min is None else min))
        # A tensor shares the gradient of a tie, as in `maximum`, and a number does not.
        if bound._spec.kind != "number" or not dtypes.is_floating(x._spec.dtype):
            return minimum(x, bound) if min is None else maximum(x, bound)
        min, max = (-np.inf, bound) if min is None else (bound, np.inf)
    return record_elementwise("clip", lift_together("clip", (x, min, max)))


register_elementwise(
    "gelu",
    lambda x, approximate: rules.floating(lambda y: topi.nn.gelu(y, approximate), x),
    _keeps_zero,
)


@traceable
def gelu(x: Any, approximate: str = "none") -> Any:
    """`x` times the normal distribution's share below it, or with "tanh" an approximation."""
    how = _expect.choice(approximate, ("none", "tanh"), "gelu: approximate")
    return record_elementwise("gelu", [current().lift(x, "gelu: x")], approximate=how)


register_elementwise("leaky_relu", functools.partial(rules.number, topi.nn.leaky_relu), np.multiply)


@traceable
def leaky_relu(x: Any, negative_slope: Any = 0.01) -> Any:
    """`x` where it is positive, else x * negative_slope."""
    return record_elementwise("leaky_relu", lift_together("leaky_relu", (x, negative_slope)))
