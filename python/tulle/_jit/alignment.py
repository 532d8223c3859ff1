"""How the entries of two matrices lie on their union or their intersection.

That depends on their patterns alone, so it is worked out while tracing, and kept.
"""

from __future__ import annotations

from typing import NamedTuple

from tulle import _core
from tulle._matrix.matrix import SparseMatrix


class Join(NamedTuple):
    """Whether each matrix takes part transposed, and whether only common entries count."""

    first_turned: bool
    second_turned: bool
    intersects: bool


def aligned(first: SparseMatrix, second: SparseMatrix, join: Join) -> list[SparseMatrix]:
    """Two matrices on the pattern of the join, with the target of `first`.

    Their values say which entry of `first` and of `second` lies there, from 1 on, or are 0 for
    none. They are kept while both live.
    """
    kept: dict[Join, list[SparseMatrix]] = first._kept_with(second)
    if join not in kept:
        kept[join] = [*map(first._wrap, _core.entry_numbers(first._native, second._native, *join))]
    return kept[join]
