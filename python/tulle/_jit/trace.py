"""Records the operators that a function calls."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import numpy as np

from tulle import _arrays as arrays
from tulle import _expect, error
from tulle._arrays import records_gradients, requires_gradient
from tulle._jit import context, dtypes, trees
from tulle._jit.blame import located
from tulle._jit.graph import INPUT, Graph, Node, Ref, Spec
from tulle._jit.operands import is_array, readable, spec_of, traceable_array
from tulle._jit.registry import infer
from tulle._jit.run import run
from tulle._jit.traced import Traced, leaked, overwritten
from tulle._jit.watch import Watch
from tulle._matrix import staleness
from tulle._matrix.edge_list import Edges
from tulle._matrix.live import LiveMatrix, watching
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.staleness import Origin
from tulle._tracers.detect import is_recording
from tulle.target import Target

P = ParamSpec("P")

NUMBERS = (bool, int, float)

# The operators that give a view in NumPy.
_VIEWS = frozenset(("broadcast_to", "expand_dims", "reshape", "slice", "squeeze", "transpose"))

# Tracing runs at every call, and these take half the time of the usual ways to say the same.
_make = tuple.__new__
_REF, _SPEC = operator.attrgetter("_ref"), operator.attrgetter("_spec")


class Trace:
    """One call of a function: the graph so far, and the operand for each of its inputs."""

    __slots__ = (
        "_inputs",
        "_known",
        "_nodes",
        "_origins",
        "heeds_no_grad",
        "is_open",
        "operands",
        "watch",
    )

    def __init__(self) -> None:
        self.is_open = True
        # Whether gradients are on at the call, and the function may turn them off for some steps.
        self.heeds_no_grad = False
        # Set while a user's function is traced, which might write to the arrays that it uses.
        self.watch: Watch | None = None
        self.operands: list[Any] = []
        # By their position, what the tensors of matrices among the inputs were computed from.
        self._origins: dict[int, tuple[Origin, ...]] = {}
        self._inputs: list[Spec] = []
        self._nodes: dict[Node, int] = {}
        # By the id of what was met, which is kept alive here so that no other gets that id.
        self._known: dict[int, tuple[Any, Traced]] = {}

    def shown(self, shape: tuple[int, ...]) -> tuple[Any, ...]:
        """A shape as the function sees it."""
        return shape

    def add_input(self, operand: Any, spec: Spec) -> Traced:
        value = Traced(self, (INPUT, len(self._inputs)), spec)
        self._inputs.append(spec)
        self.operands.append(operand)
        return value

    def add_array(self, value: Any, where: str) -> Traced:
        array = traceable_array(value, where)
        return self.add_input(array, spec_of(array, where))

    def add_number(self, number: float, dtype: str, where: str) -> Traced:
        try:
            value = float(number) if dtypes.is_floating(dtype) else int(number)
        except OverflowError:
            value = None
        if value is None or not dtypes.holds(dtype, value):
            raise error.ValueError(
                f"{where} is {_expect.shown(number)}, beyond the range of {dtype}"
            )
        return self.add_input(value, Spec("number", (), dtype))

    def lift(self, value: Any, where: str) -> Traced:
        """The traced value for any operand. An array or a matrix becomes an input once."""
        kind = type(value)
        if kind is Traced:
            if value._trace is not self:
                raise leaked()
            if value._memory is not None and value._memory.is_overwritten:
                raise overwritten()
            return value  # type: ignore[no-any-return]
        if (known := self._known.get(id(value))) is not None:
            if self.watch is not None and known[1]._pattern is None:
                self.watch.check(known[1]._ref[1])
            return known[1]
        if kind in NUMBERS:
            return self.add_number(value, dtypes.common(kind), where)
        if kind is SparseMatrix:
            lifted = self.add_input(value, spec_of(value))
            lifted._pattern, lifted._edges = (value, False), _if_parallel(value._edges)
        elif kind is LiveMatrix:
            lifted = self._lift_live(value, where)
        elif kind is np.ndarray or is_array(value):
            lifted = self.add_array(value, where)
            if self.watch is not None:
                self.watch.note(lifted._ref[1], self.operands[-1])
        elif isinstance(value, np.generic):
            return self.add_number(value.item(), spec_of(readable(value, where)).dtype, where)
        else:
            return self.add_array(value, where)  # A list may change before it is met again.
        self._known[id(value)] = (value, lifted)
        return lifted

    def _lift_live(self, matrix: LiveMatrix, where: str) -> Traced:
        matrix._check_origins()
        base, tensor = (self.lift(x, where) for x in (matrix._base, matrix._checked_tensor()))
        if matrix._origins:
            self._origins[tensor._ref[1]] = matrix._origins
        lifted: Traced = self.record("with_values", [base, matrix._view.values_of(tensor)])
        if matrix._view.is_turned:
            lifted = self.record("sparse_transpose", [lifted])
            lifted._pattern = (matrix._base, True)
        lifted._edges = _if_parallel(matrix._edges)
        return lifted

    def record(self, name: str, operands: Sequence[Traced], **attributes: Any) -> Any:
        """The result of an operator of the registry, or a tuple of its several results."""
        if self.heeds_no_grad and name != "detach" and not records_gradients():
            operands = self._detached(operands)
        pairs = tuple(attributes.items())
        node = _make(Node, (name, tuple(map(_REF, operands)), pairs))
        specs = infer(name, tuple(map(_SPEC, operands)), pairs)
        position = self._nodes.setdefault(node, len(self._nodes))
        if len(specs) == 1 and specs[0].kind == "array":
            value = Traced(self, (position, 0), specs[0])
            if name in _VIEWS:
                value._memory = operands[0]._shared_memory()
            return value
        results = [Traced(self, (position, index), spec) for index, spec in enumerate(specs)]
        for result in results:
            if result._spec.kind == "matrix":
                result._pattern = next(x._pattern for x in operands if x._pattern)
                result._has_spare_entries = any(x._has_spare_entries for x in operands)
        return results[0] if len(results) == 1 else tuple(results)

    def _detached(self, values: Sequence[Traced]) -> Sequence[Traced]:
        if not any(map(requires_gradient, self.operands)):
            return values
        return [
            self.record("detach", [x])
            if x._ref[0] != INPUT or requires_gradient(self.operands[x._ref[1]])
            else x
            for x in values
        ]

    def known_number(self, value: Traced) -> Any:
        """What a number or an array without axes among the inputs holds; else None."""
        node, position = value._ref
        if node != INPUT or value._spec.shape:
            return None
        operand = self.operands[position]
        if value._spec.kind == "number":
            return operand
        if arrays.is_torch(operand):
            return None if is_recording() else operand.item()
        return arrays.view(operand, "an operand").asnumpy().item()

    def known_matrix(self, value: Traced) -> SparseMatrix | None:
        """The matrix, if the value is one among the inputs or its transpose."""
        node, position = value._ref
        if node == INPUT:
            return self.operands[position]  # type: ignore[no-any-return]
        operator, operands, _ = list(self._nodes)[node]
        if operator != "sparse_transpose":
            return None
        matrix = self.known_matrix(Traced(self, operands[0], value._spec))
        return None if matrix is None else matrix.T

    def follow(self, function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
        """Calls `function`, whose operators are recorded here."""
        token = context.trace.set(self)
        try:
            result = function(*arguments, **keywords)
            if self.watch is not None:
                self.watch.finish()
            return result
        except error.Error as mistake:
            located(mistake)
            raise
        finally:
            context.trace.reset(token)
            self.is_open = False
            self._known.clear()  # It would keep the operands alive in a cycle.

    def graph(self, outputs: Sequence[Traced]) -> Graph:
        return Graph(tuple(self._inputs), tuple(self._nodes), tuple([x._ref for x in outputs]))

    def outputs(self, result: Any) -> list[Traced]:
        """The traced values and the arrays within what a function returned.

        A matrix whose parallel edges have new values is followed by the list of those.
        """
        self.watch, outputs = None, []
        for x in filter(_is_computed, trees.leaves(result)):
            value = self.lift(x, "a result")
            outputs.append(
                self.record("without_zeros", [value]) if value._has_spare_entries else value
            )
            if _has_new_terms(value):
                outputs.append(value._edges.terms)  # type: ignore[union-attr]
        self._known.clear()
        return outputs

    def evaluate(self, result: Any, target: str | Target | None = None) -> Any:
        """What a function returned, with new arrays and matrices for its `outputs`."""
        if type(result) is Traced and result._pattern is None:
            return run(self.graph([self.lift(result, "a result")]), self.operands, target)[0]
        graph = self.graph(outputs := self.outputs(result))
        return self.filled(result, graph, run(graph, self.operands, target) if outputs else ())

    def filled(self, result: Any, graph: Graph, values: Sequence[Any]) -> Any:
        """What a function returned, with the values that its graph gave."""
        found = iter(zip(graph.outputs, values, strict=True))

        def take() -> Any:
            ref, value = next(found)
            return self._watched(value, graph, ref) if isinstance(value, SparseMatrix) else value

        def replace(x: Any) -> Any:
            if not _is_computed(x):
                return x
            value = take()
            if type(x) is Traced and x._edges is not None:
                value._edges = x._edges._replace(terms=take()) if _has_new_terms(x) else x._edges
            return value

        return trees.mapped(replace, result)

    def _watched(self, matrix: SparseMatrix, graph: Graph, ref: Ref) -> SparseMatrix:
        """A result that knows the trained tensors behind it. Under `no_grad` it is a snapshot."""
        operands = self.operands
        if not any(map(arrays.is_torch, operands)) or not records_gradients() or is_recording():
            return matrix
        used: Sequence[int] = range(len(operands))
        if len(graph.outputs) > 1:
            _, used = graph._replace(outputs=(ref,)).pruned()
        origins = (
            self._origins.get(i) or staleness.read(operands[i])
            for i in used
            if arrays.is_torch(operands[i])
        )
        return watching(matrix, itertools.chain.from_iterable(origins))


def _is_computed(value: object) -> bool:
    return type(value) is Traced or is_array(value)


def _has_new_terms(value: Traced) -> bool:
    return value._edges is not None and type(value._edges.terms) is Traced


def _if_parallel(edges: Edges | None) -> Edges | None:
    return edges if edges is not None and edges.are_parallel else None


def current() -> Trace:
    """The trace of the running `traceable` function."""
    trace = context.trace.get()
    assert trace is not None
    return trace


def apply(name: str, *operands: Any, **attributes: Any) -> Any:
    """Records an operator of the registry, within a `traceable` function."""
    trace = current()
    return trace.record(
        name, [trace.lift(x, f"{name}: an operand") for x in operands], **attributes
    )


def traceable(function: Callable[P, Any]) -> Callable[P, Any]:
    """Makes an operator of a function that records nodes: outside a trace, it runs at once."""

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> Any:
        if context.is_tracing():
            return function(*arguments, **keywords)
        if is_recording():
            from tulle._tracers import recording  # That imports PyTorch.

            given = trees.mapped(recording.as_number, (arguments, keywords))
            return recording.evaluate(lambda x: x.follow(function, *given), None, repeats=True)
        trace = Trace()
        return trace.evaluate(trace.follow(function, arguments, keywords))

    return call
