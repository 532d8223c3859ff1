"""The dense arrays of NumPy, PyTorch, CuPy and Tulle, as a sparse matrix takes and gives them.

Each `where`, such as "matmul: out", starts a message. No library is imported here: whoever holds
one of its arrays has imported it.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tulle import _core, _expect, error
from tulle._dispatch.detect import is_recording

HOST = _core.context("cpu", 0)


def _is_instance(value: object, library: str, class_name: str) -> bool:
    kind = getattr(sys.modules.get(library), class_name, None)
    return isinstance(kind, type) and isinstance(value, kind)


@functools.lru_cache(maxsize=256)
def is_tensor_class(kind: type) -> bool:
    """A step of training asks this some tens of times."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    return isinstance(tensor, type) and issubclass(kind, tensor)


def is_torch(value: object) -> bool:
    kind: type = type(value)
    return is_tensor_class(kind)


def is_cupy(value: object) -> bool:
    return _is_instance(value, "cupy", "ndarray")


def is_pydata_sparse(value: object) -> bool:
    return _is_instance(value, "sparse", "SparseArray")


def is_scipy_sparse(value: object) -> bool:
    is_sparse = getattr(sys.modules.get("scipy.sparse"), "issparse", None)
    return is_sparse is not None and bool(is_sparse(value))


@functools.cache
def _is_sparse_layout(layout: object) -> bool:
    return "sparse" in str(layout)


def is_torch_sparse(value: Any) -> bool:
    return is_torch(value) and _is_sparse_layout(value.layout)


def dtype_name(dtype: Any, where: str) -> str:
    """Takes what `numpy.dtype` takes, "bfloat16" and PyTorch's types."""
    if _is_instance(dtype, "torch", "dtype"):
        dtype = str(dtype).removeprefix("torch.")
    elif isinstance(dtype, str) and dtype not in _expect.DATA_TYPES:
        with contextlib.suppress(TypeError, ValueError, SyntaxError):
            dtype = np.dtype(dtype)
    return _expect.dtype(dtype, where)


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":  # The extension imports the package that has it, or says how to get it.
        return np.asarray(_core.empty(0, name, HOST)).dtype
    return np.dtype(name)


def requires_gradient(value: Any) -> bool:
    kind: type = type(value)
    return is_tensor_class(kind) and bool(value.requires_grad)


def records_gradients() -> bool:
    """Whether PyTorch is imported, and this thread is outside `no_grad` and `inference_mode`."""
    is_enabled = getattr(sys.modules.get("torch"), "is_grad_enabled", None)
    return is_enabled is not None and bool(is_enabled())


def needs_gradient(value: Any) -> bool:
    """Whether PyTorch expects the present use of `value` to be recorded."""
    return requires_gradient(value) and records_gradients()


def detached(value: Any) -> Any:
    return value.detach() if requires_gradient(value) else value


def converted(tensor: Any, dtype: str) -> Any:
    return tensor.to(getattr(sys.modules["torch"], dtype))


def differentiable(tensor: Any, where: str) -> Any:
    """As `readable`, for a PyTorch tensor that may go on requiring a gradient."""
    torch = sys.modules["torch"]
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise error.ValueError(f"{where} has a tangent, but Tulle has no forward-mode gradients")
    if tensor.is_complex() and needs_gradient(tensor):
        raise error.TypeError(
            f"{where} is {tensor.dtype}, and complex values have no gradient here. Detach it."
        )
    if (
        type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        and not is_recording()
    ):
        # A wrapper, such as PyTorch Geometric's EdgeIndex, has no memory of its own.
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device).copy_(tensor)
    return tensor.resolve_neg().resolve_conj()  # DLPack cannot tell of such a view.


def refuse_gradient(tensor: Any, where: str) -> None:
    if tensor.requires_grad:
        raise error.ValueError(
            f"{where} requires a gradient, which would be lost here. "
            "Pass tensor.detach() if none is needed."
        )


def _with_exact_integers(
    numbers: Any, rounded: np.ndarray[Any, Any], where: str
) -> np.ndarray[Any, Any]:
    """NumPy makes float64 of a list that has integers of both int64 and uint64."""
    if not (np.abs(rounded) >= 2**53).any():
        return rounded
    objects = np.array(numbers, object)
    if not all(isinstance(number, (int, np.integer)) for number in objects.flat):
        return rounded
    if rounded.min() >= 0:
        return objects.astype(np.uint64)
    if objects.max() < 2**63:
        return objects.astype(np.int64)
    raise error.ValueError(
        f"{where} has both {objects.min()} and {objects.max()}, which no integer type holds"
    )


