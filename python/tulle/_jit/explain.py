"""Describes the kernels of a graph."""

from __future__ import annotations

from typing import Any, NamedTuple

from tulle import _arrays as arrays
from tulle import _core
from tulle._jit.graph import Graph
from tulle._jit.run import choose


class Kernel(NamedTuple):
    """A parallel loop, a run of serial code or a GPU launch. It names tensors in memory."""

    computes: tuple[str, ...]
    reads: tuple[str, ...]
    stores: tuple[str, ...]


class Explanation(str):
    """The text that describes a function's kernels, with its parts as attributes."""

    kernels: list[Kernel]
    ir: str

    def __repr__(self) -> str:
        return str(self)


def _text(name: str, target: str, kernels: list[Kernel], calls: list[str]) -> str:
    lines = [f"{name} on {target!r}: {len(kernels)} kernel{'s' * (len(kernels) != 1)}"]
    for number, kernel in enumerate(kernels, start=1):
        computes = ", ".join(kernel.computes) or "no tensor: it checks, or divides the work"
        lines.append(f"{number:>3}. computes {computes}")
        for verb, names in (("reads", kernel.reads), ("stores", kernel.stores)):
            lines += [f"     {verb:<8} {', '.join(names)}"] * bool(names)
    return "\n".join(lines + [f"     a library computes {call}" for call in calls])


def explanation(name: str, target: str, described: Any, appendix: str = "") -> Explanation:
    """Of what the extension has described."""
    found, calls, ir = described
    kernels = [Kernel(*map(tuple, parts)) for parts in found]
    result = Explanation(_text(name, target, kernels, calls) + appendix)
    result.kernels, result.ir = kernels, ir.rstrip("\n")
    return result


def explain(name: str, graph: Graph, operands: list[Any], target: str | None) -> Explanation:
    place = choose(operands, target)
    described = _core.describe_graph(graph, list(map(arrays.detached, operands)), place)
    return explanation(name, place.target, described)
