"""A traced function as a module with its weights inside and its batch size free."""

from __future__ import annotations

import contextlib
import itertools
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from tulle import _core, error
from tulle._arrays import detached
from tulle._jit.blueprint import Blueprint, FreeAxis, symbol
from tulle._jit.free_length import FreeLength
from tulle._jit.graph import Graph, Listing, Spec, all_lengths, unused_length
from tulle._jit.run import choose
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

    def add_array(self, value: Any, where: str, /) -> Traced:
        return self._add_other(value, where)

    def add_input(self, operand: Any, spec: Spec, /) -> Traced:
        position = len(self.operands)
        shape = (
            self._batch if (position, i) in self._axes else n for i, n in enumerate(spec.shape)
        )
        return super().add_input(operand, spec._replace(shape=tuple(shape)))

    def follow(self, function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
        self.arguments = len(self.operands)
        return super().follow(function, arguments, keywords)

    def _known_number(self, position: int) -> Any:
        """The module takes other values for its arguments."""
        return None if position < self.arguments else super()._known_number(position)

    def _note_use(self) -> None:
        self.uses_batch = True

    def shown(self, shape: tuple[int, ...]) -> tuple[Any, ...]:
        if not self._axes:
            return shape
        return tuple(n if n in self._fixed else FreeLength(n, self._note_use) for n in shape)


class _Example(NamedTuple):
    name: str
    follow: Follow
    graph: Graph
    operands: list[Any]
    arguments: int
    target: str

    def compile(self, outputs: list[Traced], axes: Axes = (), typical: int = 0) -> _core.Module:
        free = [FreeAxis(*pair, "batch", typical) for pair in axes]
        given = (self.operands, self.arguments, self.target)
        return _core.compile_module(Blueprint(symbol(self.name), outputs, *given, free))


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


def _with_free_batch(example: _Example, axes: Axes) -> _core.Module | None:
    """Traces with another length on `axes`, which no other axis has. None if they are no batch."""
    trace = _ExportTrace(axes, unused_length(example.graph), all_lengths(example.graph))
    outputs = None
    with contextlib.suppress(Exception):  # The function did work on the example.
        outputs = trace.outputs(example.follow(trace))
    if trace.uses_batch:
        raise _FixedBatchError("it uses the batch size as a number")
    if outputs is None:
        return None
    known, found, count = (
        Listing.of(example.graph),
        Listing.of(trace.graph(outputs)),
        example.arguments,
    )
    if found != known._replace(inputs=found.inputs[:count] + known.inputs[count:]):
        raise _FixedBatchError("its operators depend on the batch size")
    position, axis = axes[0]
    try:
        return example.compile(
            outputs, axes, max(known.inputs[position].shape[axis], _LEAST_TYPICAL_BATCH)
        )
    except error.ValueError as cause:
        raise _FixedBatchError(cause) from None


def _compile(example: _Example, outputs: list[Traced]) -> _core.Module:
    try:
        for axes in _candidates(example.graph.inputs[: example.arguments]):
            if (module := _with_free_batch(example, axes)) is not None:
                return module
    except _FixedBatchError as cause:
        warning = f"export: {example.name} takes only the shapes of the example: {cause}"
    else:
        warning = ""
    module = example.compile(outputs)
    if warning:
        warnings.warn(warning, stacklevel=4)
    return module


def write(path: Any, name: str, follow: Follow, target: str | None) -> None:
    trace = _ExportTrace()
    outputs = trace.outputs(follow(trace))
    if not outputs:
        raise error.ValueError(f"export: {name} returns no array")
    graph, operands = trace.graph(outputs), list(map(detached, trace.operands))
    example = _Example(
        name, follow, graph, operands, trace.arguments, choose(operands, target).target
    )
    _compile(example, outputs).export_library(path)
