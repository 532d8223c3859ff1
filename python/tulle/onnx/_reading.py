"""Reads an ONNX model, checks it, and works out all that does not depend on its inputs."""

from __future__ import annotations

import contextlib
import graphlib
import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from tulle import _expect, error
from tulle.onnx import _integer_weights, _table
from tulle.onnx._nodes import Array, Node, Opsets, dtype_name
from tulle.onnx._weights import Weight, output_axis

# An input whose elements steer shapes has code of its own for each value, so it must be small.
MOST_STEERING_ELEMENTS = 64

# These give other results each time, so they are never constants.
_RANDOM = ("Random", "Bernoulli", "Multinomial")


class Port(NamedTuple):
    """An input or an output. A length is a number, a name, or None if it is free and has none."""

    name: str
    dtype: str
    # None if even the rank is unknown.
    shape: tuple[int | str | None, ...] | None

    def __str__(self) -> str:
        lengths = ("...",) if self.shape is None else self.shape
        listed = ", ".join("?" if length is None else str(length) for length in lengths)
        return f"{self.name}: {self.dtype}[{listed}]"


class Network(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]
    # Those that depend on the inputs, each after its operands.
    nodes: list[Node]
    constants: dict[str, Array]
    weights: dict[str, Weight]
    # The values whose elements must be known while the graph is recorded.
    needed: set[str]


def _length(axis: Any) -> int | str | None:
    if axis.HasField("dim_value"):
        return axis.dim_value if axis.dim_value >= 0 else None
    name: str = axis.dim_param
    return int(name) if name.isdecimal() else None if name in ("", "?", "None") else name


def _port(value: Any) -> Port:
    tensor = value.type.tensor_type
    if (dtype := dtype_name(tensor.elem_type)) is None:
        with _damage(f"the type of {value.name!r} is malformed"):
            kind = onnx.helper.printable_type(value.type)
        raise error.ValueError(f"{value.name!r} has the type {kind}, which is not supported")
    shape = tuple(map(_length, tensor.shape.dim)) if tensor.HasField("shape") else None
    return Port(value.name, dtype, shape)


@contextlib.contextmanager
def _damage(what: str) -> Iterator[None]:
    """The onnx package raises errors of many kinds for contents that make no sense."""
    try:
        yield
    except error.Error:
        raise
    except (onnx.checker.ValidationError, DecodeError, OSError, RuntimeError) as cause:
        raise error.ValueError(f"{what}: {cause}") from None
    except (ValueError, TypeError, LookupError) as cause:
        raise error.ValueError(f"{what}: {cause!r}") from None


def _array(tensor: Any, folder: str | None) -> Array:
    if onnx.external_data_helper.uses_external_data(tensor) and folder is None:
        raise error.ValueError(
            f"the data of {tensor.name!r} is in another file; load the model by its path"
        )
    with _damage(f"cannot read the data of {tensor.name!r}"):
        array: Array = onnx.numpy_helper.to_array(tensor, folder)
    return array


def _constants(graph: Any, folder: str | None) -> dict[str, Array]:
    found = {tensor.name: _array(tensor, folder) for tensor in graph.initializer}
    for tensor in graph.sparse_initializer:
        values, places = _array(tensor.values, folder), _array(tensor.indices, folder)
        with _damage(f"cannot read the data of {tensor.values.name!r}"):
            found[tensor.values.name] = array = np.zeros(tensor.dims, values.dtype)
            flat = places if places.ndim == 1 else np.ravel_multi_index(places.T, array.shape)
            array.put(flat, values)
    return found


def _nodes(model: Any, folder: str | None) -> list[Node]:
    opsets: Opsets = {x.domain.removeprefix("ai.onnx"): x.version for x in model.opset_import}
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = model.ir_version, opsets
    nodes = []
    for proto in model.graph.node:
        with _damage(f"node {proto.name!r} ({proto.op_type}) is malformed"):
            for attribute in proto.attribute:
                if onnx.external_data_helper.uses_external_data(attribute.t):
                    attribute.t.CopyFrom(onnx.numpy_helper.from_array(_array(attribute.t, folder)))
            nodes.append(node := Node.of(proto, opsets))
            if node.operator in _table.CONVERTERS:
                onnx.checker.check_node(node.proto, context)
    return nodes


def _ordered(nodes: list[Node], given: set[str], outputs: list[str]) -> list[Node]:
    """The nodes that the outputs need, each after those that it reads."""
    makers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            if name in given or makers.setdefault(name, position) != position:
                raise node.mistake(f"{name!r} has a value already")
    reads: dict[int, list[int]] = {}
    pending = list(outputs)
    while pending:
        if (name := pending.pop()) in given:
            continue
        if name not in makers:
            raise error.ValueError(f"nothing gives {name!r} a value")
        if (position := makers[name]) not in reads:
            operands = list(filter(None, nodes[position].inputs))
            reads[position] = [makers[x] for x in operands if x in makers]
            pending += operands
    try:
        order = graphlib.TopologicalSorter(dict(sorted(reads.items()))).static_order()
        return [nodes[position] for position in order]
    except graphlib.CycleError as cause:
        raise nodes[cause.args[1][0]].mistake("it depends on its own result") from None


