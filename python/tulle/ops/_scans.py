"""Running totals along an axis; with `axis=None`, along the flattened array. Results are dense."""

from __future__ import annotations

from typing import Any

from tulle._jit.trace import apply, traceable
from tulle.ops import _axes, _shapes, _sparse


def _scan(name: str, axis: int | None, *operands: Any) -> Any:
    dense = [_sparse.dense(x, name) for x in operands]
    if axis is None:
        return apply(name, *map(_shapes.ravel, dense), axis=0)
    return apply(name, *dense, axis=_axes.one(axis, dense[0].ndim, f"{name}: axis"))


@traceable
def cumsum(x: Any, axis: int | None = None) -> Any:
    """The sum of each element and those before it; of 64 bits for integers and booleans."""
    return _scan("cumsum", axis, x)


@traceable
def cumprod(x: Any, axis: int | None = None) -> Any:
    """The product of each element and those before it; of 64 bits for integers and booleans."""
    return _scan("cumprod", axis, x)


@traceable
def cummin(x: Any, axis: int | None = None) -> Any:
    """The least element so far, or NaN from the first NaN on."""
    return _scan("cummin", axis, x)


@traceable
def cummax(x: Any, axis: int | None = None) -> Any:
    """The greatest element so far, or NaN from the first NaN on."""
    return _scan("cummax", axis, x)


@traceable
def cumsumprod(a: Any, b: Any, axis: int = 0) -> Any:
    """y[0] = a[0] and y[i] = a[i] + b[i] * y[i - 1], for operands of one shape."""
    return _scan("cumsumprod", axis, a, b)
