"""Converters of the operators of quantised models, among them ONNX Runtime's own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from tulle import error, ops
from tulle.onnx._elementwise import extreme
from tulle.onnx._images import PLANAR, convolution
from tulle.onnx._nodes import Node, dtype_name
from tulle.onnx._sizes import arange, shape_of
from tulle.onnx._table import CONVERTERS, F, converts
from tulle.onnx._weights import Weight, factor
from tulle.ops import _axes


def _is_type(element_type: int) -> bool:
    return element_type == onnx.TensorProto.UNDEFINED or dtype_name(element_type) is not None


def _spread(parameter: Any, x: Any, axis: int = -1, block_size: int = 0) -> Any:
    """A scale or a zero point, shaped to broadcast against `x`."""
    if parameter.ndim == 0:
        return parameter
    if block_size:
        return ops.take(parameter, arange(shape_of(x)[axis]) // block_size, axis)
    if parameter.shape == (1,):
        return parameter[0]
    if parameter.ndim > 1:
        return parameter
    along = _axes.one(axis, x.ndim, "axis")
    return parameter[(slice(None), *[None] * (x.ndim - 1 - along))]


def _centred(x: Any, zero: Any, dtype: Any, axis: int = -1, block_size: int = 0) -> Any:
    """`x` less its zero point."""
    if x.dtype.kind not in "iu":
        raise error.TypeError(f"a quantised operand must hold integers, but has {x.dtype.name}")
    wide = x.astype(dtype)
    return wide if zero is None else wide - _spread(zero.astype(dtype), x, axis, block_size)


def _saturated(x: Any, zero: Any, dtype: Any) -> Any:
    """`x`, which is in steps of the scale, rounded and moved by the zero point."""
    limits, whole = np.iinfo(dtype), np.round(x.astype("float32") if x.dtype.itemsize < 4 else x)
    moved = whole if zero is None else whole + zero.astype(whole.dtype)
    return np.clip(moved, limits.min, limits.max).astype(dtype)


@converts("QuantizeLinear", accepts={"output_dtype": _is_type, "precision": _is_type})
def _quantize(
    x: Any,
    scale: Any,
    zero: Any = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Any:
    """`saturate` is for floating types of 8 bits."""
    working = dtype_name(precision) or scale.dtype
    steps = x.astype(working) / _spread(scale.astype(working), x, axis, block_size)
    if zero is None:
        return _saturated(steps, None, dtype_name(output_dtype) or "uint8")
    return _saturated(steps, _spread(zero, x, axis, block_size), zero.dtype)


@converts("DequantizeLinear", accepts={"output_dtype": _is_type})
def _dequantize(
    x: Any, scale: Any, zero: Any = None, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Any:
    steps = _centred(x, zero, "float32", axis, block_size)
    real = steps * _spread(scale.astype("float32"), x, axis, block_size)
    return real.astype(dtype_name(output_dtype) or scale.dtype)


@converts("DynamicQuantizeLinear", outputs=3)
def _quantize_dynamically(x: Any) -> Any:
    def end(is_max: bool) -> Any:
        # A token at a time first, which leaves the products around it free to choose its layout.
        rows = extreme(is_max, x, (-1,), False) if x.ndim > 1 else x
        return extreme(is_max, rows, tuple(range(rows.ndim)), False)

    low, high = ops.minimum(end(False), 0), ops.maximum(end(True), 0)
    scale = ops.where(high == low, x.dtype.type(1), (high - low) / 255)
    zero = _saturated(-low / scale, None, "uint8")
    return _saturated(x / scale, zero, "uint8"), scale, zero


def _by_rows(parameter: Any, a: Any) -> Any:
    """The scale or the zero point of a left factor, which may have one for each row."""
    return None if parameter is None else _spread(parameter, a, -2)


def _product(a: Any, a_zero: Any, b: Any, b_zero: Any, dtype: str, is_turned: bool = False) -> Any:
    """That of the factors less their zero points: exact with a weight, and else in `dtype`."""
    if not (isinstance(b, Weight) and b.is_centred):
        right = factor(b).T if is_turned else factor(b)
        return ops.matmul(_centred(a, a_zero, dtype, -2), _centred(right, b_zero, dtype))
    if a.dtype not in (np.int8, np.uint8):
        raise error.TypeError(f"its first factor must be int8 or uint8, but is {a.dtype.name}")
    parts = (ops.matmul(a, w.T if is_turned else w) for w in (b.value, *b.excess))
    sums = functools.reduce(ops.add, parts)
    if a_zero is not None:
        sums = sums - _by_rows(a_zero, a).astype("int32") * b.sums
    return sums.astype(dtype)


def _joint_scale(a: Any, a_scale: Any, b_scale: Any) -> Any:
    return _by_rows(a_scale, a).astype("float32") * _spread(b_scale, a).astype("float32")


def _requantized(sums: Any, joint_scale: Any, scale: Any, zero: Any) -> Any:
    steps = sums.astype("float32") * (joint_scale / _spread(scale, sums).astype("float32"))
    return _saturated(steps, _spread(zero, sums), zero.dtype)


@converts("MatMulInteger", weights=(1,))
def _matmul_integer(a: Any, b: Any, a_zero: Any = None, b_zero: Any = None) -> Any:
    return _product(a, a_zero, b, b_zero, "int32")


@converts("com.microsoft.MatMulIntegerToFloat", weights=(1,), folds=False)
def _matmul_to_float(
    a: Any,
    b: Any,
    a_scale: Any,
    b_scale: Any,
    a_zero: Any = None,
    b_zero: Any = None,
    bias: Any = None,
) -> Any:
    y = _product(a, a_zero, b, b_zero, "float32") * _joint_scale(a, a_scale, b_scale)
    return (y if bias is None else y + bias).astype(a_scale.dtype)


@converts("QLinearMatMul", weights=(3,))
def _matmul(
    a: Any, a_scale: Any, a_zero: Any, b: Any, b_scale: Any, b_zero: Any, scale: Any, zero: Any
) -> Any:
    sums = _product(a, a_zero, b, b_zero, "float32")
    return _requantized(sums, _joint_scale(a, a_scale, b_scale), scale, zero)


@converts("com.microsoft.QGemm", weights=(3,), folds=False)
def _gemm(
    a: Any,
    a_scale: Any,
    a_zero: Any,
    b: Any,
    b_scale: Any,
    b_zero: Any,
    c: Any = None,
    scale: Any = None,
    zero: Any = None,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    sums = _product(a.T if transA else a, a_zero, b, b_zero, "int32", bool(transB))
    sums, joint = sums if c is None else sums + c, _joint_scale(a, a_scale, b_scale) * alpha
    if scale is None:
        return sums.astype("float32") * joint
    return _requantized(sums, joint, scale, np.uint8(0) if zero is None else zero)


@converts("ConvInteger", weights=(1,), accepts=PLANAR)
def _convolution_integer(
    x: Any, w: Any, x_zero: Any = None, w_zero: Any = None, **attributes: Any
) -> Any:
    if not (isinstance(w, Weight) and w.is_centred):
        w = _centred(factor(w), w_zero, "int32", 0)
    return convolution(_centred(x, x_zero, factor(w).dtype, 1), w, **attributes).astype("int32")


@converts("QLinearConv", weights=(3,), accepts=PLANAR)
def _convolution(
    x: Any,
    x_scale: Any,
    x_zero: Any,
    w: Any,
    w_scale: Any,
    w_zero: Any,
    scale: Any,
    zero: Any,
    bias: Any = None,
    **attributes: Any,
) -> Any:
    sums = _convolution_integer(x, w, x_zero, w_zero, **attributes)
    if bias is not None:
        sums = sums + _spread(bias, sums, 1)
    return _requantized(sums, _spread(x_scale, x) * _spread(w_scale, sums, 1), scale, zero)


# The rest of ONNX Runtime's operators are plain ones between DequantizeLinear and QuantizeLinear.


def _in_float(node: Node, operands: list[Any], **attributes: Any) -> Any:
    """Records the plain operator. Each of its quantised operands is a run of three `operands`."""
    reals = [_dequantize(*operands[i : i + 3]) for i in range(0, len(operands), 3)]
    opsets = {node.proto.domain: attributes.pop("opset", onnx.defs.onnx_opset_version())}
    plain = node._replace(operator=node.operator.split("QLinear")[1], opsets=opsets)
    converter = CONVERTERS[plain.operator]
    extra = {"node": plain} if "node" in converter.parameters else {}
    return converter.record(*reals, **attributes, **extra)


def _like(x: Any, y: Any, scale: Any, zero: Any = None) -> Any:
    """`y`, quantised to the type of `x`."""
    return _quantize(y, scale, x.dtype.type(0) if zero is None else zero)


def _runtime(*names: str, **accepts: Callable[[Any], bool]) -> Callable[[F], F]:
    return converts(*(f"com.microsoft.QLinear{x}" for x in names), folds=False, accepts=accepts)


@_runtime("Add", "Mul")
def _binary(*operands: Any, node: Node) -> Any:
    return _like(operands[0], _in_float(node, list(operands[:6])), *operands[6:])


@_runtime(
    *("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax"),
    channels_last=(0).__eq__,
    **PLANAR,
)
def _unary(*operands: Any, node: Node, channels_last: int = 0, **attributes: Any) -> Any:
    return _like(operands[0], _in_float(node, list(operands[:3]), **attributes), *operands[3:])


@_runtime("Concat")
def _concatenate(scale: Any, zero: Any, *operands: Any, node: Node, axis: int) -> Any:
    return _like(operands[0], _in_float(node, list(operands), axis=axis), scale, zero)


@_runtime("Where")
def _where(condition: Any, *operands: Any) -> Any:
    chosen = ops.where(condition, _dequantize(*operands[:3]), _dequantize(*operands[3:6]))
    return _like(operands[0], chosen, *operands[6:])
