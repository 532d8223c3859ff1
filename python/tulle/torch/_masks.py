"""Keeps a layer that stays dense pruned, without changing its `state_dict`."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook

from tulle.torch import _kinds, _optimisers, _patterns, _state

_ATTRIBUTE = "_tulle_mask"

_masks: weakref.WeakSet[Mask] = weakref.WeakSet()


class Mask:
    """Zeroes the gradient of the pruned weights, and those weights after an optimiser's step.

    The second is for momentum from before the pruning. The mask is no buffer, for an average to
    blend, and needs no call of the layer, whose weight a parent may read instead.
    """

    # The weight's name. Some pickles lack it.
    _name = "weight"
    # It gets each gradient before that is masked.
    _on_gradient: Callable[[Tensor], None] | None = None

    def __init__(self, layer: nn.Module) -> None:
        # None until a layer on the meta device is loaded.
        self.kept: Tensor | None = None
        self._parameters, self._name = layer._parameters, _kinds.weight_name(layer)
        self._hooked: weakref.ref[Tensor] | None = None
        self._version: int | None = None
        _masks.add(self)

    @property
    def weight(self) -> Tensor | None:
        """It is gone if the layer was later wrapped, as by `torch.nn.utils.prune`."""
        return self._parameters.get(self._name)

    def keep(self, kept: Tensor) -> None:
        with torch.inference_mode(False):
            self.kept = kept.clone()
        self.apply()

    def _pruned(self, like: Tensor) -> Tensor:
        assert self.kept is not None
        self.kept = self.kept if like.is_meta else self.kept.to(like.device)
        return ~self.kept.to(like.device)

    def apply(self) -> None:
        if (weight := self.weight) is not None and self.kept is not None:
            self._hook(weight)
            for tensor in (weight, weight.grad):
                if tensor is not None:
                    tensor.data.masked_fill_(self._pruned(tensor), 0)
            self._version = None if weight.is_inference() else weight._version

    def _masked(self, gradient: Tensor) -> Tensor:
        """A loader may have copied in a weight that is pruned at other places. That mask holds."""
        if (weight := self.weight) is not None and weight._version != self._version:
            self._version, zeros, pruned = weight._version, weight == 0, self._pruned(weight)
            if (pruned & ~zeros).any() and (zeros & ~pruned).any():
                self.kept = _patterns.entries(weight.detach())
        if self._on_gradient is not None:
            self._on_gradient(gradient)
        return gradient.masked_fill(self._pruned(gradient), 0)

    def _hook(self, weight: Tensor) -> None:
        """A copy of the layer has another parameter, which has no hooks."""
        if weight.is_inference() or (self._hooked is not None and self._hooked() is weight):
            return
        mask = weakref.ref(self)

        @torch.utils.hooks.unserializable_hook  # type: ignore[untyped-decorator]
        def masked(gradient: Tensor) -> Tensor:
            found = mask()
            return gradient if found is None else found._masked(gradient)

        is_trained = weight.requires_grad  # A frozen weight may be trained later.
        weight.requires_grad_(True).register_hook(masked)
        weight.requires_grad_(is_trained)
        self._hooked = weakref.ref(weight)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_hooked": None, "_on_gradient": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _masks.add(self)
        if (weight := self.weight) is not None and self.kept is not None:
            self._hook(weight)


def mask_on(layer: nn.Module) -> Mask | None:
    mask: Mask | None = vars(layer).get(_ATTRIBUTE)
    return mask


def is_own_hook(hook: object) -> bool:
    return getattr(hook, "__module__", None) == __name__


def attach(layer: nn.Module) -> Mask:
    if (mask := mask_on(layer)) is None:
        mask = vars(layer)[_ATTRIBUTE] = Mask(layer)
        layer.register_state_dict_pre_hook(_before_saving)
        layer.register_load_state_dict_pre_hook(_before_loading)
        layer.register_load_state_dict_post_hook(_after_loading)
    return mask


def _before_saving(layer: nn.Module, *arguments: Any) -> None:
    mask = attach(layer)
    weight: Tensor = mask.weight
    if mask.kept is not None and type(weight) is nn.Parameter:
        weight.data.masked_fill_(~mask._pruned(weight) & (weight == 0), -0.0)


def _before_loading(layer: nn.Module, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
    """The layer may have been sparse in the model that was saved."""
    names = [name for name in _state.COMPACT if prefix + name in state_dict]
    if "indices" in names and (weight := attach(layer).weight) is not None:
        state = {name: state_dict.pop(prefix + name) for name in names}
        shape, key = tuple(weight.shape), prefix + _kinds.weight_name(layer)
        pattern, values = _state.read_compact(state, shape, f"load_state_dict: {prefix}")
        state_dict[key] = pattern.dense(_patterns.signed(values))


def _after_loading(layer: nn.Module, keys: Any) -> None:
    mask = attach(layer)
    if (weight := mask.weight) is not None and not weight.is_meta:
        mask.keep(_patterns.entries(weight.detach(), mask.kept))


def _after_step(optimiser: Optimizer, *arguments: Any) -> None:
    if torch.compiler.is_compiling() or not _masks:
        return
    held = _optimisers.held_by(optimiser)
    for mask in list(_masks):
        if id(mask.weight) in held:
            mask.apply()


register_optimizer_step_post_hook(_after_step)
