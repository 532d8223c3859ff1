"""What a reuse block needs to know of a graph. It is worked out once for each."""

from __future__ import annotations

import functools
from typing import NamedTuple

from tulle._jit.graph import Graph, Listing
from tulle._reuse import cost, literals, trace_format
from tulle._reuse.history import digest


class Summary(NamedTuple):
    # Without the inputs and nodes that no output depends on.
    graph: Listing
    # Where its inputs are among the original's.
    positions: list[int]
    fingerprint: bytes
    # The operations that a hit saves, or 0 to bypass the cache.
    work: int


@functools.lru_cache(maxsize=1024)
def summarise(graph: Graph) -> Summary:
    pruned, positions = graph.pruned(graph.outputs)
    return _summary(Listing.of(pruned), positions)


@functools.lru_cache(maxsize=1024)
def summarise_direct(step: Listing) -> Summary:
    return _summary(step, list(range(len(step.inputs))))


def _summary(graph: Listing, positions: list[int]) -> Summary:
    fingerprint = digest(trace_format.canonical(literals.encode(graph)).encode())
    return Summary(graph, positions, fingerprint, cost.operations_to_save(graph))
