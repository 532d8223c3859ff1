"""Softmax and its gradient, over an axis or a tuple of axes.

Each function gives `alpha * result + beta * out`, in `out` or else in a new array. With `beta=0`,
`out` is never read. It may be an operand. A jit function cannot write into `out`.

A SparseMatrix gives another with its pattern: only the stored entries take part.
"""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle import _expect, error
from tulle._dispatch import context
from tulle._jit.trace import apply, current, traceable
from tulle._jit.traced import Traced, unsupported
from tulle.ops import _axes, _parallel
from tulle.ops._shapes import broadcast_to


def _lifted(value: Any, where: str) -> Traced:
    lifted = current().lift(value, where)
    if lifted._pattern is not None:
        raise error.TypeError(f"{where} must be dense, but is a SparseMatrix")
    return lifted


def _has_entries_of(x: Traced, matrix: Traced) -> bool:
    assert x._pattern is not None
    assert matrix._pattern is not None
    (a, a_turned), (b, b_turned) = x._pattern, matrix._pattern
    return a_turned == b_turned and (
        a._native.shares_pattern(b._native)
        or all(map(np.array_equal, a._native.index_arrays(), b._native.index_arrays()))
    )


def _entries(value: Any, matrix: Traced, where: str) -> Any:
    """A value for each entry of `matrix`, from a matrix with that pattern or from an array."""
    x = current().lift(value, where)
    if x._spec.shape != matrix._spec.shape:
        raise error.ValueError(
            f"{where} must have shape {matrix._spec.shape}, but has {x._spec.shape}"
        )
    if x._pattern is not None and not _has_entries_of(x, matrix):
        raise error.ValueError(f"{where} must be dense or have the pattern of y, but has another")
    values = apply("at_entries", matrix, x)
    return values if values.ndim else broadcast_to(values, (matrix._spec.entries,))


def _over_edges(
    name: str, matrix: Traced, operands: list[Traced], axes: tuple[int, ...], algorithm: str
) -> Any:
    """On the unfolded matrix, or along axis 0, on the rows of the unfolded transpose."""
    turns = axes == (0,)
    lines = [_parallel.unfolded(matrix, x, turns) for x in operands]
    result = apply(name, lines[0], *lines, axes=(1,) if turns else axes, algorithm=algorithm)
    return _parallel.listed(matrix, result, turns)


def _record_sparse(
    user: str, matrix: Traced, given: dict[str, Any], axis: Any, algorithm: str
) -> Any:
    name, has_terms = user.removeprefix("log_"), _parallel.has_terms(matrix, user)
    lifted = {role: current().lift(x, f"{user}: {role}") for role, x in given.items()}
    operands = [_entries(x, matrix, f"{user}: {role}") for role, x in lifted.items()]
    axes = _axes.several(axis, 2, f"{user}: axis")
    if not has_terms:
        return apply(name, matrix, *operands, axes=axes, algorithm=algorithm)
    operands = [
        _parallel.terms(x) if _parallel.are_alike(x, matrix) else _parallel.at_edges(matrix, y)
        for x, y in zip(lifted.values(), operands, strict=True)
    ]
    return _parallel.added_up(matrix, _over_edges(name, matrix, operands, axes, algorithm))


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
    role, value = next(iter(given.items()))
    if (first := current().lift(value, f"{user}: {role}"))._pattern is not None:
        if out is not None or not _is(beta, 0):
            raise error.TypeError(f"{user}: a sparse result is immutable, so takes no out or beta")
        result = _record_sparse(user, first, given, axis, algorithm)
        if not isinstance(alpha, numbers.Real):
            alpha = _factor(alpha, f"{user}: alpha")
        return result if _is(alpha, 1) else result * alpha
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
    context.note_copy(result, out)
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
