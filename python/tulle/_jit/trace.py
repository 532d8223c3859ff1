"""Records the operators that a function calls."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, error
from tulle._arrays import records_gradients, requires_gradient
from tulle._dispatch import above, context
from tulle._dispatch.blame import located
from tulle._dispatch.detect import is_recording
from tulle._files.from_any import matrix_of
from tulle._jit import alignment, trees
from tulle._jit.graph import INPUT, Graph, Ref, Spec
from tulle._jit.operands import is_array, leader, readable, spec_of, traceable_array
from tulle._jit.run import run
from tulle._jit.traced import Traced, leaked, overwritten
from tulle._matrix import staleness
from tulle._matrix.live import LiveMatrix, watching
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.staleness import Origin

P = ParamSpec("P")

NUMBERS = (bool, int, float, complex)

_core.name_graph_classes(Spec, Traced, SparseMatrix)


class Trace(_core.Recorder):
    """One call of a function: the graph so far, and the operand for each of its inputs.

    Its base lifts plain arrays, numbers and matrices, and asks this class about the rest.
    """

    __slots__ = ("_known", "_origins", "has_edges", "is_lone", "is_open")

    def __init__(self, *, is_lone: bool = False) -> None:
        self.is_open = True
        # Whether it is that of one operator. A jit function would convert SciPy's at each call.
        self.is_lone = is_lone
        # Whether a matrix with parallel edges is among the operands.
        self.has_edges = False
        # By their position, what the tensors of matrices among the inputs were computed from.
        self._origins: dict[int, tuple[Origin, ...]] = {}
        # By the id of what was met, which is kept alive here so that no other gets that id.
        self._known: dict[int, tuple[Any, Traced]] = {}

    def shown(self, shape: tuple[int, ...]) -> tuple[Any, ...]:
        """A shape as the function sees it."""
        return shape

    def _add_other(self, value: Any, where: str) -> Traced:
        array = traceable_array(value, where)
        return self.add_input(array, spec_of(array, where))

    def _lift_other(self, value: Any, where: str) -> Traced:
        if type(value) is Traced:
            if value._trace is not self:
                raise leaked()
            if value._memory is not None and value._memory.is_overwritten:
                raise overwritten()
            return value
        if (known := self._known.get(id(value))) is not None:
            if self.watch is not None and known[1]._pattern is None:
                self.watch.check(known[1]._ref[1])
            return known[1]
        if isinstance(value, SparseMatrix):
            lifted = self._lift_matrix(value, where)
        elif self.is_lone and arrays.is_scipy_sparse(value):
            lifted = self._lift_matrix(matrix_of(value), where)
        elif is_array(value):
            lifted = self._add_other(value, where)
            if self.watch is not None:
                self.watch.note(lifted._ref[1], self.operands[-1])
        elif isinstance(value, np.generic):
            return self.add_number(value.item(), spec_of(readable(value, where)).dtype, where)
        else:
            return self._add_other(value, where)  # A list may change before it is met again.
        self._known[id(value)] = (value, lifted)
        return lifted

    def _lift_matrix(self, matrix: SparseMatrix, where: str) -> Traced:
        if isinstance(matrix, LiveMatrix):
            matrix._check_origins()
            base, tensor = (self.lift(x, where) for x in (matrix._base, matrix._checked_tensor()))
            if matrix._origins:
                self._origins[tensor._ref[1]] = matrix._origins
            lifted: Traced = self.record("with_values", [base, matrix._view.values_of(tensor)])
            if matrix._view.is_turned:
                lifted = self.record("sparse_transpose", [lifted])
        else:
            spec = Spec("matrix", matrix.shape, matrix._dtype_name, matrix.nnz)
            lifted = self.add_input(matrix, spec)
        lifted._edges = matrix._parallel_edges
        self.has_edges |= lifted._edges is not None
        return lifted

    def _stops_gradients(self) -> bool:
        return not records_gradients() and any(map(requires_gradient, self.operands))

    def _detached(self, value: Traced) -> Any:
        node, position = value._ref
        is_constant = node == INPUT and not requires_gradient(self.operands[position])
        return value if is_constant else self.record("detach", [value])

    def _known_number(self, position: int) -> Any:
        """What an array without axes among the inputs holds, or None if it may hold another."""
        operand = self.operands[position]
        if arrays.is_torch(operand):
            number = None if is_recording() else operand.item()
        else:
            number = arrays.view(operand, "an operand").asnumpy().item()
        if isinstance(number, complex):
            return None if number.imag else number.real
        return number

    def _aligned(self, first: SparseMatrix, second: SparseMatrix, *how: bool) -> tuple[Traced, ...]:
        both = alignment.aligned(first, second, join := alignment.Join(*how))
        if (interceptor := context.interceptor.get()) is not None:
            interceptor.note_alignment(first, second, join, both)
        return tuple(self.lift(numbers, "an operand") for numbers in both)

    def _promotes_as_numpy(self) -> bool:
        """Types promote as they do outside a trace: by the rules of the arrays' library."""
        return arrays.promotes_as_numpy(leader(self.operands))

    def known_matrix(self, value: Traced) -> SparseMatrix | None:
        """The matrix, if the value is one among the inputs or its transpose."""
        if (node := value._node) is None:
            return self.operands[value._ref[1]]  # type: ignore[no-any-return]
        matrix = self.known_matrix(node[1][0]) if node[0] == "sparse_transpose" else None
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
            self.is_open, self.watch = False, None
            self._known.clear()  # It would keep the operands alive in a cycle.

    def outputs(self, result: Any) -> list[Traced]:
        """The traced values and the arrays within what a function returned.

        A matrix whose parallel edges have new values is followed by the list of those.
        """
        outputs = []
        try:
            for x in filter(_is_computed, trees.leaves(result)):
                outputs.append(value := self.lift(x, "a result"))
                if _has_new_terms(value):
                    outputs.append(value._edges.terms)  # type: ignore[union-attr]
        finally:
            self._known.clear()
        return outputs

    def evaluate(self, result: Any, target: str | None = None) -> Any:
        """What a function returned, with new arrays and matrices for its `outputs`."""
        if (
            type(result) is Traced
            and result._edges is None
            and (self.is_plain or not result._pattern)
        ):
            graph = self.graph((self.lift(result, "a result"),))
            return run(graph, self.operands, target, self.is_plain)[0]
        graph = self.graph(outputs := self.outputs(result))
        values = run(graph, self.operands, target, self.is_plain) if outputs else ()
        return self.filled(result, graph, values)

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
            _, used = graph.pruned((ref,))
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


def current() -> Trace:
    """The trace of the running `traceable` function."""
    trace = context.trace.get()
    assert trace is not None
    return trace


def apply(name: str, *operands: Any, **attributes: Any) -> Any:
    """Records an operator of the graph's table, within a `traceable` function."""
    return current().record(name, operands, **attributes)


def traceable(function: Callable[P, Any]) -> Callable[P, Any]:
    """Makes an operator of a function that records nodes: outside a trace, it runs at once."""

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> Any:
        if (trace := context.trace.get()) is not None and trace.is_open:
            return function(*arguments, **keywords)
        if is_recording():
            given = trees.mapped(above.recording().as_number, (arguments, keywords))
            return above.recording().evaluate(
                lambda x: x.follow(function, *given), None, repeats=True
            )
        trace = Trace(is_lone=True)
        return trace.evaluate(trace.follow(function, arguments, keywords))

    return call
