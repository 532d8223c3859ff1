"""Running totals along an axis; with `axis=None`, along the flattened array. Results are dense."""

from __future__ import annotations

from typing import Any

from tulle import topi
from tulle._jit import dtypes
from tulle._jit.registry import register
from tulle._jit.trace import apply, traceable
from tulle.ops import _axes, _shapes, _sparse
from tulle.ops import _typing_rules as rules
from tulle.ops._sparse import cast

register("cumsum")(lambda x, axis: topi.cumsum(cast(x, dtypes.total(x.dtype)), axis))
register("cumprod")(lambda x, axis: topi.cumprod(cast(x, dtypes.total(x.dtype)), axis))
register("cummin")(lambda x, axis: rules.same(lambda y: topi.cummin(y, axis), x))
register("cummax")(lambda x, axis: rules.same(lambda y: topi.cummax(y, axis), x))
register("cumsumprod")(
    lambda a, b, axis: rules.number(lambda x, y: topi.cumsumprod(x, y, axis), a, b)
)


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
