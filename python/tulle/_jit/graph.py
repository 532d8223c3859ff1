"""What a traced function computes, as plain immutable data that can be hashed and compared."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

# The node in a reference to one of the graph's inputs.
INPUT = -1

# The position of a node and of one of its results; or INPUT and the position of an input.
Ref = tuple[int, int]

# Pairs of a name and a value: None, a bool, a number, a string, or a tuple of such values.
Attributes = tuple[tuple[str, Any], ...]


class Spec(NamedTuple):
    """All that compiled code knows about a value."""

    kind: Literal["array", "number", "matrix"]
    shape: tuple[int, ...]
    # A Python number has the type that it is converted to.
    dtype: str
    # Those that a matrix stores.
    entries: int = 0


class Node(NamedTuple):
    """One application of an operator of the registry, to inputs and results of earlier nodes."""

    operator: str
    operands: tuple[Ref, ...]
    attributes: Attributes


class Graph(NamedTuple):
    """It holds no data: arrays, numbers and matrices are all inputs."""

    inputs: tuple[Spec, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Ref, ...]

    def live_nodes(self) -> list[tuple[int, Node]]:
        """The nodes that the outputs depend on, in order and with their positions."""
        live = {node for node, _ in self.outputs}
        for position in reversed(range(len(self.nodes))):
            if position in live:
                live.update(node for node, _ in self.nodes[position].operands)
        return [(position, node) for position, node in enumerate(self.nodes) if position in live]
