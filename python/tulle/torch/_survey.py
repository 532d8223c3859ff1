"""Where a model's layers are, and what else depends on them."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator

from torch import Tensor, nn
from torch.nn.utils import parametrize, prune

from tulle.torch import _kinds, _live, _masks, _optimisers, _readers, _weights
from tulle.torch._attention import Attention
from tulle.torch._layer import SparseLayer, is_layer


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


def _parameters(layer: nn.Module) -> list[Tensor]:
    """Without those of an attention's `out_proj`, which is a layer itself."""
    return [part for name, part in layer.named_parameters() if not name.startswith("out_proj.")]


def _has_hooks(layer: nn.Module) -> bool:
    before = layer._forward_pre_hooks.values()
    return any(not isinstance(hook, prune.BasePruningMethod) for hook in before) or bool(
        layer._forward_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
        or "forward" in vars(layer)
        or any(map(_has_gradient_hooks, _parameters(layer)))
    )


# PyTorch's class of `out_proj` only keeps its quantiser away, and Tulle's attention is as plain.
_PLAIN = (nn.modules.linear.NonDynamicallyQuantizableLinear, Attention)


def _can_call_out_proj(module: nn.Module) -> bool:
    return isinstance(module, Attention) or (
        type(module) is nn.MultiheadAttention and "forward" not in vars(module)
    )


class Survey:
    def __init__(self, model: nn.Module) -> None:
        self._modules = dict(model.named_modules(remove_duplicate=False))
        self.paths: dict[nn.Module, list[str]] = defaultdict(list)
        for path, module in self._modules.items():
            if is_layer(module):
                self.paths[module].append(path)
        read = {kind: _readers.weights_read(kind) for kind in set(map(type, model.modules()))}
        self._read = {module: read[type(module)] for module in model.modules()}
        self._holders: dict[object, list[nn.Module]] = defaultdict(list)
        for module in model.modules():
            for part in module.parameters(recurse=False):
                self._holders[_memory(part)].append(module)

    def _readers_of(self, layer: nn.Module) -> Iterator[type]:
        for path in self.paths[layer]:
            steps = path.split(".")
            for depth in reversed(range(len(steps))):
                module = self._modules[".".join(steps[:depth])]
                if not _can_call_out_proj(module) and steps[-1] in self._read[module]:
                    yield parametrize.type_before_parametrizations(module)

    def other_weights(self) -> dict[str, str]:
        """The parameters with several axes that belong to no layer, each with why it is left."""
        seen = {id(part) for layer in self.paths for part in _parameters(layer)}
        found = {}
        for path, module in self._modules.items():
            if isinstance(module, nn.MultiheadAttention):
                reason = "the keys or values of this attention have another width than its queries"
            else:
                reason = f"{type(module).__name__} has no sparse form"
            for name, part in module.named_parameters(path, recurse=False):
                if not nn.parameter.is_lazy(part) and part.ndim > 1 and id(part) not in seen:
                    found[name] = f"{reason}; it is not pruned"
                    seen.add(id(part))
        return found

    def why_not_prune(self, layer: nn.Module) -> str | None:
        """Why zeros in this layer's weight would not last, or would harm another kind of module."""
        if not all(_is_plain(x) and x.dtype in _weights.FLOATS for x in _parameters(layer)):
            return "its parameters are not plain floating-point numbers"
        if parametrize.is_parametrized(layer, name := _kinds.weight_name(layer)):
            return None
        if (weight := _weights.source(layer, name)) is None:
            return "its weight is computed by a hook"
        for holder in self._holders[_memory(weight)]:
            if name in layer._parameters and not is_layer(holder):
                return (
                    f"its weight is tied to that of a module of the class {type(holder).__name__}"
                )
        return None

    @functools.cached_property
    def _embeddings(self) -> set[object]:
        tables = _live.instances(nn.Embedding, nn.EmbeddingBag)
        return {_memory(part) for table in tables for part in table.parameters()}

    def why_not_prune_in_place(self, layer: nn.Module) -> str | None:
        """The same for a layer that stays dense. An embedding may lie outside the model, which may
        be only the head of a larger one."""
        name = _kinds.weight_name(layer)
        weight = layer._parameters.get(name)
        if weight is not None and _memory(weight) in self._embeddings:
            return "its weight is also an embedding's"
        if _weights.source(layer, name) is None and self.why_not_swap(layer):
            return "its weight is parametrized"
        return None

    def why_not_mask(self, layer: nn.Module) -> str | None:
        if any(part.is_meta for part in _parameters(layer)):
            return "it is on the meta device"
        return self.why_not_prune(layer) or self.why_not_prune_in_place(layer)

    def why_not_swap(self, layer: nn.Module) -> str | None:
        """Why the model might be slower or compute otherwise with another layer in this place."""
        if reader := next(self._readers_of(layer), None):
            return f"{reader.__name__} reads its weight directly"
        kind = parametrize.type_before_parametrizations(layer)
        if kind is not _kinds.kind_of(layer) and kind not in _PLAIN:
            return f"it is of the subclass {kind.__name__}"
        if any(len(self._holders[_memory(part)]) > 1 for part in _parameters(layer)):
            return "its parameters are tied to another module's"
        if _has_hooks(layer):
            return "it has hooks"
        for name in ("bias", "in_proj_bias", "bias_k", "bias_v"):
            if _weights.masked(layer, name) or parametrize.is_parametrized(layer, name):
                return "its bias is pruned or parametrized"
        return None

    def swap(self, layer: nn.Module, replacement: nn.Module) -> None:
        if isinstance(layer, nn.MultiheadAttention):
            _become(layer, replacement)
            return
        for path in filter(None, self.paths[layer]):
            parent_path, _, name = path.rpartition(".")
            setattr(parent := self._modules[parent_path], name, replacement)
            if type(parent) is nn.MultiheadAttention and isinstance(replacement, SparseLayer):
                parent.__class__ = Attention


def _become(layer: nn.Module, replacement: nn.Module) -> None:
    """An attention holds another layer, so it changes in place, as any container does."""
    vars(layer).clear()
    vars(layer).update(vars(replacement))
    object.__setattr__(layer, "__class__", type(replacement))
    _optimisers.pass_on(replacement, layer)
