"""Operators that run at once on arrays, with NumPy's names and semantics."""

from tulle.ops._products import matmul

__all__ = ["matmul"]
