"""Reductions over an axis, a tuple of axes, or by default all. `keepdims` keeps them, as length 1.

The entries that a sparse matrix does not store count as zeros.
"""

from __future__ import annotations

import builtins
import math
import numbers
from collections.abc import Callable
from typing import Any

from tulle import _expect, error, topi
from tulle._jit import dtypes
from tulle._jit.registry import register
from tulle._jit.trace import apply, current, traceable
from tulle._jit.traced import Traced
from tulle.ops import _axes, _elementwise, _lines, _shapes, _sparse  # noqa: F401  _lines registers.
from tulle.ops._axes import Axes
from tulle.ops._sparse import cast
from tulle.tensor import Tensor


def _as_total(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, **over: function(cast(x, dtypes.total(x.dtype)), **over)


def _of_some(function: Callable[..., Tensor], **options: Any) -> Callable[..., Tensor]:
    def define(x: Tensor, axis: tuple[int, ...], keepdims: bool) -> Tensor:
        if builtins.any(x.shape[i]._handle.number() == 0 for i in axis):
            raise error.ValueError(
                f"{function.__name__}: there is no element along the axes {axis} of shape {x.shape}"
            )
        return function(x, axis, keepdims, **options)

    return define


register("sum")(_as_total(topi.sum))
register("prod")(_as_total(topi.prod))
register("mean")(topi.mean)
register("var")(topi.variance)
register("min")(_of_some(topi.min))
register("max")(_of_some(topi.max))
register("argmin")(_of_some(topi.argmin, dtype="int64"))
register("argmax")(_of_some(topi.argmax, dtype="int64"))
register("all")(topi.all)
register("any")(topi.any)


def _sum_sparse(x: Traced, axes: tuple[int, ...], dtype: str) -> Any:
    """A product with ones, or the sum of the values."""
    trace = current()
    if len(axes) == 2:
        return sum(_elementwise.astype(trace.record("values", [x]), dtype))
    ones = trace.record("line_ones", [x], axis=axes[0], dtype=dtype)
    return trace.record("sparse_matmul", [x, ones], on_right=axes == (0,), dtype=dtype)


def _variance_sparse(x: Traced, axes: tuple[int, ...], count: int, ddof: float) -> Any:
    """The squared distances of the stored entries, and those of the zeros, which are all alike."""
    trace = current()
    centre = _sum_sparse(x, axes, "float64") / count
    beside = _shapes.expand_dims(centre, axes) if len(axes) == 1 else centre
    distances = _sparse.at_entries(x, x) - _sparse.at_entries(beside, x)
    stored, squares = (
        _sum_sparse(trace.record("with_values", [x, values]), axes, "float64")
        for values in (_shapes.ones_like(distances), distances**2)
    )
    return (squares + (count - stored) * centre**2) / builtins.max(count - ddof, 0)


def _position_sparse(name: str, x: Traced, axes: tuple[int, ...]) -> Any:
    along = axes[-1]
    extremes = apply("line_extremes", x, which=f"{name[3:]}imum", axis=along)
    positions = apply("line_positions", x, extremes, axis=along)
    if len(axes) == 1:
        return positions
    row = _reduce(name, extremes, None, False)
    return row * x._spec.shape[1] + _shapes.take(positions, row, 0)


def _product_sparse(x: Traced, axes: tuple[int, ...], count: int) -> Any:
    if len(axes) == 1:
        return apply("line_products", x, axis=axes[0])
    values = apply("values", x)
    # Inf and NaN survive the zeros that are not stored.
    total = prod(values) if x._spec.entries == count else sum(values * 0)
    return _elementwise.astype(total, dtypes.total(x._spec.dtype))


def _reduce_sparse(name: str, x: Traced, axes: tuple[int, ...], **options: Any) -> Any:
    """In time and space for the stored entries alone, or else None."""
    dtype, count = x._spec.dtype, math.prod(x._spec.shape[axis] for axis in axes)
    real = dtype if dtypes.is_floating(dtype) else "float64"
    if name == "sum":
        total = _sum_sparse(x, axes, "float64" if dtype == real else dtypes.total(dtype))
        return _elementwise.astype(total, dtypes.total(dtype))
    if name == "mean":
        return _elementwise.astype(_sum_sparse(x, axes, "float64") / count, real)
    if name == "var":
        return _elementwise.astype(_variance_sparse(x, axes, count, **options), real)
    if name in ("any", "all"):
        nonzero = _sum_sparse(_elementwise.not_equal(x, 0), axes, "float64")
        return nonzero > 0 if name == "any" else nonzero == count
    if name in ("min", "max") and len(axes) == 2 and count:
        values = current().record("values", [x])
        if not x._spec.entries:
            return _elementwise.astype(sum(values), dtype)
        extreme = _reduce(name, values, None, False)
        with_zero = _elementwise.minimum if name == "min" else _elementwise.maximum
        return extreme if x._spec.entries == count else with_zero(extreme, False)
    if name in ("min", "max") and count:
        return current().record("line_extremes", [x], which=f"{name}imum", axis=axes[0])
    if name in ("argmin", "argmax") and count:
        return _position_sparse(name, x, axes)
    if name == "prod":
        return _product_sparse(x, axes, count)
    return None


def _reduce(name: str, x: Any, axis: Axes, keepdims: bool, **options: Any) -> Any:
    trace = current()
    operand = trace.lift(x, f"{name}: x")
    axes = tuple(sorted(_axes.several(axis, len(operand._spec.shape), f"{name}: axis")))
    keeps = _expect.flag(keepdims, f"{name}: keepdims")
    if operand._pattern is not None:
        if axes and (result := _reduce_sparse(name, operand, axes, **options)) is not None:
            return _shapes.expand_dims(result, axes) if keeps else result
        operand = _sparse.dense(operand, name)
    return trace.record(name, [operand], axis=axes, keepdims=keeps, **options)


@traceable
def sum(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """The sum; of 64 bits for integers and booleans."""
    return _reduce("sum", x, axis, keepdims)


@traceable
def prod(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """The product; of 64 bits for integers and booleans."""
    return _reduce("prod", x, axis, keepdims)


@traceable
def mean(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """The arithmetic mean; float64 for integers."""
    return _reduce("mean", x, axis, keepdims)


@traceable
def var(x: Any, axis: Axes = None, keepdims: bool = False, ddof: float = 0) -> Any:
    """The squared distances from the mean, summed and divided by their number less `ddof`."""
    if not isinstance(ddof, numbers.Real) or not abs(ddof) < 1 << 63:
        raise _expect.mismatch("var: ddof", "a finite number", ddof)
    return _reduce("var", x, axis, keepdims, ddof=float(ddof))


@traceable
def std(x: Any, axis: Axes = None, keepdims: bool = False, ddof: float = 0) -> Any:
    """The square root of `var`."""
    return _elementwise.sqrt(var(x, axis, keepdims, ddof))


@traceable
def min(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """The least element, or NaN if any is."""
    return _reduce("min", x, axis, keepdims)


@traceable
def max(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """The greatest element, or NaN if any is."""
    return _reduce("max", x, axis, keepdims)


@traceable
def argmin(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """The position of the first NaN or least element, as int64 and row-major over the axes."""
    return _reduce("argmin", x, axis, keepdims)


@traceable
def argmax(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """The position of the first NaN or greatest element, as int64 and row-major over the axes."""
    return _reduce("argmax", x, axis, keepdims)


@traceable
def all(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """Whether no element is zero."""
    return _reduce("all", x, axis, keepdims)


@traceable
def any(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """Whether some element is not zero."""
    return _reduce("any", x, axis, keepdims)
