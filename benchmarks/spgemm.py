"""A·A against SciPy and MKL. Every call finds the pattern, allocates the result and fills it."""

import ctypes
import statistics
import sys
from collections.abc import Iterator
from ctypes import byref, c_int, c_void_p
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import tulle
from arguments import run_on_matrices
from tulle._bench import mkl
from tulle._bench.markdown import duration, ratio, table
from tulle._bench.matrices import Matrix
from tulle._bench.problem import TOLERANCE, Contender, Role
from tulle._bench.timing import best_times

ROUNDS = 3
SORTED, UNSORTED = "sorted", "unsorted"


def succeed(status: int) -> None:
    if status != 0:
        raise ValueError(f"MKL failed with status {status}")


def exported(library: ctypes.CDLL, handle: c_void_p) -> Any:
    base, rows, columns = c_int(), c_int(), c_int()
    starts, ends, indices = (ctypes.POINTER(c_int)() for _ in range(3))
    data = ctypes.POINTER(ctypes.c_float)()
    parts = (base, rows, columns, starts, ends, indices, data)
    succeed(library.mkl_sparse_s_export_csr(handle, *map(byref, parts)))
    view = np.ctypeslib.as_array
    indptr = np.append(view(starts, (rows.value,)), ends[rows.value - 1])
    arrays = (view(data, (indptr[-1],)), view(indices, (indptr[-1],)), indptr)
    return scipy.sparse.csr_array(arrays, shape=(rows.value, columns.value), copy=True)


def by_mkl(library: ctypes.CDLL, handle: object, order: str, fetch: bool = False) -> Any:
    product = c_void_p()
    succeed(library.mkl_sparse_spmm(mkl._NON_TRANSPOSE, handle, handle, byref(product)))
    if order == SORTED:
        succeed(library.mkl_sparse_order(product))
    result = exported(library, product) if fetch else None
    succeed(library.mkl_sparse_destroy(product))
    return result


def by_scipy(matrix: Any, order: str) -> Any:
    product = matrix @ matrix
    if order == SORTED:
        product.sort_indices()
    return product


def checked_contenders(matrix: Matrix) -> Iterator[Contender]:
    theirs = scipy.sparse.csr_array(matrix.arrays, shape=matrix.shape)
    expected, size = by_scipy(theirs, SORTED), abs(theirs)
    # No element of |A|·|A| exceeds its row's sum.
    bounds = TOLERANCE * (size @ (size @ np.ones(matrix.shape[0])))

    def check(name: str, product: Any) -> None:
        errors = abs(product - expected).max(axis=1).toarray().ravel()
        if not product.has_sorted_indices or np.any(errors > bounds):
            raise ValueError(f"{matrix.name}: {name} gives a wrong product")

    ours = tulle.sparse(theirs)
    symbolic = tulle.linalg.SymbolicProduct(ours, ours)
    for variant, call in (("", lambda: ours @ ours), ("numeric", lambda: symbolic(ours, ours))):
        check("Tulle", call().to_scipy())
        yield Contender("Tulle", variant, call, Role.TULLE)
    # An unsorted result is another job, and is shown for scale.
    roles = {SORTED: Role.PEER, UNSORTED: Role.FOR_SCALE}
    for order, role in roles.items():
        yield Contender("SciPy", order, partial(by_scipy, theirs, order), role)
    if (library := mkl._library()) is not None:
        handle = mkl._Handle(library, matrix)
        check("MKL", by_mkl(library, handle, SORTED, fetch=True))
        for order, role in roles.items():
            yield Contender("MKL", order, partial(by_mkl, library, handle, order), role)


def run(matrices: list[Matrix]) -> None:
    threads = tulle.get_num_threads()
    version = mkl.start(threads)
    squares = [matrix for matrix in matrices if matrix.shape[0] == matrix.shape[1]]
    if not squares:
        raise ValueError("name some square matrices, or a folder of them")
    rows = []
    speedups: dict[str, list[float]] = {SORTED: [], UNSORTED: []}
    for matrix in squares:
        contenders = list(checked_contenders(matrix))
        times = best_times(contenders, ROUNDS)
        for order, found in speedups.items():
            peers = [t for t, c in zip(times, contenders, strict=True) if c.variant == order]
            found.append(min(peers) / times[0])
        latest = [ratio(found[-1]) for found in speedups.values()]
        rows.append([matrix.name, *map(duration, times), *latest])

    names = [contender.name for contender in contenders]
    print(table(["Matrix", *names, "Over sorted", "Over unsorted"], rows))
    mean, other = (statistics.geometric_mean(found) for found in speedups.values())
    peer = f"the faster of SciPy and MKL {version}" if version else "SciPy (MKL is not installed)"
    print(
        f"\nfloat32, {threads} threads. Geometric mean over {peer}, sorted: {ratio(mean)}, at "
        f"worst {ratio(min(speedups[SORTED]))}. "
        f"Over their unsorted results: {ratio(other)}."
    )


if __name__ == "__main__":
    sys.exit(run_on_matrices(__doc__, run))
