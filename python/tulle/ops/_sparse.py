"""The steps between a sparse matrix and dense arrays, of which its operators are made."""

from __future__ import annotations

from typing import Any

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
    return current().record("with_values", [matrix, dense(data, "with_values")])
