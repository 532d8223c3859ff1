"""Layers of neural networks."""

from __future__ import annotations

from typing import Any

from tulle import error
from tulle._jit.trace import current, traceable
from tulle.ops import _axes, _elementwise, _products, _shapes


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
    along = _axes.one(axis, data.ndim, "prelu: axis")
    if slopes._spec.shape != (data._spec.shape[along],):
        raise error.ValueError(
            f"prelu: weight must have shape ({data._spec.shape[along]},), a slope for each "
            f"position along axis {along}, but has shape {slopes._spec.shape}"
        )
    trailing = tuple(range(1, data.ndim - along))
    return _elementwise.leaky_relu(data, _shapes.expand_dims(slopes, trailing))
