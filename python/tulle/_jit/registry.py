"""The operators that a graph may hold. The modules of `tulle.ops` register them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from tulle import error
from tulle._jit.graph import INPUT, Attributes, Graph, Ref, Spec
from tulle._jit.sparse_tensor import Source, SparseTensor
from tulle._te import definitions
from tulle.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])

Value = Tensor | SparseTensor


class Operator(NamedTuple):
    """`define(*operands, **attributes)` gives the result, or a tuple of them.

    Operands and results are tensors, of rank 0 for numbers, or `SparseTensor`s. Lengths may be
    variables. A definition that cannot do with those raises, and is then given constants.
    """

    define: Callable[..., Any]
    # Whether each element of the result depends on those at its place in the operands alone.
    is_elementwise: bool = False
    # Whether it uses the elements of an operand as subscripts, which must then be checked.
    takes_indices: bool = False
    # The operands' lengths that are to be constants, as a function of their specs and attributes.
    pins: Callable[..., Sequence[int]] | None = None
    # Likewise those that count the turns of a loop on the host, and so gain nothing as constants.
    turns: Callable[..., Sequence[int]] | None = None

    def apply(self, operands: Sequence[Value], attributes: Attributes) -> list[Value]:
        results = self.define(*operands, **dict(attributes))
        return list(results) if isinstance(results, (tuple, list)) else [results]


OPERATORS: dict[str, Operator] = {}


def register(name: str, **properties: Any) -> Callable[[F], F]:
    """Decorates a definition. `properties` are the other fields of `Operator`."""

    def enter(define: F) -> F:
        OPERATORS[name] = Operator(define, **properties)
        return define

    return enter


def stand_in(spec: Spec) -> Value:
    """An operand with constant lengths, for finding out what a definition gives."""
    if spec.kind == "matrix":
        return SparseTensor(Source(spec, spec.shape[0], spec.entries))
    return definitions.placeholder(spec.shape, spec.dtype, "operand")


def _spec_of(value: Value) -> Spec:
    if isinstance(value, SparseTensor):
        return Spec("matrix", value.shape, value.dtype, value.source.spec.entries)
    return Spec("array", tuple(map(int, value.shape)), value.dtype)


@functools.lru_cache(maxsize=8192)
def infer(name: str, operands: tuple[Spec, ...], attributes: Attributes) -> tuple[Spec, ...]:
    """The specs of an operator's results. Raises if the operands do not fit."""
    if name not in OPERATORS:
        raise error.ValueError(f"there is no operator {name!r}")
    return tuple(map(_spec_of, OPERATORS[name].apply(list(map(stand_in, operands)), attributes)))


def specs_of(graph: Graph) -> dict[Ref, Spec]:
    """Those of the inputs, and of the results of the live nodes."""
    specs = {(INPUT, position): spec for position, spec in enumerate(graph.inputs)}
    for position, node in graph.live_nodes():
        operands = tuple(specs[ref] for ref in node.operands)
        for index, spec in enumerate(infer(node.operator, operands, node.attributes)):
            specs[position, index] = spec
    return specs


def define_nodes(graph: Graph, inputs: Sequence[Value]) -> dict[Ref, Value]:
    """Those inputs, and the results of the live nodes."""
    values = {(INPUT, position): value for position, value in enumerate(inputs)}
    for position, node in graph.live_nodes():
        operands = [values[ref] for ref in node.operands]
        for index, value in enumerate(OPERATORS[node.operator].apply(operands, node.attributes)):
            values[position, index] = value
    return values
