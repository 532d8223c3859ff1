"""Checks on the axes that an operator is given."""

from __future__ import annotations

from collections.abc import Sequence

from tulle import _expect, error

Axes = int | Sequence[int] | None


def one(axis: object, rank: int, where: str) -> int:
    """The axis counted from the start."""
    number = axis if type(axis) is int else _expect.integer(axis, where)
    if not -rank <= number < rank:
        raise error.ValueError(f"{where} is {_expect.shown(number)}, but there are {rank} axes")
    return number % rank


def several(axes: object, rank: int, where: str) -> tuple[int, ...]:
    """Distinct axes in the order given; None stands for all."""
    if axes is None:
        return tuple(range(rank))
    if type(axes) is int:
        return (one(axes, rank, where),)
    found = tuple([one(axis, rank, where) for axis in _expect.listed(axes)])
    if len(set(found)) != len(found):
        raise error.ValueError(f"{where} is {axes}, which repeats an axis")
    return found
