"""NumPy 2's rules for the types of results, on the names of types and with bfloat16."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from tulle import _expect

# The type of a Python number that meets no array of its own kind or a higher one.
_DEFAULTS = {bool: "bool", int: "int64", float: "float64"}

_RANGES = {
    name: range(int(np.iinfo(name).min), int(np.iinfo(name).max) + 1)
    for name in _expect.DATA_TYPES
    if "int" in name
}


def is_floating(dtype: str) -> bool:
    return "float" in dtype


def holds(dtype: str, number: float) -> bool:
    """Whether a Python number of the type's kind or a lower one is within its range."""
    return dtype not in _RANGES or number in _RANGES[dtype]


def _promote(a: str, b: str) -> str:
    if "bfloat16" not in (a, b):
        return np.promote_types(a, b).name
    other = b if a == "bfloat16" else a
    if other in ("bfloat16", "bool", "int8", "uint8"):
        return "bfloat16"
    return _promote("float32", other)


def kind(dtype: str) -> int:
    """0 for bool, 1 for integers and 2 for floating types."""
    return 2 if is_floating(dtype) else int(dtype != "bool")


def _common(*types: str | type) -> str:
    """What operands are converted to. `bool`, `int` and `float` stand for Python's numbers."""
    fixed = [name for name in types if isinstance(name, str)]
    result = functools.reduce(_promote, fixed, "bool")
    adapting = [_DEFAULTS[number] for number in types if not isinstance(number, str)]
    return max([result, *adapting], key=kind)


common: Callable[..., str] = functools.lru_cache(maxsize=1024)(_common)


def floating(*types: str) -> str:
    """The narrowest floating type for a function such as exp."""
    if is_floating(result := common(*types)):
        return result
    return common("float16", *types)


def total(dtype: str) -> str:
    """That of a sum or a product."""
    if is_floating(dtype):
        return dtype
    return "uint64" if dtype.startswith("u") else "int64"


def number_type(count: int) -> str:
    """The narrower of the index types that holds `count`."""
    return "int32" if count < 1 << 31 else "int64"
