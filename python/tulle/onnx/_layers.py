"""Converters of products, softmax and normalisation."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx

from tulle import error, ops
from tulle.onnx import _table
from tulle.onnx._nodes import Node
from tulle.onnx._recording import follow
from tulle.onnx._shapes import flatten, have_lengths, reshaped, unreshaped
from tulle.onnx._sizes import shape_of
from tulle.onnx._table import converts
from tulle.onnx._weights import factor
from tulle.ops import _axes


@converts("MatMul", weights=(0, 1))
def _matmul(a: Any, b: Any) -> Any:
    return ops.astype(ops.matmul(factor(a), factor(b)), factor(a).dtype)


@converts("Gemm", weights=(0, 1))
def _gemm(
    a: Any,
    b: Any,
    c: Any = None,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    left, right = factor(a), factor(b)
    if transA and left.ndim > 1:
        left = ops.swapaxes(left, -1, -2)
    shape, source = shape_of(left), unreshaped(left)
    is_merged = source is not left and (c is None or c.ndim < 2)
    is_merged = is_merged and have_lengths(shape[-1:], shape_of(source)[-1:])
    y = ops.matmul(source if is_merged else left, ops.transpose(right) if transB else right)
    if alpha != 1:
        y = y * alpha
    if c is not None and beta != 0:
        y = y + (c if beta == 1 else ops.multiply(c, beta))
    y = ops.astype(y, left.dtype)
    return reshaped(y, [*shape[:-1], shape_of(y)[-1]]) if is_merged else y


@converts("Softmax", "LogSoftmax")
def _softmax(x: Any, node: Node, axis: int | None = None) -> Any:
    function = ops.softmax if node.operator == "Softmax" else ops.log_softmax
    if node.opset >= 13:
        return function(x, -1 if axis is None else axis)
    first = _axes.one(1 if axis is None else axis, x.ndim, "axis")
    if first == x.ndim - 1:
        return function(x, -1)
    return reshaped(function(flatten(x, first), -1), shape_of(x))


def _statistics(x: Any, axis: int) -> tuple[Any, tuple[int, ...]]:
    """`x` in the type of its statistics, which never loses digits, and the axes of those."""
    wide = "float64" if x.dtype == "float64" else "float32"
    return ops.astype(x, wide), tuple(range(_axes.one(axis, x.ndim, "axis"), x.ndim))


@converts("LayerNormalization", outputs=3, accepts={"stash_type": onnx.TensorProto.FLOAT.__eq__})
def _layer_norm(
    x: Any, scale: Any, bias: Any = None, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    wide, axes = _statistics(x, axis)
    mean = ops.mean(wide, axes, keepdims=True)
    centred = wide - mean
    inverse = ops.rsqrt(ops.mean(centred * centred, axes, keepdims=True) + epsilon)
    y = ops.astype(centred * inverse, x.dtype) * scale
    return y if bias is None else y + bias, mean.astype("float32"), inverse.astype("float32")


@converts("RMSNormalization", accepts={"stash_type": onnx.TensorProto.FLOAT.__eq__})
def _rms_norm(
    x: Any, scale: Any, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    wide, axes = _statistics(x, axis)
    inverse = ops.rsqrt(ops.mean(wide * wide, axes, keepdims=True) + epsilon)
    return ops.astype(ops.astype(wide * inverse, x.dtype) * scale, scale.dtype)


@converts("BatchNormalization", accepts={"training_mode": (0).__eq__, "spatial": (1).__eq__})
def _batch_norm(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    epsilon: float = 1e-5,
    momentum: float = 0,
    training_mode: int = 0,
    spatial: int = 1,
) -> Any:
    """Where the statistics are constants, NumPy works out the factor."""
    channels = (slice(None), *[None] * (x.ndim - 2))
    stretch = scale / np.sqrt(variance + epsilon)
    return ops.astype((x - mean[channels]) * stretch[channels] + bias[channels], x.dtype)


@converts("InstanceNormalization")
def _instance_norm(x: Any, scale: Any, bias: Any, epsilon: float = 1e-5) -> Any:
    channels = (slice(None), *[None] * (x.ndim - 2))
    return _layer_norm(x, scale[channels], bias[channels], 2, epsilon)[0]


def _type_of(value: Any) -> bytes:
    found = onnx.TypeProto()
    if value is not None:
        element_type = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        found = onnx.helper.make_tensor_type_proto(element_type, [None] * value.ndim)
    return bytes(found.SerializeToString())


@converts("Attention", "RotaryEmbedding", "GroupNormalization", outputs=4)
def _as_defined(*operands: Any, node: Node, **attributes: Any) -> Any:
    """Records the simpler operators by which ONNX defines this one."""
    schema = onnx.defs.get_schema(node.operator, node.opset)
    types = list(map(_type_of, operands))
    body = onnx.FunctionProto.FromString(
        schema.get_context_dependent_function(node.proto.SerializeToString(), types)
    )
    if not body.node:
        raise error.ValueError("ONNX defines it for no such operands")
    given = {name: x.default_value for name, x in schema.attributes.items()}
    given |= {x.name: x for x in node.proto.attribute}
    for attribute in (x for step in body.node for x in step.attribute if x.ref_attr_name):
        name = attribute.name
        attribute.CopyFrom(given[attribute.ref_attr_name])
        attribute.name = name
    opsets = {x.domain: x.version for x in body.opset_import}
    steps = [Node.of(step, opsets) for step in body.node]
    values = {
        name: np.asarray(x) if isinstance(x, np.generic) else x
        for name, x in zip(body.input, operands, strict=False)
    }
    follow(steps, values, _table.needed(steps), {})
    return [values.get(name) for name in body.output]
