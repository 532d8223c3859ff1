"""Every way in which NVIDIA's libraries can compute a problem's product."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, cached_property, partial

import numpy as np

from benchmarks.gpu import cusparse
from benchmarks.gpu.cublas import Cublas
from benchmarks.gpu.cusparse import COLUMN_MAJOR, ROW_MAJOR, Cusparse, DenseSides, keep
from benchmarks.gpu.library import UnavailableError
from benchmarks.gpu.operands import DeviceArray, Operands
from benchmarks.race import Call
from tulle._cli.bench.cases import Case, Operator

# A name, and what makes the call or raises UnavailableError.
Entrant = tuple[str, Callable[[], Call]]

CUSPARSE = "cuSPARSE"
DENSE = "cuBLAS dense"

_DENSE_MAX_ELEMENTS = 2**26

sparse_library = cache(Cusparse)


@cache
def _cublas_or_problem() -> Cublas | str:
    try:
        return Cublas()
    except UnavailableError as error:
        return str(error)


def _cublas() -> Cublas:
    found = _cublas_or_problem()
    if isinstance(found, str):
        raise UnavailableError(found)
    return found


def _is_column_major(case: Case) -> bool:
    return case.operator is Operator.LINEAR and case.width > 1


def _extern_algorithm(case: Case) -> str:
    return "CSR_ALG1" if case.width == 1 or _is_column_major(case) else "CSR_ALG2"


def same_as_extern(case: Case) -> str:
    """The name of the peer that makes the very call that `cuda -libs=cusparse` makes."""
    return f"{CUSPARSE} {_extern_algorithm(case)}, no preprocessing"


class NvidiaProducts:
    """The calls are valid until `owner` closes."""

    def __init__(self, operands: Operands, owner: ExitStack) -> None:
        self._operands = operands
        self._owner = owner
        self._problem = operands.problem
        order = COLUMN_MAJOR if _is_column_major(self._problem.case) else ROW_MAJOR
        self._sides = DenseSides(operands.operand, operands.output, order)

    def sparse(self) -> Iterator[Entrant]:
        case = self._problem.case
        for algorithm in cusparse.SPMV_ALGORITHMS if case.width == 1 else cusparse.SPMM_ALGORITHMS:
            yield f"{CUSPARSE} {algorithm}", partial(self._product, self._sides, algorithm)
            if _is_column_major(case):
                yield f"{CUSPARSE} {algorithm}, transposes", partial(self._transposing, algorithm)
        plain = partial(self._product, self._sides, _extern_algorithm(case), preprocess=False)
        yield same_as_extern(case), plain

    def dense(self) -> Iterator[Entrant]:
        rows, columns = self._problem.matrix.shape
        if rows * columns <= _DENSE_MAX_ELEMENTS:
            yield DENSE, self._dense_product

    def _dense_product(self) -> Call:
        library = _cublas()
        dense = keep(DeviceArray.copy_of(self._problem.matrix.toarray()), self._owner)
        return library.product(self._operands, dense)

    def _product(self, sides: DenseSides, algorithm: str, *, preprocess: bool = True) -> Call:
        library, operands, owner = sparse_library(), self._operands, self._owner
        if algorithm.startswith("COO"):
            matrix = library.coo(operands, self._entry_rows, owner)
        else:
            matrix = library.csr(operands, owner)
        return library.product(operands, matrix, sides, algorithm, owner, preprocess=preprocess)

    def _transposing(self, algorithm: str) -> Call:
        sides = self._row_major_sides
        before = _cublas().transpose(self._operands.operand, sides.operand)
        product = self._product(sides, algorithm)
        after = _cublas().transpose(sides.output, self._operands.output)
        return lambda: before() or product() or after()

    @cached_property
    def _entry_rows(self) -> DeviceArray:
        rows = self._problem.matrix.entry_rows().astype(np.int32)
        return keep(DeviceArray.copy_of(rows), self._owner)

    @cached_property
    def _row_major_sides(self) -> DenseSides:
        output, operand = (
            keep(DeviceArray.empty((length, self._problem.case.width)), self._owner)
            for length in self._problem.matrix.shape
        )
        return DenseSides(operand, output, ROW_MAJOR)
