"""Checks a layer's part of a `state_dict`, before any of it is loaded."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from tulle import _expect, error
from tulle._sparse import sparse
from tulle.torch import _patterns

VERSION = 1

# These make sense only together. The values and the bias may also be loaded alone.
_PATTERN = ("format_version", "weight_shape", "indices", "indptr")


def index_type(entries: int, columns: int) -> torch.dtype:
    return torch.int32 if max(entries, columns) < 1 << 31 else torch.int64


def _where(prefix: str, name: str) -> str:
    return f"load_state_dict: {prefix}{name}"


def _tensor(value: object, where: str) -> Tensor:
    tensor = _expect.instance(value, Tensor, where, "a tensor")
    if tensor.is_meta or tensor.layout != torch.strided:
        raise error.ValueError(f"{where} must be a dense tensor that has data")
    return tensor


def _check_numbers(tensor: Tensor, length: int, where: str) -> None:
    if not tensor.is_floating_point():
        raise error.TypeError(f"{where} must hold floating-point numbers, but has {tensor.dtype}")
    if tensor.shape != (length,):
        raise error.ValueError(
            f"{where} must have shape ({length},), but has {tuple(tensor.shape)}"
        )


def _check_header(state: Mapping[str, Tensor], prefix: str, shape: tuple[int, int]) -> None:
    for name, expected in (("format_version", VERSION), ("weight_shape", list(shape))):
        if name in state and (found := state[name].tolist()) != expected:
            raise error.ValueError(f"{_where(prefix, name)} must be {expected}, but is {found}")
    if missing := [prefix + name for name in (*_PATTERN, "values") if name not in state]:
        raise error.ValueError(f"load_state_dict: the sparse weight lacks {', '.join(missing)}")


def _in_order(
    state: Mapping[str, Tensor], prefix: str, shape: tuple[int, int]
) -> dict[str, Tensor]:
    values, indices, indptr = state["values"], state["indices"].cpu(), state["indptr"].cpu()
    matrix = _patterns.checked(indices, indptr, shape, _where(prefix, "indices and indptr"))
    _check_numbers(values, len(indices), _where(prefix, "values"))
    if not _patterns.is_in_order(matrix, indices):
        added = sparse((values.detach().cpu().double(), indices, indptr), shape=shape)
        values = torch.tensor(added.data).to(values)
    place = {"dtype": index_type(matrix.nnz, shape[1]), "device": values.device}
    return {
        "values": values,
        "indices": torch.tensor(matrix.indices, **place),
        "indptr": torch.tensor(matrix.indptr, **place),
    }


def checked(
    state_dict: Mapping[str, Any], prefix: str, shape: tuple[int, int], entries: int
) -> dict[str, Tensor]:
    """The layer's tensors without the prefix, with the entries sorted and duplicates added."""
    state = {
        name: _tensor(state_dict[prefix + name], _where(prefix, name))
        for name in (*_PATTERN, "values", "bias")
        if prefix + name in state_dict
    }
    if any(name in state for name in _PATTERN):
        _check_header(state, prefix, shape)
        state |= _in_order(state, prefix, shape)
    elif "values" in state:
        _check_numbers(state["values"], entries, _where(prefix, "values"))
    if "bias" in state:
        _check_numbers(state["bias"], shape[0], _where(prefix, "bias"))
    return state
