"""What compiled graphs read of a `SparseMatrix`. Each part is made once, and kept with it."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from tulle import _core
from tulle._arrays import HOST
from tulle._jit import products
from tulle._jit.dtypes import number_type
from tulle._jit.place import Place
from tulle._jit.products import PreparedProduct
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.product import Options

# Prepared products are kept by the operand's shape, of which a program may use any number.
_MOST_PRODUCTS = 64

_CSR = ("data", "indices", "indptr")


# An array of CSR; the row of each entry; the offsets of CSC; or each of CSC's entries' number in
# CSR, counted from 1; or the factors of `Shrinking`.
ArrayName = Literal[
    "data",
    "indices",
    "indptr",
    "rows",
    "column_offsets",
    "by_columns",
    "row_scales",
    "column_scales",
]


class Shrinking(NamedTuple):
    """Divides each row, or each column, by the least power of two that is at least its length.

    That rounds nothing, and the sum of a row's terms is then no larger than the largest.
    """

    by_columns: bool
    dtype: str


class ArrayRequest(NamedTuple):
    name: ArrayName


class ProductRequest(NamedTuple):
    """The arguments of `products.prepare`, and how the matrix is scaled first."""

    on_right: bool
    dense_shape: tuple[int, ...]
    dense_dtype: str
    result_dtype: str
    transposed: bool
    takes_values: bool
    options: Options
    shrinking: Shrinking | None


class FilterForm(NamedTuple):
    """The arguments of `_core.FilterForm`."""

    filters: int
    columns: int
    kernel_size: tuple[int, int]
    groups: int
    backward: bool


FilterArrayName = Literal["data", "sources", "taps", "starts"]


class FilterRequest(NamedTuple):
    """An array of the matrix or its transpose, arranged as a convolution's filter."""

    name: FilterArrayName
    form: FilterForm
    transposed: bool


Request = ArrayRequest | FilterRequest | ProductRequest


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


def numbered(matrix: SparseMatrix) -> _core.Matrix:
    """The same pattern, with the values 1, 2, 3 and so on."""
    numbers = np.arange(1, matrix.nnz + 1, dtype=number_type(matrix.nnz))
    return matrix._native.with_values(_core.from_dlpack(numbers))


def _array(matrix: SparseMatrix, name: str) -> _core.NDArray:
    if name in _CSR:
        return matrix._native.csr_arrays()[_CSR.index(name)]
    if name == "column_offsets":
        return matrix._native.transposed().csr_arrays()[2]
    if name == "by_columns":
        return numbered(matrix).transposed().csr_arrays()[0]
    if name.endswith("_scales"):
        offsets = _array(matrix, "indptr" if name == "row_scales" else "column_offsets")
        _, exponents = np.frexp(np.maximum(np.diff(np.asarray(offsets)) - 1, 0))
        return _core.from_dlpack(np.ldexp(np.float32(1), -exponents))
    rows = matrix.shape[0]
    numbers = np.arange(rows, dtype=number_type(rows))
    return _core.from_dlpack(np.repeat(numbers, np.diff(_array(matrix, "indptr"))))


def _filter_array(matrix: SparseMatrix, request: FilterRequest) -> _core.NDArray:
    name, form, transposed = request
    if (form, transposed) not in matrix._derived:
        coordinates = [np.from_dlpack(_array(matrix, axis)) for axis in ("rows", "indices")]
        rows, columns = (axis.tolist() for axis in coordinates[:: -1 if transposed else 1])
        matrix._derived[form, transposed] = _core.FilterForm(*form).arrange(rows, columns)
    sources, taps, starts = matrix._derived[form, transposed]
    if name == "data":
        return _core.from_dlpack(np.from_dlpack(_array(matrix, name))[sources.asnumpy()])
    array: _core.NDArray = {"sources": sources, "taps": taps, "starts": starts}[name]
    return array


def _shrunk(matrix: SparseMatrix, shrinking: Shrinking) -> SparseMatrix:
    if shrinking not in matrix._derived:
        names = ("column_scales", "indices") if shrinking.by_columns else ("row_scales", "rows")
        scales, lines = (np.asarray(_array(matrix, name)) for name in names)
        values = np.asarray(matrix._native.astype(shrinking.dtype).csr_arrays()[0])
        matrix._derived[shrinking] = matrix.with_values(values * scales[lines])
    result: SparseMatrix = matrix._derived[shrinking]
    return result


def _prepare(matrix: SparseMatrix, request: ProductRequest, runs: bool) -> PreparedProduct:
    arguments = request._asdict()
    if (shrinking := arguments.pop("shrinking")) is not None:
        matrix = _shrunk(matrix, shrinking)
    return products.prepare(matrix, **arguments, may_tune=runs)


def part(matrix: SparseMatrix, request: Request, runs: bool = True) -> Part:
    """`runs` says whether the matrix's target will run here."""
    if not isinstance(request, ProductRequest):
        if request not in matrix._derived:
            if isinstance(request, FilterRequest):
                array = _filter_array(matrix, request)
            else:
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
