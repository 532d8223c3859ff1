"""Converters of element-wise operators and reductions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tulle import error, ops
from tulle.onnx._nodes import Node, dtype_name
from tulle.onnx._shapes import sliced
from tulle.onnx._sizes import shape_of
from tulle.onnx._table import converts

_UNARY: dict[str, Callable[..., Any]] = {
    "Abs": ops.abs,
    "Acos": ops.arccos,
    "Asin": ops.arcsin,
    "Atan": ops.arctan,
    "BitwiseNot": ops.invert,
    "Ceil": ops.ceil,
    "Cos": ops.cos,
    "Cosh": ops.cosh,
    "Erf": ops.erf,
    "Exp": ops.exp,
    "Floor": ops.floor,
    "IsNaN": ops.isnan,
    "Log": ops.log,
    "Neg": ops.negative,
    "Not": ops.logical_not,
    "Reciprocal": ops.reciprocal,
    "Relu": ops.relu,
    "Round": ops.round,
    "Sigmoid": ops.sigmoid,
    "Sign": ops.sign,
    "Sin": ops.sin,
    "Sinh": ops.sinh,
    "Sqrt": ops.sqrt,
    "Tan": ops.tan,
    "Tanh": ops.tanh,
}

# Some take any number of operands.
_BINARY = {
    "Add": ops.add,
    "And": ops.logical_and,
    "BitwiseAnd": ops.bitwise_and,
    "BitwiseOr": ops.bitwise_or,
    "BitwiseXor": ops.bitwise_xor,
    "Equal": ops.equal,
    "Greater": ops.greater,
    "GreaterOrEqual": ops.greater_equal,
    "Less": ops.less,
    "LessOrEqual": ops.less_equal,
    "Max": ops.maximum,
    "Min": ops.minimum,
    "Mul": ops.multiply,
    "Or": ops.logical_or,
    "Sub": ops.subtract,
    "Sum": ops.add,
    "Xor": ops.logical_xor,
}


def _add_unary(name: str, function: Callable[..., Any]) -> None:
    converts(name)(lambda x: function(x))


def _add_binary(name: str, function: Callable[..., Any]) -> None:
    converts(name)(lambda *operands: functools.reduce(function, _alike(*operands)))


def _alike(*operands: Any) -> tuple[Any, ...]:
    """ONNX promotes no type."""
    if len({x.dtype for x in operands}) > 1:
        listed = " and ".join(x.dtype.name for x in operands)
        raise error.TypeError(f"its operands must have one type, but have {listed}")
    return operands


for _name, _function in _UNARY.items():
    _add_unary(_name, _function)
for _name, _function in _BINARY.items():
    _add_binary(_name, _function)


@converts("Identity")
def _identity(x: Any) -> Any:
    return x


@converts("Dropout", known=(1, 2), outputs=2)
def _dropout(
    x: Any, ratio: Any = None, training_mode: Any = None, *, node: Node, seed: Any = None
) -> Any:
    if training_mode and ratio != 0:
        raise error.ValueError("the training mode is not supported")
    return x, ops.astype(ops.ones_like(x), x.dtype if node.opset < 10 else bool)


@converts("Cast", accepts={"to": lambda to: dtype_name(to) is not None})
def _cast(x: Any, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    """The other attributes are for types of 8 bits and fewer."""
    return ops.astype(x, dtype_name(to))


@converts("CastLike")
def _cast_like(x: Any, model: Any, saturate: int = 1, round_mode: str = "up") -> Any:
    return ops.astype(x, model.dtype)


@converts("Div")
def _divide(a: Any, b: Any) -> Any:
    if _alike(a, b)[0].dtype.kind not in "iu":
        return ops.divide(a, b)
    return ops.floor_divide(ops.subtract(a, ops.fmod(a, b)), b)


@converts("Mod")
def _mod(a: Any, b: Any, fmod: int = 0) -> Any:
    return (ops.fmod if fmod else ops.mod)(*_alike(a, b))


@converts("Pow")
def _power(x: Any, exponent: Any) -> Any:
    is_plain = isinstance(exponent, np.generic) and x.dtype.kind not in "iu"
    return ops.astype(ops.power(x, exponent.item() if is_plain else exponent), x.dtype)


@converts("Mean")
def _mean(*operands: Any) -> Any:
    return functools.reduce(ops.add, _alike(*operands)) / len(operands)


@converts("Where")
def _where(condition: Any, x: Any, y: Any) -> Any:
    return ops.where(condition, *_alike(x, y))


@converts("Clip")
def _clip(x: Any, min: Any = None, max: Any = None) -> Any:
    above = x if min is None else ops.maximum(x, min)
    return above if max is None else ops.minimum(above, max)


@converts("IsInf")
def _is_infinite(x: Any, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return ops.isinf(x) & ops.where(x < 0, bool(detect_negative), bool(detect_positive))


@converts("Gelu")
def _gelu(x: Any, approximate: str = "none") -> Any:
    return ops.gelu(x, approximate)


@converts("LeakyRelu")
def _leaky_relu(x: Any, alpha: float = 0.01) -> Any:
    return ops.leaky_relu(x, alpha)


@converts("PRelu")
def _prelu(x: Any, slope: Any) -> Any:
    return ops.where(ops.less(x, 0), ops.multiply(*_alike(x, slope)), x)


@converts("Elu")
def _elu(x: Any, alpha: float = 1.0) -> Any:
    return ops.where(x < 0, alpha * ops.expm1(x), x)


@converts("Softplus")
def _softplus(x: Any) -> Any:
    return ops.relu(x) + ops.log1p(ops.exp(-ops.abs(x)))


@converts("Selu")
def _selu(x: Any, alpha: float = 1.67326319217681884, gamma: float = 1.05070102214813232) -> Any:
    return gamma * _elu(x, alpha)


@converts("Celu")
def _celu(x: Any, alpha: float = 1.0) -> Any:
    return ops.where(x < 0, alpha * ops.expm1(x / alpha), x)


@converts("Mish")
def _mish(x: Any) -> Any:
    return x * ops.tanh(_softplus(x))


@converts("Softsign")
def _softsign(x: Any) -> Any:
    return x / (1 + ops.abs(x))


@converts("HardSigmoid")
def _hard_sigmoid(x: Any, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return ops.clip(alpha * x + beta, 0, 1)


@converts("HardSwish")
def _hard_swish(x: Any) -> Any:
    return x * _hard_sigmoid(x, 1 / 6)


@converts("Swish")
def _swish(x: Any, alpha: float = 1.0) -> Any:
    return x * ops.sigmoid(alpha * x)


def extreme(is_max: bool, x: Any, axes: Any, keepdims: bool) -> Any:
    """Of no elements, it is the end of the type's range."""
    if all(x.shape[axis] for axis in axes):
        return (ops.max if is_max else ops.min)(x, axes, keepdims)
    if x.dtype.kind in "iu":
        end: Any = np.iinfo(x.dtype).min if is_max else np.iinfo(x.dtype).max
    else:
        end = not is_max if x.dtype == bool else -np.inf if is_max else np.inf
    return ops.sum(x, axes, keepdims).astype(x.dtype) + x.dtype.type(end)


