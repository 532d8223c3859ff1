"""Settings and counters of the whole process."""

import itertools
import os
import sys
import threading
import time
import traceback
from types import FrameType

from tulle import _core

# One that takes longer may be waiting for the thread that forks.
_LONGEST_IMPORT_SECONDS = 20

_has_set_threads = False


def get_num_threads() -> int:
    """How many threads a parallel loop may use, the caller's included.

    The default is TULLE_NUM_THREADS, then OMP_NUM_THREADS, then the cores that the process may use.
    """
    return _core.get_num_threads()


def set_num_threads(n: int) -> None:
    """Makes later calls use up to `n` threads."""
    global _has_set_threads
    _core.set_num_threads(n)
    _has_set_threads = True


def is_thread_count_chosen() -> bool:
    return _has_set_threads or any(map(os.environ.get, ("TULLE_NUM_THREADS", "OMP_NUM_THREADS")))


def stats() -> dict[str, int]:
    """Running counts, such as "kernels_compiled", "kernels_launched" and "extern_calls"."""
    return _core.stats()


def _imports_for_tulle(frame: FrameType) -> bool:
    """Whether a thread is inside an import that Tulle began."""
    modules = (str(outer.f_globals.get("__name__")) for outer, _ in traceback.walk_stack(frame))
    callers = itertools.dropwhile(lambda name: name != "importlib._bootstrap", modules)
    return any(name.startswith("tulle.") for name in callers)


def _finish_imports() -> None:
    """Some modules are imported at their first use, under a lock that a child would inherit."""
    deadline = time.monotonic() + _LONGEST_IMPORT_SECONDS
    while time.monotonic() < deadline and any(
        thread != threading.get_ident() and _imports_for_tulle(frame)
        for thread, frame in sys._current_frames().items()
    ):
        time.sleep(0.001)


os.register_at_fork(before=_finish_imports)
