"""The steps between a sparse matrix and dense arrays, of which its operators are made."""

from __future__ import annotations

from typing import Any

from tulle import error
from tulle._jit.trace import current, traceable
from tulle._jit.traced import Traced


def dense(x: Any, user: str) -> Traced:
    """Any operand as a traced value that is not sparse."""
    lifted = current().lift(x, f"{user}: an operand")
    return lifted if lifted._pattern is None else current().record("densify", [lifted], user=user)


@traceable
def to_dense(x: Any) -> Any:
    lifted = current().lift(x, "toarray: x")
    return lifted if lifted._pattern is None else current().record("to_dense", [lifted])


@traceable
def with_values(matrix: Any, data: Any) -> Any:
    trace = current()
    pattern, values = trace.lift(matrix, "with_values"), dense(data, "with_values")
    if values._spec.shape != (pattern._spec.entries,):
        raise error.ValueError(
            f"with_values: data must have shape ({pattern._spec.entries},), one value for each "
            f"stored entry, but has shape {values._spec.shape}"
        )
    return trace.record("with_values", [pattern, values])
