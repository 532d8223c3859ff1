"""Keeps `DistributedDataParallel` right. It shares parameters and buffers, but no patterns."""

from __future__ import annotations

import weakref
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.modules.module import register_module_module_registration_hook
from torch.nn.parallel import DistributedDataParallel

from tulle import error
from tulle.torch import _kinds, _live, _masks
from tulle.torch._layer import SparseLayer, is_layer
from tulle.torch._patterns import Pattern

_watched: weakref.WeakSet[DistributedDataParallel] = weakref.WeakSet()


def _from_first_rank(pattern: Pattern, group: Any, device: torch.device) -> Pattern:
    def shared(tensor: Tensor) -> Tensor:
        distributed.broadcast(tensor, distributed.get_global_rank(group, 0), group)
        return tensor

    count = int(shared(torch.tensor(pattern.nnz, device=device)))
    is_first = distributed.get_rank(group) == 0
    room = torch.empty(count, dtype=torch.int64, device=device)
    return Pattern.at(shared(pattern.positions(device) if is_first else room), pattern.shape)


def first_rank_mask(kept: Tensor, layer: nn.Module, wrapper: DistributedDataParallel) -> Tensor:
    device = next(layer.parameters()).device
    return _from_first_rank(Pattern.of(kept), wrapper.process_group, device).mask(device)


def _on_wrapping(wrapper: nn.Module, name: str, model: nn.Module) -> None:
    """Runs as the wrapper is made, before it gives each rank the first one's parameters."""
    if not isinstance(wrapper, DistributedDataParallel) or name != "module":
        return
    for path, layer in model.named_modules():
        if _kinds.weight_path(path, layer) in wrapper.parameters_to_ignore:
            continue
        if isinstance(layer, SparseLayer):
            group, device = wrapper.process_group, layer.values.device
            layer._take_pattern(_from_first_rank(layer._pattern, group, device))
        elif (mask := _masks.mask_on(layer)) is not None and mask.kept is not None:
            mask.keep(first_rank_mask(mask.kept, layer, wrapper))
    if any(isinstance(layer, SparseLayer) for layer in model.modules()):
        _watch(wrapper, model)


class _Check:
    """Refuses a call once the wrapper's buckets no longer fit the model's layers."""

    def __init__(self, model: nn.Module) -> None:
        self._places = [
            (parent, name, layer, getattr(layer, "nnz", None))
            for parent in model.modules()
            for name, layer in parent.named_children()
            if is_layer(layer)
        ]
        self._model, self._nnz = model, getattr(model, "nnz", None)

    def __call__(self, *arguments: Any) -> None:
        if torch.is_grad_enabled() and (
            getattr(self._model, "nnz", None) != self._nnz
            or any(
                parent._modules[name] is not layer or getattr(layer, "nnz", None) != nnz
                for parent, name, layer, nnz in self._places
            )
        ):
            raise error.ValueError(
                "DistributedDataParallel: a layer was swapped, or its number of entries changed, "
                "after the model was wrapped. Wrap the model again."
            )


def _watch(wrapper: DistributedDataParallel, model: nn.Module) -> None:
    if wrapper not in _watched:
        _watched.add(wrapper)
        wrapper.register_forward_pre_hook(_Check(model))


def watch_wrappers_of(layers: set[nn.Module]) -> dict[nn.Module, DistributedDataParallel]:
    """For layers that `sparsify` is about to change. Gives the wrapper of each that has one."""
    wrappers = {}
    if distributed.is_available() and distributed.is_initialized():
        for wrapper in _live.instances(DistributedDataParallel):
            if wrapped := layers.intersection(wrapper.modules()):
                _watch(wrapper, wrapper.module)
                wrappers.update(dict.fromkeys(wrapped, wrapper))
    return wrappers


register_module_module_registration_hook(_on_wrapping)
