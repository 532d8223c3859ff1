"""What the layers of a graph network know of an `edge_index`, and how they find it again."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tulle import _arrays as arrays
from tulle import ops
from tulle._jit.trace import current, traceable
from tulle._matrix import sources
from tulle._matrix.edge_list import one_each
from tulle._matrix.matrix import SparseMatrix
from tulle.ops._edges import checked_pairs, from_edges
from tulle.ops._messages import End

# The graphs that a layer keeps, such as those for training, validation and testing.
_KEPT_BY_LAYER = 3

# How the terms of a sum are scaled: not at all, by the number of the target's edges, or by the
# square roots of the degrees of both ends.
Scaling = Literal["sum", "mean", "symmetric"]


def _is_same(kept: Tensor | None, given: Tensor | None) -> bool:
    """Contents are compared, since PyTorch does not notice a write through NumPy or `data`."""
    if kept is None or given is None:
        return kept is given
    return (kept.dtype, kept.device) == (given.dtype, given.device) and torch.equal(kept, given)


class Ends(NamedTuple):
    """For each of the two, a pattern with a row for each edge, and its node as the column."""

    sources: SparseMatrix
    targets: SparseMatrix

    def traced(self) -> tuple[End, End]:
        trace = current()
        return End(trace.lift(self.sources, "an edge")), End(trace.lift(self.targets, "an edge"))


def _scales(target: End, scaling: Scaling, weights: Any, dtype: str) -> tuple[Any, Any]:
    """Those of the sources and of the targets, or None for ones."""
    if scaling == "sum":
        return None, None
    if scaling == "mean":
        return None, 1 / ops.maximum(target.counts(dtype), 1)
    degrees = target.counts(dtype) if weights is None else target.reduced(weights.astype(dtype))
    scales = ops.where(degrees == 0, 0, ops.rsqrt(degrees))
    return scales, scales


def _summed(ends: Ends, scaling: Scaling, weights: Tensor | None, dtype: str, x: Any) -> Any:
    source, target = ends.traced()
    own = None if weights is None else current().lift(weights, "edge_weight")
    before, after = _scales(target, scaling, own, dtype)
    terms = source.spread(x)
    for factor in (own, None if before is None else source.spread(before)):
        terms = terms if factor is None else terms * ops.expand_dims(factor, 1)
    sums = target.reduced(terms)
    return sums if after is None else sums * ops.expand_dims(after, 1)


@traceable
def _coefficients(ends: Ends, scaling: Scaling, weights: Tensor | None, dtype: str) -> Any:
    both, found = ends.traced(), weights
    own = None if weights is None else current().lift(weights, "edge_weight")
    for end, scales in zip(both, _scales(both[1], scaling, own, dtype), strict=True):
        if scales is not None:
            found = end.spread(scales) if found is None else end.spread(scales) * found
    return ops.astype(found, dtype)


class Graph:
    """An `edge_index`. With `loops`, its own loops are dropped, and one follows for each node."""

    def __init__(self, edge_index: Tensor, counts: tuple[int, int], loops: bool) -> None:
        index = arrays.shared(edge_index, "edge_index")
        pairs = checked_pairs(index, counts, "edge_index")
        if loops:
            nodes = np.arange(min(counts), dtype=pairs.dtype)
            pairs = np.hstack([pairs.compress(pairs[0] != pairs[1], 1), [nodes, nodes]])
        self._pairs, self._place = pairs, sources.place(None, index.ctx, "edge_index")
        self._given, self._device = edge_index.clone(), index.ctx
        self.counts, self._loops = counts, loops
        # By their scaling and type, with the weights that they were made of.
        self._matrices: dict[object, tuple[Tensor | None, SparseMatrix | None]] = {}

    def is_of(self, edge_index: Tensor, counts: tuple[int, int], loops: bool) -> bool:
        return (counts, loops) == (self.counts, self._loops) and _is_same(self._given, edge_index)

    @property
    def edge_count(self) -> int:
        return int(self._pairs.shape[1])

    @functools.cached_property
    def ends(self) -> Ends:
        both = map(one_each, self._pairs, self.counts)
        return Ends(*(SparseMatrix._wrap(x.to(*self._place)) for x in both))

    def _matrix(self, scaling: Scaling, weights: Tensor | None, dtype: str) -> SparseMatrix | None:
        """None for weights that were not met before."""
        kept, matrix = self._matrices.get((scaling, dtype), (None, None))
        if not _is_same(kept, weights):
            kept, matrix = None if weights is None else weights.clone(), None
            self._matrices[scaling, dtype] = kept, None
            if weights is not None:
                return None
        if matrix is None:
            is_plain = scaling == "sum" and weights is None
            values = None if is_plain else _coefficients(self.ends, scaling, weights, dtype)
            listed = from_edges(self._pairs, self.counts, values, target=self._device)
            matrix = listed._alike(listed._native, None)  # Only sums are taken of it.
            self._matrices[scaling, dtype] = kept, matrix
        return matrix

    def summing(
        self, scaling: Scaling, weights: Tensor | None, like: Tensor, recurs: bool
    ) -> Callable[[Any], Any]:
        """A function for a trace, which sums features `like` these over each node's sources.

        Only a graph that `recurs` is worth a matrix, with the layouts that follow from it.
        """
        dtype = "float64" if like.dtype == torch.float64 else "float32"
        is_trained = weights is not None and weights.requires_grad
        matrix = self._matrix(scaling, weights, dtype) if recurs and not is_trained else None
        if matrix is not None:
            return functools.partial(ops.matmul, matrix)
        return functools.partial(_summed, self.ends, scaling, weights, dtype)


_lock = threading.Lock()
# The latest first. A graph lives as long as a layer keeps it.
_recent: weakref.WeakKeyDictionary[nn.Module, list[Graph]] = weakref.WeakKeyDictionary()
_all: weakref.WeakSet[Graph] = weakref.WeakSet()


def graph_for(
    layer: nn.Module, edge_index: Tensor, counts: tuple[int, int], loops: bool = False
) -> tuple[Graph, bool]:
    """Also tells whether this layer has met it before."""
    with _lock:
        own, others = _recent.get(layer, []), list(_all)
    candidates = dict.fromkeys([*own, *others])
    found = next((x for x in candidates if x.is_of(edge_index, counts, loops)), None)
    graph = found or Graph(edge_index, counts, loops)
    with _lock:
        _all.add(graph)
        _recent[layer] = [graph, *(x for x in own if x is not graph)][:_KEPT_BY_LAYER]
    return graph, graph in own
