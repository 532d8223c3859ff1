"""A traced function as a module with its weights inside and its batch size free."""

from __future__ import annotations

import contextlib
import itertools
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from tulle import error
from tulle._arrays import HOST, detached
from tulle._jit import lengths, place
from tulle._jit.definition import Definition, sketch
from tulle._jit.free_length import FreeLength
from tulle._jit.graph import Graph, Spec
from tulle._jit.lengths import Variable
from tulle._jit.operands import moved
from tulle._jit.plan import Parts, Plan
from tulle._jit.registry import specs_of
from tulle._jit.trace import Trace
from tulle._jit.traced import Traced

# Calls the function on a trace, and gives what it returned.
Follow = Callable[[Trace], Any]

# Pairs of an argument's position and one of its axes.
Axes = tuple[tuple[int, int], ...]

# Of the sets of axes that might be the batch.
_MOST_TRIALS = 64

# A single example says little about the batches to come.
_LEAST_TYPICAL_BATCH = 16


class _FixedBatchError(Exception):
    """The axes are a batch, but no one module serves all its sizes. The message says why."""


class _ExportTrace(Trace):
    """Counts the arguments, and pretends that they have the length `batch` on `axes`."""

    def __init__(self, axes: Axes = (), batch: int = 0, fixed: Collection[int] = ()) -> None:
        super().__init__()
        self.arguments = 0
        self.uses_batch = False
        self._axes, self._batch, self._fixed = axes, batch, fixed

    def add_input(self, operand: Any, spec: Spec) -> Traced:
        position = len(self.operands)
        shape = (
            self._batch if (position, i) in self._axes else n for i, n in enumerate(spec.shape)
        )
        return super().add_input(operand, spec._replace(shape=tuple(shape)))

    def follow(self, function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
        self.arguments = len(self.operands)
        return super().follow(function, arguments, keywords)

    def known_number(self, value: Traced) -> Any:
        """The module takes other values for its arguments."""
        return None if value._ref[1] < self.arguments else super().known_number(value)

    def _note_use(self) -> None:
        self.uses_batch = True

    def shown(self, shape: tuple[int, ...]) -> tuple[Any, ...]:
        if not self._axes:
            return shape
        return tuple(n if n in self._fixed else FreeLength(n, self._note_use) for n in shape)


class _Example(NamedTuple):
    follow: Follow
    graph: Graph
    operands: list[Any]
    arguments: int
    parts: Parts
    target: str

    @property
    def constants(self) -> tuple[Spec, ...]:
        return self.graph.inputs[self.arguments :]

    def define(self, graph: Graph, variables: dict[int, Variable]) -> Definition:
        numbers = {i: self.operands[i] for i, x in enumerate(graph.inputs) if x.kind == "number"}
        general = sketch(graph, (None,) * len(graph.inputs), variables)
        return Definition(general, self.parts, self.target, numbers)


def _candidates(arguments: tuple[Spec, ...]) -> Iterator[Axes]:
    """Leading axes of one length, as many as can be; or else last axes, as of X in A @ X."""
    leading = [(i, 0) for i, spec in enumerate(arguments) if spec.shape]
    last = [(i, len(spec.shape) - 1) for i, spec in enumerate(arguments) if len(spec.shape) > 1]
    for axes in (leading, last):
        by_length: dict[int, list[tuple[int, int]]] = {}
        for position, axis in axes:
            by_length.setdefault(arguments[position].shape[axis], []).append((position, axis))
        for alike in by_length.values():
            counts = range(len(alike), 0, -1)
            subsets = (subset for n in counts for subset in itertools.combinations(alike, n))
            yield from itertools.islice(subsets, _MOST_TRIALS)


def _trace_again(example: _Example, trace: _ExportTrace) -> Graph | None:
    """None if the shapes do not fit. The function did work on the example."""
    graph = None
    with contextlib.suppress(Exception):
        graph = trace.graph(trace.outputs(example.follow(trace)))
    if trace.uses_batch:
        raise _FixedBatchError("it uses the batch size as a number")
    return graph


def _with_free_batch(example: _Example, axes: Axes) -> Definition | None:
    """Traces with another length on `axes`, which no other axis has. None if they are no batch."""
    known = example.graph
    fixed = {1, *(n for spec in specs_of(known).values() for n in lengths.lengths_of(spec))}
    batch = 4 * max(fixed) + 1
    graph = _trace_again(example, _ExportTrace(axes, batch, fixed))
    if graph is None:
        return None
    if graph != known._replace(inputs=graph.inputs[: example.arguments] + example.constants):
        raise _FixedBatchError("its operators depend on the batch size")
    if not fixed.issuperset(lengths.declared(graph, specs_of(graph))):
        raise _FixedBatchError("an operator, such as a slice, needs to know the batch size")
    position, axis = axes[0]
    typical = max(known.inputs[position].shape[axis], _LEAST_TYPICAL_BATCH)
    try:
        return example.define(graph, {batch: Variable("batch", typical)})
    except error.Error as cause:
        raise _FixedBatchError(cause) from None


def _define(example: _Example, name: str) -> Definition:
    try:
        for axes in _candidates(example.graph.inputs[: example.arguments]):
            if (definition := _with_free_batch(example, axes)) is not None:
                return definition
    except _FixedBatchError as cause:
        warnings.warn(f"export: {name} takes only the shapes of the example: {cause}", stacklevel=4)
    return example.define(example.graph, {})


def _symbol(name: str) -> str:
    letters = re.sub(r"[^0-9A-Za-z_]", "_", name.strip("<>"))
    return letters if re.match(r"[A-Za-z_]", letters) else f"_{letters}"


def write(path: Any, name: str, follow: Follow, target: str | None) -> None:
    trace = _ExportTrace()
    outputs = trace.outputs(follow(trace))
    if not outputs:
        raise error.ValueError(f"export: {name} returns no array")
    if any(output._spec.kind == "matrix" for output in outputs):
        raise error.TypeError(f"export: {name} returns a sparse matrix, but a module gives arrays")
    graph, operands = trace.graph(outputs), list(map(detached, trace.operands))
    where = place.choose(operands, target)
    parts = Plan(graph, (None,) * len(operands), where.target).parts(operands, where, runs=False)
    definition = _define(
        _Example(follow, graph, operands, trace.arguments, parts, where.target), name
    )
    dense = [x for x, spec in zip(operands, graph.inputs, strict=True) if spec.kind == "array"]
    constants = [moved(array, HOST) for array in dense[trace.arguments :]]
    constants += [array for _, part in parts for array in part.constants]
    module = definition.build(_symbol(name))
    module.bind(dict(enumerate(constants, start=trace.arguments))).export_library(path)
