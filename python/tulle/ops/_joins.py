"""A lone element-wise operator on two sparse matrices whose patterns differ."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tulle import _core
from tulle import _dtypes as dtypes
from tulle._dispatch import context
from tulle._files.from_any import with_own_matrices
from tulle._matrix.edge_list import MERGED
from tulle._matrix.matrix import SparseMatrix
from tulle.target import current_target

Binary = Callable[[Any, Any], Any]

_COMPARISONS = ("less", "greater", "not_equal")


def _merges_at_once(a: SparseMatrix, b: SparseMatrix) -> bool:
    x, y = a._native, b._native
    return (
        not context.is_tracing()
        and context.interceptor.get() is None
        and current_target() is None
        and (a.shape, x.target, x.device) == (b.shape, y.target, y.device)
        and not x.shares_pattern(y)
    )


def _merged_in(name: str, a: str, b: str) -> str | None:
    """The type that topi applies the operator in, if any gives what a graph would."""
    if name.startswith("logical_"):
        return "bool"
    common = dtypes.common(a, b)
    # Arithmetic on booleans sheds zeros, and float64 cannot compare all integers.
    is_rounded = name in _COMPARISONS and dtypes.kind(common) > max(map(dtypes.kind, (a, b)))
    return None if is_rounded or common == "bool" else common


def merging(operator: Binary) -> Binary:
    """Lets a lone call on two matrices compute as it merges them, and so keep no alignment.

    The operator has the same name in topi, and gives zero for two zeros.
    """
    name = operator.__name__

    @functools.wraps(operator)
    def call(a: Any, b: Any) -> Any:
        if (type(a) is SparseMatrix) != (type(b) is SparseMatrix) and not context.is_tracing():
            a, b = with_own_matrices(a, b)
        if type(a) is SparseMatrix and type(b) is SparseMatrix and _merges_at_once(a, b):
            x, y = a._native, b._native
            if dtype := _merged_in(name, x.dtype, y.dtype):
                has_parallel = any(m._edges is not None and m._edges.are_parallel for m in (a, b))
                c = _core.matrix_combine(name, x, y, name in ("multiply", "logical_and"), dtype)
                return a._alike(c, MERGED if has_parallel and c.dtype != "bool" else None)
        return operator(a, b)

    return call
