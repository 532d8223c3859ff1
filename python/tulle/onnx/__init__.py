"""Whole models from ONNX files. Unlike the rest of Tulle, this package imports `onnx`."""

try:
    import onnx as _onnx  # noqa: F401
except ModuleNotFoundError as _cause:
    if _cause.name != "onnx":
        raise
    raise ModuleNotFoundError(
        "tulle.onnx needs the onnx package. Add it with: pip install onnx", name="onnx"
    ) from None

# These fill the table.
from tulle.onnx import _elementwise, _images, _layers, _quantized, _shapes  # noqa: F401
from tulle.onnx._model import Model, load
from tulle.onnx._table import operators

__all__ = ["Model", "load", "operators"]
