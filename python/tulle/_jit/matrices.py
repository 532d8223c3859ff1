"""What compiled graphs read of a `SparseMatrix`. Each part is made once, and kept with it."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from tulle import _core
from tulle._jit import products
from tulle._jit.place import Place
from tulle._jit.products import PreparedProduct
from tulle._matrix import SparseMatrix
from tulle._matrix_arrays import HOST

# Prepared products are kept by the operand's shape, of which a program may use any number.
_MOST_PRODUCTS = 64

_CSR = ("data", "indices", "indptr")


class ArrayRequest(NamedTuple):
    """For an array of CSR, or "rows", which holds the row of each entry."""

    name: Literal["data", "indices", "indptr", "rows"]


class ProductRequest(NamedTuple):
    """The arguments of `products.prepare`."""

    on_right: bool
    dense_shape: tuple[int, ...]
    dense_dtype: str
    result_dtype: str
    transposed: bool
    takes_values: bool


Request = ArrayRequest | ProductRequest


class ArrayPart:
    """One array, with the attributes of a `PreparedProduct`."""

    def __init__(self, array: _core.NDArray, device: _core.Context) -> None:
        self.recipe = array.dtype
        self.constants = [array]
        self._device = device
        self._operands = self.constants if device == HOST else None

    @property
    def operands(self) -> list[_core.NDArray]:
        if self._operands is None:
            self._operands = [self.constants[0].copyto(self._device)]
        return self._operands


Part = ArrayPart | PreparedProduct


def placed(matrix: SparseMatrix, place: Place) -> SparseMatrix:
    """The same matrix for a target and a device."""
    native = matrix._native
    if native.target == place.target and (matrix._on_host or native.device == place.device):
        return matrix
    if place not in matrix._derived:
        matrix._derived[place] = matrix._wrap(native.to(place.target, place.device.device_id))
    copy: SparseMatrix = matrix._derived[place]
    return copy


def _array(matrix: SparseMatrix, name: str) -> _core.NDArray:
    if name in _CSR:
        return matrix._native.csr_arrays()[_CSR.index(name)]
    rows = matrix.shape[0]
    numbers = np.arange(rows, dtype=np.int32 if rows < 1 << 31 else np.int64)
    return _core.from_dlpack(np.repeat(numbers, np.diff(matrix.indptr)))


def _prepare(matrix: SparseMatrix, request: ProductRequest, runs: bool) -> PreparedProduct:
    return products.prepare(matrix, **request._asdict(), may_tune=runs)


def part(matrix: SparseMatrix, request: Request, runs: bool = True) -> Part:
    """`runs` says whether the matrix's target will run here."""
    if isinstance(request, ArrayRequest):
        if request not in matrix._derived:
            array = _array(matrix, request.name)
            matrix._derived[request] = ArrayPart(array, matrix._native.device)
        found: ArrayPart = matrix._derived[request]
        return found
    if not runs:
        return _prepare(matrix, request, runs)
    kept: dict[Request, PreparedProduct] = matrix._derived.setdefault("products", {})
    product = kept.get(request)
    if product is None or not product.is_current():
        if len(kept) >= _MOST_PRODUCTS:
            kept.clear()
        product = kept[request] = _prepare(matrix, request, runs)
    return product


def pattern_of(matrix: SparseMatrix) -> Any:
    """Equal for living matrices that share their index arrays, as `with_values` makes them."""
    if "pattern" not in matrix._derived:
        kept = (matrix.indices, matrix.indptr)  # So that no others get their addresses.
        matrix._derived["pattern"] = (matrix.shape, [array.ctypes.data for array in kept]), kept
    return matrix._derived["pattern"][0]
