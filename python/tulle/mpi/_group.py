"""The ranks of a communicator, which succeed or fail together.

Every agreement is the same reduction. So a rank that fails anywhere goes straight to its last one,
and meets the others at whichever they have reached.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import signal
import threading
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tulle import _expect, error
from tulle.mpi._cores import share_cores
from tulle.mpi._exit import watch_exit
from tulle.mpi._halo import Exchange

_SUMS = 4


def library() -> Any:
    """`mpi4py.MPI`. Importing it starts MPI."""
    try:
        return importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as cause:
        raise error.OSError(
            f"MPI needs mpi4py and an MPI library, as from `pip install mpi4py mpich`: {cause}"
        ) from None


@functools.cache
def _attribute_key() -> Any:
    return library().Comm.Create_keyval()


class _Failure(NamedTuple):
    """What the other ranks learn of an exception."""

    kind: type[BaseException]
    text: str

    @staticmethod
    def of(cause: BaseException, origin: str) -> _Failure:
        if isinstance(cause, KeyboardInterrupt):
            return _Failure(KeyboardInterrupt, f"{origin} was interrupted")
        if type(cause).__module__ == error.__name__:
            return _Failure(type(cause), f"{origin}: {cause}")
        twins = {
            ValueError: error.ValueError,
            TypeError: error.TypeError,
            OSError: error.OSError,
            MemoryError: error.MemoryError,
        }
        kind = next((ours for its, ours in twins.items() if isinstance(cause, its)), error.Error)
        return _Failure(kind, f"{origin}: {type(cause).__name__}: {cause}")


class Group:
    """Tulle's duplicate of a communicator, which all matrices on that communicator share."""

    def __init__(self, comm: Any) -> None:
        watch_exit()
        self.comm = comm.Dup()
        self.rank: int = comm.rank
        self.size: int = comm.size
        self.matrices_made = 0
        # What the other ranks may run, once, before they next agree.
        self.exchange: Exchange | None = None
        self._origin = f"rank {self.rank}"
        self._message = np.zeros(_SUMS + 1)
        self._totals = np.zeros(_SUMS + 1)
        self._interrupts: list[functools.partial[Any]] = []
        self._defers = False
        share_cores(self.comm, library())

    def __del__(self) -> None:
        self.comm.free()

    @staticmethod
    def of(comm: Any, where: str) -> Group:
        mpi = library()
        comm = mpi.COMM_WORLD if comm is None else comm
        if not isinstance(comm, mpi.Intracomm) or not comm:
            raise _expect.mismatch(f"{where}: comm", "an intracommunicator of mpi4py", comm)
        group: Group | None = comm.Get_attr(_attribute_key())
        if group is None:
            group = Group(comm)
            comm.Set_attr(_attribute_key(), group)
        return group

    @contextlib.contextmanager
    def together(self, first_row: int = 0) -> Iterator[None]:
        """What the block raises on one rank, it raises on all. Ctrl-C waits for an agreement.

        Inside, an agreement must come right before any communication except that of `exchange`.
        Messages mention `first_row`, if positions in them count from there.
        """
        outer = self.exchange, self._origin
        if first_row:
            self._origin = f"rank {self.rank}, counting from its first row, {first_row}"
        with self._deferred_interrupts():
            try:
                yield
                self.agree()
            except BaseException as cause:
                if getattr(cause, "_agreed_by", None) == id(self):
                    raise
                self._reduce(cause)
            finally:
                self.exchange, self._origin = outer

    def agree(self, sums: Any = ()) -> Sequence[float]:
        """The totals of `sums` over the ranks. Raises if one of them has failed."""
        if self._interrupts:
            self._interrupts.pop()()
        count = min(len(sums), _SUMS)
        self._message[:count] = sums[:count]
        self._reduce(None)
        totals: list[float] = self._totals[:count].tolist()
        # A rank that has failed joins a message of the usual length alone, so the rest follows.
        if len(sums) > count:
            rest = np.array(sums[count:], float)
            self.comm.Allreduce(rest.copy(), rest)
            totals += rest.tolist()
        return totals

    def agree_on(self, where: str, what: str) -> None:
        """As `agree`, and raises unless all ranks describe their call alike."""
        high, low = divmod(zlib.crc32(f"{where} {what}".encode()), 1 << 16)
        totals = [int(total) for total in self.agree((high, low, high**2, low**2))]
        # Numbers are all equal exactly if their variance is zero.
        if all(totals[i] ** 2 == self.size * totals[i + 2] for i in (0, 1)):
            return
        calls = self.comm.allgather((where, what))
        other = next(rank for rank, call in enumerate(calls) if call != calls[0])
        raise self._agreed(
            error.ValueError(
                f"{where}: the ranks must agree, but rank 0 has {calls[0][1]}, "
                f"and rank {other} has {calls[other][1]}"
            )
        )

    def _reduce(self, cause: BaseException | None) -> None:
        exchange = self.exchange
        if cause is not None and exchange is not None:
            exchange.start_once()  # Neighbours may be waiting for it.
        self._message[_SUMS] = cause is not None
        self.comm.Allreduce(self._message, self._totals)
        has_failed = self._totals[_SUMS] != 0
        if exchange is not None:
            if has_failed:
                exchange.start_once()
                exchange.wait()
            exchange.has_started = False
        if has_failed:
            self._raise_first(cause)

    def _raise_first(self, cause: BaseException | None) -> NoReturn:
        own = None if cause is None else _Failure.of(cause, self._origin)
        failures = [failure for failure in self.comm.allgather(own) if failure]
        self._interrupts.clear()
        # A solver's own checks fail on every rank, and only one of them knows why.
        first = min(failures, key=lambda failure: "another process" in failure.text)
        raise self._agreed(first.kind(first.text)) from cause

    def _agreed(self, exception: BaseException) -> BaseException:
        vars(exception)["_agreed_by"] = id(self)
        return exception

    @contextlib.contextmanager
    def _deferred_interrupts(self) -> Iterator[None]:
        """One that comes after the last agreement stops the next call."""
        is_main = threading.current_thread() is threading.main_thread()
        if self._defers or not is_main or not callable(handler := signal.getsignal(signal.SIGINT)):
            yield
            return
        signal.signal(
            signal.SIGINT, lambda *call: self._interrupts.append(functools.partial(handler, *call))
        )
        self._defers = True
        try:
            yield
        finally:
            self._defers = False
            signal.signal(signal.SIGINT, handler)
