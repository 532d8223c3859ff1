"""Padding arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

from tulle import _expect, error

__all__ = ["get_pad_tuple"]

_Padding = int | str | Sequence[int]


def get_pad_tuple(padding: _Padding, kernel: Sequence[int]) -> tuple[int, int, int, int]:
    """(top, left, bottom, right), from one, two or those four numbers, "VALID" or "SAME"."""
    where = "get_pad_tuple: padding"
    if isinstance(padding, str):
        if _expect.choice(padding, ("VALID", "SAME"), where) == "VALID":
            return 0, 0, 0, 0
        height, width = _expect.pair(kernel, "get_pad_tuple: kernel")
        return height // 2, width // 2, (height - 1) // 2, (width - 1) // 2
    sides = [_expect.integer(*item) for item in _expect.each(padding, where)]
    if len(sides) not in (1, 2, 4) or min(sides) < 0:
        raise error.ValueError(f"{where} must be 1, 2 or 4 numbers from 0 up, but is {padding}")
    top, left, bottom, right = sides * (4 // len(sides))
    return top, left, bottom, right
