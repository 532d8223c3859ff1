"""Finds the inspected pattern for a layer's index tensors, which are all that an operator gets."""

from __future__ import annotations

import weakref
from collections.abc import Hashable

import numpy as np
from torch import Tensor

from tulle import _core, error
from tulle._matrix import SparseMatrix
from tulle._sparse import sparse

# Copies of a layer share one inspection. It lives as long as the memory of any of their indices.
_by_content: weakref.WeakValueDictionary[Hashable, SparseMatrix] = weakref.WeakValueDictionary()
_by_storage: weakref.WeakKeyDictionary[object, tuple[Hashable, SparseMatrix]]
_by_storage = weakref.WeakKeyDictionary()


def checked(indices: Tensor, indptr: Tensor, shape: tuple[int, int], where: str) -> SparseMatrix:
    """The pattern on the tensors' device. Malformed indices raise."""
    try:
        return sparse((None, indices, indptr), shape=shape)
    except (error.TypeError, error.ValueError) as cause:
        raise type(cause)(f"{where}: {str(cause).removeprefix('sparse: ')}") from None


def is_in_order(matrix: SparseMatrix, indices: Tensor) -> bool:
    """Whether the indices that gave `matrix` were sorted and unique already."""
    return np.array_equal(matrix.indices, indices.cpu().numpy())


def content(tensor: Tensor) -> Hashable:
    return tensor.dtype, tensor.shape, _core.fingerprint(_core.from_dlpack(tensor.cpu()))


def _stamp(tensor: Tensor) -> Hashable:
    """Changes with the tensor. A version misses writes through `.data`, but waits for no GPU."""
    if tensor.is_cpu or tensor.is_inference():
        return content(tensor)
    return tensor.data_ptr(), tensor.shape, tensor._version


def pattern(indices: Tensor, indptr: Tensor, shape: tuple[int, int]) -> SparseMatrix:
    storage, stamp = indices.untyped_storage(), (shape, _stamp(indices), _stamp(indptr))
    known = _by_storage.get(storage)
    if known is not None and known[0] == stamp:
        return known[1]
    key = (shape, indices.device, content(indices), content(indptr))
    matrix = _by_content.get(key)
    if matrix is None:
        matrix = checked(indices, indptr, shape, "SparseLinear")
        if not is_in_order(matrix, indices):
            raise error.ValueError(
                "SparseLinear: indices must rise within each row. "
                "load_state_dict sorts them, and adds duplicates."
            )
        _by_content[key] = matrix
    _by_storage[storage] = (stamp, matrix)
    return matrix
