"""Tuples, lists and dicts inside one another, as the arguments and results of a function."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from tulle import _core, error
from tulle._matrix.tensor import SparseTensor

_DEEPEST = 64


class Copy(NamedTuple):
    """A list or a dict that `mapped` has made, and what it held then."""

    container: Any
    contents: list[Any]

    def is_unchanged(self) -> bool:
        now = _contents(self.container)
        return len(now) == len(self.contents) and all(map(operator.is_, now, self.contents))


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def mapped(
    change: Callable[[Any], Any], tree: Any, copies: list[Copy] | None = None, depth: int = 0
) -> Any:
    """A tree with `change(leaf)` for each leaf. A container in which nothing changes is kept."""
    if not isinstance(tree, (tuple, list, dict)):
        if type(tree) is SparseTensor and isinstance(tree._last, _core.Recorded):
            return tree._with_last(change(tree._last))
        return change(tree)
    if depth == _DEEPEST:
        raise error.ValueError("jit: a list or dict is nested too deeply, or contains itself")
    before = tree.values() if isinstance(tree, dict) else tree
    after = [mapped(change, item, copies, depth + 1) for item in before]
    if all(new is old for new, old in zip(after, before, strict=True)):
        return tree
    if isinstance(tree, dict):
        result: Any = tree.copy()
        result.update(zip(tree, after, strict=True))
    else:
        result = getattr(tree, "_make", type(tree))(after)
    if copies is not None and not isinstance(tree, tuple):
        copies.append(Copy(result, _contents(result)))
    return result


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []

    def note(leaf: Any) -> Any:
        found.append(leaf)
        return leaf

    mapped(note, tree)
    return found