@functools.lru_cache(maxsize=256)
def _is_supported(dtype: np.dtype[Any]) -> bool:
    """NumPy spells the name anew each time, which outlasts a small product."""
    return dtype.name in _expect.DATA_TYPES


def to_numpy(value: Any, where: str) -> np.ndarray[Any, Any]:
    """A plain array of aligned numbers in this machine's byte order; a copy only if it must be."""
    if _is_instance(value, "numpy.ma", "MaskedArray") and value.mask.any():
        raise error.ValueError(f"{where} has masked elements. Give them a value with filled().")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as cause:
        raise error.ValueError(f"{where} cannot be made into an array: {cause}") from None
    if array.dtype == np.float64 and isinstance(value, (list, tuple)):
        array = _with_exact_integers(value, array, where)
    if not _is_supported(array.dtype):
        if array.ndim == 0 and not isinstance(value, np.ndarray):
            raise _expect.mismatch(where, "an array", value)
        raise error.TypeError(
            f"{where} must hold numbers of at most double precision, but has dtype {array.dtype}"
        )
    if array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(array.dtype.newbyteorder("="))


def readable(value: Any, where: str) -> Any:
    """`value` as an array whose memory the extension can read. It stays in its library."""
    if is_torch(value):
        if value.requires_grad:
            if needs_gradient(value):
                refuse_gradient(value, where)
            value = value.detach()
        return differentiable(value, where)
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return to_numpy(value, where)
    return value


def check_writable(value: Any, where: str) -> None:
    if is_torch(value):
        refuse_gradient(value, where)
        if value.is_neg() or value.is_conj():
            kind = "negated" if value.is_neg() else "conjugated"
            raise error.ValueError(f"{where} is a {kind} view, which cannot be written")
    elif not isinstance(value, np.ndarray) and not hasattr(value, "__dlpack__"):
        raise _expect.mismatch(where, "an array of NumPy, PyTorch, CuPy or tulle.nd", value)


def note_written(value: Any) -> None:
    """Lets autograd notice that a tensor which it saved has changed."""
    if is_torch(value) and not value.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(value)


def view(array: Any, where: str) -> _core.NDArray:
    """Shares the memory of an array that is `readable`."""
    try:
        return _core.from_dlpack(array)
    except (error.TypeError, error.ValueError) as cause:
        if is_torch(array):
            refuse_gradient(array, where)
        raise type(cause)(f"{where}: {cause}") from None


def shared(value: Any, where: str) -> _core.NDArray:
    return view(readable(value, where), where)


def device_of(array: Any, where: str) -> _core.Context:
    if isinstance(array, np.ndarray):
        return HOST
    if is_torch(array):
        if array.is_cpu:
            return HOST
        if array.is_cuda:
            return _core.context("cuda", array.get_device())
        raise error.ValueError(f"{where} is on the device {array.device}, which Tulle cannot use")
    if is_cupy(array):
        return _core.context("cuda", array.device.id)
    return view(array, where).ctx


@functools.lru_cache(maxsize=256)
def _torch_dtype_name(dtype: Any, where: str) -> str:
    return dtype_name(dtype, f"{where}: its dtype")


def describe(array: Any, where: str) -> tuple[Sequence[int], str]:
    """The shape and the name of the type."""
    if is_torch(array):
        return array.shape, _torch_dtype_name(array.dtype, where)
    if not is_cupy(array):
        array = view(array, where)
    return array.shape, dtype_name(array.dtype, f"{where}: its dtype")


def promotes_as_numpy(array: object) -> bool:
    return isinstance(array, np.ndarray) or is_cupy(array)


def beside(model: Any, device: _core.Context, array: _core.NDArray, *, copy: bool = False) -> Any:
    """`array` in the library of `model`, and on its `device`."""
    if copy or array.ctx != device:
        array = array.copyto(device)
    if isinstance(model, np.ndarray):
        return np.asarray(array)
    if is_torch(model) or is_cupy(model):
        return sys.modules["torch" if is_torch(model) else "cupy"].from_dlpack(array)
    return array


def empty_beside(array: Any, shape: Sequence[int], dtype: str, device: _core.Context) -> Any:
    """An uninitialised array on the `device` of `array`: PyTorch's, CuPy's, or else Tulle's."""
    if is_torch(array):
        torch = sys.modules["torch"]
        return torch.empty(shape, dtype=getattr(torch, dtype), device=array.device)
    if is_cupy(array):
        with array.device:
            return sys.modules["cupy"].empty(shape, numpy_dtype(dtype))
    return _core.empty(shape, dtype, device)
