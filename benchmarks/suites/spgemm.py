"""A·A against SciPy and MKL. Every call finds the pattern, allocates the result and fills it."""

import ctypes
from collections.abc import Iterator
from ctypes import byref, c_int, c_void_p
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import tulle
from benchmarks.checks import require
from benchmarks.options import Options
from benchmarks.race import Race, Section
from tulle._cli.bench import mkl
from tulle._cli.bench.matrices import Matrix, load
from tulle._cli.bench.problem import TOLERANCE

SORTED, UNSORTED = "sorted", "unsorted"
# Rows, and the mean of their lengths.
RANDOM = [(2000, 20), (20_000, 10), (200_000, 5), (1_000_000, 3)]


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


def race(table: str, matrix: Matrix) -> Race:
    theirs = scipy.sparse.csr_array(matrix.arrays, shape=matrix.shape)
    expected, size = by_scipy(theirs, SORTED), abs(theirs)
    # No element of |A|·|A| exceeds its row's sum.
    bounds = TOLERANCE * (size @ (size @ np.ones(matrix.shape[0])))

    def check(product: Any, order: str = SORTED) -> None:
        found = product.to_scipy() if isinstance(product, tulle.SparseMatrix) else product
        require(order == UNSORTED or found.has_sorted_indices, "its rows are not sorted")
        errors = abs(found - expected).max(axis=1).toarray().ravel()
        require(np.all(errors <= bounds), "its error is too large")

    ours = tulle.sparse(theirs)
    symbolic = tulle.linalg.SymbolicProduct(ours, ours)
    ways = {"Tulle": lambda: ours @ ours, "Tulle, pattern known": lambda: symbolic(ours, ours)}
    peers = {"SciPy": partial(by_scipy, theirs, SORTED)}
    unsorted = [partial(by_scipy, theirs, UNSORTED)]
    checks = {}
    if (library := mkl._library()) is not None:
        square = partial(by_mkl, library, mkl._Handle(library, matrix))
        peers["MKL"] = partial(square, SORTED)
        unsorted.append(partial(square, UNSORTED))
        checks["MKL"] = lambda _: check(square(SORTED, fetch=True))
    # MKL's timed call keeps no result, so another call is checked.
    checks[UNSORTED] = lambda x: check(square(UNSORTED, fetch=True) if x is None else x, UNSORTED)
    return Race(table, matrix.name, ways, peers, check, checks, {UNSORTED: unsorted})


def spgemm(options: Options) -> Iterator[Race | Section]:
    yield Section(f"MKL {mkl.start(tulle.get_num_threads()) or 'is not installed'}.")
    matrices = map(load, options.files("science"))
    yield from (race("A·A", matrix) for matrix in matrices if matrix.shape[0] == matrix.shape[1])
    for rows, length in options.sized(RANDOM, [(50, 3)]):
        drawn = scipy.sparse.random_array(
            (rows, rows), density=length / rows, format="csr", dtype="float32", rng=0
        )
        arrays = drawn.data, drawn.indices, drawn.indptr
        yield race("Random patterns", Matrix(f"{rows:,} rows of {length}", drawn.shape, *arrays))
