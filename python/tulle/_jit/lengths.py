"""Which lengths of a graph are constants in its code, and which are variables.

The answer depends on the graph alone, so that a call gives the same bits whatever ran before it.
Equal lengths share a variable.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tulle._jit.graph import Graph, Ref, Spec
from tulle._jit.registry import OPERATORS

# Loops up to this length gain from being unrolled, or from being held in registers.
_LONGEST_SHORT = 32

# Lengths within this ratio share their code.
_CLASS_RATIO = 8


class Variable(NamedTuple):
    """A length that is known only in a call. `typical` steers the schedule."""

    name: str
    typical: int


Length = int | Variable


def lengths_of(spec: Spec) -> tuple[int, ...]:
    return (*spec.shape, spec.entries) if spec.kind == "matrix" else spec.shape


def _short(specs: Iterable[Spec]) -> set[int]:
    inner = (spec.shape[1:] for spec in specs if spec.kind == "array")
    return {length for shape in inner for length in shape if length <= _LONGEST_SHORT}


def _changed(operands: list[Spec], results: list[Spec]) -> set[int]:
    """The lengths that an operator such as a slice makes, and those that it makes them of."""
    changed: set[int] = set()
    for result in results:
        after = Counter(lengths_of(result))
        befores = [Counter(lengths_of(operand)) for operand in operands]
        if new := set(after).difference({1}, *befores):
            changed.update(new, *(before - after for before in befores))
    return changed


def declared(graph: Graph, specs: Mapping[Ref, Spec]) -> set[int]:
    """The lengths that operators need as constants."""
    found: set[int] = set()
    for _, node in graph.live_nodes():
        if (pins := OPERATORS[node.operator].pins) is not None:
            found.update(pins(*(specs[ref] for ref in node.operands), **dict(node.attributes)))
    return found


def _pinned(graph: Graph, specs: Mapping[Ref, Spec]) -> set[int]:
    results: dict[int, list[Spec]] = {}
    for (position, _), spec in specs.items():
        results.setdefault(position, []).append(spec)
    short, found = _short(specs.values()), {0, 1}
    for position, node in graph.live_nodes():
        operands = [specs[ref] for ref in node.operands]
        found |= _changed(operands, results[position])
        if (turns := OPERATORS[node.operator].turns) is not None:
            short.difference_update(turns(*operands))
    return short | found | declared(graph, specs)


def variables(graph: Graph, specs: Mapping[Ref, Spec]) -> dict[int, Variable]:
    """The variable for each length that gets one."""
    constants = _pinned(graph, specs)
    found: dict[int, Variable] = {}
    for spec in graph.inputs:
        for length in lengths_of(spec):
            if length not in constants and length not in found:
                size_class = max(round(math.log(length, _CLASS_RATIO)), 1)
                found[length] = Variable(f"n{len(found)}", _CLASS_RATIO**size_class)
    return found
