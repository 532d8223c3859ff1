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

    def elements(self) -> Spec:
        """That of the array which holds the value: for a matrix, of its stored values."""
        return Spec("array", (self.entries,), self.dtype) if self.kind == "matrix" else self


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

    def pruned(self) -> tuple[Graph, list[int]]:
        """Without what no output depends on, and where its inputs are among this one's."""
        live = self.live_nodes()
        nodes = {old: new for new, (old, _) in enumerate(live)}
        inputs: dict[int, int] = {}

        def renumber(ref: Ref) -> Ref:
            source, position = ref
            if source == INPUT:
                return INPUT, inputs.setdefault(position, len(inputs))
            return nodes[source], position

        used = [ref for _, node in live for ref in node.operands] + list(self.outputs)
        for ref in sorted(used):  # Inputs keep their order.
            renumber(ref)
        return Graph(
            tuple(self.inputs[position] for position in inputs),
            tuple(node._replace(operands=tuple(map(renumber, node.operands))) for _, node in live),
            tuple(map(renumber, self.outputs)),
        ), list(inputs)
