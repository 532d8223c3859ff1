"""Jacobi CG and BiCGStab in float64 against SciPy's, to the same true residual.

b is A @ x for a seeded x. Each time is that of a whole solve on a warm matrix, from taking the
diagonal to the result. SciPy gets the quickest form of Jacobi, a product with the inverse diagonal.
The threads of its dot products can slow it down, so run this with OPENBLAS_NUM_THREADS=1 as well,
and count the lower speed-up.
"""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse.linalg

import tulle
from arguments import chosen_suites, suite_parser
from tulle._bench.markdown import ABSENT, duration, ratio, table, verdict
from tulle._bench.timing import wait_for_idle_threads
from tulle._cli import exit_status

SUITES = {"science": ["science-1"]}
RTOL = 1e-8
MAXITER = 5000
LEAST_SPEEDUP = 3.5
MOST_CG_ITERATIONS = 1.1


class Race(NamedTuple):
    name: str
    scipy_iterations: int
    scipy_seconds: float
    result: tulle.linalg.SolverResult
    seconds: float

    @property
    def speedup(self) -> float:
        return self.scipy_seconds / self.seconds

    def cells(self) -> list[str]:
        outcome = ratio(self.speedup) if self.result.converged else self.result.reason
        counts = (f"{count:,}" for count in (self.scipy_iterations, self.result.iterations))
        return [self.name, *counts, duration(self.scipy_seconds), duration(self.seconds), outcome]


def true_residual(A: Any, b: Any, x: Any) -> float:
    wide = np.longdouble
    return float(np.linalg.norm(b - A.astype(wide) @ x.astype(wide)) / np.linalg.norm(b))


def solve_with_scipy(method: str, A: Any, b: Any, callback: Any = None) -> Any:
    weights = 1 / A.diagonal()
    M = scipy.sparse.linalg.LinearOperator(A.shape, lambda r: weights * r, dtype=A.dtype)
    solver = getattr(scipy.sparse.linalg, method)
    with np.errstate(all="ignore"):
        return solver(A, b, rtol=RTOL, maxiter=MAXITER, M=M, callback=callback)[0]


def best_seconds(calls: list[Callable[[], object]], rounds: int) -> list[float]:
    best = [math.inf] * len(calls)
    for _ in range(rounds):
        for i, call in enumerate(calls):
            wait_for_idle_threads()
            deadline = time.perf_counter() + 0.1
            while (start := time.perf_counter()) < deadline:
                call()
                best[i] = min(best[i], time.perf_counter() - start)
    return best


def race(name: str, method: str, matrix: tulle.SparseMatrix, rounds: int) -> Race | None:
    """None unless SciPy converges."""
    A = matrix.to_scipy()
    if not A.diagonal().all() or (method == "cg" and (A != A.T).nnz):
        return None
    b = A @ np.random.default_rng(0).standard_normal(A.shape[0])
    steps: list[None] = []
    x = solve_with_scipy(method, A, b, lambda _: steps.append(None))
    if not true_residual(A, b, x) <= RTOL:
        return None

    def solve() -> Any:
        return getattr(tulle.linalg, method)(matrix, b, rtol=RTOL, maxiter=MAXITER, M="jacobi")

    result = solve()
    if result.converged and true_residual(A, b, result.x) > RTOL:
        raise ValueError(f"{name}: {method} claims a residual that it has not reached")
    seconds = best_seconds([lambda: solve_with_scipy(method, A, b), solve], rounds)
    return Race(name, len(steps), seconds[0], result, seconds[1])


def report(method: str, races: list[Race]) -> None:
    header = [method, "SciPy's iterations", "Tulle's", "SciPy", "Tulle", "Speed-up"]
    print(table(header, [each.cells() for each in races]))
    solved = [each for each in races if each.result.converged]
    if not solved:
        print(f"\n{method}: {ABSENT}\n")
        return
    mean = statistics.geometric_mean(each.speedup for each in solved)
    print(
        f"\nTulle converges on {len(solved)} of {len(races)}. Speed-up: {ratio(mean)}, least "
        f"{ratio(min(each.speedup for each in solved))}; target {ratio(LEAST_SPEEDUP)}: "
        f"{verdict(mean >= LEAST_SPEEDUP and len(solved) == len(races))}"
    )
    if method == "cg":
        most = max(each.result.iterations / each.scipy_iterations for each in solved)
        print(
            f"Iterations: at most {ratio(most)} SciPy's; target {ratio(MOST_CG_ITERATIONS)}: "
            f"{verdict(most <= MOST_CG_ITERATIONS)}"
        )
    print()


def run(arguments: argparse.Namespace) -> None:
    ((files, _),) = chosen_suites(arguments, SUITES)
    matrices = {file.name.partition(".")[0]: tulle.read(file, "float64") for file in files}
    print(f"rtol {RTOL}, at most {MAXITER} iterations, threads: {tulle.get_num_threads()}\n")
    for method in ("cg", "bicgstab"):
        races = [race(name, method, A, arguments.rounds) for name, A in matrices.items()]
        report(method, [each for each in races if each])


def main() -> int:
    parser = suite_parser(__doc__, SUITES)
    parser.set_defaults(rounds=3)
    arguments = parser.parse_args()
    return exit_status(parser.prog, lambda: run(arguments))


if __name__ == "__main__":
    sys.exit(main())
