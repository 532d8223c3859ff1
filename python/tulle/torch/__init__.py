"""Sparse layers for PyTorch. Unlike the rest of Tulle, this package imports it."""

from tulle.torch._linear import SparseLinear
from tulle.torch._sparsify import Decision, Report, sparsify

__all__ = ["Decision", "Report", "SparseLinear", "sparsify"]
