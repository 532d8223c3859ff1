"""Runs a layer's products, given its index tensors, which are all that an operator gets.

A pattern is inspected once. Each call reads the values, since not every write leaves a trace. In
training it puts them in the kernel's order. Inference on the CPU keeps a copy in that order, and
compares the values with those that it was made of, which takes half as long.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tulle import _core, error, ops
from tulle._jit.function import jit
from tulle._jit.place import choose
from tulle._jit.plan import Launch, plan_for
from tulle._jit.trace import Trace
from tulle._matrix.matrix import SparseMatrix
from tulle.torch import _patterns

_MOST_LAUNCHES = 512


class _Launches:
    """Calls a function of compact arrays on the CPU. Tracing it outlasts a small product."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # A kernel, and what it reads of a matrix.
        self._known: dict[Hashable, tuple[Launch, list[_core.NDArray]]] = {}

    def _prepare(self, arrays: tuple[Any, ...]) -> tuple[Launch, list[_core.NDArray]]:
        trace = Trace()
        inputs = [trace.add_array(array, "SparseLinear: an operand") for array in arrays]
        graph = trace.graph([trace.follow(self._function, inputs, {})])
        place = choose(trace.operands, "llvm")
        plan = plan_for(graph, (None,) * len(graph.inputs), place.target)
        parts = plan.parts(trace.operands, place)
        return plan.function(parts), [array for _, part in parts for array in part.operands]

    def __call__(self, result: Tensor, *arrays: Any) -> Tensor:
        """The first array and their number must decide the shapes and types of all."""
        first = arrays[0]
        key = (first.shape, first.dtype, len(arrays), _core.plan_epoch(), _core.get_num_threads())
        launch = self._known.get(key)
        if launch is None:
            if len(self._known) >= _MOST_LAUNCHES:
                self._known.clear()
            launch = self._known[key] = self._prepare(arrays)
        launch[0](*arrays, *launch[1], result)
        return result


_differ = _Launches(lambda a, b: ops.any(a != b))


def _affine(matrix: Any, x: Any, bias: Any = None) -> Any:
    y = x @ matrix
    return y if bias is None else y + bias


@jit
def _affine_with_values(
    pattern: SparseMatrix, transposed: bool, x: Any, values: Any, bias: Any = None
) -> Any:
    weight = pattern.with_values(values)
    return _affine(weight if transposed else weight.T, x, bias)


class _Arranged:
    """A pattern with a copy of its values."""

    def __init__(self, pattern: SparseMatrix, values: Tensor) -> None:
        matrix = pattern.with_values(values)
        self._dtype, self._copy, self._width = values.dtype, matrix.to_csr().data, matrix.shape[0]
        self._product = _Launches(functools.partial(_affine, matrix.T))

    def has(self, values: Tensor) -> bool:
        if values.dtype != self._dtype:
            return False
        return not _differ(values.new_empty((), dtype=torch.bool), values, self._copy).item()

    def multiply(self, x: Tensor, *bias: Tensor) -> Tensor:
        """x·Wᵀ + bias."""
        return self._product(x.new_empty(x.shape[0], self._width), x, *bias)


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
