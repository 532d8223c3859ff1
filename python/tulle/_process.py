"""Settings and counters of the whole process."""

import importlib
import os
import sys

from tulle import _core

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


def _finish_imports() -> None:
    """Some modules are imported at their first use. A child would wait for such a one for ever."""
    for name, module in list(sys.modules.items()):
        if name.startswith("tulle.") and module is not None:
            importlib.import_module(name)


os.register_at_fork(before=_finish_imports)
