"""Ends the job when one rank fails.

At exit a rank waits in MPI_Finalize for the others, which may be waiting for its messages. So one
that has failed waits only briefly. A launcher ends a job that loses a rank before MPI_Finalize.
"""

from __future__ import annotations

import atexit
import ctypes
import functools
import gc
import os
import sys
from typing import Any, NoReturn

from tulle import _core

# Time for ranks that fail together to report and end as usual.
_GRACE_SECONDS = 3
_LAUNCHER_VARIABLES = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")


def _exit(status: object = None, /) -> NoReturn:
    """That of Python 3.11 may end the interpreter without ever making the exception."""
    raise SystemExit(status)


class _ExitCode:
    """Stands in for `SystemExit.code`, and notes the one that the interpreter ends with.

    Python gives no hook its exit status, and a wrapper of `sys.exit` would miss a plain `raise`.
    """

    def __init__(self) -> None:
        self.status = 0
        self._member = vars(SystemExit)["code"]
        (attributes,) = gc.get_referents(vars(SystemExit))
        attributes["code"] = property(self._read, self._member.__set__, self._member.__delete__)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(SystemExit))
        if sys.version_info < (3, 12):
            sys.exit = _exit

    def _read(self, exception: SystemExit) -> Any:
        code = self._member.__get__(exception)
        if sys._getframe().f_back is None:  # No Python code has asked.
            self.status = code % 256 if isinstance(code, int) else int(code is not None)
        return code


def _has_uncaught_exception() -> bool:
    """A prompt and a test runner also record the last exception, and go on."""
    traceback = getattr(sys, "last_traceback", None)
    return traceback is not None and traceback.tb_frame.f_back is None and not hasattr(sys, "ps1")


def _limit_exit(code: _ExitCode) -> None:
    status = code.status or int(_has_uncaught_exception())
    mpi = sys.modules.get("mpi4py.MPI")
    if not status or mpi is None or not mpi.Is_initialized() or mpi.Is_finalized():
        return
    if mpi.COMM_WORLD.size > 1:
        message = f"tulle.mpi: rank {mpi.COMM_WORLD.rank} has failed, which ends the job\n"
        _core.limit_exit(_GRACE_SECONDS, status, message)


@functools.cache
def watch_exit() -> None:
    atexit.register(_limit_exit, _ExitCode())


# A rank may fail before its first call, as in reading the matrix.
if any(name in os.environ for name in _LAUNCHER_VARIABLES):
    watch_exit()
