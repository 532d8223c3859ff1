"""Operators of neural networks."""

from tulle.topi.nn import util
from tulle.topi.nn._layers import dense, gelu, leaky_relu, prelu, relu
from tulle.topi.nn._sparse import sparse_add, sparse_dense, sparse_transpose

__all__ = [
    "dense",
    "gelu",
    "leaky_relu",
    "prelu",
    "relu",
    "sparse_add",
    "sparse_dense",
    "sparse_transpose",
    "util",
]
