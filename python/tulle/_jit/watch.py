"""Notices that a function writes to an array which it has already used.

Kernels read their operands once the function has returned, and so would see the later contents.
"""

from __future__ import annotations

import contextlib
import math
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from tulle import _core, error
from tulle import _matrix_arrays as arrays
from tulle._jit.blame import located
from tulle._tracers.detect import is_recording

# Reading a larger array twice more at each call would cost more than many a kernel that uses it.
_MOST_READ_ALWAYS = 1 << 16
_SAMPLES = 61

# By their id, the large arrays that a function has used in an earlier call and left as they were.
Trusted = weakref.WeakValueDictionary[int, Any]


def _owner(array: Any) -> Any:
    base = array.base if type(array) is np.ndarray else None
    return base if isinstance(base, np.ndarray) else array


def _stamp(array: Any, is_whole: bool) -> Hashable:
    if type(array) is np.ndarray:
        if array.size <= (_MOST_READ_ALWAYS if is_whole else _SAMPLES):
            return array.tobytes()
        if not is_whole:
            return array.flat[:: array.size // _SAMPLES | 1].tobytes()
    version = None
    if arrays.is_torch(array) and not array.is_inference():
        version = array._version
        is_whole = is_whole and not array.requires_grad and not is_recording()
    return version, is_whole and _core.fingerprint(arrays.view(array, "an operand"))


class _Use(NamedTuple):
    array: Any
    is_whole: bool
    stamp: Hashable


class Watch:
    """The arrays that one call has used."""

    __slots__ = ("_trusted", "_uses")

    def __init__(self, trusted: Trusted) -> None:
        self._trusted = trusted
        self._uses: dict[int, _Use] = {}

    def note(self, position: int, array: Any, is_argument: bool = False) -> None:
        """The function has no name for an argument's own memory, so that is only sampled."""
        is_whole = not is_argument and (
            self._is_small(array) or self._trusted.get(id(_owner(array))) is None
        )
        self._uses[position] = _Use(array, is_whole, _stamp(array, is_whole))

    @staticmethod
    def _is_small(array: Any) -> bool:
        if type(array) is np.ndarray:
            return array.size <= _MOST_READ_ALWAYS
        on_host = arrays.device_of(array, "an operand") == arrays.HOST
        return on_host and not is_recording() and math.prod(array.shape) <= _MOST_READ_ALWAYS

    def check(self, position: int) -> None:
        array, is_whole, stamp = self._uses[position]
        if _stamp(array, is_whole) != stamp:
            raise located(
                error.ValueError(
                    f"jit: an array of shape {tuple(array.shape)} was changed after the function "
                    "had used it, but its operators run only once it has returned. Use a copy() "
                    "of the array, or change it outside the function."
                )
            )

    def finish(self) -> None:
        for position, (array, is_whole, _) in self._uses.items():
            self.check(position)
            if is_whole and not self._is_small(array):
                with contextlib.suppress(TypeError):  # Its library has no weak references.
                    self._trusted[id(_owner(array))] = _owner(array)
