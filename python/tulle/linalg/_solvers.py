"""`tulle.linalg.cg` and `tulle.linalg.bicgstab`. The iteration itself runs in C++."""

from __future__ import annotations

import dataclasses
import math
import numbers
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tulle import _arrays as arrays
from tulle import _core, _expect, _progress, error
from tulle._files.from_any import matrix_of
from tulle._matrix.matrix import SparseMatrix
from tulle.mpi._matrix import DistributedMatrix
from tulle.mpi._system import joint_solve

PRECONDITIONERS = ("jacobi", "block_jacobi")
BLOCK_SIZE = 6

Map = Callable[[_core.NDArray, _core.NDArray], None]


@dataclasses.dataclass(frozen=True, eq=False)
class SolverResult:
    """What a solver found.

    `residual` is ‖b - A @ x‖₂ / ‖b‖₂ for this `x`, in extended precision, and alone decides
    `converged`. Without convergence, `x` is the best finite iterate, and `reason` says why there
    is no better one. `history` has that ratio at the start and after each iteration, mostly as the
    recurrence estimates it.
    """

    x: Any = dataclasses.field(repr=False)
    converged: bool
    iterations: int
    residual: float
    history: NDArray[np.float64] = dataclasses.field(repr=False)
    reason: str


class LinearSystem(NamedTuple):
    """A matrix of which this process has some rows, as in include/tulle/topi/solvers.h.

    The maps take (in, out). `all_reduce` returns the totals of a NumPy array of sums.
    """

    diagonal_block: SparseMatrix
    multiply: Map
    subtract_product: Map
    all_reduce: Callable[[NDArray[np.float64]], Any] | None = None


def _beside(b: Any, device: _core.Context, vector: _core.NDArray, *, copy: bool = False) -> Any:
    """`vector` in the library of `b`, and on its `device`."""
    if copy or vector.ctx != device:
        vector = vector.copyto(device)
    if isinstance(b, np.ndarray):
        return np.asarray(vector)
    if arrays.is_torch(b) or arrays.is_cupy(b):
        return sys.modules["torch" if arrays.is_torch(b) else "cupy"].from_dlpack(vector)
    return vector


def _function_of(preconditioner: Any, rows: int, where: str) -> Callable[[Any], Any]:
    shape = getattr(preconditioner, "shape", (rows, rows))
    if tuple(shape) != (rows, rows):
        raise error.ValueError(f"{where} must have shape {(rows, rows)}, but has shape {shape}")
    function: Callable[[Any], Any] = getattr(preconditioner, "matvec", preconditioner)
    if callable(function):
        return function
    if hasattr(preconditioner, "__matmul__"):
        return lambda vector: preconditioner @ vector
    expected = '"jacobi", "block_jacobi", a callable, a LinearOperator or a matrix'
    raise _expect.mismatch(where, expected, preconditioner)


def _preconditioner(
    value: Any, rows: int, lend: Callable[[_core.NDArray], Any], where: str
) -> str | Map | None:
    if value is None:
        return None
    if isinstance(value, str):
        return _expect.choice(value, PRECONDITIONERS, where)
    function = _function_of(value, rows, where)

    def apply(source: _core.NDArray, out: _core.NDArray) -> None:
        image = arrays.shared(function(lend(source)), f"{where}: its result")
        if image.shape != out.shape:
            raise error.ValueError(
                f"{where} must return a vector of shape {out.shape}, but returned {image.shape}"
            )
        if image.dtype != out.dtype:
            with np.errstate(over="ignore"):  # The solver reports what is not finite.
                image = arrays.view(image.asnumpy().astype(out.dtype), where)
        image.copyto(out)

    return apply


def _tolerance(value: Any, where: str) -> float:
    if not isinstance(value, numbers.Real):
        raise _expect.mismatch(where, "a real number", value)
    try:
        return float(value)
    except OverflowError:
        return math.inf


