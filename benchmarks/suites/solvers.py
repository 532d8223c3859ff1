"""Jacobi CG and BiCGStab in float64 against the same methods elsewhere, to the same true residual.

The peers are SciPy's solvers, and the loops of krylov.py on the SpMV of PyTorch and of MKL. b is
A @ x for a seeded x. Each time is that of a whole solve on a warm matrix, to the result from the
diagonal, which the peers are given. The threads of SciPy's dot products can slow it down, so run
this with OPENBLAS_NUM_THREADS=1 as well, and count the lower speed-up.
"""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse.linalg
import torch

import tulle
from benchmarks.checks import close_to, require
from benchmarks.options import Options, name_of
from benchmarks.race import Figure, Race, Section
from benchmarks.suites import krylov
from tulle._cli.bench import mkl, pytorch
from tulle._cli.bench.matrices import Matrix

RTOL = 1e-8
MAXITER = 5000


def true_residual(A: Any, b: Any, x: Any) -> float:
    wide = np.longdouble
    residual = b - A.astype(wide) @ np.asarray(x).astype(wide)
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


def race(name: str, method: str, matrix: tulle.SparseMatrix) -> Iterator[Race | Figure | Section]:
    """There is none unless both SciPy and Tulle converge."""
    A = matrix.to_scipy()
    if not A.diagonal().all() or (method == "cg" and (A != A.T).nnz):
        return
    b = A @ np.random.default_rng(0).standard_normal(A.shape[0])
    by_scipy = partial(solve_with_scipy, method, A, A.diagonal(), b)
    steps: list[None] = []
    if not true_residual(A, b, by_scipy(lambda _: steps.append(None))) <= RTOL:
        return

    def solve() -> Any:
        return getattr(tulle.linalg, method)(matrix, b, rtol=RTOL, maxiter=MAXITER, M="jacobi")

    result = solve()
    if not result.converged:
        yield Section(f"{name}: SciPy converges by {method}, and Tulle does not: {result.reason}.")
        return

    def check(x: Any) -> None:
        require(true_residual(A, b, x) <= RTOL, "it has not reached the residual")

    peers = {"SciPy": by_scipy, **loops(method, A, b)}
    yield Race(method, name, solve, peers, check, {"Tulle": lambda result: check(result.x)})
    yield Figure(
        f"Iterations of {method} / SciPy's", name, result.iterations / max(len(steps), 1), "x"
    )


def spmv64(options: Options) -> Iterator[Race | Section]:
    yield Section(f"MKL {mkl.start(tulle.get_num_threads()) or 'is not installed'}.")
    for file in options.files("science"):
        ours = tulle.read(file, "float64")
        A, x = ours.to_scipy(), np.random.default_rng(0).standard_normal(ours.shape[1])
        matrix = Matrix("", A.shape, A.data, A.indices, A.indptr)
        out = np.empty(A.shape[0])
        y, given = torch.from_numpy(out), (pytorch.csr_tensor(matrix), torch.from_numpy(x))
        peers: dict[str, Any] = {
            "SciPy": partial(A.dot, x),
            "PyTorch CSR": partial(torch.addmv, y, *given, beta=0, out=y),
        }
        if spmv := mkl.float64_spmv(matrix):
            peers["MKL"] = partial(giving, out, spmv, x.ctypes.data, out.ctypes.data)
        call = partial(tulle.ops.matmul, ours, x, out=out)
        yield Race("A·x in float64", name_of(file), call, peers, close_to(A @ x, rtol=1e-10))


def giving(result: Any, call: Callable[..., object], *arguments: Any) -> Any:
    call(*arguments)
    return result


def solvers(options: Options) -> Iterator[Race | Figure | Section]:
    matrices = {name_of(file): tulle.read(file, "float64") for file in options.files("science")}
    version = mkl.start(tulle.get_num_threads()) or "is not installed"
    yield Section(f"MKL {version}. rtol {RTOL}, at most {MAXITER} iterations.")
    for method in ("cg", "bicgstab"):
        for name, matrix in matrices.items():
            yield from race(name, method, matrix)
