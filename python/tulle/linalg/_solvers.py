"""The Krylov methods of `tulle.linalg`. The iteration itself runs in C++."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tulle import _arrays as arrays
from tulle import _core, _expect, _progress
from tulle.linalg import _preconditioners, _systems
from tulle.linalg._systems import LinearSystem
from tulle.mpi._matrix import DistributedMatrix

BLOCK_SIZE = 6
RESTART = 30

Callback = Callable[[Any], object] | None


@dataclasses.dataclass(frozen=True, eq=False)
class SolverResult:
    """What a solver found.

    `residual` is ‖b - A @ x‖₂ / ‖b‖₂ for this `x`, in extended precision, and alone decides
    `converged`. Without convergence, `x` is the best finite iterate, and `reason` says why there
    is no better one. `history` has that ratio at the start and after each iteration, mostly as the
    recurrence estimates it. With several right-hand sides, all but `x` tell of the worst.

    `method` and `preconditioner` name what gave `x`. `abandoned` says what `solve` tried before.
    """

    x: Any = dataclasses.field(repr=False)
    converged: bool
    iterations: int
    residual: float
    history: NDArray[np.float64] = dataclasses.field(repr=False)
    reason: str
    method: str = ""
    preconditioner: str = "none"
    abandoned: tuple[str, ...] = dataclasses.field(default=(), repr=False)


class Options(NamedTuple):
    """Those of `cg`, unchecked. `progress=None` shows a bar if someone watches."""

    x0: Any = None
    rtol: float = 1e-5
    atol: float = 0
    maxiter: int | None = None
    M: Any = None
    callback: Callback = None
    extended: bool = False
    progress: bool | None = False
    block_size: int = BLOCK_SIZE
    restart: int = RESTART
    # The iterations that may pass without a gain of a factor of ten.
    patience: int | None = None


def _tolerance(value: Any, where: str) -> float:
    if not isinstance(value, numbers.Real):
        raise _expect.mismatch(where, "a real number", value)
    try:
        return float(value)
    except OverflowError:
        return math.inf


def _native_options(options: Options, user: str) -> _core.SolverOptions:
    x0, maxiter = options.x0, options.maxiter
    return _core.SolverOptions(
        None if x0 is None else arrays.shared(x0, f"{user}: x0"),
        _tolerance(options.rtol, f"{user}: rtol"),
        _tolerance(options.atol, f"{user}: atol"),
        None if maxiter is None else _expect.integer(maxiter, f"{user}: maxiter", 64),
        _expect.integer(options.block_size, f"{user}: block_size"),
        _expect.flag(options.extended, f"{user}: extended"),
        _expect.integer(options.restart, f"{user}: restart"),
        options.patience,
    )


def run(method: str, A: Any, b: Any, options: Options) -> SolverResult:
    """As `cg`, for any method. `A` may also be a LinearSystem."""
    A, M, progress = _systems.checked(A), options.M, options.progress
    if isinstance(A, DistributedMatrix):
        M = M.__matmul__ if isinstance(M, DistributedMatrix) else M
        progress = progress if A._group.rank == 0 else False
    names = ("x0", "rtol", "atol", "maxiter", "M", "extended", *["restart"] * (method == "gmres"))

    def lend(vector: _core.NDArray) -> Any:
        return arrays.beside(b, view.ctx, vector, copy=True)

    steering = {name: getattr(options, name) for name in names}
    with _systems.opened(method, A, b, lend, steering) as system:
        matrix, hooks = (
            (system[0], system[1:]) if isinstance(system, LinearSystem) else (system, None)
        )
        native, b = matrix._native, arrays.readable(b, f"{method}: b")
        view, checked = arrays.view(b, f"{method}: b"), _native_options(options, method)
        dtype = _core.solver_type(native.dtype, view.dtype)
        watch = options.callback
        watch = None if watch is None else _expect.function(watch, f"{method}: callback")
        show = None if progress is None else _expect.flag(progress, f"{method}: progress")
        inverse = _preconditioners.inverse_of(M, matrix, dtype, lend, f"{method}: M")

        with _progress.progress(method, 1, show=show) as bar:

            def report(done: float, iterations: int, residual: float) -> None:
                bar.reach(done)
                bar.describe(f"iteration {iterations:,}, residual {residual:.1e}")

            observe = None if watch is None else lambda x: watch(arrays.beside(b, view.ctx, x))
            found = _core.solve(method, native, view, checked, inverse, observe, report, hooks)
    used = method, _preconditioners.name_of(M)
    return SolverResult(arrays.beside(b, view.ctx, found[0]), *found[1:], *used)


class Solver(Protocol):
    def __call__(
        self,
        A: Any,
        b: Any,
        x0: Any = ...,
        rtol: float = ...,
        atol: float = ...,
        maxiter: int | None = ...,
        M: Any = ...,
        callback: Callback = ...,
        extended: bool = ...,
        progress: bool = ...,
        *,
        block_size: int = ...,
    ) -> SolverResult: ...


def _solver(method: str, doc: str) -> Solver:
    def solver(
        A: Any,
        b: Any,
        x0: Any = None,
        rtol: float = 1e-5,
        atol: float = 0,
        maxiter: int | None = None,
        M: Any = None,
        callback: Callback = None,
        extended: bool = False,
        progress: bool = False,
        *,
        block_size: int = BLOCK_SIZE,
    ) -> SolverResult:
        options = Options(x0, rtol, atol, maxiter, M, callback, extended, progress, block_size)
        return run(method, A, b, options)

    solver.__name__ = solver.__qualname__ = method
    solver.__doc__ = doc
    return solver


cg = _solver(
    "cg",
    """Solves `A @ x = b` for a Hermitian positive definite `A`, by conjugate gradients.

    `A` is anything that `tulle.sparse` takes, a `LinearOperator`, or a matrix of `tulle.mpi`, with
    which vectors are this rank's parts. `b` is a vector, or has a column for each right-hand side.
    The solve starts from `x0`, or zeros, and has converged once the true ‖b - A @ x‖₂ is at most
    `max(rtol * ‖b‖₂, atol)`. `maxiter` is by default ten times the number of rows.

    The preconditioner `M` is "jacobi", "block_jacobi" with blocks of `block_size` rows, "ic",
    "ilu", "amg", "spilu" or "splu"; the result of SciPy's `spilu`; a hierarchy of PyAMG; or an
    approximate inverse of `A`: a callable, a `LinearOperator` or a matrix. `callback` gets `x`
    after each iteration. `extended=True` makes every product in extended precision, and
    `progress=True` shows a bar.
    """,
)

bicgstab = _solver(
    "bicgstab",
    "Solves `A @ x = b` for any regular `A`, by BiCGStab. The arguments are those of `cg`.",
)

minres = _solver(
    "minres",
    """Solves `A @ x = b` for a symmetric or Hermitian `A` that may be indefinite, by MINRES.

    The arguments are those of `cg`, and `M` must be positive definite.
    """,
)


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    rtol: float = 1e-5,
    atol: float = 0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback = None,
    extended: bool = False,
    progress: bool = False,
    *,
    block_size: int = BLOCK_SIZE,
    restart: int = RESTART,
) -> SolverResult:
    """Solves `A @ x = b` for any regular `A`, by GMRES. The other arguments are those of `cg`.

    It starts again after `restart` iterations, and keeps a vector for each. `maxiter` counts
    iterations, and not restarts.
    """
    options = Options(x0, rtol, atol, maxiter, M, callback, extended, progress, block_size, restart)
    return run("gmres", A, b, options)
