"""Reductions over an axis, a tuple of axes, or by default all. `keepdims` keeps them, as length 1.

The entries that a sparse matrix does not store count as zeros.
"""

from __future__ import annotations

import numbers
from typing import Any

from tulle import _expect
from tulle._jit.trace import current, traceable
from tulle.ops import _axes, _elementwise
from tulle.ops._axes import Axes


def _reduce(name: str, x: Any, axis: Axes, keepdims: bool, **options: Any) -> Any:
    trace = current()
    operand = trace.lift(x, f"{name}: x")
    axes = _axes.several(axis, operand.ndim, f"{name}: axis")
    keeps = keepdims if type(keepdims) is bool else _expect.flag(keepdims, f"{name}: keepdims")
    return trace.record(name, (operand,), axis=tuple(sorted(axes)), keepdims=keeps, **options)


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
