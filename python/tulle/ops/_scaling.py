"""Products with a diagonal matrix."""

from __future__ import annotations

from typing import Any

from tulle import error
from tulle._jit.trace import current, traceable
from tulle.ops import _elementwise, _shapes, _sparse


def _scale(user: str, x: Any, factors: Any, axis: int) -> Any:
    matrix, vector = current().lift(x, f"{user}: x"), _sparse.dense(factors, user)
    shape, found = matrix._spec.shape, vector._spec.shape
    if len(shape) != 2:
        raise error.ValueError(f"{user}: x must have two axes, but has shape {shape}")
    if found != (shape[axis],):
        raise error.ValueError(
            f"{user}: factors must have shape ({shape[axis]},), but has shape {found}"
        )
    return _elementwise.multiply(matrix, _shapes.expand_dims(vector, 1 - axis))


@traceable
def scale_rows(x: Any, factors: Any) -> Any:
    """diag(factors) @ x. A sparse matrix keeps its pattern."""
    return _scale("scale_rows", x, factors, 0)


@traceable
def scale_columns(x: Any, factors: Any) -> Any:
    """x @ diag(factors). A sparse matrix keeps its pattern."""
    return _scale("scale_columns", x, factors, 1)
