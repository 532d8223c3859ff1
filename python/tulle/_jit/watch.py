"""Notices that a function writes to an array which it has already used.

Kernels read their operands once the function has returned, and so would see the later contents.
"""

from __future__ import annotations

import contextlib
import math
import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, error
from tulle._dispatch.blame import located
from tulle._dispatch.detect import is_recording

# Reading a larger array twice more at each call would cost more than many a kernel that uses it.
_MOST_READ_ALWAYS = 1 << 16
# Taking the samples lasts as long as reading so many elements.
_SAMPLES, _MOST_NOT_SAMPLED = 61, 1 << 11

_MOST_TRUSTED = 1024

# The large arrays that a function has used in an earlier call and left as they were: by their id,
# and the arguments that may have steered the function's loops and branches.
Trusted = weakref.WeakValueDictionary[tuple[Any, ...], Any]


def _owner(array: Any) -> Any:
    base = array.base if type(array) is np.ndarray else None
    return base if isinstance(base, np.ndarray) else array


def _is_small(array: Any) -> bool:
    on_host = arrays.device_of(array, "an operand") == arrays.HOST
    return on_host and not is_recording() and math.prod(array.shape) <= _MOST_READ_ALWAYS


def _stamp(array: Any, is_whole: bool) -> Hashable:
    if type(array) is np.ndarray:
        if array.size <= (_MOST_READ_ALWAYS if is_whole else _MOST_NOT_SAMPLED):
            return array.tobytes()
        if not is_whole:
            return array.flat[:: array.size // _SAMPLES | 1].tobytes()
    version = None
    if arrays.is_torch(array):
        version = None if array.is_inference() else array._version
        is_whole = (is_whole or (version is None and _is_small(array))) and not is_recording()
    return version, is_whole and _core.fingerprint(
        arrays.view(arrays.detached(array), "an operand")
    )


class Watch:
    """The arrays that one call has used."""

    __slots__ = ("_new", "_steering", "_trusted", "_uses")

    def __init__(self, trusted: Trusted, steering: list[Hashable], arguments: list[Any]) -> None:
        """The arguments are the first inputs. Being new at most calls, they are trusted as one."""
        self._trusted, self._steering = trusted, steering
        self._new: list[Any] = []
        # By the position of an input: the array, whether it is compared whole, and its stamp.
        self._uses: dict[int, tuple[Any, bool, Hashable]] = {}
        for position, array in enumerate(arguments):
            # A tensor counts its writes. A read-only view may repeat its elements without end.
            is_whole = type(array) is np.ndarray and (
                array.size <= _MOST_NOT_SAMPLED or (array.flags.writeable and self._is_new(Watch))
            )
            self._uses[position] = array, is_whole, _stamp(array, is_whole)

    def _is_new(self, owner: Any) -> bool:
        if (id(owner), *self._steering) in self._trusted:
            return False
        self._new.append(owner)
        return True

    def note(self, position: int, array: Any) -> None:
        is_small = (
            array.size <= _MOST_READ_ALWAYS if type(array) is np.ndarray else _is_small(array)
        )
        is_whole = is_small or self._is_new(_owner(array))
        self._uses[position] = array, is_whole, _stamp(array, is_whole)

    def check(self, position: int) -> None:
        array, is_whole, stamp = self._uses[position]
        if _stamp(array, is_whole) != stamp:
            raise _changed(array)

    def finish(self) -> None:
        for array, is_whole, stamp in self._uses.values():
            if _stamp(array, is_whole) != stamp:
                raise _changed(array)
        if not self._new or is_recording():
            return
        if len(self._trusted) > _MOST_TRUSTED:
            self._trusted.clear()
        for owner in self._new:
            with contextlib.suppress(TypeError):  # Its library has no weak references.
                self._trusted[id(owner), *self._steering] = owner


def _changed(array: Any) -> error.ValueError:
    return located(
        error.ValueError(
            f"jit: an array of shape {tuple(array.shape)} was changed after the function "
            "had used it, but its operators run only once it has returned. Use a copy() "
            "of the array, or change it outside the function."
        )
    )
