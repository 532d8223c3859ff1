"""The kinds of dense layer that have a sparse form."""

from __future__ import annotations

from torch import nn

_OF_PYTORCH = (nn.Linear, nn.Conv2d, nn.MultiheadAttention)


def is_conv1d(kind: type) -> bool:
    """GPT-2's linear layer is known by its name, so that Transformers need not be imported."""
    return kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.")


def kind_of(module: nn.Module) -> type | None:
    """The base class that makes it such a layer, if it is one."""
    if isinstance(module, nn.MultiheadAttention) and not module._qkv_same_embed_dim:
        return None  # It has three weights.
    bases = type(module).__mro__
    return next((base for base in bases if base in _OF_PYTORCH or is_conv1d(base)), None)


def weight_name(layer: nn.Module) -> str:
    """Of a dense layer or a sparse one."""
    return "in_proj_weight" if isinstance(layer, nn.MultiheadAttention) else "weight"


def bias_name(layer: nn.Module) -> str:
    return "in_proj_bias" if isinstance(layer, nn.MultiheadAttention) else "bias"


def weight_path(path: str, layer: nn.Module) -> str:
    """The weight's name in a model that has the layer at `path`."""
    return f"{path}.{weight_name(layer)}".lstrip(".")
