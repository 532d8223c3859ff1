"""Lengths that a model leaves free, and the trace that notes what its graph relies on."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from tulle import ops
from tulle._jit.trace import Trace, current
from tulle._jit.traced import Traced

# In postfix order: integers, operators, and for a length the three items value, axis and "length".
Formula = tuple[Any, ...]


class Recording(Trace):
    def __init__(self) -> None:
        super().__init__()
        # Pairs of lengths that are equal, and of which the first is at most the second.
        self.equal: list[tuple[Length, Length]] = []
        self.ordered: list[tuple[Length, Length]] = []
        # By the place of a reshape's result, what it was made of.
        self.reshaped: dict[tuple[int, int], Traced] = {}

    def checked(self, value: Traced) -> Any:
        """`value`, in a graph that holds only for lengths that meet all that was relied on."""
        equal, ordered = (
            [list(map(exactly, pair)) for pair in x] for x in (self.equal, self.ordered)
        )
        return apply("require", [value], equal=equal, ordered=ordered)


def recording() -> Recording:
    return cast(Recording, current())


def _arithmetic(symbol: str, function: Callable[[int, int], int]) -> tuple[Any, Any]:
    def method(a: Any, b: Any) -> Any:
        if not all(isinstance(x, (int, np.integer, Size)) for x in (a, b)):
            return NotImplemented
        return Size(
            function(example(a), example(b)), (*exactly(a).formula, *exactly(b).formula, symbol)
        )

    return method, lambda b, a: method(a, b)


class Size:
    """A length that is `value` in the example. Code that compares or converts it may do so freely:
    the graph is then for those lengths which give the same answer."""

    def __init__(self, value: int, formula: Formula) -> None:
        self.value, self.formula = value, formula

    __add__, __radd__ = _arithmetic("+", operator.add)
    __sub__, __rsub__ = _arithmetic("-", operator.sub)
    __mul__, __rmul__ = _arithmetic("*", operator.mul)
    # The graph needs a dividend that is not negative, and a positive divisor.
    __floordiv__, __rfloordiv__ = _arithmetic("//", operator.floordiv)

    def __mod__(self, other: Length) -> Size:
        return cast(Size, self - self // other * other)

    def __rmod__(self, other: Length) -> Size:
        return exactly(other) % self

    def __truediv__(self, other: Length) -> float:
        return int(self) / int(other)

    def __pow__(self, exponent: int) -> Any:
        return math.prod([self] * exponent)

    def __neg__(self) -> Size:
        return cast(Size, 0 - self)

    def __le__(self, other: Length) -> bool:
        holds = self.value <= example(other)
        recording().ordered.append((self, other) if holds else (other + 1, self))
        return holds

    def __ge__(self, other: Length) -> bool:
        holds = self.value >= example(other)
        recording().ordered.append((other, self) if holds else (self + 1, other))
        return holds

    def __lt__(self, other: Length) -> bool:
        return not self >= other

    def __gt__(self, other: Length) -> bool:
        return not self <= other

    def __eq__(self, other: Any) -> bool:
        is_plain = max(len(self.formula), len(exactly(other).formula)) <= 3  # A length or a number.
        if self.value != example(other) or not is_plain:
            return bool(self <= other and self >= other)
        recording().equal.append((self, other))
        return True

    def __index__(self) -> int:
        recording().equal.append((self, self.value))
        return self.value

    def __bool__(self) -> bool:
        return self != 0

    def __repr__(self) -> str:
        return str(self.value)


Length = int | Size


def example(length: Length) -> int:
    return length.value if isinstance(length, Size) else int(length)


def shape_of(x: Any) -> list[Length]:
    """A length under 2 is a constant in any graph."""
    if not isinstance(x, Traced):
        return list(x.shape)
    return [n if n < 2 else Size(n, (x, axis, "length")) for axis, n in enumerate(x.shape)]


def exactly(length: Length) -> Size:
    """For the attributes in which a plain number would only be the length of one call."""
    return length if isinstance(length, Size) else Size(int(length), (int(length),))


def apply(name: str, operands: Sequence[Any], **attributes: Any) -> Any:
    """Records an operator whose attributes hold sizes. The values that they measure follow the
    operands."""
    trace = current()
    lifted = [trace.lift(x, name) for x in operands]
    places = {x._ref: i for i, x in enumerate(lifted)}

    def spelled(item: Any) -> Any:
        if isinstance(item, Size):
            return spelled(item.formula)
        if isinstance(item, Traced):
            if item._ref not in places:
                places[item._ref] = len(lifted)
                lifted.append(item)
            return places[item._ref]
        return tuple(map(spelled, item)) if isinstance(item, (list, tuple)) else item

    given = {key: spelled(value) for key, value in attributes.items()}
    return trace.record(name, lifted, **given)


def arange(count: Length, start: Length = 0, step: int = 1, dtype: str = "int64") -> Any:
    return apply("arange", [], start=exactly(start), count=exactly(count), step=step, dtype=dtype)


def has_sizes(value: object) -> bool:
    """An array of int64 in which some elements are sizes is an array of objects."""
    return isinstance(value, np.ndarray) and value.dtype == object


def from_lengths(lengths: Any) -> Any:
    array = np.asarray(lengths, object)
    return array if any(isinstance(n, Size) for n in array.flat) else array.astype(np.int64)


def traced(sizes: Any) -> Any:
    """An array of sizes as a value of the graph."""
    parts = [arange(1, start=n) for n in sizes.flat]
    return apply("reshape", [ops.concatenate(parts)], shape=list(map(exactly, sizes.shape)))
