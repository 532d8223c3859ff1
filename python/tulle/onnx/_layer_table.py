"""The weights of a model, and how each is run."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tulle._matrix.matrix import SparseMatrix
from tulle.onnx._nodes import Node
from tulle.onnx._reading import Network
from tulle.onnx._table import CONVERTERS
from tulle.onnx._weights import Weight, output_axis


class Layer(NamedTuple):
    """A product or a convolution with a weight."""

    node: str
    weight: str
    shape: tuple[int, ...]
    # The share of its elements that are not zero.
    density: float
    # "dense", or a sparse format.
    format: str


def _format(node: Node, position: int, weight: Weight, result: Any, target: str) -> str:
    if not isinstance(matrix := weight.value, SparseMatrix):
        return "dense"
    if len(weight.shape) > 2:
        return "filter"
    rows = matrix.to(target).T if output_axis(node, position) else matrix.to(target)
    width = math.prod(result.shape) // max(rows.shape[0], 1)
    return rows._plan(matrix._dtype_name, bool(position), max(width, 1)).format


def layers(network: Network, values: Mapping[str, Any], target: str) -> Iterator[Layer]:
    """`values` are those of a recording."""
    for node in network.nodes:
        for position, name in enumerate(node.inputs):
            if position in CONVERTERS[node.operator].weights and name in network.weights:
                weight = network.weights[name]
                density = weight.nonzeros / max(math.prod(weight.shape), 1)
                chosen = _format(node, position, weight, values[node.outputs[0]], target)
                yield Layer(node.name, weight.name, weight.shape, density, chosen)


def text(listed: list[Layer]) -> str:
    lines = [f"{len(listed)} layer{'s' * (len(listed) != 1)} with weights"]
    for _, name, shape, density, chosen in listed:
        lines.append(f"  {density:>6.1%} non-zero  {chosen:<8} {name!r} {list(shape)}")
    return "\n".join(lines)
