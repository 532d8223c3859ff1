"""Softmax and its gradient, over an axis or a tuple of axes.

Each function gives `alpha * result + beta * out`, in `out` or else in a new array. With `beta=0`,
`out` is never read. It may be an operand. A jit function cannot write into `out`.
"""

from __future__ import annotations

import numbers
from typing import Any

from tulle import _core, _expect, error
from tulle import _matrix_arrays as arrays
from tulle._jit import context, dtypes
from tulle._jit.registry import register
from tulle._jit.trace import current, traceable
from tulle._jit.traced import Traced, unsupported
from tulle._reuse import history
from tulle.ops import _axes
from tulle.ops._sparse import cast
from tulle.tensor import Tensor


def _options(blend: tuple[Tensor, ...], axes: tuple[int, ...], algorithm: str) -> _core.Softmax:
    """`blend` is alpha, beta and the former contents of out, or the first of them, or none."""
    alpha, beta, previous = [*(x._handle for x in blend), None, None, None][:3]
    name = _expect.choice(algorithm, ("fast", "accurate", "log"), "algorithm")
    return _core.Softmax(list(axes), name, alpha, beta, previous)


@register("softmax")
def _define_softmax(x: Tensor, *blend: Tensor, axes: tuple[int, ...], algorithm: str) -> Tensor:
    data = cast(x, dtypes.floating(x.dtype))
    return Tensor(_core.softmax(data._handle, _options(blend, axes, algorithm)))


@register("softmax_backward")
def _define_softmax_backward(
    y: Tensor, dy: Tensor, *blend: Tensor, axes: tuple[int, ...], algorithm: str
) -> Tensor:
    result, gradient = (cast(x, dtypes.floating(y.dtype, dy.dtype))._handle for x in (y, dy))
    return Tensor(_core.softmax_gradient(result, gradient, _options(blend, axes, algorithm)))


def _lifted(value: Any, where: str) -> Traced:
    lifted = current().lift(value, where)
    if lifted._pattern is not None:
        raise error.TypeError(
            f"{where} is a SparseMatrix, whose rows cannot be normalised yet; pass toarray()"
        )
    return lifted


def _factor(value: Any, where: str) -> Traced:
    if isinstance(value, numbers.Real):
        number = value if isinstance(value, int) else float(value)
        return current().add_number(number, "float64", where)
    if isinstance(value, Traced) and not value._spec.shape:
        return _lifted(value, where)
    raise _expect.mismatch(where, "a real number", value)


def _is(factor: Any, number: int) -> bool:
    return isinstance(factor, numbers.Real) and factor == number


@traceable
def _record(
    user: str, given: dict[str, Any], axis: Any, algorithm: str, out: Any, alpha: Any, beta: Any
) -> Any:
    operands = [_lifted(x, f"{user}: {role}") for role, x in given.items()]
    axes = _axes.several(axis, operands[0].ndim, f"{user}: axis")
    if not (_is(alpha, 1) and _is(beta, 0)):
        operands.append(_factor(alpha, f"{user}: alpha"))
    if not _is(beta, 0):
        operands.append(_factor(beta, f"{user}: beta"))
        if out is None:
            raise error.ValueError(f"{user}: beta is not 0, but there is no out to scale")
        operands.append(_lifted(out, f"{user}: out"))
    name = user.removeprefix("log_")
    return current().record(name, operands, axes=tuple(sorted(axes)), algorithm=algorithm)


def _apply(
    user: str, given: dict[str, Any], axis: Any, algorithm: str, out: Any, alpha: Any, beta: Any
) -> Any:
    if out is None:
        return _record(user, given, axis, algorithm, out, alpha, beta)
    if context.is_tracing():
        raise unsupported(f"{user} with out=")
    where = f"{user}: out"
    arrays.check_writable(out, where)
    result = _record(user, given, axis, algorithm, out, alpha, beta)
    source, destination = arrays.view(result, f"{user}: the result"), arrays.view(out, where)
    if source.shape != destination.shape:
        raise error.ValueError(
            f"{where} must have shape {source.shape}, but has {destination.shape}"
        )
    if source.dtype != destination.dtype:
        raise error.TypeError(f"{where} must be {source.dtype}, but is {destination.dtype}")
    arrays.note_written(out)
    source.copyto(destination)
    history.record_copy(result, out)
    return out


def softmax(
    x: Any,
    axis: _axes.Axes = -1,
    *,
    algorithm: str = "accurate",
    out: Any = None,
    alpha: float = 1,
    beta: float = 0,
) -> Any:
    """exp(x), divided by its sum along `axis`.

    "accurate" subtracts the maximum first; "fast" does not, and so needs exp(x) to stay in range.
    "log" is `log_softmax`.
    """
    _expect.choice(algorithm, ("fast", "accurate", "log"), "softmax: algorithm")
    return _apply("softmax", {"x": x}, axis, algorithm, out, alpha, beta)


def log_softmax(
    x: Any, axis: _axes.Axes = -1, *, out: Any = None, alpha: float = 1, beta: float = 0
) -> Any:
    """The logarithm of `softmax`, without overflow, and accurate also close to zero."""
    return _apply("log_softmax", {"x": x}, axis, "log", out, alpha, beta)


def softmax_backward(
    y: Any,
    dy: Any,
    axis: _axes.Axes = -1,
    *,
    algorithm: str = "accurate",
    out: Any = None,
    alpha: float = 1,
    beta: float = 0,
) -> Any:
    """y * (dy - sum(y * dy)): the gradient for x, where `y` is its `softmax`."""
    _expect.choice(algorithm, ("fast", "accurate", "log"), "softmax_backward: algorithm")
    return _apply("softmax_backward", {"y": y, "dy": dy}, axis, algorithm, out, alpha, beta)


def log_softmax_backward(
    y: Any, dy: Any, axis: _axes.Axes = -1, *, out: Any = None, alpha: float = 1, beta: float = 0
) -> Any:
    """dy - exp(y) * sum(dy): the gradient for x, where `y` is its `log_softmax`."""
    return _apply("log_softmax_backward", {"y": y, "dy": dy}, axis, "log", out, alpha, beta)
