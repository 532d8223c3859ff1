"""Where a model's linear layers are, and what else depends on them."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator

from torch import Tensor, nn
from torch.nn.utils import parametrize, prune

from tulle.torch import _live, _masks, _readers, _weights
from tulle.torch._linear import SparseLinear


def _is_plain(tensor: Tensor) -> bool:
    """False of a subclass, such as a lazy, quantised or sharded weight."""
    return type(tensor) in (Tensor, nn.Parameter) and not tensor.is_sparse and tensor.numel() > 0


def _memory(tensor: Tensor) -> object:
    """Equal for tied tensors, even if they are different objects."""
    has_address = _is_plain(tensor) and not tensor.is_meta
    return (tensor.device, tensor.data_ptr()) if has_address else id(tensor)


def _has_gradient_hooks(parameter: Tensor) -> bool:
    hooks = (parameter._backward_hooks or {}).values()
    return bool(parameter._post_accumulate_grad_hooks) or not all(map(_masks.is_own_hook, hooks))


def _has_hooks(layer: nn.Module) -> bool:
    before = layer._forward_pre_hooks.values()
    return any(not isinstance(hook, prune.BasePruningMethod) for hook in before) or bool(
        layer._forward_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
        or "forward" in vars(layer)
        or any(map(_has_gradient_hooks, layer.parameters()))
    )


class Survey:
    def __init__(self, model: nn.Module) -> None:
        self._modules = dict(model.named_modules(remove_duplicate=False))
        self.paths: dict[nn.Module, list[str]] = defaultdict(list)
        for path, module in self._modules.items():
            if isinstance(module, (nn.Linear, SparseLinear)):
                self.paths[module].append(path)
        self._read = {kind: _readers.weights_read(kind) for kind in set(map(type, model.modules()))}
        self._holders: dict[object, list[nn.Module]] = defaultdict(list)
        for module in model.modules():
            for part in module.parameters(recurse=False):
                self._holders[_memory(part)].append(module)

    def _readers_of(self, layer: nn.Linear) -> Iterator[type]:
        for path in self.paths[layer]:
            steps = path.split(".")
            for depth in reversed(range(len(steps))):
                kind = type(self._modules[".".join(steps[:depth])])
                if steps[-1] in self._read[kind]:
                    yield kind

    def why_not_prune(self, layer: nn.Linear) -> str | None:
        """Why zeros in this layer's weight would not last, or would harm another kind of module."""
        if not all(
            _is_plain(part) and part.dtype in _weights.FLOATS for part in layer.parameters()
        ):
            return "its parameters are not plain floating-point numbers"
        if parametrize.is_parametrized(layer, "weight"):
            return None
        is_pruned = _weights.mask_of(layer, "weight") is not None
        if (weight := layer._parameters.get("weight_orig" if is_pruned else "weight")) is None:
            return "its weight is computed by a hook"
        for holder in self._holders[_memory(weight)]:
            if not is_pruned and not isinstance(holder, nn.Linear):
                return (
                    f"its weight is tied to that of a module of the class {type(holder).__name__}"
                )
        return None

    @functools.cached_property
    def _embeddings(self) -> set[object]:
        tables = _live.instances(nn.Embedding, nn.EmbeddingBag)
        return {_memory(part) for table in tables for part in table.parameters()}

    def is_tied_to_an_embedding(self, layer: nn.Linear) -> bool:
        """Also to one outside the model, which may be only the head of a larger one."""
        weight = layer._parameters.get("weight")
        return weight is not None and _memory(weight) in self._embeddings

    def why_not_swap(self, layer: nn.Linear) -> str | None:
        """Why the model might be slower or compute otherwise with another layer in this place."""
        if reader := next(self._readers_of(layer), None):
            return f"{reader.__name__} reads its weight directly"
        if (kind := parametrize.type_before_parametrizations(layer)) is not nn.Linear:
            return f"it is of the subclass {kind.__name__}"
        if any(len(self._holders[_memory(part)]) > 1 for part in layer.parameters()):
            return "its parameters are tied to another module's"
        if _has_hooks(layer):
            return "it has hooks"
        if _weights.mask_of(layer, "bias") is not None or parametrize.is_parametrized(
            layer, "bias"
        ):
            return "its bias is pruned or parametrized"
        return None

    def swap(self, layer: nn.Linear, replacement: nn.Module) -> None:
        for path in filter(None, self.paths[layer]):
            parent, _, name = path.rpartition(".")
            setattr(self._modules[parent], name, replacement)
