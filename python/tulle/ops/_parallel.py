"""Keeps parallel edges apart, where an operator takes more than their sum."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tulle import _dtypes as dtypes
from tulle import error
from tulle._jit.trace import apply, current
from tulle._jit.traced import Traced
from tulle._matrix.edge_list import MERGED, Edges, PartName
from tulle._matrix.matrix import SparseMatrix
from tulle.ops._shapes import swapaxes

# Of these, a matrix without parallel edges is a factor that each of the other's edges takes.
_SCALING = ("multiply", "divide", "where")


def has_terms(matrix: Traced, user: str) -> bool:
    """Whether its terms are parallel edges, not its entries. Raises if they cannot be told."""
    if matrix._has_spare_entries:
        raise error.ValueError(
            f"{user}: which entries the matrix has depends on a comparison inside this jit "
            "function, and is not known until it runs. Make that matrix outside the function."
        )
    if matrix._edges is not None and matrix._edges.list is None:
        raise error.ValueError(
            f"{user}: each parallel edge is a term here, but arithmetic with another matrix has "
            "merged them. Join the edge lists before from_edges, or make each entry one term "
            "with A.with_values(A.data)."
        )
    return matrix._edges is not None


def _part(matrix: Traced, name: PartName, turns: bool = False) -> Traced:
    """That of the matrix as it is seen, or if `turns`, of its transpose."""
    edges, pattern = matrix._edges, matrix._pattern
    assert edges is not None
    assert edges.list is not None
    assert pattern is not None
    return current().lift(edges.list.part(name, edges.is_turned != turns, pattern[0]), "an edge")


def _is_seen_turned(matrix: Traced) -> bool:
    """A traced transpose keeps the order of the entries."""
    return matrix._pattern is not None and matrix._pattern[1]


def terms(matrix: Traced) -> Any:
    """The value of each edge, in the order of their list."""
    assert matrix._edges is not None
    return apply("astype", apply("values", matrix._edges.terms), dtype=matrix._spec.dtype)


def at_edges(matrix: Traced, at_entries: Traced) -> Any:
    """For each edge, the element that belongs to its entry."""
    if not at_entries._spec.shape:
        return at_entries
    numbers = _part(matrix, "entries", _is_seen_turned(matrix))
    return apply("values", apply("spread", numbers, apply("with_values", matrix, at_entries)))


def edges_with(matrix: Traced, values: Traced) -> Edges:
    assert matrix._edges is not None
    return matrix._edges._replace(terms=apply("with_values", _part(matrix, "list"), values))


def added_up(matrix: Traced, values: Traced) -> Any:
    """The matrix with these values for its edges."""
    merger = _part(matrix, "merger", _is_seen_turned(matrix))
    sums = apply("sparse_matmul", merger, values, on_right=False, dtype=values._spec.dtype)
    result = apply("with_values", matrix, sums)
    result._edges = edges_with(matrix, values)
    return result


def unfolded(matrix: Traced, values: Traced | None = None, turns: bool = False) -> Any:
    """A matrix with an entry for each edge, which has its own value or that in `values`."""
    assert matrix._edges is not None
    listed = matrix._edges.terms if values is None else edges_with(matrix, values).terms
    if type(listed) is not Traced and listed._structure is listed and listed._is_pattern:
        return _part(matrix, "ones", turns)
    return apply("spread", _part(matrix, "unfolded", turns), listed)


def listed(matrix: Traced, of_unfolded: Traced, turns: bool) -> Any:
    """The values of an unfolded matrix, in the order of the edge list."""
    return apply("values", apply("spread", _part(matrix, "places", turns), of_unfolded))


def repeated(matrix: Traced, x: Traced, axis: int, where: str) -> Any:
    """`x`, which has a position on `axis` for each column, as the unfolded matrix takes it."""
    columns = matrix._spec.shape[1]
    if x._spec.shape[axis : axis + 1] != (columns,):
        raise error.ValueError(
            f"{where} must have {columns} rows, one for each column of the matrix, "
            f"but has shape {list(x._spec.shape)}"
        )
    if axis < x.ndim - 2:  # A product takes the last axis but one.
        return swapaxes(repeated(matrix, swapaxes(x, axis, -2), x.ndim - 2, where), axis, -2)
    dtype = x._spec.dtype
    wide = dtype if dtypes.is_floating(dtype) else dtypes.total(dtype)
    copies = apply("sparse_matmul", _part(matrix, "repeater"), x, on_right=False, dtype=wide)
    return copies if wide == dtype else apply("astype", copies, dtype=dtype)


def are_alike(a: Traced, b: Traced) -> bool:
    """Whether both have the same parallel edges."""
    return a._edges is not None and b._edges is not None and a._edges[:2] == b._edges[:2]


def follow_elementwise(result: Traced, operands: Sequence[Any]) -> None:
    """Gives the result of an element-wise operator its edges, by applying that to each."""
    trace = current()
    lifted = [trace.lift(x, "an operand") if _may_be_sparse(x) else None for x in operands]
    matrices = [x for x in lifted if x is not None and x._pattern]
    matrix = next((x for x in matrices if x._edges is not None), None)
    if (
        matrix is None
        or matrix._edges is None
        or not result._pattern
        or result._spec.dtype == "bool"
    ):
        return
    _, (pattern, entries), _ = result._node
    name, at_entries, attributes = entries._node
    others = [x for x in matrices if not are_alike(x, matrix)]
    if (
        any(x._spec.shape != result._spec.shape for x in others)
        and len(others) == 1
        and not others[0]._edges
    ):
        # A sparse row or column multiplies as a dense one, and then masks the product.
        follow_elementwise(pattern, (matrix, None))
        follow_elementwise(result, (None, pattern, None))
        return
    is_joined = pattern._ref != matrices[0]._ref and not _is_detached(pattern)
    if (
        is_joined
        or matrix._edges.list is None
        or any(x._edges or name not in _SCALING for x in others)
    ):
        result._edges = MERGED
        return
    values = [
        at_edges(matrix, own) if x is None or x._edges is None else terms(x)
        for x, own in zip(lifted, at_entries, strict=False)
    ]
    result._edges = edges_with(matrix, apply(name, *values, **attributes))


def _may_be_sparse(operand: Any) -> bool:
    return isinstance(operand, (Traced, SparseMatrix))


def _is_detached(value: Traced) -> bool:
    return value._node is not None and value._node[0] == "detach"
