"""Finds the products of a quantised model, and takes the zero points off their weights."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tulle.onnx._nodes import Array, Node
from tulle.onnx._weights import Weight, matrix_of, output_axis

_TO_FLOAT, _GEMM = "com.microsoft.MatMulIntegerToFloat", "com.microsoft.QGemm"

# The positions of the weight and of its zero point.
_POSITIONS = {
    "ConvInteger": (1, 3),
    "MatMulInteger": (1, 3),
    "QLinearConv": (3, 5),
    "QLinearMatMul": (3, 5),
    _GEMM: (3, 5),
    _TO_FLOAT: (1, 5),
}

# Up to here, float32 holds every integer.
_EXACT_IN_FLOAT = 1 << 24


class _Quantized(NamedTuple):
    """The names of the operands of a DequantizeLinear."""

    integers: str
    scale: str
    zero: str = ""


def _is_bytes(array: Array) -> bool:
    return array.dtype in (np.int8, np.uint8)


def _filter(name: str, centred: Array) -> Weight:
    """In float32 if no sum can be so large that it would be rounded."""
    largest = 255 * np.abs(centred).reshape(len(centred), -1).sum(axis=1).max(initial=0)
    held = centred.astype(np.float32 if largest <= _EXACT_IN_FLOAT else np.int32)
    return Weight.of(name, held, is_filter=True)._replace(is_centred=True)


def _factor(name: str, centred: Array, summed_axis: int) -> Weight:
    """A difference of two bytes may lie outside int8, and is then a sum of several."""
    parts = [centred.clip(-128, 127).astype(np.int8)]
    rest = centred - parts[0]
    while rest.any():
        parts.append(rest.clip(-128, 127).astype(np.int8))
        rest -= parts[-1]
    first, *excess = (matrix_of(part, 1 - summed_axis) for part in parts)
    sums = centred.sum(axis=summed_axis, dtype=np.int32)
    nonzeros = int(np.count_nonzero(parts[0]))
    return Weight(name, centred.shape, nonzeros, first, True, tuple(excess), sums)


def _weight(node: Node, name: str, array: Array, zero: Array | None) -> Weight:
    """Without `zero`, or where that does not go by outputs, the weight stays as it is."""
    is_filter = "Conv" in node.operator
    outputs = output_axis(node, 1)
    suits = (array.ndim > 2 if is_filter else array.ndim == 2) and _is_bytes(array) and array.size
    shapes = ((), (1,), array.shape[outputs : outputs + 1])
    if zero is None or not (suits and _is_bytes(zero) and zero.shape in shapes):
        return Weight(name, array.shape, int(np.count_nonzero(array)), array)
    centred = array.astype(np.int16) - zero.reshape(-1, *[1] * (array.ndim - 1 - outputs))
    return _filter(name, centred) if is_filter else _factor(name, centred, 1 - outputs)


class _Rewriter:
    def __init__(self, makers: Mapping[str, Node], constants: dict[str, Array]) -> None:
        self.makers, self.constants = makers, constants
        self.weights: dict[str, Weight] = {}

    def _is_per_tensor(self, name: str) -> bool:
        return name in self.constants and self.constants[name].size == 1

    def _activations(self, name: str) -> _Quantized | None:
        """What `name` dequantises, if that has one scale and is known to be bytes."""
        maker = self.makers.get(name)
        if maker is None or maker.operator != "DequantizeLinear" or name in self.constants:
            return None
        found = _Quantized(*maker.inputs)
        is_plain = self._is_per_tensor(found.scale) and self._is_per_tensor(found.zero)
        return found if is_plain and _is_bytes(self.constants[found.zero]) else None

    def _constant_factor(self, name: str, outputs: int) -> _Quantized | None:
        """The same for a weight, which may have a scale for each item of the axis `outputs`."""
        maker = self.makers.get(name)
        if maker is None or name not in self.constants or self.constants[name].ndim != 2:
            return None
        if maker.operator == "Transpose" and list(maker.attributes.get("perm", [1, 0])) == [1, 0]:
            if (found := self._constant_factor(maker.inputs[0], 1 - outputs)) is None:
                return None
            self.constants[turned := f"{found.integers}\0T"] = self.constants[found.integers].T
            return found._replace(integers=turned)
        if maker.operator != "DequantizeLinear" or maker.attributes.get("block_size"):
            return None
        found = _Quantized(*maker.inputs)
        fits = self._is_per_tensor(found.scale) or maker.attributes.get("axis", 1) % 2 == outputs
        return found if fits and _is_bytes(self.constants[found.integers]) else None

    def in_integers(self, node: Node) -> Iterator[Node]:
        """A product of two dequantised operands as one of integers, and any other node as it is."""
        options = dict(node.attributes)
        is_product = node.operator in ("MatMul", "Gemm") and options.pop("beta", 1) == 1
        a = self._activations(node.inputs[0]) if is_product else None
        b = a and self._constant_factor(node.inputs[1], 0 if options.get("transB") else 1)
        if a is None or b is None or self.constants[node.inputs[1]].dtype != np.float32:
            yield node
        elif node.operator == "MatMul":
            operands = (a.integers, b.integers, a.scale, b.scale, a.zero, b.zero)
            yield node._replace(operator=_TO_FLOAT, inputs=operands)
        elif not any(node.inputs[2:]):
            yield node._replace(operator=_GEMM, inputs=(*a, *b), attributes=options)
        else:
            bare = (f"{node.outputs[0]}\0product",)
            yield node._replace(operator=_GEMM, inputs=(*a, *b), outputs=bare, attributes=options)
            yield node._replace(operator="Add", inputs=(*bare, node.inputs[2]), attributes={})

    def with_weight(self, node: Node) -> Node:
        if node.operator not in _POSITIONS:
            return node
        position, zero_position = _POSITIONS[node.operator]
        inputs = [*node.inputs, *[""] * (zero_position + 1 - len(node.inputs))]
        name, zero = inputs[position], inputs[zero_position]
        if name not in self.constants:
            return node
        # No name of the model's own has such a character.
        inputs[position] = key = f"{name}\0{zero}\0{node.attributes.get('transB', 0)}"
        if key not in self.weights:
            known = self.constants.get(zero) if zero else np.zeros((), np.int8)
            self.weights[key] = _weight(node, name.split("\0")[0], self.constants[name], known)
        return node._replace(inputs=tuple(inputs))


def rewritten(
    nodes: list[Node], folded: list[Node], constants: dict[str, Array], needed: Collection[str]
) -> tuple[list[Node], dict[str, Weight]]:
    """The nodes, with the weights that those of integers read. What is `needed` stays as it is."""
    rewriter = _Rewriter({x: node for node in folded + nodes for x in node.outputs}, constants)
    result = []
    for node in nodes:
        if any(name in needed for name in node.outputs):
            result.append(node)
        else:
            result += map(rewriter.with_weight, rewriter.in_integers(node))
    return result, rewriter.weights
