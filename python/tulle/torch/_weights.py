"""Reads the weight of a dense layer, however it was pruned."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from tulle.torch import _kinds, _masks

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class Masked(NamedTuple):
    """A tensor that another tool computes as a parameter times a mask."""

    original: Tensor
    # The module that has the mask, and its name there.
    holder: nn.Module
    name: str

    @property
    def mask(self) -> Tensor:
        return getattr(self.holder, self.name)


def _by_prune(layer: nn.Module, name: str) -> Masked | None:
    if hasattr(layer, f"{name}_orig") and hasattr(layer, f"{name}_mask"):
        return Masked(getattr(layer, f"{name}_orig"), layer, f"{name}_mask")
    return None


def _by_parametrization(layer: nn.Module, name: str) -> Masked | None:
    """Such as that of `torch.ao.pruning`."""
    if not parametrize.is_parametrized(layer, name):
        return None
    steps = layer.parametrizations[name]
    original, mask = getattr(steps, "original", None), getattr(steps[0], "mask", None)
    if len(steps) > 1 or original is None or not isinstance(mask, Tensor):
        return None
    if mask.shape != original.shape or mask.requires_grad or original.is_meta:
        return None
    with torch.no_grad():
        is_product = torch.equal(getattr(layer, name), original * mask)
    return Masked(original, steps[0], "mask") if is_product else None


def masked(layer: nn.Module, name: str) -> Masked | None:
    return _by_prune(layer, name) or _by_parametrization(layer, name)


def source(layer: nn.Module, name: str) -> Tensor | None:
    """The parameter that has the tensor's numbers, each at its place, if there is one."""
    found = masked(layer, name)
    return layer._parameters.get(name) if found is None else found.original


def current(layer: nn.Module, name: str) -> Tensor | None:
    """What the next call would use. A pruned layer's own attribute is as old as the last call."""
    with torch.no_grad():
        pruned = _by_prune(layer, name)
        tensor = getattr(layer, name) if pruned is None else pruned.original * pruned.mask
    return None if tensor is None else tensor.detach()


def is_trained(layer: nn.Module, name: str) -> bool:
    if parametrize.is_parametrized(layer, name):
        return any(part.requires_grad for part in layer.parametrizations[name].parameters())
    pruned = _by_prune(layer, name)
    return bool((getattr(layer, name) if pruned is None else pruned.original).requires_grad)


def copied(layer: nn.Module, name: str) -> nn.Parameter | None:
    tensor = current(layer, name)
    return None if tensor is None else nn.Parameter(tensor.clone(), is_trained(layer, name))


def masked_entries(layer: nn.Module, weight: Tensor) -> Tensor | None:
    """Where a mask says that the layer has entries, if it has one."""
    if (found := masked(layer, _kinds.weight_name(layer))) is not None:
        return found.mask != 0
    held = _masks.mask_on(layer)
    return (
        None if held is None or held.kept is None else held.kept.to(weight.device) | (weight != 0)
    )


def largest(values: Tensor, count: int) -> Tensor:
    """The mask of a vector's `count` largest magnitudes."""
    chosen = values.abs().topk(count, sorted=False).indices
    return torch.zeros_like(values, dtype=torch.bool).index_fill(0, chosen, True)
