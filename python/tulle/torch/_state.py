"""Reads and writes a layer's weight in a `state_dict`, in the dense and in the compact form."""

from __future__ import annotations

import contextvars
from collections.abc import Mapping, MutableMapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tulle import _expect, error
from tulle._files.from_any import sparse
from tulle.torch import _patterns
from tulle.torch._patterns import Pattern

_VERSION = 1

# These make sense only together, and with the values. The values may also be loaded alone.
_PATTERN = ("format_version", "weight_shape", "indices", "indptr")
COMPACT = (*_PATTERN, "values")

is_compact = contextvars.ContextVar("is_compact", default=False)


def compact_state_dict(model: nn.Module) -> dict[str, Any]:
    """The model's `state_dict`, with only the entries of each sparse layer.

    It loads into a model that has gone through `sparsify`, and not into the original architecture.
    """
    _expect.instance(model, nn.Module, "compact_state_dict: model", "an nn.Module")
    token = is_compact.set(True)
    try:
        return model.state_dict()  # type: ignore[no-any-return]
    finally:
        is_compact.reset(token)


def compact(pattern: Pattern, values: Tensor) -> dict[str, Tensor]:
    return {
        "values": values.detach().flatten(),
        "indices": pattern.indices.clone(),
        "indptr": pattern.indptr.clone(),
        "weight_shape": torch.tensor(pattern.shape, device="cpu"),
        "format_version": torch.tensor(_VERSION, device="cpu"),
    }


def _tensor(value: object, where: str) -> Tensor:
    tensor = _expect.instance(value, Tensor, where, "a tensor")
    if tensor.is_meta or tensor.layout != torch.strided:
        raise error.ValueError(f"{where} must be a dense tensor that has data")
    return tensor.detach()


def numbers(value: object, shape: tuple[int, ...], where: str) -> Tensor:
    tensor = _tensor(value, where)
    if not tensor.is_floating_point():
        raise error.TypeError(f"{where} must hold floating-point numbers, but has {tensor.dtype}")
    if tensor.shape != shape:
        raise error.ValueError(f"{where} must have shape {shape}, but has {tuple(tensor.shape)}")
    return tensor


def _values(value: object, entries: int, where: str) -> Tensor:
    """A vector, or the one row that the parameter has."""
    tensor = _tensor(value, where)
    return numbers(tensor[0] if tensor.shape == (1, entries) else tensor, (entries,), where)


def read_compact(
    state: Mapping[str, Any], shape: tuple[int, ...], where: str
) -> tuple[Pattern, Tensor]:
    """Sorts the entries, and adds duplicates. A message has `where` before the name of a key."""
    for name, expected in (("format_version", _VERSION), ("weight_shape", list(shape))):
        if name in state and (found := _tensor(state[name], where + name).tolist()) != expected:
            raise error.ValueError(f"{where}{name} must be {expected}, but is {found}")
    if missing := [name for name in COMPACT if name not in state]:
        raise error.ValueError(f"{where}weight, in the compact form, lacks {', '.join(missing)}")
    indices, indptr = (_tensor(state[name], where + name).cpu() for name in ("indices", "indptr"))
    matrix = _patterns.checked(
        indices, indptr, _patterns.as_matrix(shape), f"{where}indices and indptr"
    )
    values = _values(state["values"], len(indices), where + "values")
    if not np.array_equal(matrix.indices, indices.numpy()):
        added = sparse((values.cpu().double(), indices, indptr), shape=matrix.shape)
        values = torch.tensor(added.data, dtype=values.dtype, device=values.device)
    arrays = (torch.tensor(array, device="cpu") for array in (matrix.indices, matrix.indptr))
    return Pattern(next(arrays), next(arrays), shape), values


def take_weight(
    state_dict: MutableMapping[str, Any], prefix: str, weight_name: str, present: Pattern
) -> tuple[Pattern, Tensor] | None:
    """Removes the weight from `state_dict`, if it is there in any form, and checks it."""
    where = f"load_state_dict: {prefix}"
    state = {
        name: state_dict.pop(prefix + name)
        for name in (*COMPACT, weight_name)
        if prefix + name in state_dict
    }
    if not state:
        return None
    if weight_name in state and len(state) > 1:
        raise error.ValueError(
            f"{where}{weight_name} is there in both the dense and the compact form. "
            "Remove one of them."
        )
    if any(name in state for name in _PATTERN):
        return read_compact(state, present.shape, where)
    ((name, value),) = state.items()
    tensor = _tensor(value, where + name)
    # The parameter alone has this name too, in what `named_parameters` gives.
    if name == "values" or present.shape != tensor.shape == (1, present.nnz):
        return present, _values(tensor, present.nnz, where + name)
    pattern = present.after_loading(numbers(tensor, present.shape, where + name))
    return pattern, pattern.gathered(tensor)
