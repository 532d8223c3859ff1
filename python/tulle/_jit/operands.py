"""The arrays of any library, as compiled graphs take and give them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, _expect, error
from tulle._jit.graph import Spec

# Asking a NumPy type for its name takes longer than a small kernel.
_NAMES = {np.dtype(name): name for name in _expect.DATA_TYPES if name != "bfloat16"}


# Operands that are on the host, and tell nothing else about where to run.
PLAIN = frozenset((np.ndarray, int, float))


@functools.lru_cache(maxsize=256)
def _is_array_class(kind: type) -> bool:
    return hasattr(kind, "__dlpack__") and not issubclass(kind, np.generic)


def is_array(value: object) -> bool:
    kind: type = type(value)
    return _is_array_class(kind)


def readable(value: Any, where: str) -> Any:
    """`value` as an array of NumPy, PyTorch, CuPy or Tulle, sharing its memory if possible."""
    if type(value) is np.ndarray and value.dtype in _NAMES and value.flags.aligned:
        return value
    if arrays.is_scipy_sparse(value) or arrays.is_torch_sparse(value):
        raise error.TypeError(f"{where} is sparse; convert it once with tulle.sparse")
    array = arrays.readable(value, where)
    is_known = isinstance(array, (np.ndarray, _core.NDArray))
    if is_known or arrays.is_torch(array) or arrays.is_cupy(array):
        return array
    return arrays.view(array, where)


def traceable_array(value: Any, where: str) -> Any:
    """As `readable`, but a tensor may require a gradient, which `run` then provides."""
    if type(value) is np.ndarray or not arrays.is_torch(value) or arrays.is_torch_sparse(value):
        return readable(value, where)
    return arrays.differentiable(value, where)


def spec_of(array: Any, where: str = "an operand") -> Spec:
    """Of a `readable` array."""
    if type(array) is np.ndarray:
        return Spec("array", array.shape, _NAMES.get(array.dtype) or array.dtype.name)
    shape, dtype = arrays.describe(array, where)
    return Spec("array", tuple(shape), dtype)


def device_of(operand: Any) -> _core.Context:
    return arrays.device_of(operand, "an operand")


def leader(operands: Sequence[Any]) -> Any:
    """The array whose library and device the results take: the first on a GPU, else the first."""
    first = None
    for operand in operands:
        kind: type = type(operand)
        if kind is not np.ndarray and not (arrays.is_tensor_class(kind) and operand.is_cpu):
            if kind in PLAIN or not _is_array_class(kind):
                continue
            if device_of(operand) != arrays.HOST:
                return operand
        if first is None:
            first = operand
    return first


def empty_like(model: Any, spec: Spec) -> Any:
    """An uninitialised array in the library and on the device of `model`, or NumPy's for None."""
    if model is not None and type(model) is not np.ndarray:
        return arrays.empty_beside(model, spec.shape, spec.dtype, device_of(model))
    try:
        return np.empty(spec.shape, arrays.numpy_dtype(spec.dtype))
    except (MemoryError, ValueError):
        raise error.MemoryError(
            f"there is no memory for a result of shape {spec.shape} and type {spec.dtype}"
        ) from None


def moved(array: Any, device: _core.Context) -> Any:
    """The array itself if it is on `device`, else a copy there."""
    if device_of(array) == device:
        return array
    return arrays.view(array, "an operand").copyto(device)
