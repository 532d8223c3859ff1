"""Running totals along one axis. A result has its operand's shape and type.

Floating sums and products are carried in float64. The enclosing target chooses how the work is
shared out; a result is right on any.
"""

from __future__ import annotations

from collections.abc import Callable

from tulle import _core, _expect
from tulle.target import _chosen
from tulle.tensor import Tensor, _tensor


def cumsum(x: Tensor, axis: int) -> Tensor:
    """The sum of each element and those before it."""
    return _scan("cumsum", _core.cumsum, x, axis)


def cumprod(x: Tensor, axis: int) -> Tensor:
    """The product of each element and those before it."""
    return _scan("cumprod", _core.cumprod, x, axis)


def cummin(x: Tensor, axis: int) -> Tensor:
    """The least element so far, or NaN from the first NaN on."""
    return _scan("cummin", _core.cummin, x, axis)


def cummax(x: Tensor, axis: int) -> Tensor:
    """The greatest element so far, or NaN from the first NaN on."""
    return _scan("cummax", _core.cummax, x, axis)


def cumsumprod(a: Tensor, b: Tensor, axis: int = 0) -> Tensor:
    """y[0] = a[0] and y[i] = a[i] + b[i] · y[i - 1], for operands of one shape."""
    operands = _tensor(a, "cumsumprod: a"), _tensor(b, "cumsumprod: b")
    along = _expect.integer(axis, "cumsumprod: axis")
    return Tensor(_core.cumsumprod(*operands, along, _chosen()._handle))


def _scan(
    user: str,
    define: Callable[[_core.Tensor, int, _core.Target], _core.Tensor],
    x: Tensor,
    axis: int,
) -> Tensor:
    operand = _tensor(x, f"{user}: x")
    return Tensor(define(operand, _expect.integer(axis, f"{user}: axis"), _chosen()._handle))
