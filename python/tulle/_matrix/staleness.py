"""Notices that a matrix can no longer have the values of the trained tensor behind it."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from tulle import _arrays as arrays
from tulle import _core, error
from tulle._dispatch import above
from tulle._dispatch.detect import is_compiling, is_recording

# A longer way from a parameter has a step that saves a tensor, and so raises in PyTorch.
_MOST_STEPS = 8
# A leaf is read only if it has at most so many elements for each one that was computed from it.
_MOST_READ = 4

# By their id, the parameters that matrices hold, and those of them that a module has since dropped.
_held: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_replaced: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class _Swap:
    """The parameters in whose place a running `functional_call` has put other tensors."""

    def __init__(self, displaced: list[Any]) -> None:
        self.displaced = displaced


_swaps: list[_Swap] = []


def trained_owner(tensor: Any) -> Any:
    """The parameter, or the leaf that requires a gradient, whose memory `tensor` views; or None."""
    owner = tensor if tensor._base is None else tensor._base
    is_parameter = isinstance(owner, sys.modules["torch"].nn.Parameter)
    return owner if is_parameter or (owner.is_leaf and tensor.requires_grad) else None


def _note_replacement(module: Any, name: str, new: Any) -> None:
    old = module._parameters.get(name)
    if id(old) in _held:
        _replaced[id(old)] = old
    _replaced.pop(id(new), None)


def _displaces(new: Any, old: Any) -> bool:
    if new is old:
        return False
    if is_compiling():
        return True
    if id(old) not in _held:
        return False
    if not is_recording():
        return True
    return new is not above.recording().stand_in(old)


def _noting_displacement(call: Callable[..., Any]) -> Callable[..., Any]:
    """`functional_call` swaps parameters without running any hook."""

    @functools.wraps(call)
    def noting(module: Any, parameters_and_buffers: Any, *rest: Any, **options: Any) -> Any:
        own = module.named_parameters(remove_duplicate=False)
        swap = _Swap([x for name, x in own if _displaces(parameters_and_buffers.get(name, x), x)])
        _swaps.append(swap)
        try:
            return call(module, parameters_and_buffers, *rest, **options)
        finally:
            _swaps.remove(swap)

    return noting


@functools.cache
def _watch_modules() -> None:
    nn = sys.modules["torch"].nn
    nn.modules.module.register_module_parameter_registration_hook(_note_replacement)
    nn.utils.stateless._functional_call = _noting_displacement(nn.utils.stateless._functional_call)


def check_in_place(tensor: Any) -> None:
    if _swaps and any(x is tensor or x is tensor._base for s in _swaps for x in s.displaced):
        raise error.ValueError(
            "functional_call has put another tensor in place of the parameter behind this "
            "SparseMatrix, which would not see it. Make the matrix inside forward."
        )


def hold(tensor: Any) -> None:
    """From now on, `check_held` notices if a module puts another parameter in this one's place."""
    if (owner := trained_owner(tensor)) is not None:
        _watch_modules()
        _held[id(owner)] = owner
        _replaced.pop(id(owner), None)


def check_held(tensor: Any) -> None:
    owner = tensor if tensor._base is None else tensor._base
    has_moved = owner is not tensor and (
        owner.untyped_storage().data_ptr() != tensor.untyped_storage().data_ptr()
    )
    if has_moved or id(owner) in _replaced:
        raise error.ValueError(
            "the parameter behind this SparseMatrix has been replaced since, as by a module's to() "
            "or load_state_dict(assign=True). Make the matrix again, best inside forward."
        )


def _contents(tensor: Any) -> bytes:
    return _core.fingerprint(arrays.shared(tensor.detach(), "a parameter"))


class Origin(NamedTuple):
    """A trained tensor, as it was when a matrix was computed from it."""

    tensor: Any
    # Its contents, or else its version, which fused optimisers and `.data` leave as it is.
    stamp: bytes | int

    def check(self) -> None:
        check_held(self.tensor)
        now = self.tensor._version if isinstance(self.stamp, int) else _contents(self.tensor)
        if now != self.stamp:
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
    most = _MOST_READ * tensor.numel()
    return tuple(
        Origin(x, _contents(x) if x.numel() <= most and _is_readable(x) else x._version)
        for x in leaves
    )


def _is_readable(leaf: Any) -> bool:
    is_plain = type(leaf) in (sys.modules["torch"].Tensor, sys.modules["torch"].nn.Parameter)
    return is_plain and leaf.is_floating_point() and not arrays.is_torch_sparse(leaf)


def read(tensor: Any) -> tuple[Origin, ...]:
    """What a result of Tulle's that has read `tensor` depends on."""
    if (owner := trained_owner(tensor)) is None:
        return behind(tensor)
    hold(owner)
    return (Origin(tensor, _contents(tensor)),)
