"""Dot products at the entries of a sparse matrix, and attention along them."""

from __future__ import annotations

import math
import numbers
from typing import Any

from tulle import _dtypes as dtypes
from tulle import _expect
from tulle._jit.trace import apply, current, traceable
from tulle._jit.traced import Traced
from tulle._matrix.matrix import SparseMatrix
from tulle.ops import _parallel
from tulle.ops._elementwise import astype


@traceable
def entry_dots(matrix: Any, q: Any, k: Any) -> Any:
    """q[i]·k[j] for each entry (i, j), as [entries] or [entries, heads], whatever its value."""
    return apply("entry_dots", matrix, q, k)


def _operands(user: str, A: Any, **features: Any) -> list[Traced]:
    if not _is_sparse(A):
        raise _expect.mismatch(f"{user}: A", "a SparseMatrix", A)
    return [current().lift(x, f"{user}: {role}") for role, x in {"A": A, **features}.items()]


def _is_sparse(x: Any) -> bool:
    return isinstance(x, SparseMatrix) or (isinstance(x, Traced) and x._pattern is not None)


@traceable
def sddmm(A: Any, q: Any, k: Any) -> Any:
    """The SparseMatrix with the pattern of `A` whose entry (i, j) is A[i, j] * (q[i] · k[j]).

    `q` is [rows, width] and `k` is [columns, width].
    """
    operands = _operands("sddmm", A, q=q, k=k)
    result, matrix = apply("sddmm", *operands), operands[0]
    result._edges, dtype = matrix._edges, result._spec.dtype
    if matrix._edges is not None and matrix._edges.terms is not None:
        wide = dtypes.common(dtype, "float32")
        dots = entry_dots(matrix, *(astype(x, wide) for x in operands[1:]))
        elements = astype(apply("values", matrix), wide) * dots
        terms = astype(_parallel.terms(matrix), wide) * _parallel.at_edges(matrix, dots)
        result = apply("with_values", matrix, astype(elements, dtype))
        result._edges = _parallel.edges_with(matrix, astype(terms, dtype))
    return result


def _scale(scale: Any, q: Traced) -> Traced:
    trace, where = current(), "attention: scale"
    if scale is None:
        scale = 1 / math.sqrt(max((1, *q._spec.shape)[-1], 1))
    if isinstance(scale, numbers.Real):
        return trace.add_number(scale, "float64", where)  # type: ignore[arg-type]
    if getattr(scale, "shape", None) != ():
        raise _expect.mismatch(where, "a real number", scale)
    return trace.lift(scale, where)


@traceable
def attention(A: Any, q: Any, k: Any, v: Any, scale: Any = None) -> Any:
    """softmax(sddmm(A, q, k) * scale) @ v. A CPU stores no value for each entry.

    `q` is [rows, width] or [rows, heads, width]. `k` and `v` have a row for each column of `A`, and
    `v` may have another width. `scale` is 1 / sqrt(width) by default. An empty row gives zeros.
    """
    matrix, queries, keys, values = _operands("attention", A, q=q, k=k, v=v)
    if _parallel.has_terms(matrix, "attention"):
        keys = _parallel.repeated(matrix, keys, 0, "attention: k")
        values = _parallel.repeated(matrix, values, 0, "attention: v")
        matrix = _parallel.unfolded(matrix)
    return apply("attention", matrix, queries, keys, values, _scale(scale, queries))
