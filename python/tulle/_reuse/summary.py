"""What a reuse block needs to know of a graph. It is worked out once for each."""

from __future__ import annotations

import functools
from typing import NamedTuple

from tulle._jit.graph import INPUT, Graph, Ref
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


def _pruned(graph: Graph) -> tuple[Graph, list[int]]:
    live = graph.live_nodes()
    nodes = {old: new for new, (old, _) in enumerate(live)}
    inputs: dict[int, int] = {}

    def renumber(ref: Ref) -> Ref:
        source, position = ref
        if source == INPUT:
            return INPUT, inputs.setdefault(position, len(inputs))
        return nodes[source], position

    used = [ref for _, node in live for ref in node.operands] + list(graph.outputs)
    for ref in sorted(used):  # Inputs keep their order.
        renumber(ref)
    return Graph(
        tuple(graph.inputs[position] for position in inputs),
        tuple(node._replace(operands=tuple(map(renumber, node.operands))) for _, node in live),
        tuple(map(renumber, graph.outputs)),
    ), list(inputs)


@functools.lru_cache(maxsize=1024)
def _summarise(graph: Graph, _text: str) -> Summary:
    graph, positions = _pruned(graph)
    fingerprint = digest(trace_format.canonical(literals.encode(graph)).encode())
    return Summary(graph, positions, fingerprint, cost.operations_to_save(graph))


def summarise(graph: Graph) -> Summary:
    # Graphs with 0.0 and -0.0, or with 1 and True, compare equal, but their texts do not.
    return _summarise(graph, repr(graph))
