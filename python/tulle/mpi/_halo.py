"""The exchange of ghosts: the rows of an operand that one rank owns and another needs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tulle import _arrays as arrays
from tulle import _core
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.product import USUAL
from tulle.mpi._messages import by_rank, post


class Halo(NamedTuple):
    """The counts have one element for each rank."""

    # Picks the rows to send, in the order of the ranks that get them.
    selection: SparseMatrix
    send_counts: NDArray[np.int64]
    receive_counts: NDArray[np.int64]


class Exchange:
    """The buffers and messages for operands of one type, whose rows have one shape."""

    def __init__(self, comm: Any, halo: Halo, dtype: str, row_shape: tuple[int, ...]) -> None:
        def buffers(counts: NDArray[np.int64]) -> tuple[_core.NDArray, _core.NDArray]:
            """On the host, where MPI reads and writes, and on the matrix's device."""
            shape = (int(counts.sum()), *row_shape)
            host = _core.empty(shape, dtype, arrays.HOST)
            return host, host if device == arrays.HOST else _core.empty(shape, dtype, device)

        device = halo.selection._native.device
        self._comm = comm
        self._selection = halo.selection.astype(dtype)._native
        self._outgoing, self._packed = buffers(halo.send_counts)
        self._incoming, self._ghosts = buffers(halo.receive_counts)
        self._sends = by_rank(np.asarray(self._outgoing), halo.send_counts)
        self._receives = by_rank(np.asarray(self._incoming), halo.receive_counts)
        self._requests: list[Any] = []
        self.has_started = False

    def send(self, x: _core.NDArray) -> None:
        """Returns without waiting."""
        if self._sends:
            self._selection.multiply(False, (x, self._packed, 1, 0), USUAL)
            if self._packed is not self._outgoing:
                self._packed.copyto(self._outgoing)
        self.start_once()

    def receive(self) -> _core.NDArray:
        """The ghosts, on the matrix's device."""
        self.wait()
        if self._ghosts is not self._incoming:
            self._incoming.copyto(self._ghosts)
        return self._ghosts

    def start_once(self) -> None:
        if not self.has_started:
            self.has_started = True
            self._requests = post(self._comm, self._sends, self._receives)

    def wait(self) -> None:
        while self._requests:
            self._requests.pop().Wait()
