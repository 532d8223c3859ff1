"""How the entries of two matrices lie on their union or their intersection.

That depends on their patterns alone, so it is worked out while tracing, and kept.
"""

from __future__ import annotations

from typing import NamedTuple

from tulle import _core
from tulle._jit.matrices import numbered
from tulle._matrix.matrix import SparseMatrix


class Join(NamedTuple):
    """Whether each matrix takes part transposed, and whether only common entries count."""

    first_turned: bool
    second_turned: bool
    intersects: bool


def _numbered(matrix: SparseMatrix, turned: bool, runner: tuple[str, int]) -> _core.Matrix:
    native = numbered(matrix).to(*runner)
    return native.transposed() if turned else native


def _align(first: SparseMatrix, second: SparseMatrix, join: Join) -> list[SparseMatrix]:
    # The matrices' own targets may be those of another machine, for which a function is exported.
    gpus = [x._native.device for x in (first, second) if not x._on_host and x._native.device.exist]
    runner = ("cuda", gpus[0].device_id) if gpus else ("llvm", 0)
    a, b = (
        _numbered(first, join.first_turned, runner),
        _numbered(second, join.second_turned, runner),
    )
    both = (a, b) if a.shares_pattern(b) else _core.matrix_align(a, b, join.intersects)
    return [first._wrap(x.to(first.target, first._native.device.device_id)) for x in both]


def aligned(first: SparseMatrix, second: SparseMatrix, join: Join) -> list[SparseMatrix]:
    """Two matrices on the pattern of the join, with the target of `first`.

    Their values say which entry of `first` and of `second` lies there, from 1 on, or are 0 for
    none. They are kept while both live.
    """
    kept: dict[Join, list[SparseMatrix]] = first._kept_with(second)
    if join not in kept:
        kept[join] = _align(first, second, join)
    return kept[join]
