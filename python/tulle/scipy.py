"""Subclasses of SciPy's sparse arrays whose products with dense arrays run on Tulle.

A product reads `data`, `indices` and `indptr` as they are at that moment and keeps nothing, so any
change to them counts at once.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from tulle import _core
from tulle.module import enabled

__all__ = ["csc_array", "csr_array"]

# With fewer multiplications, SciPy has finished before a kernel would have started.
_LEAST_WORK = 1 << 15
_TYPES = frozenset(map(np.dtype, "fdFD") if enabled("llvm") else ())


def _product(matrix: Any, dense: NDArray[Any]) -> NDArray[Any] | None:
    """None where SciPy's own is as quick, or has other rules."""
    data = matrix.data
    width = dense.shape[1] if dense.ndim == 2 else 1
    if data.size * width < _LEAST_WORK or data.dtype not in _TYPES or len(matrix.shape) != 2:
        return None
    dtype = np.result_type(data.dtype, dense.dtype)
    indices, indptr = matrix.indices, matrix.indptr
    are_plain = all(x.flags.c_contiguous and x.flags.aligned for x in (data, indices, indptr))
    if dtype not in _TYPES or not are_plain or data.shape != indices.shape:
        return None
    out = np.empty((matrix.shape[0], *dense.shape[1:]), dtype)
    operand = np.require(dense, dtype, ("C", "A", "E"))
    if width == 1:
        operand = operand.reshape(-1)
    shaped = out.reshape(-1) if width == 1 else out
    _core.multiply_borrowed(data, indices, indptr, matrix.format == "csc", operand, shaped)
    return out


class _Products:
    def _matmul_vector(self, other: NDArray[Any]) -> Any:
        result = _product(self, other)
        return super()._matmul_vector(other) if result is None else result  # type: ignore[misc]

    def _matmul_multivector(self, other: NDArray[Any]) -> Any:
        result = _product(self, other)
        return super()._matmul_multivector(other) if result is None else result  # type: ignore[misc]

    # SciPy makes transposes, conversions and other results with these.

    @property
    def _csr_container(self) -> type:
        return csr_array

    @property
    def _csc_container(self) -> type:
        return csc_array


class csr_array(_Products, scipy.sparse.csr_array):  # type: ignore[misc]
    """`scipy.sparse.csr_array`, built and used in the same ways."""


class csc_array(_Products, scipy.sparse.csc_array):  # type: ignore[misc]
    """`scipy.sparse.csc_array`, built and used in the same ways."""
