"""cuBLAS in plain float32: the dense product, and transposes for cuSPARSE."""

from collections.abc import Callable
from ctypes import byref, c_float

from benchmarks.gpu.library import Library
from benchmarks.gpu.operands import DeviceArray, Operands
from tulle._cli.bench.cases import Operator

# From cublas_api.h. cuBLAS is column-major, so it sees each array here transposed.
_AS_IS, _TRANSPOSED = 0, 1
_ONE, _ZERO = byref(c_float(1)), byref(c_float(0))


class Cublas(Library):
    def __init__(self) -> None:
        super().__init__("libcublas.so.13", "libcublas.so.12")
        self._handle = self.create("cublasCreate_v2")

    def transpose(self, source: DeviceArray, result: DeviceArray) -> Callable[[], int]:
        rows, columns = source.array.shape
        head = (self._handle, _TRANSPOSED, _AS_IS, rows, columns)
        written = (result.address, rows)
        terms = (_ONE, source.address, columns, _ZERO, *written)
        return self.tried("cublasSgeam", *head, *terms, *written)

    def product(self, operands: Operands, dense: DeviceArray) -> Callable[[], int]:
        """The problem's product, with `dense` in place of its sparse matrix."""
        rows, columns = operands.problem.matrix.shape
        case = operands.problem.case
        matrix, operand, output = dense.address, operands.operand.address, operands.output.address
        if case.width == 1:
            name, sizes = "cublasSgemv_v2", (_TRANSPOSED, columns, rows)
            factors, stride = (matrix, columns, operand, 1), 1
        elif case.operator is Operator.LINEAR:
            name, sizes = "cublasSgemm_v2", (_TRANSPOSED, _AS_IS, rows, case.width, columns)
            factors, stride = (matrix, columns, operand, columns), rows
        else:
            name, sizes = "cublasSgemm_v2", (_AS_IS, _AS_IS, case.width, rows, columns)
            factors, stride = (operand, case.width, matrix, columns), case.width
        return self.tried(name, self._handle, *sizes, _ONE, *factors, _ZERO, output, stride)
