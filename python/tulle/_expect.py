"""Checks on the arguments of public functions.

Each takes `where`, such as "split: factor", which starts the message.
"""

from __future__ import annotations

import contextlib
import numbers
import os
from typing import Any, TypeVar

import numpy as np

from tulle import error

T = TypeVar("T")

DataType = str | np.dtype[Any] | type

DATA_TYPES = (
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
)


def mismatch(where: str, expected: str, found: object) -> error.TypeError:
    """The error for an argument of the wrong kind."""
    if found is None or isinstance(found, (str, float)):
        description = repr(found)
    else:
        description = type(found).__name__.lstrip("_")
    return error.TypeError(f"{where} must be {expected}, but got {description}")


def shown(number: float) -> str:
    """A number for a message. Python refuses to print an integer of thousands of digits."""
    if isinstance(number, int) and number.bit_length() > 128:
        return f"an integer of {number.bit_length()} bits"
    return str(number)


def instance(value: object, kind: type[T], where: str, expected: str) -> T:
    if not isinstance(value, kind):
        raise mismatch(where, expected, value)
    return value


def function(value: T, where: str) -> T:
    if not callable(value):
        raise mismatch(where, "callable", value)
    return value


def text(value: object, where: str) -> str:
    result = instance(value, str, where, "a string")
    try:
        result.encode()
    except UnicodeEncodeError:
        raise error.ValueError(f"{where} is not valid Unicode: {result!a}") from None
    return result


def integer(value: object, where: str, bits: int = 32) -> int:
    """A Python or NumPy integer that fits a signed type of `bits`."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise mismatch(where, "an integer", value)
    result = int(value)
    if not -(1 << bits - 1) <= result < 1 << bits - 1:
        raise error.ValueError(f"{where} is {shown(result)}, which does not fit in {bits} bits")
    return result


def count(value: object, where: str) -> int:
    """An integer of 64 bits that is not negative."""
    result = integer(value, where, bits=64)
    if result < 0:
        raise error.ValueError(f"{where} must not be negative, but is {result}")
    return result


def path(value: Any, where: str) -> str:
    try:
        encoded = os.fsencode(value)
    except TypeError:
        raise mismatch(where, "a path", value) from None
    except UnicodeError:
        raise error.ValueError(f"{where} is no valid file name: {value!r}") from None
    if b"\0" in encoded:
        raise error.ValueError(f"{where} cannot hold a NUL byte")
    return os.fsdecode(encoded)


def flag(value: object, where: str) -> bool:
    if not isinstance(value, (int, np.bool_)):
        raise mismatch(where, "True or False", value)
    return bool(value)


def dtype(value: Any, where: str) -> str:
    """The name of a data type given as a string, a NumPy dtype or a scalar type."""
    name = value
    if isinstance(value, (np.dtype, type)):
        with contextlib.suppress(TypeError):
            name = np.dtype(value).name
    if not isinstance(name, str) or name not in DATA_TYPES:
        raise mismatch(where, "one of " + ", ".join(DATA_TYPES), name)
    return name


def listed(value: object) -> list[Any]:
    """The items of a list or tuple; anything else is one item."""
    return list(value) if isinstance(value, (list, tuple)) else [value]


def each(value: object, where: str) -> list[tuple[Any, str]]:
    """As `listed`, with the `where` of each item."""
    if isinstance(value, (list, tuple)):
        return [(item, f"{where}[{position}]") for position, item in enumerate(value)]
    return [(value, where)]


def choice(value: object, valid: tuple[str, ...], where: str) -> str:
    result = text(value, where)
    if result not in valid:
        raise error.ValueError(f"{where} must be {' or '.join(map(repr, valid))}, but is {value!r}")
    return result


def pair(value: object, where: str) -> tuple[int, int]:
    found = [integer(*item) for item in each(value, where)]
    if len(found) not in (1, 2):
        raise error.ValueError(f"{where} must be one or two numbers, but is {value}")
    return found[0], found[-1]
