"""`tulle.lineage` and `tulle.Lineage`."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, TypeVar

from tulle import _expect, error
from tulle._files.replacing import replacing
from tulle._jit.graph import INPUT, Listing, Ref, Spec
from tulle._matrix.matrix import SparseMatrix
from tulle._reuse import history, literals, trace_format
from tulle._reuse.history import Call, Contents, Origin
from tulle._reuse.trace_format import Step, Steps

T = TypeVar("T")


class Input(NamedTuple):
    """An array or a matrix that a lineage starts from."""

    name: str
    kind: str
    shape: tuple[int, ...]
    dtype: str
    fingerprint: str


def input_name(position: int) -> str:
    return f"input{position}"


def describe(spec: Spec) -> str:
    entries = f" of {spec.entries} entries" * (spec.kind == "matrix")
    return f"{spec.kind} {spec.dtype}{list(spec.shape)}{entries}"


def _number(table: dict[Hashable, tuple[int, T]], key: Hashable, item: T) -> int:
    """The position of `item` among those whose keys differ."""
    return table.setdefault(key, (len(table), item))[0]


def _in_order(last: Call) -> Iterator[Call]:
    """Each call once, after those that it depends on."""
    seen = {last}
    stack = [(last, iter(last.operands))]
    while stack:
        for operand in stack[-1][1]:
            if isinstance(operand, Origin) and operand.call and operand.call not in seen:
                seen.add(operand.call)
                stack.append((operand.call, iter(operand.call.operands)))
                break
        else:
            yield stack.pop()[0]


def _flatten(last: Call, position: int) -> Steps:
    """Equal inputs, graphs and steps are listed once."""
    inputs: dict[Hashable, tuple[int, Contents]] = {}
    graphs: dict[Hashable, tuple[int, Listing]] = {}
    steps: dict[Hashable, tuple[int, Step]] = {}
    graph_by_id: dict[int, int] = {}
    step_of: dict[Call, int] = {}

    def refer(origin: Origin) -> Ref:
        if origin.call is None:
            return INPUT, _number(inputs, origin.contents, origin.contents)
        return step_of[origin.call], origin.position

    for call in _in_order(last):
        if id(call.graph) not in graph_by_id:
            text = trace_format.canonical(literals.encode(call.graph))
            graph_by_id[id(call.graph)] = _number(graphs, text, call.graph)
        operands = tuple(refer(x) if isinstance(x, Origin) else x for x in call.operands)
        step = Step(graph_by_id[id(call.graph)], operands)
        step_of[call] = _number(steps, repr(literals.encode(step)), step)
    return Steps(
        tuple(item for _, item in inputs.values()),
        tuple(item for _, item in graphs.values()),
        tuple(item for _, item in steps.values()),
        (step_of[last], position),
    )


def _lines(trace: Steps) -> Iterator[str]:
    names: dict[Ref, str] = {}
    for position, (spec, fingerprint) in enumerate(trace.inputs):
        names[INPUT, position] = input_name(position)
        yield f"{input_name(position)} = {describe(spec)}, fingerprint {fingerprint.hex()}"
    count = 0
    for position, step in enumerate(trace.steps):
        graph = trace.graphs[step.graph]
        given = [names[x] if isinstance(x, tuple) else repr(x) for x in step.operands]
        made: dict[int, str] = {}

        def name(ref: Ref, given: list[str] = given, made: dict[int, str] = made) -> str:
            node, result = ref
            return given[result] if node == INPUT else made[node] + f"[{result}]" * (result > 0)

        for place, node in enumerate(graph.nodes):
            made[place], count = f"%{count}", count + 1
            arguments = [*map(name, node.operands), *(f"{k}={v!r}" for k, v in node.attributes)]
            yield f"{made[place]} = {node.operator}({', '.join(arguments)})"
        names.update({(position, i): name(output) for i, output in enumerate(graph.outputs)})
    yield f"return {names[trace.result]}"


class Lineage:
    """How a result was computed: operators, literals and the fingerprints of the inputs.

    It holds no arrays. It prints as a program, compares by value, and pickles.
    """

    __slots__ = ("_steps",)
    __module__ = "tulle"  # Pickles name the class.

    _steps: Steps

    def __init__(self, *arguments: object, **keywords: object) -> None:
        raise error.TypeError("Lineage cannot be constructed directly; use tulle.lineage")

    @classmethod
    def _wrap(cls, steps: Steps) -> Lineage:
        trace = cls.__new__(cls)
        trace._steps = steps
        return trace

    @property
    def inputs(self) -> tuple[Input, ...]:
        """What `tulle.replay` needs, in the order in which the calls took them."""
        return tuple(
            Input(input_name(position), spec.kind, spec.shape, spec.dtype, fingerprint.hex())
            for position, (spec, fingerprint) in enumerate(self._steps.inputs)
        )

    def to_json(self) -> str:
        """The text that `from_json` reads."""
        return trace_format.dumps(self._steps)

    @classmethod
    def from_json(cls, text: str | bytes) -> Lineage:
        """Raises if the text is damaged, or of a later version."""
        if not isinstance(text, (str, bytes)):
            raise _expect.mismatch("from_json: text", "a string", text)
        return cls._wrap(trace_format.loads(text, "from_json: text"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the JSON, so that the file is either complete or untouched."""
        with replacing(_expect.path(path, "save: path")) as file:
            file.write(self.to_json().encode() + b"\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Lineage:
        """Reads what `save` wrote."""
        name = _expect.path(path, "load: path")
        try:
            with open(name, "rb") as file:
                text = file.read()
        except OSError as cause:
            raise error.OSError(f"{name}: cannot read it: {cause.strerror}") from None
        return cls._wrap(trace_format.loads(text, name))

    def __repr__(self) -> str:
        return "\n".join(_lines(self._steps))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lineage) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.to_json())

    def __getstate__(self) -> str:
        return self.to_json()

    def __setstate__(self, state: str) -> None:
        self._steps = trace_format.loads(str(state), "the pickled lineage")


def lineage(x: Any) -> Lineage:
    """The trace of `x`, which an operator or a jit function returned inside `tulle.reuse`.

    It lasts as long as `x`, also after the block. It raises if `x` has been changed since.
    """
    if not isinstance(x, SparseMatrix) and not hasattr(x, "__dlpack__"):
        raise _expect.mismatch("lineage: x", "an array or a SparseMatrix", x)
    origin = history.recorded(x)
    if origin is None or origin.call is None:
        raise error.ValueError(
            "lineage: x has none. Only what an operator or a jit function returned inside "
            "`with tulle.reuse():` has a lineage; a view or a copy of that does not."
        )
    if history.contents_of(x, "lineage: x") != origin.contents:
        raise error.ValueError(
            "lineage: x has been changed since it was computed, so its lineage no longer holds"
        )
    return Lineage._wrap(_flatten(origin.call, origin.position))
