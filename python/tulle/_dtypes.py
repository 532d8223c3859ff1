"""Questions about the names of types. The extension has the rules for the types of results."""

from __future__ import annotations

import functools

from tulle import _core


def is_floating(dtype: str) -> bool:
    return "float" in dtype


def is_complex(dtype: str) -> bool:
    return "complex" in dtype


def is_inexact(dtype: str) -> bool:
    return is_floating(dtype) or is_complex(dtype)


def kind(dtype: str) -> int:
    """0 for bool, 1 for integers, 2 for floating types and 3 for complex ones."""
    return 3 if is_complex(dtype) else 2 if is_floating(dtype) else int(dtype != "bool")


@functools.cache
def common(a: str, b: str) -> str:
    """What two operands are converted to."""
    return _core.promoted([a, b])


def total(dtype: str) -> str:
    """That of a sum or a product."""
    return _core.accumulated_type(dtype)


def number_type(count: int) -> str:
    """The narrower of the index types that holds `count`."""
    return "int32" if count < 1 << 31 else "int64"