def _log_sum_exp(x: Any, axes: Any, keepdims: bool) -> Any:
    largest = extreme(True, x, axes, True)
    shift = ops.where(ops.isfinite(largest), largest, 0)
    kept = ops.log(ops.sum(ops.exp(x - shift), axes, True)) + shift
    return kept if keepdims else ops.squeeze(kept, axes)


_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceL1": lambda x, *how: ops.sum(ops.abs(x), *how),
    "ReduceL2": lambda x, *how: ops.sqrt(ops.sum(x * x, *how)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": functools.partial(extreme, True),
    "ReduceMean": ops.mean,
    "ReduceMin": functools.partial(extreme, False),
    "ReduceProd": ops.prod,
    "ReduceSum": ops.sum,
    "ReduceSumSquare": lambda x, *how: ops.sum(x * x, *how),
}


def _add_reduction(name: str, function: Callable[..., Any]) -> None:
    @converts(name, known=(1,))
    def reduce(x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
        along = tuple(map(int, axes or (() if noop_with_empty_axes else range(x.ndim))))
        # A square may be too large for 16 bits where its root is not.
        wide = ops.astype(x, "float32") if x.dtype.name.endswith("float16") else x
        return ops.astype(function(wide, along, bool(keepdims)), x.dtype)


def _add_position(name: str, function: Callable[..., Any]) -> None:
    @converts(name)
    def position(x: Any, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        if not select_last_index:
            return function(x, axis, bool(keepdims))
        flipped = sliced(x, {axis: (-1, None, -1)})
        return int(shape_of(x)[axis]) - 1 - function(flipped, axis, bool(keepdims))


for _name, _function in _REDUCTIONS.items():
    _add_reduction(_name, _function)
_add_position("ArgMax", ops.argmax)
_add_position("ArgMin", ops.argmin)


@converts("CumSum", known=(1,))
def _cumsum(x: Any, axis: Any, exclusive: int = 0, reverse: int = 0) -> Any:
    (along,) = map(int, np.ravel(axis))
    flip = {along: (-1, None, -1)} if reverse else {}
    terms = sliced(x, flip)
    if exclusive:
        first = ops.zeros_like(sliced(terms, {along: (0, 1, 1)}))
        terms = ops.concatenate([first, sliced(terms, {along: (0, -1, 1)})], along)
    return sliced(ops.astype(ops.cumsum(terms, along), x.dtype), flip)
