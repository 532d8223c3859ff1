"""Runs a layer's products as graphs, which are traced once for each shape.

A pattern is inspected once. Each call reads the values, since not every write leaves a trace. In
training it puts them in the kernel's order. Inference on the CPU keeps a copy in that order, and
compares the values with those that it was made of, which takes half as long.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, is_grad_enabled
from torch._C import _are_functorch_transforms_active as _is_transformed
from torch._C import _is_any_autocast_enabled as _is_autocasting
from torch._C import _len_torch_dispatch_stack as _count_dispatch_modes

from tulle import error, ops
from tulle._arrays import needs_gradient
from tulle._autograd.function import Call
from tulle._core import tensor_signature
from tulle._jit.trace import Trace, apply
from tulle._matrix.matrix import SparseMatrix
from tulle.target import _enclosing
from tulle.torch import _patterns

_MOST_PRODUCTS = 256
# Fewer values are put in order sooner than a second graph is called to compare them.
_LEAST_ARRANGED = 1 << 14

# Takes x, the values, and the bias if there is one. It gives a sequence of one result.
Product = Callable[..., Sequence[Tensor]]

# Whether the product is x·W rather than x·Wᵀ, and whether it is part of training. None is for a
# layer's own call, whose tensors tell that.
Form = tuple[bool, bool] | None


def _traced(function: Callable[..., Any], *operands: Any) -> Call:
    """A function of matrices and tensors, compiled for any that are like these."""
    trace, where = Trace(), "SparseLinear: an operand"
    arguments = [
        trace.lift(x, where) if isinstance(x, SparseMatrix) else trace.add_array(x, where)
        for x in operands
    ]
    graph = trace.graph([trace.follow(function, arguments, {})])
    return Call(graph, trace.operands)


def _affine(matrix: Any, x: Any, bias: Any = None) -> Any:
    y = x @ matrix
    return y if bias is None else y + bias


def _affine_with_values(transposed: bool, pattern: Any, x: Any, values: Any, *bias: Any) -> Any:
    weight = apply("with_values", pattern, values.reshape(-1))
    return _affine(weight if transposed else weight.T, x, *bias)


def _differ(values: Any, copy: Any) -> Any:
    return ops.any(values.reshape(-1) != copy)


class _Arranged:
    """A pattern's values as they were when it last multiplied."""

    def __init__(self, pattern: SparseMatrix) -> None:
        self._pattern = pattern
        # A copy of the values, and the transpose of the matrix that has them.
        self._last: tuple[Tensor, SparseMatrix] | None = None

    def _take(self, values: Tensor) -> tuple[Tensor, SparseMatrix]:
        copy = values.detach().flatten().clone()
        last = self._last = copy, self._pattern.with_values(copy).T
        return last

    def product(self, x: Tensor, values: Tensor, *bias: Tensor) -> Product:
        last = self._last
        copy, turned = last if last and last[0].dtype == values.dtype else self._take(values)
        differ, affine = _traced(_differ, values.detach(), copy), _traced(_affine, turned, x, *bias)
        return functools.partial(self._multiply, differ.bound(), affine.bound())

    def _multiply(
        self, differ: Product, affine: Product, x: Tensor, values: Tensor, *bias: Tensor
    ) -> Sequence[Tensor]:
        last = self._last
        if last is None or last[0].dtype != values.dtype or differ(values, last[0])[0].item():
            last = self._take(values)
        return affine(last[1], x, *bias)


def _key(tensors: tuple[Tensor, ...], form: Form) -> tuple[Hashable, ...]:
    return tensor_signature(tensors), form, is_grad_enabled(), _enclosing.get()


class Inspected:
    """A pattern on a device, with its products for the tensors that it has met."""

    def __init__(self, matrix: SparseMatrix) -> None:
        self.matrix = matrix
        self._arranged = _Arranged(matrix)
        self.products: dict[Hashable, Product] = {}

    def multiply(
        self, tensors: tuple[Tensor, ...], form: Form = None, visibly: Any = None
    ) -> Tensor:
        """Of x, the values, and the bias if there is one, all compact, as a step of autograd.

        `visibly` is for the `Call`, whose operands are the pattern and those tensors.
        """
        key = _key(tensors, form)
        if (product := self.products.get(key)) is None:
            transposed, is_trained = form or (False, any(map(needs_gradient, tensors)))
            is_large = self.matrix.nnz >= _LEAST_ARRANGED and tensors[0].numel() > 0
            if is_large and tensors[0].is_cpu and not (transposed or is_trained):
                product = self._arranged.product(*tensors)
            else:
                function = functools.partial(_affine_with_values, transposed)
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
        matrix = _patterns.checked(indices.to(device), indptr.to(device), shape, "SparseLinear")
        if not np.array_equal(matrix.indices, indices.cpu().numpy()):
            raise error.ValueError("SparseLinear: indices must rise within each row")
        found = known[key] = stamp, Inspected(matrix)
    return found[1]


def of_pattern(pattern: _patterns.Pattern, device: torch.device) -> Inspected:
    """As `inspected`. The pattern then remembers it, for `known`."""
    indices, indptr = pattern.indices, pattern.indptr
    versions, last = (indices._version, indptr._version), pattern.last_inspection
    if last is None or last[:2] != (versions, device):
        found = inspected(indices, indptr, pattern.shape, device)
        last = pattern.last_inspection = versions, device, found
    return last[2]


def known(pattern: _patterns.Pattern, tensors: tuple[Tensor, ...]) -> Product | None:
    """The product, if a layer with this pattern has checked and multiplied tensors like these."""
    last = pattern.last_inspection
    if last is None or last[0] != (pattern.indices._version, pattern.indptr._version):
        return None
    if _count_dispatch_modes() or _is_transformed() or _is_autocasting():
        return None
    return last[2].products.get(_key(tensors, None))
