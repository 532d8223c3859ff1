"""Notices that a matrix was computed from a trained tensor which has changed since."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from tulle import _core, error
from tulle import _matrix_arrays as arrays

# A longer way from a parameter has a step that saves a tensor, and so raises in PyTorch.
_MOST_STEPS = 8


def trained_owner(tensor: Any) -> Any:
    """The parameter, or the leaf that requires a gradient, whose memory `tensor` views; or None."""
    owner = tensor if tensor._base is None else tensor._base
    is_parameter = isinstance(owner, sys.modules["torch"].nn.Parameter)
    return owner if is_parameter or (owner.is_leaf and tensor.requires_grad) else None


def _contents(tensor: Any) -> bytes:
    return _core.fingerprint(arrays.view(tensor.detach(), "a parameter"))


class Origin(NamedTuple):
    """A trained tensor, as it was when a matrix was computed from it."""

    tensor: Any
    version: int | None
    # A write through `.data` leaves the version as it is. None if PyTorch did the computing.
    contents: bytes | None

    def check(self) -> None:
        if self.contents is not None:
            is_stale = _contents(self.tensor) != self.contents
        else:
            is_stale = self.tensor._version != self.version and arrays.records_gradients()
        if is_stale:
            raise error.ValueError(
                "this SparseMatrix was computed from a trained tensor that has changed since. "
                "Compute it again after each step, or use matrix.detach() for the old values."
            )


def behind(tensor: Any) -> tuple[Origin, ...]:
    """The leaves from which PyTorch has computed `tensor` in a few steps."""
    if tensor.grad_fn is None or trained_owner(tensor) is not None:
        return ()
    steps = [tensor.grad_fn]
    for step in steps:
        steps += [x for x, _ in step.next_functions if x is not None][: _MOST_STEPS - len(steps)]
    leaves = [step.variable for step in steps if hasattr(step, "variable")]
    return tuple(Origin(leaf, leaf._version, None) for leaf in leaves)


def read(tensor: Any) -> tuple[Origin, ...]:
    """What a result of Tulle's that has read `tensor` depends on."""
    if trained_owner(tensor) is None:
        return behind(tensor)
    return (Origin(tensor, None, _contents(tensor)),)
