"""Reads the weight of an `nn.Linear`, however it was pruned."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from tulle.torch import _masks

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def mask_of(layer: nn.Linear, name: str) -> Tensor | None:
    """That of `torch.nn.utils.prune`."""
    return getattr(layer, f"{name}_mask", None) if hasattr(layer, f"{name}_orig") else None


def current(layer: nn.Linear, name: str) -> Tensor | None:
    """What the next call would use. A pruned layer's own attribute is as old as the last call."""
    with torch.no_grad():
        mask = mask_of(layer, name)
        tensor = getattr(layer, name) if mask is None else getattr(layer, f"{name}_orig") * mask
    return None if tensor is None else tensor.detach()


def is_trained(layer: nn.Linear, name: str) -> bool:
    if parametrize.is_parametrized(layer, name):
        return any(part.requires_grad for part in layer.parametrizations[name].parameters())
    return bool(
        getattr(layer, name if mask_of(layer, name) is None else f"{name}_orig").requires_grad
    )


def masked_entries(layer: nn.Linear, weight: Tensor) -> Tensor | None:
    """Where a mask says that the layer has entries, if it has one."""
    if (mask := mask_of(layer, "weight")) is not None:
        return mask != 0
    held = _masks.mask_on(layer)
    return (
        None if held is None or held.kept is None else held.kept.to(weight.device) | (weight != 0)
    )


def largest(values: Tensor, count: int) -> Tensor:
    """The mask of a vector's `count` largest magnitudes."""
    chosen = values.abs().topk(count, sorted=False).indices
    return torch.zeros_like(values, dtype=torch.bool).index_fill(0, chosen, True)
