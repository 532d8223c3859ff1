"""Keeps optimisers right when a layer's parameter is replaced, or its pattern changes.

An optimiser's state has one number for each value, in the order of some pattern. That pattern is
noted for each optimiser, so that the state can follow the entries. Before each step of any
optimiser, a state that does not fit is refused: a fused step would write past its end.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.optim import LBFGS, Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from tulle import error
from tulle.torch import _live
from tulle.torch._patterns import Pattern

if TYPE_CHECKING:
    from tulle.torch._layer import SparseLayer

_MAKE_AGAIN = "Make the optimiser again, from the model's present parameters."

layers: weakref.WeakSet[SparseLayer] = weakref.WeakSet()


class _Notes:
    """What is known of one optimiser."""

    def __init__(self, optimiser: Optimizer) -> None:
        self.state = optimiser.state
        self.patterns: weakref.WeakKeyDictionary[SparseLayer, Pattern]
        self.patterns = weakref.WeakKeyDictionary()
        # Parameters that were taken out of it.
        self.given_up: list[weakref.ref[Tensor]] = []
        # New parameters that it lacks, though it has those that they came from.
        self.lacking: list[weakref.ref[Tensor]] = []


_notes: weakref.WeakKeyDictionary[Optimizer, _Notes] = weakref.WeakKeyDictionary()


def _notes_on(optimiser: Optimizer) -> _Notes:
    if optimiser not in _notes:
        _notes[optimiser] = _Notes(optimiser)
    notes = _notes[optimiser]
    if notes.state is not optimiser.state:  # It has loaded a checkpoint.
        notes.state = optimiser.state
        notes.patterns.clear()
    return notes


def existing() -> list[Optimizer]:
    """Without wrappers, which lend out the groups of the optimiser that they hold."""
    return [
        each for each in _live.instances(Optimizer) if {"state", "param_groups"} <= {*vars(each)}
    ]


def held_by(optimiser: Optimizer) -> set[int]:
    """The ids of its parameters."""
    return {id(part) for group in optimiser.param_groups for part in group["params"]}


def _arrays(optimiser: Optimizer, parameter: Tensor) -> dict[str, Tensor]:
    """The parameter's state, less counters and other single numbers."""
    state = optimiser.state.get(parameter, {})
    return {name: x for name, x in state.items() if isinstance(x, Tensor) and x.ndim > 0}


def _restart(optimiser: LBFGS) -> None:
    """Its history is of all parameters in one vector, and means nothing for another vector."""
    optimiser.state.clear()
    optimiser._numel_cache = None


def _carry(
    arrays: dict[str, Tensor], count: int, move: Callable[[Tensor], Tensor]
) -> dict[str, Tensor] | None:
    """Moves the arrays of `count` numbers. None if another has more than one."""
    if any(x.numel() not in (1, count) for x in arrays.values()):
        return None
    return {
        name: move(x).view(*(1,) * (x.ndim - 1), -1)
        for name, x in arrays.items()
        if x.numel() == count
    }


def _adopted(arrays: dict[str, Tensor], pattern: Pattern) -> dict[str, Tensor] | None:
    """What must change in a state that is seen for the first time. None if it cannot fit."""
    shapes = {x.shape for x in arrays.values()}
    if shapes == {pattern.shape}:  # It is from before the layer was swapped.
        return {name: pattern.gathered(x)[None] for name, x in arrays.items()}
    if shapes == {(pattern.nnz,)}:  # It was saved with the compact form's vector of values.
        return {name: x[None] for name, x in arrays.items()}
    is_counters = shapes == {(1,)}
    return {} if is_counters or any(x.numel() == pattern.nnz for x in arrays.values()) else None


def _settle(optimiser: Optimizer, layer: SparseLayer) -> None:
    """Brings the state to the layer's pattern, or raises."""
    patterns, values, pattern = _notes_on(optimiser).patterns, layer.values, layer._pattern
    if (former := patterns.get(layer)) is pattern:
        return
    if type(optimiser).__name__ == "Muon":
        raise error.TypeError(
            f"Muon.step: the values of {layer} are not a matrix that can be orthogonalised. "
            "Give them to another optimiser, such as AdamW."
        )
    arrays = _arrays(optimiser, values)
    moved: dict[str, Tensor] | None = {}
    if isinstance(optimiser, LBFGS):
        if former is not None:
            _restart(optimiser)
    elif former is not None:
        moved = _carry(arrays, former.nnz, lambda x: pattern.carried(x, former))
    elif arrays:
        moved = _adopted(arrays, pattern)
    if moved is None:
        shapes = ", ".join(f"{name} {tuple(x.shape)}" for name, x in arrays.items())
        raise error.ValueError(
            f"{type(optimiser).__name__}.step: the state ({shapes}) does not fit the "
            f"{pattern.nnz:,} entries of {layer}. Load the model's checkpoint that was saved "
            "with this state, or make the optimiser again."
        )
    if moved:
        optimiser.state[values].update(moved)
    patterns[layer] = pattern


