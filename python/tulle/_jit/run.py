"""Runs a graph. Every operator and every jit function comes through `run`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tulle import _arrays as arrays
from tulle import _core
from tulle._dispatch import above, context
from tulle._jit.graph import Graph
from tulle._jit.operands import device_of, empty_like, is_array, leader
from tulle._matrix.matrix import SparseMatrix
from tulle.target import current_target


class Place(NamedTuple):
    """A target string, and the device that runs its code."""

    target: str
    device: _core.Context


# A place, or a target from which one follows, or None for the usual one.
Where = Place | str | None


def _enclosing() -> str:
    return "" if (target := current_target()) is None else str(target)


def choose(operands: Sequence[Any], where: Where = None) -> Place:
    """The target given; else that of what is on a GPU, the enclosing one, or the first matrix's."""
    if isinstance(where, Place):
        return where
    placed = [
        x._structure._native if isinstance(x, SparseMatrix) else device_of(x)
        for x in operands
        if isinstance(x, SparseMatrix) or (is_array(x) and not (arrays.is_torch(x) and x.is_cpu))
    ]
    return Place(*_core.place_for(placed, where or "", _enclosing()))


def run(
    graph: Graph, operands: list[Any], where: Where = None, is_plain: bool = False
) -> list[Any]:
    """New arrays or matrices, one for each output.

    The operands are `readable` arrays, Python numbers and matrices, which fit the graph's inputs.
    `is_plain` promises that all those arrays are NumPy's.
    """
    if not is_plain and any(map(arrays.requires_gradient, operands)):
        results: list[Any] = above.autograd().run_recorded(graph, operands, where)
        return results
    return run_detached(graph, operands, where, is_plain)


def run_detached(
    graph: Graph, operands: list[Any], where: Where, is_plain: bool = False
) -> list[Any]:
    """As `run`, but autograd sees nothing of it."""
    if (interceptor := context.interceptor.get()) is not None:
        return interceptor(graph, [*map(arrays.detached, operands)], choose(operands, where))
    return execute(graph, operands, where, is_plain)


def run_dense(graph: Graph, operands: list[Any], place: Place, model: Any) -> list[Any]:
    """As `run_detached`, where all outputs are dense and the `leader` is known."""
    if context.interceptor.get() is not None:
        return run_detached(graph, operands, place)
    return _core.run_graph(graph, operands, place, "", model, empty_like)


def execute(graph: Graph, operands: list[Any], where: Where, is_plain: bool = False) -> list[Any]:
    model = None if is_plain else leader(operands)
    results = _core.run_graph(graph, operands, where or "", _enclosing(), model, empty_like)
    for position, result in enumerate(results):
        if type(result) is _core.Matrix:
            results[position] = _matrix(result, operands, graph.patterns[position])
    return results


def _matrix(native: _core.Matrix, operands: Sequence[Any], pattern: Any) -> SparseMatrix:
    """A result that has the pattern of an operand also has its list of edges."""
    position, is_turned, sheds_zeros = pattern
    source: SparseMatrix = operands[position]._structure
    edges = None if sheds_zeros else source._derived.get("edges")
    result = source._alike(
        native.transposed() if is_turned else native, edges and edges.without_terms()
    )
    return result.T if is_turned else result
