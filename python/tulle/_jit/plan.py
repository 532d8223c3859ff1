"""All that is worked out once for a graph, its operands' layouts and a target."""

from __future__ import annotations

import functools
import math
import os
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from tulle import _core, error
from tulle._jit import lengths, matrices
from tulle._jit.definition import Definition, Sketch, sketch, survey
from tulle._jit.graph import Graph, Ref, Spec
from tulle._jit.matrices import Part
from tulle._jit.operands import Order
from tulle._jit.place import Place
from tulle._jit.registry import OPERATORS, specs_of

Parts = list[tuple[int, Part]]
Launch = Callable[..., object]

_MOST_PLANS = 2048
_MOST_FUNCTIONS = 1024


class _Code:
    """The function for one key, which the first thread that needs it compiles."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}
        self.function: _core.Function | None = None

    @property
    def lock(self) -> threading.Lock:
        """Each process has its own: a child of fork lacks the thread that holds its parent's."""
        return self._locks.setdefault(os.getpid(), threading.Lock())


@functools.lru_cache(maxsize=_MOST_FUNCTIONS)
def _code(key: Hashable) -> _Code:
    return _Code()


def _flattened(graph: Graph, specs: Mapping[Ref, Spec]) -> Graph | None:
    """The same on one axis, if the graph is element-wise and only broadcasts single values."""
    shapes = {spec.shape for spec in specs.values()} - {()}
    if (
        len(shapes) != 1
        or len(shape := shapes.pop()) == 1
        or any(spec.kind == "matrix" for spec in graph.inputs)
        or not all(OPERATORS[node.operator].is_elementwise for _, node in graph.live_nodes())
    ):
        return None
    flat = (math.prod(shape),)
    inputs = (spec._replace(shape=flat) if spec.shape else spec for spec in graph.inputs)
    return graph._replace(inputs=tuple(inputs))


class Plan:
    def __init__(self, graph: Graph, orders: tuple[Order, ...], target: str) -> None:
        specs = specs_of(graph)
        # Those of the arrays that the function writes: the values, for a sparse result.
        self.outputs = [specs[ref].elements() for ref in graph.outputs]
        self.is_empty = all(0 in spec.shape for spec in self.outputs)
        flat = None if any(orders) else _flattened(graph, specs)
        # Whether the function takes its arrays with all their axes in one.
        self.is_flat = flat is not None
        if flat is not None:
            graph, specs = flat, specs_of(flat)
        self.requests, self.patterns = survey(graph)
        self._graph, self._specs, self._orders, self._target = graph, specs, orders, target
        self._variables = lengths.variables(graph, specs)
        self._functions: dict[Hashable, Launch] = {}

    def parts(self, operands: Sequence[Any], place: Place, runs: bool = True) -> Parts:
        """What the function reads of the matrices, each with its position among the operands."""
        return [
            (position, matrices.part(matrices.placed(operands[position], place), request, runs))
            for position, request in self.requests
        ]

    def _general(self) -> Sketch:
        return sketch(self._graph, self._orders, self._variables)

    def define(self, parts: Parts) -> Definition:
        """With variable lengths if every operator can do with them, and else with constants."""
        try:
            definition = Definition(self._general(), parts, self._target)
            definition.check(self._specs, self._variables)
        except (error.ValueError, error.TypeError):
            return Definition(Sketch(self._graph, self._orders), parts, self._target)
        return definition

    def function(self, parts: Parts) -> Launch:
        """It takes the arrays and numbers among the inputs, the parts' arrays, and the outputs."""
        recipes = tuple([part.recipe for _, part in parts])
        function = self._functions.get(recipes)
        if function is None:
            definition = self.define(parts)
            code = _code((definition.graph, self._orders, self._target, recipes))
            with code.lock:
                if code.function is None:
                    code.function = definition.build("jit").entry_func
            length_of = {variable: length for length, variable in self._variables.items()}
            sizes = [length_of[variable] for variable in definition.matrix_lengths]
            function = self._functions[recipes] = functools.partial(code.function, *sizes)
        return function


plan_for = functools.lru_cache(maxsize=_MOST_PLANS)(Plan)
