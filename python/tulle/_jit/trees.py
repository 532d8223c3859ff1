"""Tuples, lists and dicts inside one another, as the arguments and results of a function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tulle import error

_DEEPEST = 64


def mapped(change: Callable[[Any], Any], tree: Any, depth: int = 0) -> Any:
    """A tree with `change(leaf)` for each leaf. A container in which nothing changes is kept."""
    if not isinstance(tree, (tuple, list, dict)):
        return change(tree)
    if depth == _DEEPEST:
        raise error.ValueError("jit: a list or dict is nested too deeply, or contains itself")
    before = tree.values() if isinstance(tree, dict) else tree
    after = [mapped(change, item, depth + 1) for item in before]
    if all(new is old for new, old in zip(after, before, strict=True)):
        return tree
    if isinstance(tree, dict):
        result = tree.copy()
        result.update(zip(tree, after, strict=True))
        return result
    return getattr(tree, "_make", type(tree))(after)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []

    def note(leaf: Any) -> Any:
        found.append(leaf)
        return leaf

    mapped(note, tree)
    return found
