"""A traced function as a module with its weights inside and its batch size free."""

from __future__ import annotations

import itertools
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple, NoReturn

from tulle import error
from tulle._jit import place
from tulle._jit.definition import Definition, Sketch, sketch
from tulle._jit.graph import Graph, Spec
from tulle._jit.lengths import Variable, lengths_of
from tulle._jit.operands import moved
from tulle._jit.plan import Parts, Plan
from tulle._jit.registry import specs_of
from tulle._jit.trace import Trace
from tulle._jit.traced import Traced
from tulle._matrix_arrays import HOST

# Calls the function on a trace, and gives what it returned.
Follow = Callable[[Trace], Any]

# Pairs of an argument's position and one of its axes.
Axes = tuple[tuple[int, int], ...]

# Of the sets of axes that might be the batch.
_MOST_TRIALS = 64

# A single example says little about the batches to come.
_LEAST_TYPICAL_BATCH = 16


class _BatchUsedError(error.ValueError):
    """The function computes with the batch size, or decides by it."""


class FreeLength:
    """A length that follows from the batch size. It may be compared with its like, or reshaped to."""

    def __init__(self, length: int) -> None:
        self.length = length

    def _refuse(self, *others: object) -> NoReturn:
        raise _BatchUsedError("the batch size is used as a number")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FreeLength) or other.length != self.length:
            self._refuse()
        return True

    def __repr__(self) -> str:
        return "batch"

    __hash__ = __bool__ = __index__ = __array__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __pow__ = __rpow__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __mod__ = __rmod__ = _refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _refuse


class _ExportTrace(Trace):
    """Counts the arguments, and pretends that they have the length `batch` on `axes`."""

    def __init__(self, axes: Axes = (), batch: int = 0, fixed: Collection[int] = ()) -> None:
        super().__init__()
        self.arguments = -1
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

    def shown(self, shape: tuple[int, ...]) -> tuple[Any, ...]:
        if not self._axes:
            return shape
        return tuple(length if length in self._fixed else FreeLength(length) for length in shape)


class _Example(NamedTuple):
    follow: Follow
    graph: Graph
    operands: list[Any]
    arguments: int
    parts: Parts
    target: str

    def define(self, graph: Graph, variables: dict[int, Variable]) -> Definition:
        numbers = {i: self.operands[i] for i, x in enumerate(graph.inputs) if x.kind == "number"}
        general: Sketch = sketch(graph, (None,) * len(graph.inputs), variables)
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


def _with_free_batch(example: _Example, axes: Axes) -> Definition:
    """Traces again with another batch size, which the function cannot look at."""
    fixed = {1, *(n for spec in specs_of(example.graph).values() for n in lengths_of(spec))}
    batch = 4 * max(fixed) + 1
    trace = _ExportTrace(axes, batch, fixed)
    graph = trace.graph(trace.outputs(example.follow(trace)))
    if (graph.nodes, graph.outputs, graph.inputs[trace.arguments :]) != (
        example.graph.nodes,
        example.graph.outputs,
        example.graph.inputs[trace.arguments :],
    ):
        raise _BatchUsedError("its operators depend on the batch size")
    position, axis = axes[0]
    typical = max(example.graph.inputs[position].shape[axis], _LEAST_TYPICAL_BATCH)
    try:
        return example.define(graph, {batch: Variable("batch", typical)})
    except error.Error as cause:
        raise _BatchUsedError(cause) from None


def _define(example: _Example, name: str) -> Definition:
    for axes in _candidates(example.graph.inputs[: example.arguments]):
        try:
            return _with_free_batch(example, axes)
        except _BatchUsedError as cause:
            message = f"export: {name} takes only the shapes of the example, because of: {cause}"
            warnings.warn(message, stacklevel=4)
            break
        except Exception:  # The function worked on the example, so those axes are no batch.
            continue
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
    graph, operands = trace.graph(outputs), trace.operands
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
