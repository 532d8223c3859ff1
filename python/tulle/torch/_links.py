"""Keeps the memory of a view in step with the part of a layer that it stands for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor

from tulle import error
from tulle.torch._patterns import signed

if TYPE_CHECKING:
    from tulle.torch._layer import SparseLayer


class Link:
    # The name of the layer's class, for messages.
    owner: str

    def refresh(self) -> None:
        """Runs before each use."""

    def commit(self, is_copy: bool) -> None:
        """Runs after each write. `is_copy` says that it was a `copy_`."""
        raise NotImplementedError


class ReadOnly(Link):
    def __init__(self, copy: Tensor, original: Tensor, owner: str) -> None:
        self._copy, self._original, self.owner = copy.data, original, owner

    def commit(self, is_copy: bool) -> None:
        self._copy.copy_(self._original)
        raise fixed_pattern(self.owner)


def fixed_pattern(owner: str) -> error.ValueError:
    return error.ValueError(
        f"{owner}: indices and indptr cannot be written. "
        "Give the layer another pattern with load_state_dict or sparsify."
    )


class Scattered(Link):
    """A dense tensor with a number for each entry of a layer."""

    def __init__(self, dense: Tensor, layer: SparseLayer) -> None:
        self.layer, self._dense, self.owner = layer, dense.data, type(layer).__name__
        self._pattern = layer._pattern
        self._positions = self._pattern.positions(dense.device)

    def _source(self) -> Tensor | None:
        """As with a dense layer, `to` leaves behind the tensors that were taken before it."""
        values, dense = self.layer.values.detach(), self._dense
        return values if (values.dtype, values.device) == (dense.dtype, dense.device) else None

    def refresh(self) -> None:
        if (source := self._source()) is None:
            return
        if self._pattern is not self.layer._pattern:
            self._pattern = self.layer._pattern
            self._positions = self._pattern.positions(source.device)
            self._dense.zero_()
        self._dense.view(-1).scatter_(0, self._positions, signed(source.flatten()))

    def commit(self, is_copy: bool) -> None:
        if (source := self._source()) is None:
            return
        written = self._dense.take(self._positions)
        outside = int(self._dense.count_nonzero() - written.count_nonzero())
        try:
            self._store(source, written, outside, is_copy)
        finally:
            self._dense.zero_()
            self.refresh()

    def _store(self, source: Tensor, written: Tensor, outside: int, is_copy: bool) -> None:
        if outside:
            raise error.ValueError(
                f"{self.owner}: this write gives a value to {outside:,} pruned weights, so it was "
                "not made. Write to layer.values to change the entries alone, or use "
                "load_state_dict to take another pattern."
            )
        source.copy_(written.view(source.shape))


class Gradient(Scattered):
    def __init__(self, dense: Tensor, layer: SparseLayer) -> None:
        super().__init__(dense, layer)
        self._gradient = layer.values.grad

    def _source(self) -> Tensor | None:
        return self._gradient.detach() if self._pattern is self.layer._pattern else None


class State(Scattered):
    """Averages and some loaders write to a `state_dict`. That may bring another pattern."""

    def _store(self, source: Tensor, written: Tensor, outside: int, is_copy: bool) -> None:
        if outside or (is_copy and not written.all()):
            self.layer._take_pattern(self._pattern.after_loading(self._dense))
            source, written = self.layer.values.detach(), self.layer._pattern.gathered(self._dense)
        source.copy_(written.view(source.shape))
