"""A lineage as flat data, and its JSON form. See docs/internals/stored-formats.md."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple, TypeVar

from tulle import _core, _expect, error
from tulle._jit.graph import INPUT, Listing, Node, Ref, Spec
from tulle._reuse import direct, literals
from tulle._reuse.history import Contents, Number, digest

FORMAT = "tulle-lineage"
VERSION = 2

T = TypeVar("T")


class Step(NamedTuple):
    """One call. A reference is to a result of an earlier step, or to an input of the trace."""

    graph: int
    operands: tuple[Ref | Number, ...]


class Steps(NamedTuple):
    inputs: tuple[Contents, ...]
    graphs: tuple[Listing, ...]
    steps: tuple[Step, ...]
    result: Ref


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def encode_graph(graph: Listing) -> dict[str, Any]:
    return {name: literals.encode(part) for name, part in graph._asdict().items()}


def _checksum(body: Any) -> str:
    return digest(canonical(body).encode()).hex()


def dumps(trace: Steps) -> str:
    body = {
        "inputs": [[literals.encode(spec), bits.hex()] for spec, bits in trace.inputs],
        "graphs": [encode_graph(graph) for graph in trace.graphs],
        "steps": literals.encode(trace.steps),
        "result": literals.encode(trace.result),
    }
    whole = {"format": FORMAT, "version": VERSION, **body, "checksum": _checksum(body)}
    return json.dumps(whole, separators=(",", ":"), allow_nan=False)


def _of(kind: type[T], value: Any, what: str) -> T:
    if type(value) is not kind:
        raise ValueError(f"{what} is of type {type(value).__name__}, not {kind.__name__}")
    return value


def _fields(value: Any, count: int, what: str) -> list[Any]:
    if len(_of(list, value, what)) != count:
        raise ValueError(f"{what} has {len(value)} fields, not {count}")
    return list(value)


def _count(value: Any, end: int, what: str) -> int:
    if not 0 <= _of(int, value, what) < end:
        raise ValueError(f"{what} is {_expect.shown(value)}, which is out of range")
    return int(value)


def _name(value: Any, what: str) -> str:
    if not re.fullmatch(r"[\w.]{1,64}", _of(str, value, what), re.ASCII):
        raise ValueError(f"{what} is no name")
    return str(value)


def _spec(value: Any) -> Spec:
    kind, shape, dtype, entries = _fields(value, 4, "a value's description")
    lengths = tuple(_count(length, 1 << 63, "a length") for length in _of(list, shape, "a shape"))
    ranks = {"array": len(lengths), "matrix": 2, "number": 0}
    if ranks.get(_name(kind, "a value's kind")) != len(lengths):
        raise ValueError(f"there is no {kind} of {len(lengths)} axes")
    return Spec(kind, lengths, _expect.dtype(dtype, "a dtype"), _count(entries, 1 << 63, "entries"))


def _contents(value: Any) -> Contents:
    spec, fingerprint = _fields(value, 2, "an input")
    if not re.fullmatch("[0-9a-f]{32}", _of(str, fingerprint, "a fingerprint")):
        raise ValueError("a fingerprint is not 32 hexadecimal digits")
    return Contents(_spec(spec), bytes.fromhex(fingerprint))


def _ref(value: Any, earlier: int) -> Ref:
    source, position = _fields(value, 2, "a reference")
    if _of(int, source, "a reference") != INPUT:
        _count(source, earlier, "a reference")
    return source, _count(position, 1 << 31, "a reference's position")


def _node(value: Any, position: int) -> Node:
    operator, operands, attributes = _fields(value, 3, "a node")
    pairs = [_fields(pair, 2, "an attribute") for pair in _of(list, attributes, "attributes")]
    return Node(
        _name(operator, "an operator"),
        tuple(_ref(operand, position) for operand in _of(list, operands, "operands")),
        tuple((_name(name, "an attribute"), literals.decode(item)) for name, item in pairs),
    )


def decode_graph(value: Any) -> Listing:
    inputs, nodes, outputs = (
        _of(list, _of(dict, value, "a graph").get(name), f"a graph's {name}")
        for name in Listing._fields
    )
    return Listing(
        tuple(map(_spec, inputs)),
        tuple(_node(node, position) for position, node in enumerate(nodes)),
        tuple(_ref(output, len(nodes)) for output in outputs),
    )


def _upgraded(graph: Listing) -> Listing:
    """In version 1, a matrix turned booleans into float32. That becomes a step of its own."""
    nodes: list[Node] = []
    places = {INPUT: INPUT}

    def moved(refs: tuple[Ref, ...]) -> tuple[Ref, ...]:
        return tuple((places[node], position) for node, position in refs)

    for position, node in enumerate(graph.nodes):
        operands = moved(node.operands)
        if node.operator == "with_values":
            so_far = Listing(graph.inputs, tuple(nodes), operands[1:])
            if any(spec.dtype == "bool" for spec in _results(so_far, 0)):
                nodes.append(Node("astype", operands[1:], (("dtype", "float32"),)))
                operands = (operands[0], (len(nodes) - 1, 0))
        places[position] = len(nodes)
        nodes.append(node._replace(operands=operands))
    return Listing(graph.inputs, tuple(nodes), moved(graph.outputs))


def _results(graph: Listing, position: int) -> list[Spec]:
    try:
        specs = direct.specs_of(graph)
        return [specs[output] for output in graph.outputs]
    except Exception as cause:  # The operators' rules expect what the tracer gives them.
        raise ValueError(f"graph {position} is invalid: {cause!s:.200}") from None


def _step(value: Any, graphs: tuple[Listing, ...], known: dict[Ref, Spec], position: int) -> Step:
    number, given = _fields(value, 2, "a step")
    inputs = graphs[_count(number, len(graphs), "a step's graph")].inputs
    operands: list[Ref | Number] = []
    for spec, item in zip(inputs, _fields(given, len(inputs), f"step {position}"), strict=True):
        if spec.kind == "number":
            operand = literals.decode(item)
            fits = isinstance(operand, (int, float))
        else:
            operand = _ref(item, position)
            found = known.get(operand)
            if found and operand[0] != INPUT and found.entries > spec.entries:
                found = found._replace(entries=spec.entries)  # It has shed its zeros.
            fits = found == spec
        if not fits:
            raise ValueError(f"operand {len(operands)} of step {position} does not fit its graph")
        operands.append(operand)
    return Step(number, tuple(operands))


def _decode(body: dict[str, Any], version: float) -> Steps:
    inputs = tuple(map(_contents, _of(list, body["inputs"], "inputs")))
    graphs = tuple(map(decode_graph, _of(list, body["graphs"], "graphs")))
    if version == 1:
        graphs = tuple(map(_upgraded, graphs))
    results = [_results(graph, position) for position, graph in enumerate(graphs)]
    known = {(INPUT, position): contents.spec for position, contents in enumerate(inputs)}
    steps = []
    for position, value in enumerate(_of(list, body["steps"], "steps")):
        steps.append(_step(value, graphs, known, position))
        known.update({(position, i): spec for i, spec in enumerate(results[steps[-1].graph])})
    result = _ref(body["result"], len(steps))
    if result not in known or result[0] == INPUT:
        raise ValueError("the result is that of no step")
    return Steps(inputs, graphs, tuple(steps), result)


def loads(text: str | bytes, where: str) -> Steps:
    """Checks everything. It only looks up operators by name, and evaluates nothing."""
    try:
        whole = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError) as cause:
        raise error.ValueError(f"{where} is no lineage: it is not JSON ({cause})") from None
    if not isinstance(whole, dict) or whole.get("format") != FORMAT:
        raise error.ValueError(f'{where} is no lineage: it lacks "format": "{FORMAT}"')
    if not isinstance(version := whole.get("version"), (int, float)):
        raise error.ValueError(f'{where} is damaged: its "version" is no number')
    if version not in (1, VERSION):
        found = _expect.shown(version)
        raise error.ValueError(
            f"{where} has format version {found}, but Tulle {_core.version} reads up to version "
            f"{VERSION}. A later Tulle may read it."
        )
    try:
        body = {name: whole.get(name) for name in Steps._fields}
        if whole.get("checksum") != _checksum(body):
            raise ValueError("its checksum does not match")
        return _decode(body, version)
    except (ValueError, TypeError, RecursionError) as cause:
        raise error.ValueError(f"{where} is damaged: {cause}") from None
