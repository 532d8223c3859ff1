"""Hands the lower layers what they call in the higher ones, so that no import points up."""

import functools
from typing import Any

from tulle import ops
from tulle._dispatch import above
from tulle._matrix import live


@functools.cache
def _autograd() -> Any:
    from tulle._autograd import function

    return function


def _compiling() -> Any:
    from tulle._tracers import compiling

    return compiling


def _recording() -> Any:
    from tulle._tracers import recording

    return recording


above.ops, above.live = ops, live
above.autograd, above.compiling, above.recording = _autograd, _compiling, _recording
