"""A rank's share of a product."""

from __future__ import annotations

from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle import _core
from tulle._matrix.product import USUAL, Options
from tulle.mpi._blocks import Blocks
from tulle.mpi._halo import Exchange, Halo

_EXTENDED = Options(extended=True)


class Product:
    """For results of one type, whose rows have one shape. Arrays are on the matrix's device."""

    def __init__(
        self, comm: Any, blocks: Blocks, halo: Halo, dtype: str, row_shape: tuple[int, ...]
    ) -> None:
        self.exchange = Exchange(comm, halo, dtype, row_shape)
        self._local, self._remote = blocks.local._native, blocks.remote._native
        self._border = blocks.border
        self._part = _core.empty((self._remote.rows, *row_shape), dtype, self._local.device)

    def multiply(self, x: _core.NDArray, out: _core.NDArray) -> None:
        """out = A · x. The ghosts travel while the local block is multiplied."""
        self.exchange.send(x)
        self._local.multiply(False, (x, out, 1, 0), USUAL)
        ghosts = self.exchange.receive()
        if self._part.size:
            self._remote.multiply(False, (ghosts, self._part, 1, 0), USUAL)
            self._border.add(out, self._part)

    def multiply_extended(self, x: _core.NDArray, out: _core.NDArray) -> None:
        out.copyfrom(np.zeros(out.shape, out.dtype))
        self.add_extended(1, x, out)

    def add_extended(self, sign: int, x: _core.NDArray, out: _core.NDArray) -> None:
        """out += sign · A · x, as if in twice the precision.

        The remote block goes first. All that rounding loses of it is added back after the local
        block, where it may be most of what is left.
        """
        self.exchange.send(x)
        ghosts = self.exchange.receive()
        lost = self._add_remote(sign, ghosts, out) if self._part.size else None
        self._local.multiply(False, (x, out, sign, 1), _EXTENDED)
        if lost is not None:
            self._border.add(out, lost)

    def _add_remote(self, sign: int, ghosts: _core.NDArray, out: _core.NDArray) -> _core.NDArray:
        part, old = self._part, self._border.take(out)
        self._remote.multiply(False, (ghosts, part, sign, 0), _EXTENDED)
        self._border.add(out, part)
        high = np.array(part.asnumpy())
        self._remote.multiply(False, (ghosts, part, sign, -1), _EXTENDED)
        with np.errstate(all="ignore"):  # The solver reports what is not finite.
            total = old + high
            added = total - old
            lost = (old - (total - added)) + (high - added)  # Knuth's two-sum.
            return arrays.view(lost + part.asnumpy(), "the residual")
