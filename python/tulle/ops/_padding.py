"""Borders around an array, and their gradient."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tulle import _dtypes as dtypes
from tulle import _expect, error
from tulle._jit.trace import current, traceable
from tulle._jit.traced import Traced
from tulle.ops import _sparse

Widths = tuple[tuple[int, int], ...]

_MODES = ("constant", "edge", "reflect")
_SEQUENCES = (tuple, list)


def _pairs(given: Any, rank: int, where: str) -> list[tuple[Any, Any]]:
    """`given` broadcast to [rank, 2]."""
    rows = _items(given)
    if not rows and not rank:
        return []
    is_nested = any(isinstance(row, (*_SEQUENCES, np.ndarray)) for row in rows)
    table = list(map(_items, rows)) if is_nested else [rows]
    if len(table) not in (1, rank) or any(len(row) not in (1, 2) for row in table):
        raise error.ValueError(
            f"{where} must be a number, a pair (before, after), or a pair for each of the "
            f"{rank} axes, but is {given!r}"
        )
    return [(row[0], row[-1]) for row in table] * (rank if len(table) == 1 else 1)


def _items(given: Any) -> Any:
    value = given.tolist() if isinstance(given, np.ndarray) else given
    return value if isinstance(value, _SEQUENCES) else [value]


def _widths(pad_width: Any, rank: int, user: str) -> Widths:
    if type(pad_width) is tuple and len(pad_width) == rank and all(map(_is_plain, pad_width)):
        return pad_width
    where = f"{user}: pad_width"
    return tuple(
        (_expect.integer(before, where, bits=61), _expect.integer(after, where, bits=61))
        for before, after in _pairs(pad_width, rank, where)
    )


def _is_plain(pair: Any) -> bool:
    """Whether it needs no conversion, which takes longer than padding a small image."""
    if type(pair) is not tuple or len(pair) != 2:
        return False
    before, after = pair
    return type(before) is type(after) is int and 0 <= before | after < 1 << 31


def _fill(value: Any, dtype: str) -> Traced:
    where = "pad: constant_values"
    if isinstance(value, Traced) and value._spec.shape == ():
        return current().lift(value, where)
    number = value.item() if isinstance(value, np.generic) else value
    if not isinstance(number, (int, float)):
        raise _expect.mismatch(where, "numbers", value)
    if dtype == "bool":
        number = bool(number)
    elif isinstance(number, float) and not (math.isfinite(number) or dtypes.is_floating(dtype)):
        raise error.ValueError(f"{where} is {number}, beyond the range of {dtype}")
    return current().add_number(number, dtype, where)


def _fills(given: Any, x: Traced) -> list[Traced]:
    if not isinstance(given, (*_SEQUENCES, np.ndarray)):
        return [_fill(given, x._spec.dtype)]
    pairs = _pairs(given, x.ndim, "pad: constant_values")
    return [_fill(value, x._spec.dtype) for pair in pairs for value in pair]


@traceable
def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    """`x` with borders of constants, of copies of its edges, or of its reflections.

    `pad_width` and `constant_values` are a number, a pair (before, after), or a pair for each axis.
    """
    data = _sparse.dense(x, "pad")
    widths = _widths(pad_width, data.ndim, "pad")
    if _expect.choice(mode, _MODES, "pad: mode") == "constant":
        fills = _fills(constant_values, data)
    elif isinstance(constant_values, (int, float)) and constant_values == 0:
        fills = []
    else:
        raise error.ValueError(f"pad: constant_values has no meaning in the mode {mode!r}")
    return current().record("pad", [data, *fills], widths=widths, mode=mode)


@traceable
def pad_backward(dy: Any, pad_width: Any, mode: str = "constant") -> Any:
    """The gradient of `pad`'s input: each element sums `dy` over the places it was copied to."""
    gradient = _sparse.dense(dy, "pad_backward")
    widths = _widths(pad_width, gradient.ndim, "pad_backward")
    kind = _expect.choice(mode, _MODES, "pad_backward: mode")
    return current().record("pad_backward", [gradient], widths=widths, mode=kind)
