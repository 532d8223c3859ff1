"""The constant factor of a product or a convolution."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tulle._files.from_any import sparse
from tulle._matrix.matrix import SparseMatrix
from tulle.onnx._nodes import Array, Node

# Above these shares of non-zeros, the dense kernel is the faster one.
_DENSEST = 0.6
# The same for a filter of over 7 × 7, as ViT's patches have.
_DENSEST_WIDE_FILTER = 0.25


def matrix_of(rows: Array, outputs: int = 0) -> SparseMatrix:
    """It is stored by the axis of the `outputs` alone, as a product reads it."""
    is_turned = rows.flags.f_contiguous
    matrix = sparse(rows.T if is_turned else rows)
    if is_turned != bool(outputs):
        other = matrix.T
        matrix = sparse((other.data, other.indices, other.indptr), other.shape)
    return matrix.T if outputs else matrix


class Weight(NamedTuple):
    name: str
    shape: tuple[int, ...]
    nonzeros: int
    # The array; or if it is pruned enough, a matrix with a row for each item of the first axis.
    value: Array | SparseMatrix
    # Whether it holds quantised values from which their zero point has been taken.
    is_centred: bool = False
    # Such a factor of a product is `value` plus these, and has these sums along the summed axis.
    excess: tuple[SparseMatrix, ...] = ()
    sums: Array | None = None

    @staticmethod
    def of(name: str, array: Array, is_filter: bool, outputs: int = 0) -> Weight:
        nonzeros = int(np.count_nonzero(array != 0))
        limit = _DENSEST_WIDE_FILTER if math.prod(array.shape[2:]) > 49 else _DENSEST
        if (array.ndim > 2 if is_filter else array.ndim == 2) and nonzeros < limit * array.size:
            matrix = matrix_of(array.reshape(len(array), -1), outputs)
            return Weight(name, array.shape, nonzeros, matrix)
        return Weight(name, array.shape, nonzeros, array)


def output_axis(node: Node, position: int) -> int:
    """That of the weight at `position` which the node's result has too."""
    if "Conv" in node.operator:
        return 0
    return int(bool(position) != bool(node.attributes.get("transB" if position else "transA")))


def factor(operand: Any) -> Any:
    """What `tulle.ops` takes for an operand that may be a weight."""
    return operand.value if isinstance(operand, Weight) else operand
