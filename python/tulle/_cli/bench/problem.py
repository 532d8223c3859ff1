"""One product to compute, and the contenders that compute it."""

import enum
import importlib.util
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tulle._cli.bench.cases import Case, Operator
from tulle._cli.bench.matrices import Array, Matrix, aligned_copy, aligned_empty

# The error allowed in an output, as a share of the largest value that its row of A can give.
# Rounding in float32 stays well below it, and a lost entry above.
TOLERANCE = 1e-5

# Finite, because a library may compute 0 * output where beta is 0.
_POISON = 1e30

# A dense product is tried where it is quick, or where the matrix is full enough for it to have a
# chance, and never on more than a gibibyte.
_QUICK_DENSE_ELEMENTS, _QUICK_DENSE_FLOPS = 2**25, 2e10
_PROMISING_DENSITY = 0.02
_MOST_DENSE_ELEMENTS = 2**28


class Role(enum.Enum):
    TULLE = enum.auto()
    PEER = enum.auto()
    FOR_SCALE = enum.auto()  # It does a different job, so it is never the peer.


@dataclass(frozen=True)
class Contender:
    """One way to compute a product. Everything that `call` does is timed."""

    library: str
    variant: str
    call: Callable[[], object]
    role: Role = Role.PEER
    # For a library that has no output argument: `call` returns the product.
    returns_result: bool = False
    preparation_seconds: float = 0.0
    # The format and the schedule that Tulle chose.
    plan: str | None = None

    @property
    def name(self) -> str:
        return f"{self.library} {self.variant}".strip()


class Problem:
    """The operands that all contenders share. At width 1, `A @ B` takes and gives vectors."""

    def __init__(self, matrix: Matrix, case: Case) -> None:
        self.matrix = matrix
        self.case = case
        rows, columns = matrix.shape
        values = np.random.default_rng(1).random(self._dense_shape(columns), np.float32)
        self.operand = aligned_copy(2 * values - 1)
        self.output = aligned_empty(self._dense_shape(rows))

    def as_columns(self, dense: Array) -> Array:
        """A view of an operand or output in which the product reads A @ B, with B [K, width]."""
        if self.case.operator is Operator.LINEAR:
            return dense.T
        return dense.reshape(len(dense), self.case.width)

    @cached_property
    def dense_factors(self) -> tuple[Array, Array] | None:
        """The left and right factor of the same product with A dense, unless that is too large."""
        elements = math.prod(self.matrix.shape)
        flops = 2 * elements * self.case.width
        is_quick = elements <= _QUICK_DENSE_ELEMENTS and flops <= _QUICK_DENSE_FLOPS
        is_promising = self.matrix.nnz >= _PROMISING_DENSITY * elements
        if elements > _MOST_DENSE_ELEMENTS or not (is_quick or is_promising):
            return None
        dense = self.matrix.toarray()
        if self.case.operator is Operator.SPMM:
            return dense, self.operand
        return self.operand, dense.T

    def fault_of(self, contender: Contender) -> str | None:
        """Runs a contender once, and says what is wrong with its result, if anything."""
        self.output.fill(_POISON)
        returned = contender.call()
        error = self.error_in(np.asarray(returned) if contender.returns_result else self.output)
        if error <= TOLERANCE:
            return None
        return f"has a relative error of {error:.1e}, where {TOLERANCE:.0e} is allowed"

    def error_in(self, result: Array, rows: slice = slice(None)) -> float:
        """The largest error among the outputs that come from these rows of A."""
        found = self.as_columns(result.reshape(self.output.shape))
        difference = found[rows] - self._expected[rows]
        row_errors = np.abs(difference, out=difference).max(axis=1) / self._row_scale[rows]
        return float(np.nan_to_num(row_errors, nan=np.inf).max(initial=0))

    def _dense_shape(self, length: int) -> tuple[int, ...]:
        if self.case.operator is Operator.LINEAR:
            return self.case.width, length
        return (length,) if self.case.width == 1 else (length, self.case.width)

    @cached_property
    def _row_scale(self) -> Array:
        matrix = self.matrix
        sums = np.bincount(matrix.entry_rows(), np.abs(matrix.data), matrix.shape[0])
        return sums + np.finfo(np.float32).tiny / TOLERANCE

    @cached_property
    def _expected(self) -> Array:
        """The product summed in float64: by SciPy, or more slowly by NumPy without it."""
        matrix = self.matrix
        data = matrix.data.astype(np.float64)
        operand = self.as_columns(self.operand)
        expected = self.as_columns(np.empty_like(self.output))
        if importlib.util.find_spec("scipy"):
            from scipy.sparse import csr_array

            expected[...] = csr_array((data, matrix.indices, matrix.indptr), matrix.shape) @ operand
        else:
            rows = matrix.entry_rows()
            for j, column in enumerate(operand.T):
                expected[:, j] = np.bincount(rows, data * column[matrix.indices], matrix.shape[0])
        return expected
