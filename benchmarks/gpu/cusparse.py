"""cuSPARSE's generic products, with every argument converted beforehand."""

from collections.abc import Callable
from contextlib import ExitStack
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass

from benchmarks.gpu.library import Library, UnavailableError
from benchmarks.gpu.operands import DeviceArray, Operands

# From cusparse.h and library_types.h.
SPMV_ALGORITHMS = {"CSR_ALG1": 2, "CSR_ALG2": 3, "COO_ALG1": 1, "COO_ALG2": 4}
SPMM_ALGORITHMS = {
    "CSR_ALG1": 4,
    "CSR_ALG2": 6,
    "CSR_ALG3": 12,
    "COO_ALG1": 1,
    "COO_ALG2": 2,
    "COO_ALG3": 3,
    "COO_ALG4": 5,
}
COLUMN_MAJOR, ROW_MAJOR = 1, 2
_NON_TRANSPOSE = c_int(0)
_FLOAT32 = c_int(0)
_INT32 = c_int(2)
_ZERO_BASED = c_int(0)
_NOT_SUPPORTED = 10
_ONE, _ZERO = byref(c_float(1)), byref(c_float(0))


@dataclass(frozen=True)
class DenseSides:
    """B [K, width] and C [N, width] of C = A·B."""

    operand: DeviceArray
    output: DeviceArray
    order: int


class Cusparse(Library):
    def __init__(self) -> None:
        super().__init__("libcusparse.so.12")
        self._handle = self.create("cusparseCreate")

    @property
    def version(self) -> str:
        parts = [c_int(), c_int(), c_int()]
        for kind, part in enumerate(parts):
            self.call("cusparseGetProperty", kind, byref(part))
        return ".".join(str(part.value) for part in parts)

    def status_name(self, status: int) -> str:
        return "not supported" if status == _NOT_SUPPORTED else super().status_name(status)

    def csr(self, operands: Operands, owner: ExitStack) -> c_void_p:
        arrays = (operands.indptr, operands.indices, operands.data)
        return self._sparse("Csr", operands, arrays, (_INT32, _INT32), owner)

    def coo(self, operands: Operands, entry_rows: DeviceArray, owner: ExitStack) -> c_void_p:
        arrays = (entry_rows, operands.indices, operands.data)
        return self._sparse("Coo", operands, arrays, (_INT32,), owner)

    def product(
        self,
        operands: Operands,
        matrix: c_void_p,
        sides: DenseSides,
        algorithm: str,
        owner: ExitStack,
        *,
        preprocess: bool,
    ) -> Callable[[], int]:
        """A call that is valid until `owner` closes. Preprocessing ties `matrix` to it."""
        rows, columns = operands.problem.matrix.shape
        width = operands.problem.case.width
        if width == 1:
            name, number, transposes = "cusparseSpMV", SPMV_ALGORITHMS[algorithm], 1
        else:
            name, number, transposes = "cusparseSpMM", SPMM_ALGORITHMS[algorithm], 2
        operand = self._dense(sides.operand, columns, width, sides.order, owner)
        output = self._dense(sides.output, rows, width, sides.order, owner)
        head = (self._handle, *[_NON_TRANSPOSE] * transposes)
        arguments = (*head, _ONE, matrix, operand, _ZERO, output, _FLOAT32, c_int(number))

        size = c_size_t()
        self.call(f"{name}_bufferSize", *arguments, byref(size))
        workspace = DeviceArray.empty((max(size.value, 16),), "uint8")
        keep(workspace, owner)
        if preprocess:
            status = self.bind(f"{name}_preprocess", *arguments, workspace.address)()
            if status not in (0, _NOT_SUPPORTED):  # Some algorithms have nothing to prepare.
                raise UnavailableError(f"{name}_preprocess: {self.status_name(status)}")
        return self.tried(name, *arguments, workspace.address)

    def _sparse(
        self,
        layout: str,
        operands: Operands,
        arrays: tuple[DeviceArray, ...],
        index_types: tuple[c_int, ...],
        owner: ExitStack,
    ) -> c_void_p:
        matrix = operands.problem.matrix
        sizes = map(c_int64, (*matrix.shape, matrix.nnz))
        addresses = (array.address for array in arrays)
        types = (*index_types, _ZERO_BASED, _FLOAT32)
        descriptor = self.create(f"cusparseCreate{layout}", *sizes, *addresses, *types)
        owner.callback(self.bind("cusparseDestroySpMat", descriptor))
        return descriptor

    def _dense(
        self, array: DeviceArray, rows: int, width: int, order: int, owner: ExitStack
    ) -> c_void_p:
        if width == 1:
            kind, arguments = "DnVec", (c_int64(rows), array.address, _FLOAT32)
        else:
            sizes = map(c_int64, (rows, width, width if order == ROW_MAJOR else rows))
            kind, arguments = "DnMat", (*sizes, array.address, _FLOAT32, order)
        descriptor = self.create(f"cusparseCreate{kind}", *arguments)
        owner.callback(self.bind(f"cusparseDestroy{kind}", descriptor))
        return descriptor


def keep(array: DeviceArray, owner: ExitStack) -> DeviceArray:
    """Keeps an array alive for the calls that hold only its address."""
    owner.callback(lambda: array)
    return array
