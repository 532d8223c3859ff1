"""Jacobi CG and BiCGStab in float64 against the same methods elsewhere, to the same true residual.

The peers are SciPy's solvers, and the loops of krylov.py on the SpMV of PyTorch and of MKL. b is
A @ x for a seeded x. Each time is that of a whole solve on a warm matrix, to the result from the
diagonal, which the peers are given. The threads of SciPy's dot products can slow it down, so run
this with OPENBLAS_NUM_THREADS=1 as well, and count the lower speed-up.
"""

import argparse
import contextlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse.linalg
import torch

import krylov
import tulle
from arguments import chosen_suites, suite_parser
from speedups import Times, speedup_table
from tulle._bench import mkl, pytorch, report
from tulle._bench.matrices import Matrix
from tulle._bench.timing import best_of_rounds
from tulle._cli import exit_status

SUITES = {"science": ["science-1"]}
RTOL = 1e-8
MAXITER = 5000


class Race(NamedTuple):
    times: Times
    # Tulle's, as a multiple of SciPy's.
    iterations: float


def true_residual(A: Any, b: Any, x: Any) -> float:
    wide = np.longdouble
    residual = b - A.astype(wide) @ np.asarray(x, wide)
    return float(np.linalg.norm(residual) / np.linalg.norm(b))


def solve_with_scipy(method: str, A: Any, diagonal: Any, b: Any, callback: Any = None) -> Any:
    weights = 1 / diagonal
    M = scipy.sparse.linalg.LinearOperator(A.shape, lambda r: weights * r, dtype=A.dtype)
    solver = getattr(scipy.sparse.linalg, method)
    with np.errstate(all="ignore"):
        return solver(A, b, rtol=RTOL, maxiter=MAXITER, M=M, callback=callback)[0]


def loops(method: str, A: Any, b: Any) -> dict[str, Callable[[], Any]]:
    """Those that reach the residual."""
    matrix = Matrix("", A.shape, A.data.copy(), A.indices.copy(), A.indptr.copy())
    csr = pytorch.csr_tensor(matrix)
    products = {"a loop on PyTorch CSR": lambda x, y: torch.addmv(y, csr, x, beta=0, out=y)}
    if spmv := mkl.float64_spmv(matrix):
        products["a loop on MKL"] = lambda x, y: spmv(x.data_ptr(), y.data_ptr())
    diagonal, rhs = torch.tensor(A.diagonal()), torch.tensor(b)

    def solve(product: krylov.Spmv) -> Any:
        return getattr(krylov, method)(product, 1 / diagonal, rhs, RTOL, MAXITER)

    found = {}
    for name, product in products.items():
        with contextlib.suppress(ZeroDivisionError):  # The method broke down.
            if true_residual(A, b, solve(product).numpy()) <= RTOL:
                found[name] = partial(solve, product)
    return found


def race(name: str, method: str, matrix: tulle.SparseMatrix, rounds: int) -> Race | None:
    """None unless both SciPy and Tulle converge."""
    A = matrix.to_scipy()
    if not A.diagonal().all() or (method == "cg" and (A != A.T).nnz):
        return None
    b = A @ np.random.default_rng(0).standard_normal(A.shape[0])
    by_scipy = partial(solve_with_scipy, method, A, A.diagonal(), b)
    steps: list[None] = []
    if not true_residual(A, b, by_scipy(lambda _: steps.append(None))) <= RTOL:
        return None

    def solve() -> Any:
        return getattr(tulle.linalg, method)(matrix, b, rtol=RTOL, maxiter=MAXITER, M="jacobi")

    result = solve()
    if not result.converged:
        print(f"{name}: SciPy converges by {method}, and Tulle does not: {result.reason}.\n")
        return None
    if true_residual(A, b, result.x) > RTOL:
        raise ValueError(f"{name}: {method} claims a residual that it has not reached")
    peers = {"SciPy": by_scipy, **loops(method, A, b)}
    own, *theirs = best_of_rounds([solve, *peers.values()], rounds)
    times = Times(name, own, dict(zip(peers, theirs, strict=True)))
    return Race(times, result.iterations / max(len(steps), 1))


def run(arguments: argparse.Namespace) -> None:
    ((files, _),) = chosen_suites(arguments, SUITES)
    matrices = {file.name.partition(".")[0]: tulle.read(file, "float64") for file in files}
    threads = tulle.get_num_threads()
    versions = f"PyTorch {pytorch.start(threads)}, MKL {mkl.start(threads) or 'is not installed'}"
    print(f"{report.machine()}. {versions}. rtol {RTOL}, at most {MAXITER} iterations.\n")
    for method in ("cg", "bicgstab"):
        attempts = (race(name, method, A, arguments.rounds) for name, A in matrices.items())
        if races := list(filter(None, attempts)):
            print(speedup_table(method, [each.times for each in races]))
            most = max(each.iterations for each in races)
            print(f"\nTulle takes at most {most:.2f} times SciPy's iterations.\n", flush=True)
        else:
            print(f"No matrix is left to race by {method}.\n")


def main() -> int:
    parser = suite_parser(__doc__, SUITES)
    parser.set_defaults(rounds=3)
    arguments = parser.parse_args()
    return exit_status(parser.prog, lambda: run(arguments))


if __name__ == "__main__":
    sys.exit(main())