def _split(nodes: list[Node], constants: set[str]) -> tuple[list[Node], list[Node]]:
    """Those whose results are constants, and the others."""
    folded, others = [], []
    for node in nodes:
        converter = _table.CONVERTERS.get(node.operator)
        can_fold = converter.folds if converter else onnx.defs.has(node.operator)
        has_graphs = any(x.HasField("g") for x in node.proto.attribute)
        is_steady = not has_graphs and not node.operator.startswith(_RANDOM)
        if can_fold and is_steady and constants.issuperset(filter(None, node.inputs)):
            constants.update(node.outputs)
            folded.append(node)
        else:
            others.append(node)
    return folded, others


def _refuse_unsupported(nodes: list[Node]) -> None:
    found: dict[str, list[str]] = {}
    for node in nodes:
        if (what := _table.refusal(node)) is not None:
            found.setdefault(what, []).append(repr(node.name))
    if found:
        lines = "".join(f"\n  {what}, in {', '.join(names)}" for what, names in found.items())
        raise error.ValueError(f"these operators are not supported:{lines}")


def _refuse_shapes_from_data(inputs: list[Port], nodes: list[Node]) -> None:
    for port in inputs:
        lengths = [n if isinstance(n, int) else 1 for n in port.shape or ()]
        if math.prod(lengths) > MOST_STEERING_ELEMENTS and port.name in _table.needed(nodes):
            raise shapes_from_data(port)


def shapes_from_data(port: Port) -> error.ValueError:
    return error.ValueError(
        f"a shape in the model depends on the elements of {port.name!r}, which is supported only "
        f"for an input of up to {MOST_STEERING_ELEMENTS} elements"
    )


def _weights(nodes: list[Node], constants: dict[str, Array], kept: set[str]) -> dict[str, Weight]:
    """Also drops the constants that are neither `kept` nor read as arrays."""
    uses: dict[str, tuple[bool, int]] = {}
    for node in nodes:
        for position, name in enumerate(node.inputs):
            if position in _table.CONVERTERS[node.operator].weights and name in constants:
                is_filter = "Conv" in node.operator and (name not in uses or uses[name][0])
                uses[name] = (is_filter, output_axis(node, position))
            else:
                kept.add(name)
    for name in constants.keys() - kept - uses.keys():
        del constants[name]
    return {
        name: Weight.of(name, constants[name] if name in kept else constants.pop(name), *use)
        for name, use in uses.items()
    }


def _names(model: Any) -> Iterator[object]:
    """Protobuf gives bytes for one that is no UTF-8."""
    graph = model.graph
    yield from (x.domain for x in model.opset_import)
    for value in (*graph.input, *graph.output):
        yield from (value.name, *(x.dim_param for x in value.type.tensor_type.shape.dim))
    for node in graph.node:
        yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
        yield from (x.name for x in node.attribute)


def _parsed(source: Any) -> tuple[Any, str | None]:
    """The model, and the folder of its external data."""
    if isinstance(source, onnx.ModelProto):
        return source, None
    path = _expect.path(source, "load: model")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as cause:
        raise error.OSError(f"cannot read it: {cause.strerror}") from None
    except DecodeError:
        raise error.ValueError("it is no ONNX model, or is damaged") from None
    return model, os.path.dirname(os.path.abspath(path))


def read(source: Any) -> Network:
    """`source` is a path or a ModelProto."""
    model, folder = _parsed(source)
    if not model.graph.output:
        raise error.ValueError("it is no ONNX model, or is damaged: it has no outputs")
    if not all(isinstance(name, str) for name in _names(model)):
        raise error.ValueError("it is damaged: a name in it is no text")
    if model.functions:
        with _damage("its functions are malformed"):
            model = onnx.inliner.inline_local_functions(model)
    graph = model.graph
    stored = {x.name for x in graph.initializer} | {x.values.name for x in graph.sparse_initializer}
    inputs = [_port(value) for value in graph.input if value.name not in stored]
    outputs = [_port(value) for value in graph.output]
    results = [port.name for port in outputs]
    ordered = _ordered(_nodes(model, folder), stored | {port.name for port in inputs}, results)
    folded, nodes = _split(ordered, stored)
    _refuse_unsupported(nodes)
    _refuse_shapes_from_data(inputs, nodes)

    constants = _constants(graph, folder)
    del model, graph  # They hold a copy of every weight.
    for node in folded:
        values = node.folded([constants.get(name) for name in node.inputs])
        constants.update((name, x) for name, x in zip(node.outputs, values, strict=True) if name)
    needed = _table.needed(nodes)
    nodes, weights = _integer_weights.rewritten(nodes, folded, constants, needed)
    weights |= _weights(nodes, constants, needed.union(results))
    return Network(inputs, outputs, nodes, constants, weights, needed)