def _try_to_settle(optimiser: Optimizer, layer: SparseLayer) -> None:
    """A checkpoint may yet make the state fit. If none does, the step is refused."""
    with contextlib.suppress(error.Error):
        _settle(optimiser, layer)


def note(optimisers: Iterable[Optimizer], pruned: Iterable[SparseLayer]) -> None:
    """For layers that are about to be pruned, since not every optimiser has stepped yet."""
    for optimiser in optimisers:
        held = held_by(optimiser)
        for layer in pruned:
            if id(layer.values) in held:
                _try_to_settle(optimiser, layer)


def follow(layer: SparseLayer) -> None:
    """After a change of pattern. It cannot wait for a step: a checkpoint may come first."""
    for optimiser in list(_notes):
        if layer in _notes_on(optimiser).patterns:
            _try_to_settle(optimiser, layer)


def hand_over(optimisers: Iterable[Optimizer], old: Tensor, layer: nn.Module, new: Tensor) -> None:
    """Puts `new` in the place of `old`, in each optimiser that has that."""
    for optimiser in optimisers:
        if id(old) not in held_by(optimiser):
            continue
        for group in optimiser.param_groups:
            group["params"][:] = [new if part is old else part for part in group["params"]]
        _notes_on(optimiser).given_up.append(weakref.ref(old))
        if isinstance(optimiser, LBFGS):
            _restart(optimiser)
        elif old in optimiser.state:
            optimiser.state[new] = optimiser.state.pop(old)
            if new.shape != old.shape and all(
                x.shape == old.shape for x in _arrays(optimiser, new).values()
            ):
                _try_to_settle(optimiser, layer)


def pass_on(layer: nn.Module, heir: nn.Module) -> None:
    """For a module that has taken over all that a new layer had."""
    if layer in layers:
        layers.remove(layer)
        layers.add(heir)
    for notes in _notes.values():
        if layer in notes.patterns:
            notes.patterns[heir] = notes.patterns.pop(layer)


def warn_off(optimisers: Iterable[Optimizer], old: Iterable[Tensor], new: Iterable[Tensor]) -> None:
    """For parameters that came from others, but cannot simply take their place."""
    for optimiser in optimisers:
        if held_by(optimiser) & {id(part) for part in old}:
            _notes_on(optimiser).lacking += map(weakref.ref, new)


def forget(optimisers: Iterable[Optimizer], parameter: Tensor, places: Tensor) -> None:
    """For weights of a dense parameter that come back. They start from zero, as new entries do."""
    for optimiser in optimisers:
        if isinstance(optimiser, LBFGS) and id(parameter) in held_by(optimiser):
            _restart(optimiser)
        for array in _arrays(optimiser, parameter).values():
            if array.shape == places.shape:
                array.masked_fill_(places.to(array.device), 0)


def _with_gradients(references: list[weakref.ref[Tensor]]) -> set[int]:
    parts = [reference() for reference in references]
    references[:] = [weakref.ref(part) for part in parts if part is not None]
    return {id(part) for part in parts if part is not None and part.grad is not None}


def _check_parameters(optimiser: Optimizer, notes: _Notes) -> None:
    """Refuses the step if a parameter that it is expected to train is in no optimiser at all."""
    for references, cause in (
        (notes.lacking, "was made before sparsify, and lacks the parameters of the new layer"),
        (notes.given_up, "lost a parameter to sparsify that a module outside the model still uses"),
    ):
        if used := _with_gradients(references):
            if used.difference(*map(held_by, existing())):
                raise error.ValueError(
                    f"{type(optimiser).__name__}.step: this optimiser {cause}. {_MAKE_AGAIN}"
                )
            references[:] = [each for each in references if id(each()) not in used]


def _before_step(optimiser: Optimizer, *arguments: Any) -> None:
    if torch.compiler.is_compiling():  # A compiled step checks its shapes itself.
        return
    if optimiser in _notes:
        _check_parameters(optimiser, _notes[optimiser])
    if layers:
        held = held_by(optimiser)
        for layer in list(layers):
            if id(layer.values) in held:
                _settle(optimiser, layer)


register_optimizer_step_pre_hook(_before_step)
