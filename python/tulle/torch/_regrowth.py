"""What a method that moves entries needs to know: where they are, and where they would help."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor, nn
from torch.nn.utils import parametrize

from tulle import _expect, error
from tulle.torch import _kinds, _masks, _weights
from tulle.torch._layer import SparseLayer, is_layer


def _pruned_layers(model: nn.Module) -> dict[str, nn.Module]:
    """By the name of the weight."""
    return {
        _kinds.weight_path(path, layer): layer
        for path, layer in model.named_modules()
        if is_layer(layer) and _is_pruned(layer)
    }


def _is_pruned(layer: nn.Module) -> bool:
    if isinstance(layer, SparseLayer) or _weights.masked(layer, _kinds.weight_name(layer)):
        return True
    held = _masks.mask_on(layer)
    return held is not None and held.kept is not None and held.weight is not None


def _mask(layer: nn.Module) -> Tensor:
    if isinstance(layer, SparseLayer):
        return layer._pattern.mask(layer.values.device)
    return _weights.masked_entries(layer, _weights.current(layer, _kinds.weight_name(layer)))


def masks(model: nn.Module) -> dict[str, Tensor]:
    """For the weight of each pruned layer, sparse or not, a new tensor that is true at its entries.

    `sparsify` takes such a dictionary.
    """
    _expect.instance(model, nn.Module, "masks: model", "an nn.Module")
    return {name: _mask(layer) for name, layer in _pruned_layers(model).items()}


def _add(gradients: dict[str, Tensor], name: str, gradient: Tensor | None) -> None:
    if gradient is not None:
        gradient = gradient.detach()
        gradients[name] = gradients[name] + gradient if name in gradients else gradient.clone()


def _watch(layer: nn.Module, add: Callable[[Tensor], None], stack: contextlib.ExitStack) -> None:
    """Until `stack` is closed, `add` gets the gradients of the whole weight."""
    name = _kinds.weight_name(layer)

    def hook(weight: Tensor) -> None:
        if weight.requires_grad:
            weight.register_hook(add)

    if not isinstance(layer, SparseLayer) and _weights.masked(layer, name):
        # The other tool computes the weight anew for each call.
        if parametrize.is_parametrized(layer, name):
            steps = layer.parametrizations[name]
            stack.enter_context(steps.register_forward_hook(lambda *call: hook(call[-1])))
        else:
            before = layer.register_forward_pre_hook(lambda *_: hook(getattr(layer, name)))
            stack.enter_context(before)
        return
    owner: Any = layer if isinstance(layer, SparseLayer) else _masks.mask_on(layer)
    if owner._on_gradient is not None:
        raise error.ValueError("dense_gradients: an enclosing one already covers this model")
    owner._on_gradient = add
    stack.callback(delattr, owner, "_on_gradient")


@contextlib.contextmanager
def dense_gradients(model: nn.Module) -> Iterator[dict[str, Tensor]]:
    """Gives a dictionary, in which the gradient of each pruned weight adds up, under its name.

    They include the places that have no entry. Run both the forward and the backward pass inside
    the block. Sparse layers compute densely there, and parameters get their gradients as usual.
    """
    _expect.instance(model, nn.Module, "dense_gradients: model", "an nn.Module")
    gradients: dict[str, Tensor] = {}
    with contextlib.ExitStack() as stack:
        for name, layer in _pruned_layers(model).items():
            _watch(layer, functools.partial(_add, gradients, name), stack)
        yield gradients
