"""Intel MKL's sparse BLAS, called through ctypes with every argument converted beforehand."""

import ctypes
import ctypes.util
import importlib.metadata
import os
import time
import weakref
from collections.abc import Callable, Iterator
from ctypes import byref, c_char, c_double, c_float, c_int, c_size_t, c_void_p
from functools import cache, partial
from pathlib import Path

import numpy as np

from tulle._cli.bench.cases import Operator
from tulle._cli.bench.matrices import Array, Matrix, aligned_empty
from tulle._cli.bench.problem import Contender, Problem

# From mkl_spblas.h and mkl_service.h.
_NON_TRANSPOSE = c_int(10)
_ROW_MAJOR = c_int(101)
_COLUMN_MAJOR = c_int(102)
_MEMORY_AGGRESSIVE = c_int(81)
_ZERO_BASED = c_int(0)
_INTERFACE_LP64 = c_int(0)
_THREADING_GNU = c_int(3)

# Enough for MKL to think any preparation worth its cost.
_EXPECTED_CALLS = c_int(1_000_000)
_ONE = c_float(1)
_ZERO = c_float(0)


class _Description(ctypes.Structure):
    _fields_ = (("type", c_int), ("mode", c_int), ("diagonal", c_int))


_GENERAL = _Description(20, 42, 50)


def _find_library() -> str | None:
    """The library of the `mkl` package, else the system's."""
    try:
        files = importlib.metadata.files("mkl") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    for file in files:
        if file.name.startswith("libmkl_rt.so"):
            return str(file.locate())
    return ctypes.util.find_library("mkl_rt")


@cache
def _library() -> ctypes.CDLL | None:
    path = _find_library()
    if path is None:
        return None
    # Intel's threads spin for 200 ms after a call. 5 ms keeps them as ready between timed calls,
    # and spares the wait before the next contender's turn.
    os.environ.setdefault("KMP_BLOCKTIME", "5")
    library = ctypes.CDLL(path)
    library.MKL_Set_Interface_Layer(_INTERFACE_LP64)
    if "libgomp" in Path("/proc/self/maps").read_text():
        # Intel's OpenMP would bind to half of the GNU one that is loaded, and compute nonsense.
        library.MKL_Set_Threading_Layer(_THREADING_GNU)
    return library


def start(threads: int) -> str | None:
    """Loads MKL and gives its version, or None where it is not installed."""
    library = _library()
    if library is None:
        return None
    library.MKL_Set_Num_Threads(c_int(threads))
    version = (c_int * 16)()  # MKLVersion: major, minor, update, and fields of no interest.
    library.MKL_Get_Version(version)
    return f"{version[0]}.{version[2]}"


def _pointer(array: Array) -> c_void_p:
    """The address of an array, which the result keeps alive."""
    return array.ctypes.data_as(c_void_p)


class _Handle:
    """A sparse_matrix_t. It passes as an argument, and lives as long as the call that holds it."""

    def __init__(self, library: ctypes.CDLL, matrix: Matrix) -> None:
        self._matrix = matrix
        self._as_parameter_ = c_void_p()
        arrays = (matrix.indptr, matrix.indptr[1:], matrix.indices, matrix.data)
        is_wide = matrix.data.dtype == np.float64
        create = library.mkl_sparse_d_create_csr if is_wide else library.mkl_sparse_s_create_csr
        status = create(
            byref(self._as_parameter_), _ZERO_BASED, *matrix.shape, *map(_pointer, arrays)
        )
        # A null handle makes each product fail, and the check of its result then reports that.
        if status == 0:
            weakref.finalize(self, library.mkl_sparse_destroy, self._as_parameter_)


def _optimized(library: ctypes.CDLL, matrix: Matrix, layout: c_int, width: c_int) -> _Handle | None:
    """A handle that MKL has prepared for many products of that width, if it can."""
    handle = _Handle(library, matrix)
    if width.value == 1:
        library.mkl_sparse_set_mv_hint(handle, _NON_TRANSPOSE, _GENERAL, _EXPECTED_CALLS)
    else:
        library.mkl_sparse_set_mm_hint(
            handle, _NON_TRANSPOSE, _GENERAL, layout, width, _EXPECTED_CALLS
        )
    library.mkl_sparse_set_memory_hint(handle, _MEMORY_AGGRESSIVE)
    return handle if library.mkl_sparse_optimize(handle) == 0 else None


def float64_spmv(matrix: Matrix) -> Callable[[int, int], object] | None:
    """The optimized y = matrix @ x, as a function of the addresses of x and y, if MKL has one."""
    library = _library()
    if library is None or matrix.indices.dtype != np.int32:
        return None
    handle = _optimized(library, matrix, _ROW_MAJOR, c_int(1)) or _Handle(library, matrix)
    product = partial(library.mkl_sparse_d_mv, _NON_TRANSPOSE, c_double(1), handle, _GENERAL)
    zero = c_double(0)
    return lambda x, y: product(c_void_p(x), zero, c_void_p(y))


def _products(
    library: ctypes.CDLL, matrix: Matrix, operand: Array, output: Array
) -> Iterator[tuple[str, Callable[[], object], float]]:
    """output = matrix @ operand, plain and optimized: the variant, the call and its preparation."""
    width = c_int(operand.shape[1])
    if operand.flags.c_contiguous:
        layout, operand_stride, output_stride = _ROW_MAJOR, width, width
    else:
        layout, operand_stride, output_stride = (
            _COLUMN_MAJOR,
            c_int(len(operand)),
            c_int(len(output)),
        )

    def bind(handle: _Handle) -> Callable[[], object]:
        head = (_NON_TRANSPOSE, _ONE, handle, _GENERAL)
        source, target = _pointer(operand), _pointer(output)
        if width.value == 1:
            return partial(library.mkl_sparse_s_mv, *head, source, _ZERO, target)
        dense = (layout, source, width, operand_stride, _ZERO, target, output_stride)
        return partial(library.mkl_sparse_s_mm, *head, *dense)

    yield "plain", bind(_Handle(library, matrix)), 0.0

    started = time.perf_counter()
    if handle := _optimized(library, matrix, layout, width):
        yield "optimized", bind(handle), time.perf_counter() - started


def _transpose(library: ctypes.CDLL, source: Array, target: Array) -> Callable[[], object]:
    rows, columns = map(c_size_t, source.shape)
    return partial(
        library.MKL_Somatcopy,
        *(c_char(b"R"), c_char(b"T"), rows, columns, _ONE),
        *(_pointer(source), columns, _pointer(target), rows),
    )


def _in_turn(*steps: Callable[[], object]) -> None:
    for step in steps:
        step()


def contenders(problem: Problem) -> Iterator[Contender]:
    library = _library()
    if library is None or problem.matrix.indices.dtype != np.int32:
        return
    operand, output = problem.as_columns(problem.operand), problem.as_columns(problem.output)
    for variant, call, seconds in _products(library, problem.matrix, operand, output):
        yield Contender("MKL", variant, call, preparation_seconds=seconds)

    if problem.case.operator is Operator.LINEAR and problem.case.width > 1:
        # MKL's row-major kernel can be so much faster that it pays for two transposes.
        packed, product = aligned_empty(operand.shape), aligned_empty(output.shape)
        pack = _transpose(library, problem.operand, packed)
        unpack = _transpose(library, product, problem.output)
        for variant, call, seconds in _products(library, problem.matrix, packed, product):
            steps = partial(_in_turn, pack, call, unpack)
            yield Contender("MKL", f"{variant}, transposes", steps, preparation_seconds=seconds)
