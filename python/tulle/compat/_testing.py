"""Comparisons for tests."""

from __future__ import annotations

from typing import Any

import numpy as np

from tulle import _core

__all__ = ["assert_allclose"]


def assert_allclose(actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 1e-7) -> None:
    """Raises AssertionError unless |actual - desired| <= atol + rtol * |desired| everywhere."""
    np.testing.assert_allclose(_comparable(actual), _comparable(desired), rtol=rtol, atol=atol)


def _comparable(value: Any) -> Any:
    array = value.asnumpy() if isinstance(value, _core.NDArray) else np.asarray(value)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
