"""Reductions over an axis, a tuple of axes, or by default all. `keepdims` keeps them, as length 1.

The entries that a sparse matrix does not store count as zeros.
"""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from tulle import _expect
from tulle._dispatch import context
from tulle._jit.trace import current, traceable
from tulle._matrix.matrix import SparseMatrix
from tulle.ops import _axes, _elementwise
from tulle.ops._axes import Axes

P = ParamSpec("P")


def _reduction(function: Callable[P, Any]) -> Callable[P, Any]:
    """As `traceable`. All of a sparse matrix comes to a number, unless its lineage is kept."""
    operator = traceable(function)

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> Any:
        result = operator(*arguments, **keywords)
        if type(result) is np.ndarray and not result.ndim and context.interceptor.get() is None:
            return (
                result[()]
                if isinstance((*arguments, keywords.get("x"))[0], SparseMatrix)
                else result
            )
        return result

    return call


def _reduce(name: str, x: Any, axis: Axes, keepdims: bool, **options: Any) -> Any:
    trace = current()
    operand = trace.lift(x, f"{name}: x")
    axes = _axes.several(axis, operand.ndim, f"{name}: axis")
    keeps = keepdims if type(keepdims) is bool else _expect.flag(keepdims, f"{name}: keepdims")
    return trace.record(name, (operand,), axis=tuple(sorted(axes)), keepdims=keeps, **options)


@_reduction
def sum(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """The sum; of 64 bits for integers and booleans."""
    return _reduce("sum", x, axis, keepdims)


@_reduction
def prod(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """The product; of 64 bits for integers and booleans."""
    return _reduce("prod", x, axis, keepdims)


@_reduction
def mean(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """The arithmetic mean; float64 for integers."""
    return _reduce("mean", x, axis, keepdims)


@_reduction
def var(x: Any, axis: Axes = None, keepdims: bool = False, ddof: float = 0) -> Any:
    """The squared distances from the mean, summed and divided by their number less `ddof`."""
    if not isinstance(ddof, numbers.Real) or not abs(ddof) < 1 << 63:
        raise _expect.mismatch("var: ddof", "a finite number", ddof)
    return _reduce("var", x, axis, keepdims, ddof=float(ddof))


@_reduction
def std(x: Any, axis: Axes = None, keepdims: bool = False, ddof: float = 0) -> Any:
    """The square root of `var`."""
    return _elementwise.sqrt(var(x, axis, keepdims, ddof))


@_reduction
def min(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """The least element, or NaN if any is."""
    return _reduce("min", x, axis, keepdims)


@_reduction
def max(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """The greatest element, or NaN if any is."""
    return _reduce("max", x, axis, keepdims)


@_reduction
def argmin(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """The position of the first NaN or least element, as int64 and row-major over the axes."""
    return _reduce("argmin", x, axis, keepdims)


@_reduction
def argmax(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """The position of the first NaN or greatest element, as int64 and row-major over the axes."""
    return _reduce("argmax", x, axis, keepdims)


@_reduction
def all(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """Whether no element is zero."""
    return _reduce("all", x, axis, keepdims)


@_reduction
def any(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    """Whether some element is not zero."""
    return _reduce("any", x, axis, keepdims)
