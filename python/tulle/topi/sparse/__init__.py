"""Products of a sparse matrix with a dense one, and the formats that they are written against."""

from tulle.topi.sparse import formats
from tulle.topi.sparse._products import spmm

__all__ = ["formats", "spmm"]
