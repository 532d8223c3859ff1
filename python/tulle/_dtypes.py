"""Questions about the names of types. The extension has the rules for the types of results."""

from __future__ import annotations

import functools

from tulle import _core


def is_floating(dtype: str) -> bool:
    return "float" in dtype


def kind(dtype: str) -> int:
    """0 for bool, 1 for integers and 2 for floating types."""
    return 2 if is_floating(dtype) else int(dtype != "bool")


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
