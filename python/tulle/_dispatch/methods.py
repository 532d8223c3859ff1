"""Python's operators and NumPy's methods, as calls of `tulle.ops`."""

from __future__ import annotations

import functools
import inspect
import numbers
from collections.abc import Callable
from typing import Any

from tulle import error
from tulle._dispatch import above
from tulle._dispatch.blame import located
from tulle._dispatch.detect import compiled_call, is_compiling, register

Method = Callable[..., Any]


@functools.cache
def _find(name: str) -> tuple[Method, list[str], int]:
    """A function, its parameters, and how many of them are in the same places as NumPy's."""
    function = getattr(above.ops, name)
    function = getattr(function, "__wrapped__", function)  # Without the check for a compiler.
    parameters = list(inspect.signature(function).parameters)
    # Where ours have keepdims, NumPy's have dtype or out.
    alike = parameters.index("keepdims") if "keepdims" in parameters else len(parameters)
    return function, parameters, alike


def call(name: str, user: str, arguments: Any, keywords: dict[str, Any]) -> Any:
    """Calls a function of `tulle.ops` with NumPy's arguments. Further ones may only be None."""
    function, parameters, alike = _find(name)
    if len(arguments) > alike:
        raise located(
            error.TypeError(f"{user}: at most {alike} argument(s) can be given by position")
        )
    for unknown in keywords and set(keywords).difference(parameters):
        if keywords.pop(unknown) is not None:
            raise located(error.TypeError(f"{user}: the argument {unknown!r} is not supported"))
    return function(*arguments, **keywords)


def operator(name: str) -> Method:
    def method(*arguments: Any, **keywords: Any) -> Any:
        if is_compiling():
            return compiled_call(step, arguments, keywords)
        return call(name, name, arguments, keywords)

    method.__name__, method.__doc__ = name, f"As `tulle.ops.{name}`."
    step = register(method)
    return method


def both_ways(name: str) -> tuple[Method, Method]:
    """The method of a binary operator, and the reflected one."""
    return (
        lambda self, other: getattr(above.ops, name)(self, other),
        lambda self, other: getattr(above.ops, name)(other, self),
    )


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
    __and__, __rand__ = both_ways("bitwise_and")
    __or__, __ror__ = both_ways("bitwise_or")
    __xor__, __rxor__ = both_ways("bitwise_xor")
    __invert__ = operator("invert")
    __lt__, __le__ = operator("less"), operator("less_equal")
    __gt__, __ge__ = operator("greater"), operator("greater_equal")
    __neg__, __pos__, __abs__ = operator("negative"), operator("positive"), operator("abs")

    sum, prod, mean = operator("sum"), operator("prod"), operator("mean")
    var, std = operator("var"), operator("std")
    min, max = operator("min"), operator("max")
    argmin, argmax = operator("argmin"), operator("argmax")
    all, any = operator("all"), operator("any")
    cumsum, cumprod = operator("cumsum"), operator("cumprod")

    conj = conjugate = operator("conjugate")
    real, imag = property(operator("real")), property(operator("imag"))

    # Under SciPy's names.
    multiply = operator("multiply")
    maximum, minimum = operator("maximum"), operator("minimum")
    scale_rows, scale_columns = operator("scale_rows"), operator("scale_columns")

    def power(self, n: Any) -> Any:
        """`self ** n`. As in SciPy, `n` must not be 0, which could mean two things."""
        if isinstance(n, numbers.Real) and n == 0:
            raise error.ValueError(
                "power: n is 0. Use astype(bool) for ones at the nonzeros, or ** 0 for dense ones."
            )
        return self**n
