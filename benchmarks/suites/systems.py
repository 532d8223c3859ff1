"""The time to a true residual of 10⁻⁸ in float64, from a matrix of SciPy's, with all set-up.

Tulle calls `tulle.sparse` and `tulle.linalg.solve`. The peers are SciPy's Krylov solvers with the
Jacobi preconditioner, its `splu` with the ordering that suits a symmetric pattern, and PyAMG's
classical and aggregation methods around a Krylov solver. PyAMG is told of the rigid motions, and
Tulle is not. `splu` sits out in three dimensions, where it takes minutes and gigabytes.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyamg
import scipy.sparse.linalg

import tulle
from benchmarks.checks import require
from benchmarks.options import Options, name_of
from benchmarks.race import Figure, Race
from benchmarks.suites.finite_elements import KINDS, Problem, helmholtz

RTOL = 1e-8
STEPS = 20
UNKNOWNS = {2: 200_000, 3: 110_000}

# Takes b and a first guess.
Solver = Callable[[Any, Any], Any]


def residual(A: Any, b: Any, x: Any) -> float:
    return float(np.linalg.norm(b - A @ x) / np.linalg.norm(b))


def by_tulle(problem: Problem) -> Solver:
    A = tulle.sparse(problem.A)
    return lambda b, x0: tulle.linalg.solve(A, b, x0, RTOL).x


def by_krylov(problem: Problem, M: Any, maxiter: int) -> Solver:
    method = scipy.sparse.linalg.cg if problem.is_symmetric else scipy.sparse.linalg.bicgstab
    return lambda b, x0: method(problem.A, b, x0, rtol=0.9 * RTOL, maxiter=maxiter, M=M)[0]


def by_jacobi(problem: Problem) -> Solver:
    weights = 1 / problem.A.diagonal()
    M = scipy.sparse.linalg.LinearOperator(problem.A.shape, lambda r: weights * r, dtype=float)
    return by_krylov(problem, M, 1500)


def by_splu(problem: Problem) -> Solver:
    options = {"diag_pivot_thresh": 0.01, "options": {"SymmetricMode": True}}
    factors = scipy.sparse.linalg.splu(problem.A.tocsc(), "MMD_AT_PLUS_A", **options)
    return lambda b, _: factors.solve(b)


def by_classical(problem: Problem) -> Solver:
    return by_krylov(problem, pyamg.ruge_stuben_solver(problem.A).aspreconditioner(), 60)


def by_aggregation(problem: Problem) -> Solver:
    A, modes = problem.A, problem.modes
    if modes is not None:
        A = A.tobsr((2, 2) if modes.shape[1] == 3 else (3, 3))
    symmetry = "symmetric" if problem.is_symmetric else "nonsymmetric"
    levels = pyamg.smoothed_aggregation_solver(A, modes, symmetry=symmetry, improve_candidates=None)
    return by_krylov(problem, levels.aspreconditioner(), 60)


def whole_job(make: Callable[[Problem], Solver], problem: Problem) -> tuple[Any, Any]:
    """The last right-hand side, and its solution."""
    solve, x = make(problem), problem.b
    if problem.mass is None:
        return x, solve(x, None)
    for _ in range(STEPS):
        b = problem.mass @ x
        x = solve(b, x)
    return b, x


def race(name: str, problem: Problem, rank: int) -> Race:
    makers = {"SciPy's Krylov": [by_jacobi], "PyAMG": [by_aggregation]}
    if problem.modes is None:
        makers["PyAMG"].append(by_classical)
    if rank == 2:
        makers["splu"] = [by_splu]
    if np.iscomplexobj(problem.b):
        makers = {"splu": [by_splu]}
    peers = {peer: [partial(whole_job, x, problem) for x in all] for peer, all in makers.items()}

    def check(result: tuple[Any, Any]) -> None:
        require(residual(problem.A, *result) <= 1.01 * RTOL, "it has not reached the residual")

    table = "Helmholtz" if np.iscomplexobj(problem.b) else "Finite elements"
    return Race(table, name, partial(whole_job, by_tulle, problem), peers, check)


def systems(options: Options) -> Iterator[Race | Figure]:
    for kind, make in options.some([*KINDS.items()]):
        for rank, unknowns in options.some([*UNKNOWNS.items()]):
            yield race(f"{kind}, {rank}-D", make(rank, options.sized(unknowns, 400)), rank)
    yield race("2-D", helmholtz(2, options.sized(100_000, 400)), 2)
    for file in options.files("science"):
        A = tulle.read(file, "float64")
        b = A @ np.random.default_rng(0).standard_normal(A.shape[1])
        result = tulle.linalg.solve(A, b, maxiter=2000)
        way = f"{result.method} with {result.preconditioner}"
        digits = -np.log10(max(result.residual, 1e-17))
        yield Figure("Digits that `solve` gains", f"{name_of(file)}, {way}", digits)
