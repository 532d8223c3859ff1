"""Runs a layer's products as graphs, which are traced once for each shape.

A pattern is inspected once. Each call reads the values, since not every write leaves a trace. In
training it puts them in the kernel's order. Inference on the CPU keeps a copy in that order, and
compares the values' fingerprint with that of the copy, which only reads them once.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, is_grad_enabled
from torch._C import _are_functorch_transforms_active as _is_transformed
from torch._C import _is_any_autocast_enabled as _is_autocasting
from torch._C import _len_torch_dispatch_stack as _count_dispatch_modes

from tulle import error
from tulle._arrays import needs_gradient, shared
from tulle._autograd.function import Call
from tulle._core import fingerprint, tensor_signature
from tulle._jit.trace import Trace, apply
from tulle._matrix.matrix import SparseMatrix
from tulle.target import _enclosing
from tulle.torch import _patterns

_MOST_PRODUCTS = 256
# Fewer values are put in order sooner than their fingerprint is taken.
_LEAST_ARRANGED = 1 << 14

# Takes x, the values, and the bias if there is one. It gives a sequence of one result.
Product = Callable[..., Sequence[Tensor]]


class Operation(Hashable, Protocol):
    """What a layer computes of its matrix, x and its bias. Equal ones compute the same."""

    def __call__(self, matrix: Any, x: Any, bias: Any = None) -> Any: ...


class Affine(NamedTuple):
    """x·Wᵀ + bias, or if `transposed`, x·W + bias."""

    transposed: bool

    def __call__(self, matrix: Any, x: Any, bias: Any = None) -> Any:
        y = x @ (matrix if self.transposed else matrix.T)
        return y if bias is None else y + bias


def _traced(function: Operation | Callable[..., Any], *operands: Any) -> Call:
    """A function of matrices and tensors, compiled for any that are like these."""
    trace, where = Trace(), "a sparse layer's operand"
    arguments = [
        trace.lift(x, where) if isinstance(x, SparseMatrix) else trace.add_array(x, where)
        for x in operands
    ]
    graph = trace.graph([trace.follow(function, arguments, {})])
    return Call(graph, trace.operands)


def _with_values(operation: Operation, pattern: Any, x: Any, values: Any, *bias: Any) -> Any:
    return operation(apply("with_values", pattern, values.reshape(-1)), x, *bias)


def _contents(values: Tensor) -> Hashable:
    return values.dtype, fingerprint(shared(values.detach(), "a sparse layer's values"))


class _Arranged:
    """A pattern's values as they were when it last multiplied."""

    def __init__(self, pattern: SparseMatrix) -> None:
        self._pattern = pattern
        self._last: tuple[Hashable, SparseMatrix] | None = None

    def _matrix(self, values: Tensor) -> SparseMatrix:
        last = self._last
        if last is None or last[0] != _contents(values):
            copy = values.detach().flatten().clone()
            last = self._last = _contents(copy), self._pattern.with_values(copy)
        return last[1]

    def product(self, operation: Operation, x: Tensor, values: Tensor, *bias: Tensor) -> Product:
        multiply = _traced(operation, self._matrix(values), x, *bias).bound()
        return lambda x, values, *bias: multiply(self._matrix(values), x, *bias)


def _key(tensors: tuple[Tensor, ...], *form: Hashable) -> tuple[Hashable, ...]:
    return tensor_signature(tensors), form, is_grad_enabled(), _enclosing.get()


class Inspected:
    """A pattern on a device, with its products for the tensors that it has met."""

    def __init__(self, matrix: SparseMatrix) -> None:
        self.matrix = matrix
        self._arranged = _Arranged(matrix)
        self.products: dict[Hashable, Product] = {}

    def multiply(
        self,
        tensors: tuple[Tensor, ...],
        operation: Operation,
        is_training: bool | None = None,
        visibly: Any = None,
    ) -> Tensor:
        """Of x, the values, and the bias if there is one, all compact, as a step of autograd.

        Where `is_training` is None, the tensors tell whether the values are about to change.
        `visibly` is for the `Call`, whose operands are the pattern and those tensors.
        """
        key = _key(tensors, operation, is_training)
        if (product := self.products.get(key)) is None:
            is_trained = is_training or any(map(needs_gradient, tensors))
            is_large = self.matrix.nnz >= _LEAST_ARRANGED and tensors[0].numel() > 0
            if is_large and tensors[0].is_cpu and not is_trained:
                product = self._arranged.product(operation, *tensors)
            else:
                function = functools.partial(_with_values, operation)
                call = _traced(function, self.matrix, *tensors)
                call.visibly, product = visibly, call.bound(self.matrix)
            if len(self.products) >= _MOST_PRODUCTS:
                self.products.clear()
            if key[0] is not None:
                self.products[key] = product
        return product(*tensors)[0]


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
        matrix = _patterns.checked(indices.to(device), indptr.to(device), shape, "a sparse layer")
        if not np.array_equal(matrix.indices, indices.cpu().numpy()):
            raise error.ValueError("a sparse layer's indices must rise within each row")
        found = known[key] = stamp, Inspected(matrix)
    return found[1]


def of_pattern(pattern: _patterns.Pattern, device: torch.device) -> Inspected:
    """As `inspected`. The pattern then remembers it, for `known`."""
    indices, indptr = pattern.indices, pattern.indptr
    versions, last = (indices._version, indptr._version), pattern.last_inspection
    if last is None or last[:2] != (versions, device):
        found = inspected(indices, indptr, pattern.matrix_shape, device)
        last = pattern.last_inspection = versions, device, found
    return last[2]


def known(
    pattern: _patterns.Pattern, tensors: tuple[Tensor, ...], operation: Operation
) -> Product | None:
    """The product, if a layer with this pattern has checked and multiplied tensors like these."""
    last = pattern.last_inspection
    if last is None or last[0] != (pattern.indices._version, pattern.indptr._version):
        return None
    if _count_dispatch_modes() or _is_transformed() or _is_autocasting():
        return None
    return last[2].products.get(_key(tensors, operation, None))
