"""Literals and attributes as JSON values, to the bit."""

from __future__ import annotations

import math
import re
import struct
from typing import Any

import numpy as np

_MAX_DEPTH = 8


def encode(value: Any) -> Any:
    """JSON has no infinity and no NaN, so those are written as their bits."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, tuple):
        return [encode(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float64": struct.pack(">d", value).hex()}
    return value


def decode(value: Any, depth: int = 0) -> Any:
    """Raises ValueError for what `encode` cannot have given."""
    if isinstance(value, list):
        if depth == _MAX_DEPTH:
            raise ValueError(f"a literal is nested more than {_MAX_DEPTH} deep")
        return tuple(decode(item, depth + 1) for item in value)
    if isinstance(value, dict):
        bits = value.get("float64")
        if len(value) != 1 or not isinstance(bits, str) or not re.fullmatch("[0-9a-f]{16}", bits):
            raise ValueError("a literal is an object, but not a float64 of 16 hexadecimal digits")
        return struct.unpack(">d", bytes.fromhex(bits))[0]
    return value
