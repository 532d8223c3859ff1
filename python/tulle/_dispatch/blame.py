"""Makes an error name the line of the user's program that caused it."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import TypeVar

from tulle import error

E = TypeVar("E", bound=error.Error)

# Their functions are the steps between the user's call and an operator.
_LIBRARIES = ("tulle", "numpy", "scipy", "torch", "cupy")


def _first_of_user(frames: Iterable[tuple[FrameType, int]]) -> str | None:
    for frame, line in frames:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES:
            return f"{frame.f_code.co_filename}:{line}"
    return None


def located(mistake: E) -> E:
    """Starts the message with the innermost file and line of the user's, once."""
    if "_line" not in vars(mistake):
        passed = reversed(list(traceback.walk_tb(mistake.__traceback__)))
        line = _first_of_user(passed) or _first_of_user(traceback.walk_stack(sys._getframe()))
        vars(mistake)["_line"] = line
        if line is not None:
            mistake.args = (f"{line}: {mistake}",)
    return mistake
