"""Reductions over an axis, several axes, or by default all. `keepdims` keeps them with length 1."""

from __future__ import annotations

from tulle import _core, _expect
from tulle.tensor import Tensor, _tensor
from tulle.topi._transform import Axes, _axes


def sum(data: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The sum. Floating elements are added in float64, and bools are counted."""
    return Tensor(_core.sum_over(*_domain("sum", data, axis, keepdims)))


def prod(data: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The product."""
    return Tensor(_core.prod_over(*_domain("prod", data, axis, keepdims)))


def min(data: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The least element, or NaN if any is."""
    return Tensor(_core.min_over(*_domain("min", data, axis, keepdims)))


def max(data: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The greatest element, or NaN if any is."""
    return Tensor(_core.max_over(*_domain("max", data, axis, keepdims)))


def all(data: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Whether no element is zero."""
    return Tensor(_core.all_over(*_domain("all", data, axis, keepdims)))


def any(data: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Whether some element is not zero."""
    return Tensor(_core.any_over(*_domain("any", data, axis, keepdims)))


def mean(data: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The arithmetic mean; float64 for integers."""
    return Tensor(_core.mean_over(*_domain("mean", data, axis, keepdims)))


def variance(data: Tensor, axis: Axes = None, keepdims: bool = False, ddof: float = 0) -> Tensor:
    """The squared distances from the mean, summed and divided by their number less `ddof`."""
    if not isinstance(ddof, float):
        ddof = _expect.integer(ddof, "variance: ddof", bits=64)
    return Tensor(_core.variance_over(*_domain("variance", data, axis, keepdims), ddof))


def argmin(
    data: Tensor, axis: Axes = None, keepdims: bool = False, dtype: _expect.DataType = "int32"
) -> Tensor:
    """The position of the first NaN or least element, row-major over the axes."""
    name = _expect.dtype(dtype, "argmin: dtype")
    return Tensor(_core.argmin_over(*_domain("argmin", data, axis, keepdims), name))


def argmax(
    data: Tensor, axis: Axes = None, keepdims: bool = False, dtype: _expect.DataType = "int32"
) -> Tensor:
    """The position of the first NaN or greatest element, row-major over the axes."""
    name = _expect.dtype(dtype, "argmax: dtype")
    return Tensor(_core.argmax_over(*_domain("argmax", data, axis, keepdims), name))


def _domain(
    user: str, data: object, axis: object, keepdims: object
) -> tuple[_core.Tensor, _core.Over]:
    over = _core.Over(_axes(axis, f"{user}: axis"), _expect.flag(keepdims, f"{user}: keepdims"))
    return _tensor(data, f"{user}: data"), over
