"""Dense layers and activations."""

from __future__ import annotations

from typing import Any

from tulle import _core, _expect
from tulle._te.coerce import ExprLike
from tulle.tensor import Tensor, _elementwise, _tensor


def dense(
    data: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    out_dtype: _expect.DataType | None = None,
) -> Tensor:
    """data · weightᵀ + bias, for `data` [M, K], `weight` [N, K] and `bias` [N].

    With `out_dtype`, the operands are first converted to it.
    """
    return Tensor(
        _core.dense_layer(
            _tensor(data, "dense: data"),
            _tensor(weight, "dense: weight"),
            None if bias is None else _tensor(bias, "dense: bias"),
            None if out_dtype is None else _expect.dtype(out_dtype, "dense: out_dtype"),
        )
    )


def relu(x: ExprLike) -> Any:
    """maximum(x, 0)."""
    return _elementwise("relu", x=x)


def leaky_relu(x: ExprLike, alpha: ExprLike) -> Any:
    """`x` where it is positive, else x * alpha."""
    return _elementwise("leaky_relu", x=x, alpha=alpha)


def prelu(x: Tensor, slope: Tensor, axis: int = 1) -> Tensor:
    """`leaky_relu` with one `slope` for each position along `axis`."""
    place = _expect.integer(axis, "prelu: axis")
    return Tensor(_core.prelu(_tensor(x, "prelu: x"), _tensor(slope, "prelu: slope"), place))


def gelu(x: ExprLike, approximate: str = "none") -> Any:
    """`x` times the normal distribution's share below it, or with "tanh" an approximation."""
    exact = _expect.choice(approximate, ("none", "tanh"), "gelu: approximate") == "none"
    return _elementwise("gelu" if exact else "gelu_tanh", x=x)
