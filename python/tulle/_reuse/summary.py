"""What a reuse block needs to know of a graph. It is worked out once for each."""

from __future__ import annotations

import functools
from typing import NamedTuple

from tulle._jit.graph import Graph
from tulle._reuse import cost, literals, trace_format
from tulle._reuse.history import digest


class Summary(NamedTuple):
    # Without the inputs and nodes that no output depends on.
    graph: Graph
    # Where its inputs are among the original's.
    positions: list[int]
    fingerprint: bytes
    # The operations that a hit saves, or 0 to bypass the cache.
    work: int


@functools.lru_cache(maxsize=1024)
def _summarise(graph: Graph, _text: str) -> Summary:
    graph, positions = graph.pruned()
    fingerprint = digest(trace_format.canonical(literals.encode(graph)).encode())
    return Summary(graph, positions, fingerprint, cost.operations_to_save(graph))


def summarise(graph: Graph) -> Summary:
    # Graphs with 0.0 and -0.0, or with 1 and True, compare equal, but their texts do not.
    return _summarise(graph, repr(graph))
