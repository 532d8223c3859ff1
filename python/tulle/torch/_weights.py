"""Reads the weight of an `nn.Linear`, however it was pruned."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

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


def entries(layer: nn.Linear, weight: Tensor, sparsity: float | None = None) -> Tensor:
    """Where entries are stored: as the mask says, or else the nonzeros, less the smallest."""
    mask = mask_of(layer, "weight")
    kept = (weight if mask is None else mask) != 0
    dropped = round((sparsity or 0) * weight.numel())
    if dropped <= weight.numel() - int(kept.sum()):
        return kept
    magnitudes = weight.abs().masked_fill(~kept, -1).flatten()
    largest = magnitudes.topk(weight.numel() - dropped, sorted=False).indices
    return kept.new_zeros(weight.numel()).index_fill(0, largest, True).view(weight.shape)
