"""The kinds of `A` that a solver takes."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tulle import _arrays as arrays
from tulle import _core, error
from tulle._files.from_any import matrix_of
from tulle._matrix.matrix import SparseMatrix
from tulle.linalg._preconditioners import Lend, Map, map_of
from tulle.mpi._matrix import DistributedMatrix
from tulle.mpi._system import joint_solve


class LinearSystem(NamedTuple):
    """A matrix of which this process has some rows, as in include/tulle/topi/solvers.h.

    The maps take (in, out). `all_reduce` returns the totals of a NumPy array of sums.
    """

    diagonal_block: SparseMatrix
    multiply: Map
    subtract_product: Map
    all_reduce: Callable[[NDArray[np.float64]], Any] | None = None


def is_operator(A: Any) -> bool:
    """Whether it only multiplies, and has no entries to look at."""
    return hasattr(A, "matvec") and not isinstance(A, (SparseMatrix, DistributedMatrix))


def checked(A: Any) -> Any:
    """A matrix of Tulle's, or an operator."""
    is_ready = isinstance(A, (SparseMatrix, DistributedMatrix, LinearSystem)) or is_operator(A)
    return A if is_ready else matrix_of(A)


def _of_operator(A: Any, lend: Lend, where: str) -> LinearSystem:
    dtype = arrays.dtype_name(getattr(A, "dtype", None) or "float64", f"{where}.dtype")
    empty = SparseMatrix._from_coo(np.empty(0, dtype), [], [], tuple(A.shape))
    multiply = map_of(A.matvec, lend, where)

    def subtract_product(x: _core.NDArray, out: _core.NDArray) -> None:
        product = _core.empty(out.shape, out.dtype, out.ctx)
        multiply(x, product)
        with np.errstate(all="ignore"):  # The solver reports what is not finite.
            np.asarray(out)[...] -= np.asarray(product)

    return LinearSystem(empty, multiply, subtract_product)


@contextlib.contextmanager
def opened(
    method: str, A: Any, b: Any, lend: Lend, options: Mapping[str, Any]
) -> Iterator[SparseMatrix | LinearSystem]:
    """`A` is `checked`. `options` are those that steer the iteration."""
    if isinstance(A, DistributedMatrix):
        with joint_solve(method, A, b, options) as fields:
            yield LinearSystem(*fields)
    elif is_operator(A):
        if isinstance(options["M"], str):
            raise error.ValueError(
                f"{method}: M={options['M']!r} needs the entries of A, which an operator lacks"
            )
        yield _of_operator(A, lend, f"{method}: A")
    else:
        yield A


def aslinearoperator(A: Any) -> Any:
    """SciPy's `LinearOperator` for a matrix. It multiplies a block of vectors in one product.

    SciPy's own function of this name takes a `SparseMatrix` too, but then goes column by column.
    """
    matrix = A if isinstance(A, SparseMatrix) else matrix_of(A)
    forward, backward = matrix.matvec, matrix.rmatvec
    return importlib.import_module("scipy.sparse.linalg").LinearOperator(
        matrix.shape, forward, backward, matmat=forward, rmatmat=backward, dtype=matrix.dtype
    )
