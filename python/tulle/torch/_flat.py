"""A module's arguments and results as lists of tensors, which is all that a model takes."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from tulle import error

_CONSTANTS = (type(None), bool, int, float, str, torch.dtype, torch.device)


def is_cache(value: object) -> bool:
    """Whether it is a key-value cache of Hugging Face's, which a decoder updates in place."""
    library = sys.modules.get("transformers.cache_utils")
    return library is not None and isinstance(value, library.DynamicCache)


def _is_filled(layer: Any) -> bool:
    if type(layer).__name__ != "DynamicLayer":
        raise error.TypeError(f"compile: a cache with a {type(layer).__name__} is not supported")
    return layer.keys is not None


def refilled(cache: Any, tensors: Iterator[Any]) -> Any:
    """A cache like this one, with the next tensors as its keys and values."""
    result = copy.copy(cache)
    result.layers = list(map(copy.copy, cache.layers))
    for layer in filter(_is_filled, result.layers):
        layer.keys, layer.values = next(tensors), next(tensors)
    return result


class Flat(NamedTuple):
    """Nested tuples, lists, dicts and caches."""

    leaves: list[Any]
    nesting: Any

    @staticmethod
    def of(nested: Any) -> Flat:
        leaves, nesting = pytree.tree_flatten(nested, is_leaf=is_cache)
        for leaf in leaves:
            if not isinstance(leaf, (torch.Tensor, *_CONSTANTS)) and not is_cache(leaf):
                raise error.TypeError(
                    "compile: a module's arguments and results must be made of tensors, caches "
                    f"and plain constants, but one is a {type(leaf).__name__}"
                )
        return Flat(leaves, nesting)

    def tensors(self) -> list[Any]:
        return [tensor for leaf in self.leaves for _, tensor in _tensors(leaf)]

    def names(self) -> list[str]:
        """For each tensor, the keys and positions on the way to it."""
        paths = pytree.tree_flatten_with_path(self.nested(self.leaves), is_leaf=is_cache)[0]
        return [
            "_".join([*(str(step).strip(".[]'") for step in path), *inner])
            for path, leaf in paths
            for inner, _ in _tensors(leaf)
        ]

    def form(self) -> Any:
        """It is equal for those that differ only in their tensors."""
        return self.nesting, [
            list(map(_is_filled, leaf.layers))
            if is_cache(leaf)
            else (torch.Tensor if isinstance(leaf, torch.Tensor) else (type(leaf), repr(leaf)))
            for leaf in self.leaves
        ]

    def filled(self, tensors: Iterator[Any]) -> list[Any]:
        """The leaves, with the next tensors in place of their own."""
        return [
            refilled(leaf, tensors)
            if is_cache(leaf)
            else (next(tensors) if isinstance(leaf, torch.Tensor) else leaf)
            for leaf in self.leaves
        ]

    def nested(self, leaves: Sequence[Any]) -> Any:
        return pytree.tree_unflatten(leaves, self.nesting)


def _tensors(leaf: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(leaf, torch.Tensor):
        yield (), leaf
    for number, layer in enumerate(leaf.layers if is_cache(leaf) else ()):
        if _is_filled(layer):
            yield (str(number), "key"), layer.keys
            yield (str(number), "value"), layer.values
