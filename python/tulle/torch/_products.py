"""Runs a layer's products, given its index tensors, which are all that an operator gets.

A pattern is inspected once. Each call reads the values, since not every write leaves a trace. In
training it puts them in the kernel's order. Inference on the CPU keeps a copy in that order, and
compares the values with those that it was made of, which takes half as long.
"""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tulle import error, ops
from tulle._jit.function import jit
from tulle._matrix.matrix import SparseMatrix
from tulle.torch import _patterns


def _affine(matrix: Any, x: Any, bias: Any = None) -> Any:
    y = x @ matrix
    return y if bias is None else y + bias


@jit
def _affine_with_values(
    pattern: SparseMatrix, transposed: bool, x: Any, values: Any, bias: Any = None
) -> Any:
    weight = pattern.with_values(values)
    return _affine(weight if transposed else weight.T, x, bias)


_affine_jitted, _differ = jit(_affine), jit(lambda a, b: ops.any(a != b))


class _Arranged:
    """A pattern with a copy of its values."""

    def __init__(self, pattern: SparseMatrix, values: Tensor) -> None:
        matrix = pattern.with_values(values)
        self._dtype, self._copy, self._turned = values.dtype, matrix.to_csr().data, matrix.T

    def has(self, values: Tensor) -> bool:
        return values.dtype == self._dtype and not _differ(values, self._copy).item()

    def multiply(self, x: Tensor, *bias: Tensor) -> Tensor:
        """x·Wᵀ + bias."""
        return _affine_jitted(self._turned, x, *bias)


class Inspected:
    """A pattern on a device. Dense operands are compact, and have the values' type."""

    def __init__(self, matrix: SparseMatrix) -> None:
        self.matrix = matrix
        self._arranged: _Arranged | None = None

    def multiply(self, transposed: bool, x: Tensor, values: Tensor, *bias: Tensor) -> Tensor:
        """x·Wᵀ + bias, or if `transposed`, x·W + bias."""
        return _affine_with_values(self.matrix, transposed, x, values, *bias)

    def arranged(self, values: Tensor) -> _Arranged:
        found = self._arranged
        if found is None or not found.has(values):
            found = self._arranged = _Arranged(self.matrix, values)
        return found


# An inspection lives as long as the memory of the indices, which belongs to a `Pattern` or to the
# constants of an exported program. It has its own copy of them.
_by_storage: weakref.WeakKeyDictionary[object, dict[Hashable, tuple[Hashable, Inspected]]]
_by_storage = weakref.WeakKeyDictionary()


def _stamp(tensor: Tensor) -> Hashable:
    """A traced program may hand its constants out as buffers, and load into them."""
    return tensor.data_ptr(), tensor.shape, None if tensor.is_inference() else tensor._version


def inspected(
    indices: Tensor, indptr: Tensor, shape: tuple[int, int], device: torch.device
) -> Inspected:
    known = _by_storage.setdefault(indices.untyped_storage(), {})
    key, stamp = (indices.storage_offset(), device), (shape, _stamp(indices), _stamp(indptr))
    found = known.get(key)
    if found is None or found[0] != stamp:
        matrix = _patterns.checked(indices.to(device), indptr.to(device), shape, "SparseLinear")
        if not np.array_equal(matrix.indices, indices.cpu().numpy()):
            raise error.ValueError("SparseLinear: indices must rise within each row")
        found = known[key] = stamp, Inspected(matrix)
    return found[1]
