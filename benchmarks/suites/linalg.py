"""Algebra and extended products on the scientific matrices."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tulle
from benchmarks.checks import close_to, in_output, require
from benchmarks.options import Options, name_of
from benchmarks.race import Figure, Race
from tulle import ops
from tulle._cli.bench.matrices import Array, aligned_copy, aligned_empty


def _same_matrix(expected: Any, result: Any) -> None:
    require(not (tulle.sparse(result).to_scipy() != expected).nnz, "it differs from SciPy's")


def _algebra(name: str, A: tulle.SparseMatrix) -> Iterator[Race]:
    """Both sides hold the transpose as CSR beforehand."""
    a = A.to_scipy()
    b = a.T.tocsr()
    B = tulle.sparse(b)
    for table, ours, theirs in [
        ("A + Aᵀ", lambda: A + B, lambda: a + b),
        ("A ∘ Aᵀ", lambda: A * B, lambda: a.multiply(b)),
        ("To COO", A.to_coo, lambda: a.tocoo(copy=False)),
    ]:
        yield Race(table, name, ours, {"SciPy": theirs}, partial(_same_matrix, theirs()))
    yield Race(
        "Row maxima", name, lambda: A.max(1), {"SciPy": lambda: a.max(1)}, close_to(a.max(1))
    )


def algebra(options: Options) -> Iterator[Race]:
    for file in options.files("science"):
        yield from _algebra(name_of(file), tulle.read(file, "float64"))


def _halves(values: Array) -> list[Array]:
    """Two float64 of at most 26 bits each, whose products are therefore exact."""
    wide = values.astype(np.float64)
    scaled = wide * (2**27 + 1)
    upper = scaled - (scaled - wide)
    return [upper, wide - upper]


def _worst_ulp(A: tulle.SparseMatrix, x: Array, y: Array) -> float:
    """Each row's difference from y is summed exactly."""
    terms = np.stack([a * b for a in _halves(A.data) for b in _halves(x[A.indices])], axis=1)
    rows = zip(itertools.pairwise(A.indptr.tolist()), y.tolist(), strict=True)
    errors = np.array([math.fsum([*terms[i:j].ravel().tolist(), -sum_]) for (i, j), sum_ in rows])
    return float(np.max(np.abs(errors) / np.spacing(np.abs(y + errors).astype(y.dtype))))


def extended(options: Options) -> Iterator[Race | Figure]:
    for dtype, file in itertools.product(["float32", "float64"], options.files("science")):
        rng, name = np.random.default_rng(0), name_of(file)
        A = tulle.read(file, dtype)
        if (A.data == 1).all():
            A = A.with_values(rng.standard_normal(A.nnz).astype(dtype))
        x = aligned_copy(rng.standard_normal(A.shape[1]), dtype)
        y = aligned_empty(A.shape[:1], dtype)
        plain = partial(ops.matmul, A, x, out=y)
        exact = partial(plain, extended=True)
        check = close_to(A.to_scipy().astype("float64") @ x, of_largest=1e-5)
        yield Race(dtype, name, exact, {"plain": plain}, in_output(y, check), as_cost=True)
        for kind, call in (("plain", plain), ("extended", exact)):
            yield Figure(f"Worst error, {kind}, {dtype}", name, _worst_ulp(A, x, call()), "ULP")
