"""From a graph to one compute definition, and from that to a function."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tulle import _core, error, topi
from tulle._jit import dtypes
from tulle._jit.graph import INPUT, Graph, Ref, Spec
from tulle._jit.lengths import Length, Variable
from tulle._jit.matrices import ArrayRequest, FilterRequest, Part, Request
from tulle._jit.operands import Order
from tulle._jit.products import PreparedProduct
from tulle._jit.registry import OPERATORS, Value, define_nodes, stand_in
from tulle._jit.sparse_tensor import Source, SparseTensor
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.product import Options
from tulle._te import build as _build
from tulle._te import definitions
from tulle._te.coerce import Size
from tulle.expr import Expr, Var, _same_shape
from tulle.target import Target
from tulle.tensor import Tensor


class Sketch(NamedTuple):
    """A graph, with variables for some lengths of its inputs, and with their layouts."""

    graph: Graph
    orders: tuple[Order, ...]


def sketch(graph: Graph, orders: tuple[Order, ...], variables: Mapping[int, Variable]) -> Sketch:
    def abstract(spec: Spec) -> Spec:
        free: Any = {
            length: variables.get(length, length) for length in (*spec.shape, spec.entries)
        }
        entries = free[spec.entries] if spec.kind == "matrix" else spec.entries
        return spec._replace(shape=tuple(free[length] for length in spec.shape), entries=entries)

    return Sketch(graph._replace(inputs=tuple(map(abstract, graph.inputs))), orders)


class ResultPattern(NamedTuple):
    """A sparse output has the pattern of the input at `position`, or of its transpose."""

    position: int
    transposed: bool
    sheds_zeros: bool

    def matrix(self, operands: Sequence[Any], values: Any) -> SparseMatrix:
        result: SparseMatrix = operands[self.position].with_values(values)
        if self.sheds_zeros and type(result) is SparseMatrix:
            result = result._wrap(result._native.without_zeros())
        return result.T if self.transposed else result


class Survey(NamedTuple):
    """What a graph asks of the matrices among its inputs."""

    # The position of an input and a request, in the order of the function's parameters.
    requests: list[tuple[int, Request]]
    # None for each output that is dense.
    patterns: list[ResultPattern | None]


def survey(graph: Graph) -> Survey:
    if all(spec.kind != "matrix" for spec in graph.inputs):
        return Survey([], [None] * len(graph.outputs))
    inputs = [stand_in(spec) for spec in graph.inputs]
    values = define_nodes(graph, inputs)
    outputs = [values[ref] for ref in graph.outputs]
    for output in outputs:
        _elements(output)  # The values of a sparse one may be one more request.
    positions = {x.source: i for i, x in enumerate(inputs) if isinstance(x, SparseTensor)}
    return Survey(
        [(i, request) for source, i in positions.items() for request in source.requests],
        [
            ResultPattern(positions[output.source], output.transposed, output.sheds_zeros)
            if isinstance(output, SparseTensor)
            else None
            for output in outputs
        ],
    )


def _elements(value: Value) -> Tensor:
    return value.values if isinstance(value, SparseTensor) else value


class _PreparedSource(Source):
    """Answers the requests that a survey found with their parts, in turn."""

    def __init__(self, spec: Spec, entries: Size, parts: Iterator[Part]) -> None:
        super().__init__(spec, spec.shape[0], entries)
        self.arguments: list[Tensor] = []
        self._parts = parts

    def _declare(self, request: ArrayRequest | FilterRequest) -> Tensor:
        (array,) = next(self._parts).constants
        self.arguments.append(self._placeholder(request, array.dtype))
        return self.arguments[-1]

    def product(
        self,
        matrix: SparseTensor,
        dense: Tensor,
        on_right: bool,
        dtype: str,
        options: Options,
        alpha: Tensor | None,
    ) -> Tensor:
        prepared = next(self._parts)
        assert isinstance(prepared, PreparedProduct)
        result, arguments = prepared.define(dense, matrix.shape[on_right], matrix.given, alpha)
        self.arguments += arguments
        return result


class Definition:
    """The parameters are `matrix_lengths`, the arrays and numbers, the parts, and the outputs.

    With `numbers`, which maps positions of inputs to values, those are constants instead.
    """

    def __init__(
        self,
        sketch: Sketch,
        parts: Sequence[tuple[int, Part]],
        target: str,
        numbers: Mapping[int, float] | None = None,
    ) -> None:
        self.graph = graph = sketch.graph
        self.target = _unchecked(target) if _trusts_subscripts(graph) else Target(target)
        self.parameters: list[Tensor | Expr] = []
        self._sizes: dict[Variable, Expr] = {}
        self._sources: list[_PreparedSource] = []
        # No array need have a matrix's length, so each that is a variable is a parameter.
        lengths = (n for spec in graph.inputs if spec.kind == "matrix" for n in spec.shape)
        self.matrix_lengths: list[Any] = [
            n for n in dict.fromkeys(lengths) if not isinstance(n, int)
        ]
        self.parameters += map(self.size, self.matrix_lengths)
        with self.target:
            inputs = [
                self._input(i, sketch.orders[i], parts, numbers) for i in range(len(graph.inputs))
            ]
            self.values = define_nodes(graph, inputs)
            self.outputs = self._outputs()
        self.parameters += [part for source in self._sources for part in source.arguments]
        self.parameters += self.outputs

    def size(self, length: Length) -> Expr:
        if isinstance(length, int):
            return Expr(_core.Expr(length))
        if length not in self._sizes:
            self._sizes[length] = Expr(_core.size_var(*length))
        return self._sizes[length]

    def _input(
        self,
        position: int,
        order: Order,
        parts: Sequence[tuple[int, Part]],
        numbers: Mapping[int, float] | None,
    ) -> Value:
        spec, name = self.graph.inputs[position], f"input{position}"
        if spec.kind == "matrix":
            own = iter([part for owner, part in parts if owner == position])
            shape: Any = tuple(n if isinstance(n, int) else self.size(n) for n in spec.shape)
            source = _PreparedSource(spec._replace(shape=shape), self.size(spec.entries), own)
            self._sources.append(source)
            return SparseTensor(self._sources[-1])
        if spec.kind == "number":
            return self._number(name, spec.dtype, None if numbers is None else numbers[position])
        axes = range(len(spec.shape)) if order is None else order
        sizes = [self.size(spec.shape[axis]) for axis in axes]
        self.parameters.append(array := definitions.placeholder(sizes, spec.dtype, name))
        return array if order is None else topi.transpose(array, [*map(order.index, sorted(order))])

    def _number(self, name: str, dtype: str, value: float | None) -> Tensor:
        if dtypes.is_floating(dtype):
            carrier = "float64"
        else:
            carrier = "uint64" if dtype == "uint64" else "int64"
        if value is None:
            self.parameters.append(number := Var(name, carrier))
            return definitions.compute((), lambda: number.astype(dtype), name)
        constant = Expr(_core.constant(carrier, value))
        return definitions.compute((), lambda: constant.astype(dtype), name)

    def _outputs(self) -> list[Tensor]:
        """Each is a tensor of its own, which is no parameter yet."""
        outputs: list[Tensor] = []
        for ref in self.graph.outputs:
            tensor = _elements(self.values[ref])
            if tensor in outputs or tensor.op._handle.kind() == "placeholder":
                tensor = definitions.compute(tensor.shape, tensor, "copy")
            outputs.append(tensor)
        return outputs

    def check(self, specs: Mapping[Ref, Spec], variables: Mapping[int, Variable]) -> None:
        """Raises unless the shapes are those of `specs`, with `variables` for their lengths."""
        for ref, value in self.values.items():
            if ref[0] != INPUT and isinstance(value, Tensor):
                sizes = [self.size(variables.get(length, length)) for length in specs[ref].shape]
                if not _same_shape(value.shape, sizes):
                    raise error.ValueError(f"{value} does not have the shape {sizes}")

    def lower(self, name: str) -> _build.LoweredFunc:
        with self.target:
            schedule = topi.generic._default("jit", self.outputs)
        return _build.lower(schedule, self.parameters, name, target=self.target)

    def build(self, name: str) -> _core.Module:
        return _build.build(self.lower(name), target=self.target)


def _trusts_subscripts(graph: Graph) -> bool:
    """Shapes keep all others in range, and a matrix was checked when it was made."""
    return not any(OPERATORS[node.operator].takes_indices for _, node in graph.live_nodes())


@functools.lru_cache(maxsize=64)
def _unchecked(target: str) -> Target:
    return Target(target if "-unchecked" in target.split() else f"{target} -unchecked")
