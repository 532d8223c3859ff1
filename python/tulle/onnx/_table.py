"""The operators of ONNX that Tulle runs, each with the function that records it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import onnx

from tulle.onnx._nodes import Node

F = TypeVar("F", bound=Callable[..., Any])

# The operator sets whose meanings the converters have.
_OLDEST_OPSET, _NEWEST_OPSET = 7, 29


class Converter(NamedTuple):
    """`record` takes a node's inputs by position, its attributes by name, and `node` if it asks.

    An input is a traced value, a NumPy array or scalar, or None if it is left out.
    """

    record: Callable[..., Any]
    parameters: Collection[str]
    # The inputs that it needs to know. They come as numbers or lists, which may hold `Size`s.
    known: Collection[int] = ()
    # The inputs that come as a `Weight` where they are constants.
    weights: Collection[int] = ()
    outputs: int = 1
    # For an attribute that can have values which it does not run: whether it runs one.
    accepts: Mapping[str, Callable[[Any], bool]] = {}
    # Whether it is worked out once where all its inputs are constants.
    folds: bool = True


CONVERTERS: dict[str, Converter] = {}


def converts(*names: str, **options: Any) -> Callable[[F], F]:
    """Puts a function into the table. The options are fields of `Converter`."""

    def add(record: F) -> F:
        converter = Converter(record, inspect.signature(record).parameters, **options)
        CONVERTERS.update(dict.fromkeys(names, converter))
        return record

    return add


def operators() -> list[str]:
    """The names of the operators that a model may apply to its inputs."""
    return sorted(CONVERTERS)


def refusal(node: Node) -> str | None:
    """What Tulle does not run of a node, if anything: its operator, perhaps with a detail."""
    converter = CONVERTERS.get(node.operator)
    if converter is None:
        return node.operator
    if not node.proto.domain:
        nearest = min(max(node.opset, _OLDEST_OPSET), _NEWEST_OPSET)
        own, known = (onnx.defs.get_schema(node.operator, n) for n in (node.opset, nearest))
        if own.since_version != known.since_version:
            return f"{node.operator} of operator set {node.opset}"
    if any(node.outputs[converter.outputs :]):
        return f"{node.operator} with {len(node.outputs)} outputs"
    takes_any = "attributes" in converter.parameters
    for name, value in node.attributes.items():
        accepts = converter.accepts.get(name)
        if not (takes_any or name in converter.parameters) or (accepts and not accepts(value)):
            return f"{node.operator} with {name}={value!r}"
    return None


def needed(nodes: Sequence[Node], names: Iterable[str] = ()) -> set[str]:
    """The values whose elements a converter needs to know, and all that those are made from."""
    found = set(names)
    for node in reversed(nodes):
        if node.operator in ("Shape", "Size"):
            continue
        if found.intersection(node.outputs):
            found.update(node.inputs[: 1 if node.operator == "CastLike" else None])
        elif converter := CONVERTERS.get(node.operator):
            found.update(x for i, x in enumerate(node.inputs) if i in converter.known)
        found.discard("")
    return found