def solve(
    method: str,
    A: Any,
    b: Any,
    x0: Any = None,
    rtol: float = 1e-5,
    atol: float = 0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
    extended: bool = False,
    progress: bool | None = False,
    block_size: int = BLOCK_SIZE,
) -> SolverResult:
    """As `cg`. `A` may also be a LinearSystem; `progress=None` shows a bar if someone watches."""
    if isinstance(A, DistributedMatrix):
        steering = {"x0": x0, "rtol": rtol, "atol": atol, "maxiter": maxiter, "M": M}
        with joint_solve(method, A, b, {**steering, "extended": extended}) as fields:
            M = M.__matmul__ if isinstance(M, DistributedMatrix) else M
            shown = progress if A._group.rank == 0 else False
            rest = (M, callback, extended, shown, block_size)
            return solve(method, LinearSystem(*fields), b, x0, rtol, atol, maxiter, *rest)
    hooks = None
    if isinstance(A, LinearSystem):
        A, hooks = A.diagonal_block, (A.multiply, A.subtract_product, A.all_reduce)
    matrix = (A if isinstance(A, SparseMatrix) else matrix_of(A))._native
    b = arrays.readable(b, f"{method}: b")
    view = arrays.view(b, f"{method}: b")
    options = _core.SolverOptions(
        None if x0 is None else arrays.shared(x0, f"{method}: x0"),
        _tolerance(rtol, f"{method}: rtol"),
        _tolerance(atol, f"{method}: atol"),
        None if maxiter is None else _expect.integer(maxiter, f"{method}: maxiter", 64),
        _expect.integer(block_size, f"{method}: block_size"),
        _expect.flag(extended, f"{method}: extended"),
    )
    inverse = _preconditioner(
        M, matrix.rows, lambda vector: _beside(b, view.ctx, vector, copy=True), f"{method}: M"
    )
    observer = None if callback is None else _expect.function(callback, f"{method}: callback")
    show = None if progress is None else _expect.flag(progress, f"{method}: progress")

    with _progress.progress(method, 1, show=show) as bar:

        def report(done: float, iterations: int, residual: float) -> None:
            bar.reach(done)
            bar.describe(f"iteration {iterations:,}, residual {residual:.1e}")

        observe = None if observer is None else lambda x: observer(_beside(b, view.ctx, x))
        found = _core.solve(method, matrix, view, options, inverse, observe, report, hooks)
    return SolverResult(_beside(b, view.ctx, found[0]), *found[1:])


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    rtol: float = 1e-5,
    atol: float = 0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
    extended: bool = False,
    progress: bool = False,
    *,
    block_size: int = BLOCK_SIZE,
) -> SolverResult:
    """Solves `A @ x = b` for a symmetric positive definite `A`, by conjugate gradients.

    `A` is anything that `tulle.sparse` takes, or a matrix of `tulle.mpi`, with which vectors are
    this rank's parts. The solve starts from `x0`, or zeros, and has converged once the true
    ‖b - A @ x‖₂ is at most `max(rtol * ‖b‖₂, atol)`. `maxiter` is by default ten times the number
    of rows.

    The preconditioner `M` is "jacobi", "block_jacobi" with blocks of `block_size` rows, or an
    approximate inverse of `A`: a callable, a SciPy `LinearOperator` or a matrix. `callback` gets
    `x` after each iteration. `extended=True` makes every product in extended precision, and
    `progress=True` shows a bar.
    """
    return solve("cg", A, b, x0, rtol, atol, maxiter, M, callback, extended, progress, block_size)


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    rtol: float = 1e-5,
    atol: float = 0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
    extended: bool = False,
    progress: bool = False,
    *,
    block_size: int = BLOCK_SIZE,
) -> SolverResult:
    """Solves `A @ x = b` for any regular `A`, by BiCGStab. The arguments are those of `cg`."""
    return solve(
        "bicgstab", A, b, x0, rtol, atol, maxiter, M, callback, extended, progress, block_size
    )
