"""Python's view of a graph, which the extension holds."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from tulle import _core

Graph = _core.Graph

# The node in a reference to one of the graph's inputs.
INPUT = -1

# The position of a node and of one of its results; or INPUT and the position of an input.
Ref = tuple[int, int]

# Pairs of a name and a value: None, a bool, a number, a string, or a tuple of such values.
Attributes = tuple[tuple[str, Any], ...]


class Spec(NamedTuple):
    """All that a graph knows about a value."""

    kind: Literal["array", "number", "matrix"]
    shape: tuple[int, ...]
    # A Python number has the type that it is converted to.
    dtype: str
    # Those that a matrix stores.
    entries: int = 0


class Node(NamedTuple):
    """One application of an operator, to inputs and results of earlier nodes."""

    operator: str
    operands: tuple[Ref, ...]
    attributes: Attributes


class Listing(NamedTuple):
    """A graph as plain data, which can be stored and compared in parts."""

    inputs: tuple[Spec, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Ref, ...]

    @staticmethod
    def of(graph: Graph) -> Listing:
        return Listing(graph.inputs, tuple(map(Node._make, graph.nodes)), graph.outputs)

    def built(self) -> Graph:
        """Raises unless every node fits its operator."""
        return Graph(*self)


def result_specs(graph: Graph) -> list[Spec]:
    specs = graph.specs()
    return [specs[ref] for ref in graph.outputs]


def unused_length(graph: Graph) -> int:
    """One that is far above all those in the graph."""
    return 4 * max(all_lengths(graph)) + 1


def all_lengths(graph: Graph) -> set[int]:
    return {1, *(n for spec in graph.specs().values() for n in (*spec.shape, spec.entries))}
