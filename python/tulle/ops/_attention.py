"""Dot products at the entries of a sparse matrix, and attention along them."""

from __future__ import annotations

import math
import numbers
from typing import Any

from tulle import _core, _expect, error, topi
from tulle._jit import dtypes
from tulle._jit.graph import Spec
from tulle._jit.registry import register
from tulle._jit.sparse_tensor import SparseTensor
from tulle._jit.trace import apply, current, traceable
from tulle._jit.traced import Traced
from tulle._matrix.matrix import SparseMatrix
from tulle.ops import _parallel
from tulle.ops._elementwise import astype
from tulle.ops._products import _product_type
from tulle.ops._sparse import cast
from tulle.target import _chosen
from tulle.tensor import Tensor

# The widths whose dot products gain from being unrolled. A batch size is seldom one of them.
_UNROLLED_WIDTHS = range(48, 129, 16)


def _dot_lengths(matrix: Spec, q: Spec, k: Spec, **attributes: Any) -> tuple[int, ...]:
    return tuple(width for width in q.shape[-1:] if width in _UNROLLED_WIDTHS)


def _feature_lengths(matrix: Spec, *others: Spec, **attributes: Any) -> tuple[int, ...]:
    return tuple(length for spec in others for length in spec.shape[1:])


def _features(user: str, role: str, x: Tensor, matrix: SparseTensor, axis: int) -> Tensor:
    """`x`, which must have a row for each row or column of the matrix."""
    if x.ndim and not matrix.has_length(axis, x.shape[0]):
        raise error.ValueError(
            f"{user}: {role} must have {matrix.shape[axis]} rows, one for each "
            f"{('row', 'column')[axis]} of A, but has shape {list(x.shape)}"
        )
    return x


def _dots(matrix: SparseTensor, q: Tensor, k: Tensor, dtype: str) -> Tensor:
    rows, columns = matrix.coordinates(0), matrix.coordinates(1)
    q, k = _features("sddmm", "q", q, matrix, 0), _features("sddmm", "k", k, matrix, 1)
    return Tensor(
        _core.entry_dots(*(x._handle for x in (rows, columns, cast(q, dtype), cast(k, dtype))))
    )


@register("entry_dots", pins=_dot_lengths)
def _define_entry_dots(matrix: SparseTensor, q: Tensor, k: Tensor) -> Tensor:
    return _dots(matrix, q, k, dtypes.floating(q.dtype, k.dtype))


@register("sddmm", pins=_dot_lengths)
def _define_sddmm(matrix: SparseTensor, q: Tensor, k: Tensor, *, dtype: str) -> SparseTensor:
    if q.ndim != 2:
        raise error.ValueError(f"sddmm: q must be [rows, width], but has shape {list(q.shape)}")
    working = dtypes.common(_expect.dtype(dtype, "dtype"), "float32")
    products = topi.multiply(cast(matrix.values, working), _dots(matrix, q, k, working))
    return matrix.with_values(cast(products, dtype))


@register("weighted_neighbours", pins=_feature_lengths)
def _define_weighted_neighbours(
    matrix: SparseTensor, weights: Tensor, x: Tensor, *, axis: int
) -> Tensor:
    axis = int(bool(axis))
    dtype = dtypes.floating(weights.dtype, x.dtype)
    x = _features("weighted_neighbours", "x", x, matrix, axis)
    operands = (matrix.coordinates(axis), cast(weights, dtype), cast(x, dtype))
    return Tensor(_core.weighted_neighbours(matrix.lines(axis), *(x._handle for x in operands)))


@register("attention", pins=_feature_lengths)
def _define_attention(
    matrix: SparseTensor, q: Tensor, k: Tensor, v: Tensor, scale: Tensor, *, dtype: str
) -> Tensor:
    features = (
        cast(_features("attention", role, x, matrix, axis), _expect.dtype(dtype, "dtype"))._handle
        for role, x, axis in (("q", q, 0), ("k", k, 1), ("v", v, 1))
    )
    queries, keys, values = features
    pattern = (matrix.lines(1), matrix.coordinates(1)._handle, matrix.values._handle)
    return Tensor(
        _core.attention(*pattern, queries, keys, values, scale._handle, _chosen()._handle)
    )


@traceable
def entry_dots(matrix: Any, q: Any, k: Any) -> Any:
    """q[i]·k[j] for each entry (i, j), as [entries] or [entries, heads], whatever its value."""
    return apply("entry_dots", matrix, q, k)


@traceable
def weighted_neighbours(matrix: Any, weights: Any, x: Any, axis: int) -> Any:
    """W @ x for axis 1 and W.T @ x for axis 0, where W has `weights`: one set for each head."""
    return apply("weighted_neighbours", matrix, weights, x, axis=axis)


def _operands(user: str, A: Any, **features: Any) -> tuple[list[Traced], str]:
    """The traced operands, and the type of the result."""
    trace = current()
    if not _is_sparse(A):
        raise _expect.mismatch(f"{user}: A", "a SparseMatrix", A)
    matrix, arrays = trace.lift(A, f"{user}: A"), []
    for role, x in features.items():
        if _is_sparse(x):
            raise error.TypeError(f"{user}: {role} must be dense, but is a SparseMatrix")
        arrays.append(trace.lift(x, f"{user}: {role}"))
    by_type = {x._spec.dtype: x for x in arrays}
    types = list(by_type)
    if types != [matrix._spec.dtype]:
        types = [_product_type(matrix, x) for x in by_type.values()]
    return [matrix, *arrays], dtypes.floating(*("float32" if x == "bool" else x for x in types))


def _is_sparse(x: Any) -> bool:
    return isinstance(x, SparseMatrix) or (isinstance(x, Traced) and x._pattern is not None)


@traceable
def sddmm(A: Any, q: Any, k: Any) -> Any:
    """The SparseMatrix with the pattern of `A` whose entry (i, j) is A[i, j] * (q[i] · k[j]).

    `q` is [rows, width] and `k` is [columns, width].
    """
    operands, dtype = _operands("sddmm", A, q=q, k=k)
    result, matrix = current().record("sddmm", operands, dtype=dtype), operands[0]
    result._edges = matrix._edges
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
    """softmax(sddmm(A, q, k) * scale) @ v, without storing a value for each entry.

    `q` is [rows, width] or [rows, heads, width]. `k` and `v` have a row for each column of `A`, and
    `v` may have another width. `scale` is 1 / sqrt(width) by default. An empty row gives zeros.
    """
    operands, dtype = _operands("attention", A, q=q, k=k, v=v)
    matrix, queries, keys, values = operands
    if _parallel.has_terms(matrix, "attention"):
        keys = _parallel.repeated(matrix, keys, 0, "attention: k")
        values = _parallel.repeated(matrix, values, 0, "attention: v")
        matrix = _parallel.unfolded(matrix)
    return apply("attention", matrix, queries, keys, values, _scale(scale, queries), dtype=dtype)
