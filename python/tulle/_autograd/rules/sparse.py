"""The steps between sparse matrices and dense arrays."""

from __future__ import annotations

from typing import Any

from tulle import ops
from tulle._autograd.table import Step, define
from tulle._jit.trace import apply


def values(matrix: Any) -> Any:
    return apply("values", matrix)


def with_values(matrix: Any, data: Any) -> Any:
    return apply("with_values", matrix, data)


def at_entries(matrix: Any, x: Any) -> Any:
    """One element of `x` for each entry, even if `x` has only one."""
    found = apply("at_entries", matrix, x)
    return found if found.ndim else ops.broadcast_to(found, matrix._spec.entries)


def _at_entries(s: Step) -> Any:
    gradient = s.dy
    if s.y.ndim:
        spread = with_values(s.other, s.dy)
        axes = tuple(i for i, n in enumerate((1, 1, *s.x.shape)[-2:]) if n == 1)
        gradient = ops.sum(spread, axes) if axes else spread.toarray()
    return ops.reshape(gradient, s.x.shape)


def _line_extremes(s: Step) -> Any:
    """Ties share the gradient, also with the zeros that are not stored."""
    matrix, axis, data = s.x, s.attributes["axis"], values(s.x)

    def per_entry(x: Any) -> Any:
        return at_entries(matrix, ops.expand_dims(x, axis))

    def per_line(x: Any) -> Any:
        return ops.sum(with_values(matrix, ops.astype(x, "float64")), axis)

    is_chosen = (data == per_entry(s.y)) | ops.isnan(data)
    absent = matrix.shape[axis] - per_line(ops.ones_like(data))
    ties = per_line(is_chosen) + ops.where(s.y == 0, absent, 0)
    return ops.where(is_chosen, per_entry(s.dy / ties), 0)


def _line_products(s: Step) -> Any:
    """The product of the other elements, which is zero if any of them is."""
    matrix, axis, data = s.x, s.attributes["axis"], values(s.x)
    is_zero = data == 0
    nonzero = ops.where(is_zero, 1, data)

    def per_entry(x: Any) -> Any:
        return at_entries(matrix, ops.expand_dims(x, axis))

    zeros = matrix.shape[axis] - ops.sum(with_values(matrix, ~is_zero), axis)
    others = per_entry(s.dy * apply("line_products", with_values(matrix, nonzero), axis=axis))
    return ops.where(per_entry(zeros) == is_zero, others / nonzero, 0)


def _spread(s: Step) -> Any:
    """The other operand numbers the entries from 1, and has 0 where there is none."""
    return ops.take_backward(s.dy, values(s.other), s.x._spec.entries + 1)[1:]


define("spread", None, _spread)
define("without_zeros", lambda s: s.dy)
define("values", lambda s: s.dy)
define("sparse_transpose", lambda s: s.dy)
define("with_values", None, lambda s: s.dy)
define("at_entries", None, _at_entries)
define("to_dense", lambda s: at_entries(s.x, s.dy))
define("line_ones", None)
define("line_extremes", _line_extremes)
define("line_products", _line_products)
