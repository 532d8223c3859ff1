"""A sparse matrix whose values are a PyTorch tensor."""

from __future__ import annotations

import copy
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tulle import _core, _matrix_product, error
from tulle import _matrix_arrays as arrays
from tulle._jit import dtypes, matrices
from tulle._jit.methods import both_ways
from tulle._matrix import SparseMatrix
from tulle.target import Target

_VALUES = "with_values: data"

_multiply_on_left, _multiply_on_right = both_ways("matmul")


class LiveMatrix(SparseMatrix):
    """A pattern and a tensor, which graphs take as two inputs and so read at each use.

    All else goes through `_native`, which copies the values unless that would lose a gradient.
    """

    __slots__ = ("_base", "_is_turned", "_values")

    def __init__(self, base: SparseMatrix, values: Any, is_turned: bool = False) -> None:
        """The values are in the order of `base.data`, also if this is the transpose of that."""
        self._base, self._values, self._is_turned = base, values, is_turned
        self._on_host, self._is_transpose = base._on_host, False
        self._checked_values()

    def _checked_values(self) -> Any:
        """A module's `to` may have changed the tensor since the last use."""
        values, native = arrays.differentiable(self._values, _VALUES), self._base._native
        if arrays.is_torch_sparse(values):
            raise error.TypeError(f"{_VALUES} must be a dense vector, but is a sparse tensor")
        shape, _ = arrays.describe(values, _VALUES)
        if shape != (native.entries,):
            raise error.ValueError(
                f"{_VALUES} must have shape ({native.entries},), one value for each stored entry, "
                f"but has shape {tuple(shape)}"
            )
        _matrix_product.check_device(native, arrays.device_of(values, _VALUES), _VALUES)
        return values

    @property
    def _native(self) -> _core.Matrix:  # type: ignore[override]
        if arrays.needs_gradient(self._values):
            raise error.ValueError(
                "the values of this SparseMatrix require a gradient, which would be lost here. "
                "Use matrix.detach() if none is needed, or matrix.torch_values() for the tensor."
            )
        return self.detach()._native

    @property
    def _derived(self) -> dict[Any, Any]:  # type: ignore[override]
        """Nothing is kept, because the values may change."""
        return {}

    _shared_notes = _derived

    @property
    def _structure(self) -> SparseMatrix:
        return self._base.T if self._is_turned else self._base

    @property
    def requires_grad(self) -> bool:
        return bool(self._values.requires_grad)

    @property
    def dtype(self) -> np.dtype[Any]:
        return arrays.numpy_dtype(self._dtype_name)

    @property
    def _dtype_name(self) -> str:
        return arrays.dtype_name(self._values.dtype, _VALUES)

    @property
    def T(self) -> SparseMatrix:
        return LiveMatrix(self._base, self._values, not self._is_turned)

    def detach(self) -> SparseMatrix:
        plain = self._base.with_values(self._checked_values().detach())
        return plain.T if self._is_turned else plain

    def torch_values(self) -> Any:
        values = self._checked_values()
        if not self._is_turned:
            return values
        (numbers,) = matrices.part(self._base, matrices.ArrayRequest("by_columns")).constants
        order: NDArray[Any] = np.asarray(numbers) - 1
        return values[order]

    def to(self, target: str | Target | _core.Context) -> SparseMatrix:
        base, values = self._base.to(target), self._values
        if values.is_cuda:
            values = values.to("cpu" if base._on_host else base._native.device.device_id)
        return LiveMatrix(base, values, self._is_turned)

    def astype(self, dtype: Any) -> SparseMatrix:
        name = arrays.dtype_name(dtype, "astype: dtype")
        if not dtypes.is_floating(name):
            return super().astype(name)
        return LiveMatrix(self._base, arrays.converted(self._values, name), self._is_turned)

    def explain(self, dense: Any, **options: Any) -> _matrix_product.Explanation:
        return self.detach().explain(dense, **options)

    def _takes_gradient(self, dense: Any) -> bool:
        return True

    def _multiply(self, on_right: bool, dense: Any) -> Any:
        return (_multiply_on_right if on_right else _multiply_on_left)(self, dense)

    def __repr__(self) -> str:
        return (
            f"<tulle.SparseMatrix shape={self.shape}, nnz={self.nnz}, dtype={self._dtype_name}, "
            f"target={self.target!r}, requires_grad={self.requires_grad}>"
        )

    def __deepcopy__(self, memo: Any) -> SparseMatrix:
        """The copy of a module then follows the copy of its parameter."""
        return LiveMatrix(self._base, copy.deepcopy(self._leaf(), memo), self._is_turned)

    def __reduce__(self) -> Any:
        if self._is_turned:
            return operator.attrgetter("T"), (self.T,)
        return operator.methodcaller("with_values", self._leaf()), (self._base,)

    def _leaf(self) -> Any:
        if not self._values.is_leaf:
            raise error.ValueError(
                "the values of this SparseMatrix are computed from tensors that require gradients, "
                "which would not reach them from a copy. Use matrix.detach()."
            )
        return self._values
