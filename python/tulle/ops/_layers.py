"""Layers of neural networks."""

from __future__ import annotations

from typing import Any

from tulle import error
from tulle._jit.trace import current, traceable
from tulle._jit.traced import Traced
from tulle.ops import _axes, _elementwise, _products, _shapes, _sparse


@traceable
def dense(x: Any, weight: Any, bias: Any = None) -> Any:
    """x @ weight.T + bias, for a dense or a sparse `weight` [N, K]."""
    product = _products.matmul(x, _shapes.transpose(weight))
    return product if bias is None else _elementwise.add(product, bias)


@traceable
def prelu(x: Any, weight: Any, axis: int = 1) -> Any:
    """`leaky_relu` with a slope for each position along `axis`, or with one for all."""
    trace = current()
    data, slopes = trace.lift(x, "prelu: x"), trace.lift(weight, "prelu: weight")
    if slopes._spec.shape in ((), (1,)):
        return _elementwise.leaky_relu(data, _shapes.reshape(slopes, ()))
    return _elementwise.leaky_relu(data, _along(data, slopes, axis, "prelu", "weight", "slope"))


@traceable
def relu_backward(x: Any, dy: Any) -> Any:
    """`dy`, but 0 where `x`, the input or the result of `relu`, is at most 0. NaN passes it on."""
    data, gradient = _sparse.dense(x, "relu_backward"), _sparse.dense(dy, "relu_backward")
    if gradient._spec.shape != data._spec.shape:
        raise error.ValueError(
            f"relu_backward: dy must have shape {data._spec.shape}, but has {gradient._spec.shape}"
        )
    return _elementwise.where(_elementwise.less_equal(data, 0), 0, gradient)


@traceable
def bias_add(x: Any, bias: Any, axis: int = 1) -> Any:
    """Adds `bias`, which has a value for each position along `axis`."""
    data, values = _sparse.dense(x, "bias_add"), _sparse.dense(bias, "bias_add")
    return _elementwise.add(data, _along(data, values, axis, "bias_add", "bias", "value"))


def _along(x: Traced, vector: Traced, axis: int, user: str, role: str, item: str) -> Any:
    """`vector`, shaped to broadcast along an axis of `x`."""
    along = _axes.one(axis, x.ndim, f"{user}: axis")
    if vector._spec.shape != (x._spec.shape[along],):
        raise error.ValueError(
            f"{user}: {role} must have shape ({x._spec.shape[along]},), a {item} for each "
            f"position along axis {along}, but has shape {vector._spec.shape}"
        )
    return _shapes.expand_dims(vector, tuple(range(1, x.ndim - along)))
