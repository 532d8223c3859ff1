"""A problem's arrays on the GPU, and the check of what a contender leaves there."""

import ctypes
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial

import tulle
from benchmarks.gpu.driver import Driver
from tulle._cli.bench.cases import Operator
from tulle._cli.bench.matrices import Array
from tulle._cli.bench.problem import Problem

# Four of these make 1.2e30. That is finite, because a library may compute 0 * output.
_POISON_BYTE = 0x71
_ELEMENTS_PER_CHECK = 2**18

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DeviceArray:
    """A Tulle array and its address."""

    def __init__(self, array: tulle.nd.NDArray) -> None:
        self.array = array
        capsule = array.__dlpack__()
        # The address is the first field of a DLManagedTensor.
        first_field = ctypes.c_void_p.from_address(_capsule_pointer(capsule, b"dltensor"))
        self.address = ctypes.c_void_p(first_field.value)

    @classmethod
    def copy_of(cls, values: Array) -> "DeviceArray":
        return cls(tulle.nd.array(values, tulle.gpu()))

    @classmethod
    def empty(cls, shape: tuple[int, ...], dtype: str = "float32") -> "DeviceArray":
        return cls(tulle.nd.empty(shape, dtype, tulle.gpu()))


class Operands:
    """All contenders work on the same memory."""

    def __init__(self, problem: Problem, driver: Driver, threads: Executor) -> None:
        self.problem = problem
        self.operand = DeviceArray.copy_of(problem.operand)
        self.data, self.indices, self.indptr = map(DeviceArray.copy_of, problem.matrix.arrays)
        self.output = DeviceArray.empty(problem.output.shape)
        self._driver = driver
        self._threads = threads

    def bind(self, function: tulle.module.Module) -> Callable[[], object]:
        arguments = (self.operand, self.data, self.indices, self.indptr, self.output)
        return partial(function, *(argument.array for argument in arguments))

    def bind_prepared(self, target: str) -> Callable[[], object]:
        """The matrix has arrays of its own, in the layout that it chooses."""
        matrix = tulle.sparse(self.problem.matrix.arrays, self.problem.matrix.shape, target=target)
        dense = self.operand.array
        is_linear = self.problem.case.operator is Operator.LINEAR
        factors = (dense, matrix.T) if is_linear else (matrix, dense)
        return partial(tulle.ops.matmul, *factors, out=self.output.array)

    def error_of(self, call: Callable[[], object]) -> float:
        """Makes a call, and gives its largest error on the scale of TOLERANCE."""
        problem, result = self.problem, self.problem.output
        self._driver.fill(self.output.address, _POISON_BYTE, result.nbytes)
        call()
        self._driver.download(result.ctypes.data, self.output.address, result.nbytes)
        step = max(1, _ELEMENTS_PER_CHECK // problem.case.width)
        parts = [slice(row, row + step) for row in range(0, problem.matrix.shape[0], step)]
        return max(self._threads.map(partial(problem.error_in, result), parts))
