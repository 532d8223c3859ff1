"""Python's operators and NumPy's methods, as calls of `tulle.ops`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

Method = Callable[..., Any]


def operator(name: str) -> Method:
    """Looks the function up in each call, since `tulle.ops` imports the classes with methods."""

    def method(*arguments: Any, **keywords: Any) -> Any:
        return getattr(sys.modules["tulle.ops"], name)(*arguments, **keywords)

    method.__name__, method.__doc__ = name, f"As `tulle.ops.{name}`."
    return method


def both_ways(name: str) -> tuple[Method, Method]:
    forward = operator(name)
    return forward, lambda self, other: forward(other, self)


class Arithmetic:
    """What sparse matrices share with traced values."""

    __slots__ = ()

    __add__, __radd__ = both_ways("add")
    __sub__, __rsub__ = both_ways("subtract")
    __mul__, __rmul__ = both_ways("multiply")
    __truediv__, __rtruediv__ = both_ways("divide")
    __floordiv__, __rfloordiv__ = both_ways("floor_divide")
    __mod__, __rmod__ = both_ways("mod")
    __pow__, __rpow__ = both_ways("power")
    __lt__, __le__ = operator("less"), operator("less_equal")
    __gt__, __ge__ = operator("greater"), operator("greater_equal")
    __neg__, __pos__, __abs__ = operator("negative"), operator("positive"), operator("abs")

    sum, prod, mean = operator("sum"), operator("prod"), operator("mean")
    var, std = operator("var"), operator("std")
    min, max = operator("min"), operator("max")
    argmin, argmax = operator("argmin"), operator("argmax")
    all, any = operator("all"), operator("any")
    cumsum, cumprod = operator("cumsum"), operator("cumprod")
