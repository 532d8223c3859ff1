"""Math functions of expressions. Those of real analysis take an integer as float32."""

from __future__ import annotations

from tulle._te.coerce import ExprLike, operate
from tulle.expr import Expr


def abs(x: ExprLike) -> Expr:
    """The magnitude of `x`."""
    return Expr(operate("abs", x))


def conj(x: ExprLike) -> Expr:
    """The complex conjugate."""
    return Expr(operate("conj", x))


def real(x: ExprLike) -> Expr:
    """The real part."""
    return Expr(operate("real", x))


def imag(x: ExprLike) -> Expr:
    """The imaginary part."""
    return Expr(operate("imag", x))


def ceil(x: ExprLike) -> Expr:
    """`x` rounded up."""
    return Expr(operate("ceil", x))


def floor(x: ExprLike) -> Expr:
    """`x` rounded down."""
    return Expr(operate("floor", x))


def trunc(x: ExprLike) -> Expr:
    """`x` rounded towards zero."""
    return Expr(operate("trunc", x))


def round(x: ExprLike) -> Expr:
    """`x` rounded to the nearest integer, halves to even."""
    return Expr(operate("round", x))


def exp(x: ExprLike) -> Expr:
    """e to the power `x`."""
    return Expr(operate("exp", x))


def expm1(x: ExprLike) -> Expr:
    """exp(x) - 1, accurate near zero."""
    return Expr(operate("expm1", x))


def log(x: ExprLike) -> Expr:
    """The natural logarithm."""
    return Expr(operate("log", x))


def log1p(x: ExprLike) -> Expr:
    """log(1 + x), accurate near zero."""
    return Expr(operate("log1p", x))


def sqrt(x: ExprLike) -> Expr:
    """The square root."""
    return Expr(operate("sqrt", x))


def rsqrt(x: ExprLike) -> Expr:
    """1 / sqrt(x)."""
    return Expr(operate("rsqrt", x))


def sin(x: ExprLike) -> Expr:
    """The sine of `x` radians."""
    return Expr(operate("sin", x))


def cos(x: ExprLike) -> Expr:
    """The cosine of `x` radians."""
    return Expr(operate("cos", x))


def tan(x: ExprLike) -> Expr:
    """The tangent of `x` radians."""
    return Expr(operate("tan", x))


def asin(x: ExprLike) -> Expr:
    """The inverse sine, in radians."""
    return Expr(operate("asin", x))


def acos(x: ExprLike) -> Expr:
    """The inverse cosine, in radians."""
    return Expr(operate("acos", x))


def atan(x: ExprLike) -> Expr:
    """The inverse tangent, in radians."""
    return Expr(operate("atan", x))


def atan2(y: ExprLike, x: ExprLike) -> Expr:
    """The angle of the point (x, y), from -π to π."""
    return Expr(operate("atan2", y, x))


def sinh(x: ExprLike) -> Expr:
    """The hyperbolic sine."""
    return Expr(operate("sinh", x))


def cosh(x: ExprLike) -> Expr:
    """The hyperbolic cosine."""
    return Expr(operate("cosh", x))


def tanh(x: ExprLike) -> Expr:
    """The hyperbolic tangent."""
    return Expr(operate("tanh", x))


def sigmoid(x: ExprLike) -> Expr:
    """1 / (1 + exp(-x))."""
    return Expr(operate("sigmoid", x))


def erf(x: ExprLike) -> Expr:
    """The error function."""
    return Expr(operate("erf", x))


def erfc(x: ExprLike) -> Expr:
    """1 - erf(x), accurate where that is small."""
    return Expr(operate("erfc", x))


def isnan(x: ExprLike) -> Expr:
    """Whether `x` is NaN."""
    return Expr(operate("isnan", x))


def popcount(x: ExprLike) -> Expr:
    """The number of set bits in an integer."""
    return Expr(operate("popcount", x))


def power(x: ExprLike, y: ExprLike) -> Expr:
    """`x` to the power `y`."""
    return Expr(operate("power", x, y))


def fmod(x: ExprLike, y: ExprLike) -> Expr:
    """The remainder with the sign of `x`, as in C."""
    return Expr(operate("fmod", x, y))


def div(a: ExprLike, b: ExprLike) -> Expr:
    """`a / b`: integers round towards zero."""
    return Expr(operate("/", a, b))


def truncdiv(a: ExprLike, b: ExprLike) -> Expr:
    """The quotient rounded towards zero."""
    return Expr(operate("truncdiv", a, b))


def truncmod(a: ExprLike, b: ExprLike) -> Expr:
    """The remainder of `truncdiv`, which has the sign of `a`."""
    return Expr(operate("truncmod", a, b))


def floordiv(a: ExprLike, b: ExprLike) -> Expr:
    """`a // b`: the quotient rounded down."""
    return Expr(operate("//", a, b))


def floormod(a: ExprLike, b: ExprLike) -> Expr:
    """`a % b`: the remainder of `floordiv`, which has the sign of `b`."""
    return Expr(operate("%", a, b))


def indexdiv(a: ExprLike, b: ExprLike) -> Expr:
    """The quotient to use in subscripts; the same as `floordiv`."""
    return Expr(operate("//", a, b))


def indexmod(a: ExprLike, b: ExprLike) -> Expr:
    """The remainder to use in subscripts; the same as `floormod`."""
    return Expr(operate("%", a, b))
