"""Element-wise operators. At a kink, the gradient is the one that PyTorch picks."""

from __future__ import annotations

import math
from typing import Any

from tulle import ops
from tulle._autograd.table import Step, define


def _passed(s: Step) -> Any:
    return s.dy


def _negated(s: Step) -> Any:
    return -s.dy


def _times_other(s: Step) -> Any:
    return s.dy * s.other


def _flat(s: Step) -> Any:
    return ops.zeros_like(s.dy)


for _name in ("floor", "ceil", "trunc", "round", "sign", "floor_divide"):
    define(_name, _flat)

for _prefix in ("", "linalg."):
    define(f"{_prefix}add", _passed)
    define(f"{_prefix}subtract", _passed, _negated)
    define(f"{_prefix}multiply", _times_other)
    define(
        f"{_prefix}divide",
        lambda s: s.dy / s.other,
        lambda s: -s.dy * (s.other / s.x / s.x),
    )

define("linalg.scale", _times_other)
define("linalg.axpy", _times_other, _times_other, _passed)
define("linalg.axpby", lambda s: s.dy * s.operands[s.position ^ 1])

define("astype", _passed)
define("negative", _negated)
define("abs", lambda s: s.dy * ops.sign(s.x))
define("square", lambda s: s.dy * (2 * s.x))
define("relu", lambda s: ops.relu_backward(s.y, s.dy))
define("sqrt", lambda s: s.dy / (2 * s.y))
define("rsqrt", lambda s: -0.5 * s.dy * s.y**3)
define("exp", lambda s: s.dy * s.y)
define("expm1", lambda s: s.dy * ops.exp(s.x))
define("log", lambda s: s.dy / s.x)
define("log1p", lambda s: s.dy / (1 + s.x))
define("sigmoid", lambda s: s.dy * s.y * (1 - s.y))
define("erf", lambda s: s.dy * (2 / math.sqrt(math.pi)) * ops.exp(-(s.x**2)))
define("sin", lambda s: s.dy * ops.cos(s.x))
define("cos", lambda s: -s.dy * ops.sin(s.x))
define("tan", lambda s: s.dy * (1 + s.y**2))
define("arcsin", lambda s: s.dy * ops.rsqrt((1 - s.x) * (1 + s.x)))
define("arccos", lambda s: -s.dy * ops.rsqrt((1 - s.x) * (1 + s.x)))
define("arctan", lambda s: s.dy / (1 + s.x**2))
define("sinh", lambda s: s.dy * ops.cosh(s.x))
define("cosh", lambda s: s.dy * ops.sinh(s.x))
define("tanh", lambda s: s.dy * (1 - s.y**2))
define("mod", _passed, lambda s: -s.dy * ops.floor_divide(s.other, s.x))
define("fmod", _passed, lambda s: -s.dy * ops.round((s.other - s.y) / s.x))
define(
    "where",
    None,
    lambda s: ops.where(s.operands[0], s.dy, 0),
    lambda s: ops.where(s.operands[0], 0, s.dy),
)
define(
    "leaky_relu",
    lambda s: ops.where(s.x > 0, s.dy, s.dy * s.other),
    lambda s: ops.where(s.other > 0, 0, s.dy * s.other),
)


def _promoted(s: Step) -> list[Any]:
    return [ops.astype(x, s.y._spec.dtype) for x in s.operands]


def _arctan2(s: Step) -> Any:
    a, b = _promoted(s)
    squares = a**2 + b**2
    return ops.where(squares == 0, 0, s.dy * (-a if s.position else b) / squares)


define("arctan2", _arctan2)


def _extreme(s: Step) -> Any:
    """A tie is shared."""
    loses = s.x < s.other if s.operator == "maximum" else s.x > s.other
    return ops.where(loses, 0, ops.where(s.x == s.other, s.dy / 2, s.dy))


define("maximum", _extreme)
define("minimum", _extreme)


def _clip(s: Step) -> Any:
    """At a bound that is a number the gradient is zero, and with a tensor it is shared."""
    x, low, high = s.operands
    if low._spec.kind == high._spec.kind == "number":
        inside = ((x > low) | (low == -math.inf)) & ((x < high) | (high == math.inf))
        return ops.where(inside & ~ops.isnan(x), s.dy, 0)
    ties = ((x == low) | (x == high), x == low, x == high)[s.position] & (low < high)
    chosen = (
        ~((x < low) | (x > high)),
        (x < low) & (low <= high),
        ((x > high) & (low <= high)) | (low > high),
    )
    return ops.where(ties, s.dy / 2, ops.where(chosen[s.position], s.dy, 0))


define("clip", _clip)


def _power_base(s: Step) -> Any:
    a, b = _promoted(s)
    return ops.where(b == 0, 0, s.dy * b * a ** (b - 1))


def _power_exponent(s: Step) -> Any:
    a, b = _promoted(s)
    return ops.where((a == 0) & (b >= 0), 0, s.dy * s.y * ops.log(a))


def _constant_power(s: Step) -> Any:
    exponent = s.attributes["exponent"]
    return s.dy if exponent == 1 else s.dy * exponent * s.x ** (exponent - 1)


define("power", _power_base, _power_exponent)
define("constant_power", _constant_power)

_GELU_CUBIC = 0.044715


def _gelu(s: Step) -> Any:
    x = ops.astype(s.x, "float32") if s.x._spec.dtype.endswith("16") else s.x
    if s.attributes["approximate"] == "none":
        density = ops.exp(-0.5 * x**2) / math.sqrt(2 * math.pi)
        return s.dy * (0.5 * (1 + ops.erf(x / math.sqrt(2))) + x * density)
    scale = math.sqrt(2 / math.pi)
    t = ops.tanh(scale * (x + _GELU_CUBIC * x**3))
    return s.dy * 0.5 * (1 + t + x * (1 - t**2) * scale * (1 + 3 * _GELU_CUBIC * x**2))


define("gelu", _gelu)
