"""Softmax and its logarithm."""

from __future__ import annotations

from collections.abc import Sequence

from tulle import _core, _expect
from tulle.tensor import Tensor, _tensor


def _softmax(user: str, x: Tensor, axis: object, is_log: bool) -> Tensor:
    axes = [_expect.integer(*item) for item in _expect.each(axis, f"{user}: axis")]
    return Tensor(_core.softmax(_tensor(x, f"{user}: x"), axes, is_log))


def softmax(x: Tensor, axis: int | Sequence[int] = -1) -> Tensor:
    """exp(x), divided by its sum over an axis or several. The maximum is subtracted first."""
    return _softmax("softmax", x, axis, is_log=False)


def log_softmax(x: Tensor, axis: int | Sequence[int] = -1) -> Tensor:
    """The logarithm of `softmax`."""
    return _softmax("log_softmax", x, axis, is_log=True)
