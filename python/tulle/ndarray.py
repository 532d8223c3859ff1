"""Dense arrays, and the devices that hold them. `tulle.nd` is the same module."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable

from tulle import _core, target
from tulle._core import Context, NDArray
from tulle._expect import DataType
from tulle._te import coerce

__all__ = ["Context", "NDArray", "array", "context", "cpu", "empty", "from_dlpack", "gpu"]

# NVIDIA's wheels put their libraries where the dynamic linker does not look.
for _folder in sys.path:
    if isinstance(_folder, str) and os.path.isdir(os.path.join(_folder, "nvidia")):
        _core.add_wheel_folder(os.fsencode(os.path.abspath(_folder)))


def context(dev_type: str | int | target.Target, dev_id: int = 0) -> Context:
    """The device of a name, a DLPack number or a target. `exist` says whether it is there."""
    return _core.context(str(dev_type) if isinstance(dev_type, target.Target) else dev_type, dev_id)


def cpu(dev_id: int = 0) -> Context:
    """The host."""
    return context("cpu", dev_id)


def gpu(dev_id: int = 0) -> Context:
    """A CUDA device."""
    return context("gpu", dev_id)


def array(arr: object, ctx: Context | None = None) -> NDArray:
    """A compact copy of an array, or of anything NumPy makes one of. By default on the CPU."""
    return _core.array(arr, ctx)


def empty(
    shape: int | Iterable[object], dtype: DataType = "float32", ctx: Context | None = None
) -> NDArray:
    """An uninitialised array. By default on the CPU."""
    if isinstance(shape, (list, tuple)):
        shape = [coerce.whole(length) for length in shape]
    return _core.empty(shape, dtype, ctx)


def from_dlpack(source: object) -> NDArray:
    """A view of a NumPy array, a DLPack capsule or an object with `__dlpack__`. It never copies."""
    return _core.from_dlpack(source)
