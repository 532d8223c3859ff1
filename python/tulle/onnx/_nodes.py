"""The nodes of an ONNX graph, apart from the memory of the file that they came from."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from tulle import _expect, error

Array = np.ndarray[Any, Any]
# The version of each domain. That of ONNX's own operators is "".
Opsets = Mapping[str, int]

# The onnx package computes the older versions of these wrongly, or not at all.
_DEFINED_FROM = {"BatchNormalization": 15, "DequantizeLinear": 19}
# Before set 13, these took all the axes from `axis` on as one.
_ON_ROWS = ("Hardmax", "LogSoftmax", "Softmax")


def dtype_name(element_type: int) -> str | None:
    """Tulle's name for a type of ONNX's, or None if it has none."""
    if element_type not in onnx.helper.get_all_tensor_dtypes():
        return None
    name: str = onnx.helper.tensor_dtype_to_np_dtype(element_type).name
    return name if name in _expect.DATA_TYPES else None


def _plain(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return value.decode() if isinstance(value, bytes) else value


class Node(NamedTuple):
    """An input or an output that is left out has the name ""."""

    proto: Any
    # With its domain, if that is not ONNX's own: "com.microsoft.QGemm".
    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    opsets: Opsets

    @staticmethod
    def of(source: Any, opsets: Opsets) -> Node:
        proto = onnx.NodeProto()
        proto.CopyFrom(source)
        if proto.domain == "ai.onnx":
            proto.domain = ""
        operator = f"{proto.domain}.{proto.op_type}" if proto.domain else proto.op_type
        attributes = {x.name: _plain(onnx.helper.get_attribute_value(x)) for x in proto.attribute}
        return Node(proto, operator, tuple(proto.input), tuple(proto.output), attributes, opsets)

    @property
    def opset(self) -> int:
        return self.opsets[self.proto.domain]

    @property
    def name(self) -> str:
        """Its own, or else that of its first result."""
        return str(self.proto.name or next(filter(None, self.outputs), ""))

    def mistake(self, cause: object) -> error.ValueError:
        return error.ValueError(f"node {self.name!r} ({self.operator}): {cause}")

    def _anew(self, *more: str) -> Node:
        """The same operator of set 13, without attributes and with `more` inputs."""
        inputs = [*self.inputs, *more]
        return Node.of(onnx.helper.make_node(self.operator, inputs, self.outputs), {"": 13})

    def folded(self, operands: Sequence[Array | None]) -> list[Array]:
        """Its results for operands that are known, as ONNX's own definitions compute them."""
        if self.operator == "Constant" and "value" in self.attributes:
            return [self.attributes["value"]]
        if self.operator in _ON_ROWS and self.opset < 13 and (x := operands[0]) is not None:
            axis = self.attributes.get("axis", 1)
            rows = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
            return [self._anew().folded([rows])[0].reshape(x.shape)]
        if self.operator == "Unsqueeze" and "axes" in self.attributes:
            return self._anew("axes").folded([operands[0], np.array(self.attributes["axes"])])
        import onnx.reference  # It takes long to import, and many models have nothing to fold.

        # An operand that is listed twice may differ between its places.
        proto = onnx.NodeProto()
        proto.CopyFrom(self.proto)
        proto.input[:] = [name and f"operand {i}" for i, name in enumerate(self.inputs)]
        given = {name: x for name, x in zip(proto.input, operands, strict=True) if name}
        ends = (
            [onnx.helper.make_empty_tensor_value_info(name) for name in names if name]
            for names in (proto.input, self.outputs)
        )
        graph = onnx.helper.make_graph([proto], "folded", *ends)
        opsets = dict(self.opsets)
        if self.operator in _DEFINED_FROM:
            opsets[""] = max(self.opset, _DEFINED_FROM[self.operator])
        try:
            with np.errstate(all="ignore"):
                evaluator = onnx.reference.ReferenceEvaluator(graph, opsets)
                results = iter(evaluator.run(None, given))
            return [np.asarray(next(results) if name else ()) for name in self.outputs]
        except Exception as cause:  # Operands that do not fit raise all kinds.
            raise self.mistake(cause.__cause__ or cause) from None
