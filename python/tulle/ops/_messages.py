"""Messages along the edges of a graph: arrays with a row for each edge.

The edges of what `from_edges` gives are those of its list, in that order. Those of any other matrix
are its entries. In a jit function, element-wise work on messages stores nothing.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from tulle import _dtypes as dtypes
from tulle import _expect, error
from tulle._jit.trace import apply, current, traceable
from tulle._jit.traced import Traced
from tulle._matrix.matrix import SparseMatrix
from tulle.ops import _parallel
from tulle.ops._elementwise import astype, maximum
from tulle.ops._shapes import expand_dims, reshape

REDUCTIONS = ("sum", "mean", "max", "min")


class End(NamedTuple):
    """The sources or the targets of all edges, within a trace."""

    # It has an entry for each edge, in the column of its node.
    pattern: Traced

    def spread(self, x: Any) -> Any:
        return apply("at_columns", self.pattern, x)

    def counts(self, dtype: str) -> Any:
        """How many edges each node has."""
        return astype(apply("row_lengths", apply("sparse_transpose", self.pattern)), dtype)

    def reduced(self, messages: Any, reduce: str = "sum") -> Any:
        if reduce != "mean":
            return apply("column_totals", self.pattern, messages, reduce=reduce)
        # The terms are scaled, because their sum may overflow where the mean does not.
        dtype = messages._spec.dtype
        shares = self.spread(1 / maximum(self.counts(dtypes.common(dtype, "float32")), 1))
        scaled = messages * expand_dims(shares, tuple(range(1, messages.ndim)))
        return astype(self.reduced(scaled), dtype)

    def softmax(self, scores: Any) -> Any:
        if scores.ndim > 2:
            return reshape(self.softmax(reshape(scores, (len(scores), -1))), scores.shape)
        return apply("entry_softmax", self.pattern, scores, axis=0, algorithm="accurate")


def _end(user: str, A: Any, of_targets: bool) -> End:
    trace = current()
    matrix = trace.lift(A, f"{user}: A") if isinstance(A, (SparseMatrix, Traced)) else None
    if matrix is None or matrix._pattern is None:
        raise _expect.mismatch(f"{user}: A", "a SparseMatrix", A)
    _parallel.has_terms(matrix, user)
    base, is_turned = matrix._pattern
    seen = base.T if is_turned else base
    edges = matrix._edges or (seen._edges and seen._edges.without_terms())
    if edges is not None and edges.list is not None:
        part = edges.list.part("sources", edges.is_turned != of_targets, base)
        return End(trace.lift(part, "an edge"))
    # A traced transpose keeps the order of the entries, which is not that of its own rows.
    own = trace.lift(seen, f"{user}: A")
    return End(apply("sparse_transpose", own) if of_targets else own)


def _rows(value: Any, count: int, noun: str, where: str) -> Traced:
    x = current().lift(value, where)
    if x._pattern is not None:
        raise error.TypeError(f"{where} must be dense, but is a SparseMatrix")
    if x._spec.shape[:1] != (count,):
        raise error.ValueError(
            f"{where} must have {count} rows, one for each {noun}, "
            f"but has shape {list(x._spec.shape)}"
        )
    return x


def _messages(end: End, value: Any, where: str) -> Traced:
    x = _rows(value, end.pattern._spec.entries, "edge", where)
    if not dtypes.is_floating(x._spec.dtype):
        raise error.TypeError(f"{where} must have a floating type, but has {x._spec.dtype}")
    return x


@traceable
def at_sources(A: Any, x: Any) -> Any:
    """For each edge of `A`, the row of `x` that belongs to the node where it starts."""
    end = _end("at_sources", A, False)
    return end.spread(_rows(x, end.pattern._spec.shape[1], "column of A", "at_sources: x"))


@traceable
def at_targets(A: Any, x: Any) -> Any:
    """For each edge of `A`, the row of `x` that belongs to the node that it reaches."""
    end = _end("at_targets", A, True)
    return end.spread(_rows(x, end.pattern._spec.shape[1], "row of A", "at_targets: x"))


@traceable
def edge_softmax(A: Any, scores: Any) -> Any:
    """The softmax of `scores`, [edges, heads...], over the edges that reach the same node."""
    end = _end("edge_softmax", A, True)
    return end.softmax(_messages(end, scores, "edge_softmax: scores"))


@traceable
def aggregate(A: Any, messages: Any, reduce: str = "sum") -> Any:
    """For each node, the "sum", "mean", "max" or "min" of the messages of the edges that reach it.

    The values of `A` take no part. A node that no edge reaches gets zeros. Ties share the gradient
    of an extreme.
    """
    how = _expect.choice(reduce, REDUCTIONS, "aggregate: reduce")
    end = _end("aggregate", A, True)
    return end.reduced(_messages(end, messages, "aggregate: messages"), how)
