"""Expressions on seeded tensors and matrices whose coordinates follow power laws.

Every contender has its operands beforehand, in the form that suits it best. For SciPy, PyTorch and
GraphBLAS, that is a matrix with a row for each fiber of the tensor.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import torch

import tulle
from benchmarks.checks import close_to, require
from benchmarks.optional import absent, finished, peer
from benchmarks.options import Options
from benchmarks.race import Race, Section
from tulle import ops
from tulle._cli.bench.pytorch import bag_product

# The shape, the entries that are drawn, and how much they crowd.
TENSORS = {
    "long fibers": ((2000, 1000, 30_000), 2_000_000, 6.0),
    "short fibers": ((200_000, 100_000, 20_000), 1_500_000, 3.0),
}
MATRICES = {"mild": ((200_000,) * 2, 1_200_000, 1.5), "strong": ((100_000,) * 2, 1_200_000, 1.9)}
RANK = 16

graphblas, pydata, pyttb, tensora = map(peer, ("graphblas", "sparse", "pyttb", "tensora"))


def skewed(seed: int, shape: tuple[int, ...], count: int, power: float, dtype: str) -> Any:
    """Those of one shape crowd at the same coordinates, whatever the seed."""
    rng = np.random.default_rng(seed)
    ranks = [(n * rng.random(count) ** power).astype(int) for n in shape]
    coords = [np.random.default_rng(n).permutation(n)[r] for n, r in zip(shape, ranks, strict=True)]
    places = np.unique(np.ravel_multi_index(coords, shape))
    values = rng.uniform(0.5, 1, len(places)).astype(dtype)
    return scipy.sparse.coo_array((values, np.unravel_index(places, shape)), shape)


def csr(data: Any, indices: Any, indptr: Any, shape: tuple[int, int]) -> Any:
    return scipy.sparse.csr_array((data, np.int32(indices), np.int32(indptr)), shape)


def in_torch(matrix: Any) -> Any:
    arrays = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(*arrays, matrix.shape, check_invariants=False)


def bags(matrix: Any) -> Any:
    return bag_product(*map(torch.from_numpy, (matrix.data, matrix.indices, matrix.indptr)))


def in_tensora(x: Any, levels: str) -> Any:
    if isinstance(x, np.ndarray):
        return tensora.Tensor.from_numpy(x.astype(float))
    coords = [axis.tolist() for axis in x.tocoo().coords]
    return tensora.Tensor.from_soa(coords, x.data.tolist(), dimensions=x.shape, format=levels)


def values_of(result: Any) -> Any:
    """Those that any library's result stores, in row-major order."""
    if hasattr(result, "taco_vals"):
        return np.array(result.taco_vals)
    if hasattr(result, "to_coo") and not isinstance(result, tulle.SparseMatrix):
        return result.to_coo()[-1]
    if isinstance(result, torch.Tensor):
        return result.values() if result.is_sparse_csr else result
    if scipy.sparse.issparse(result):
        result = result.tocsr().sorted_indices()
    return (
        result.data
        if hasattr(result, "nnz") and not hasattr(result, "vals")
        else getattr(result, "vals", result)
    )


def race(table: str, name: str, ours: Any, peers: dict[str, Any], expected: Any) -> Race:
    wanted = np.ravel(expected)
    is_close = close_to(wanted, rtol=1e-3)

    def check(result: Any) -> None:
        found = np.ravel(values_of(result))
        require(len(found) == len(wanted), f"{len(found)} values, not {len(wanted)}")
        is_close(found)

    return Race(table, name, ours, peers, check)


class Fibers:
    """The forms of one tensor."""

    def __init__(self, listed: Any) -> None:
        (i, j, k), (rows, columns, depth) = listed.coords, listed.shape
        order = np.lexsort((k, j, i))
        pairs, starts = np.unique((i * columns + j)[order], return_index=True)
        self.shape, self.middle = listed.shape, pairs % columns
        self.lower = csr(listed.data[order], k[order], [*starts, len(k)], (len(pairs), depth))
        offsets = np.searchsorted(pairs // columns, np.arange(rows + 1))
        ones = np.ones(len(pairs), listed.dtype)
        self.upper = csr(ones, np.arange(len(pairs)), offsets, (rows, len(pairs)))

    def mttkrp(self, b: Any, c: Any) -> dict[str, Any]:
        lower, upper, middle = bags(self.lower), bags(self.upper), torch.from_numpy(self.middle)
        lower_csr, upper_csr = in_torch(self.lower), in_torch(self.upper)
        B, C = torch.from_numpy(b), torch.from_numpy(c)
        return {
            "SciPy": lambda: self.upper @ (self.lower @ c * b[self.middle]),
            "PyTorch": [
                lambda: upper(lower(C).mul_(B.index_select(0, middle))),
                lambda: upper_csr @ (lower_csr @ C).mul_(B.index_select(0, middle)),
            ],
        }


def on_tensors(name: str, first: Any, second: Any) -> Iterator[Race]:
    rng, dtype = np.random.default_rng(0), first.dtype
    a, b, c = (rng.random((n, RANK)).astype(dtype) for n in first.shape)
    v = c[:, 0].copy()
    T, U, fibers = tulle.sparse(first), tulle.sparse(second), Fibers(first)
    lower, flat = fibers.lower, [x.reshape(first.shape[0], -1).tocsr() for x in (first, second)]
    turned = Fibers(
        scipy.sparse.coo_array((first.data, np.roll(first.coords, 1, 0)), np.roll(first.shape, 1))
    )
    jobs = {
        "MTTKRP, first axis": (("ijk,jr,kr->ir", T, b, c), fibers.mttkrp(b, c)),
        "MTTKRP, last axis": (("ijk,ir,jr->kr", T, a, b), turned.mttkrp(a, b)),
        "Tensor times vector": (
            ("ijk,k->ij", T, v),
            {
                "SciPy": lambda: lower @ v,
                "PyTorch": partial(torch.mv, in_torch(lower), torch.from_numpy(v)),
            },
        ),
        "Tensor times matrix": (
            ("ijk,kr->ijr", T, c),
            {
                "SciPy": lambda: lower @ c,
                "PyTorch": [
                    partial(f, torch.from_numpy(c)) for f in (bags(lower), in_torch(lower).matmul)
                ],
            },
        ),
        "Inner product": (("ijk,ijk->", T, U), {"SciPy": lambda: flat[0].multiply(flat[1]).sum()}),
    }
    start, end, ttv, ttm, inner = (peers for _, peers in jobs.values())
    if graphblas:
        ttv["GraphBLAS"] = partial(
            lambda m, x: finished(m.mxv(x)),
            graphblas.io.from_scipy_sparse(lower),
            graphblas.Vector.from_dense(v),
        )
        x, y = (graphblas.io.from_scipy_sparse(m) for m in flat)
        inner["GraphBLAS"] = lambda: finished(x.ewise_mult(y)).reduce_scalar().new().value
    if pydata:
        p, q = (pydata.COO(np.array(x.coords), x.data, x.shape) for x in (first, second))
        inner["sparse"] = lambda: (p * q).sum().todense()
    if pyttb and dtype == np.float64:
        s, t = (
            pyttb.sptensor(np.transpose(x.coords), x.data[:, None], x.shape)
            for x in (first, second)
        )
        start["pyttb"], end["pyttb"] = (partial(s.mttkrp, [a, b, c], axis) for axis in (0, 2))
        ttv["pyttb"], inner["pyttb"] = partial(s.ttv, v, 2), partial(s.innerprod, t)
    if tensora and dtype == np.float64:
        given = {"T": in_tensora(first, "dss"), "U": in_tensora(second, "dss")}
        given |= {key: in_tensora(x, "") for key, x in {"B": b, "C": c, "v": v}.items()}
        # For the last axis, it would walk the whole tensor once for each row of the result.
        for peers, text, levels in [
            (start, "M(i,r) = T(i,j,k) * B(j,r) * C(k,r)", "dd"),
            (ttv, "M(i,j) = T(i,j,k) * v(k)", "ds"),
            (ttm, "M(i,j,r) = T(i,j,k) * C(k,r)", "dsd"),
            (inner, "s() = T(i,j,k) * U(i,j,k)", ""),
        ]:
            used = {key: x for key, x in given.items() if f" {key}(" in text}
            peers["tensora"] = partial(tensora.evaluate, text, levels, **used)
    for table, (arguments, peers) in jobs.items():
        ours = partial(ops.einsum, *arguments, output="sparse" if peers is ttm else None)
        yield race(table, name, ours, peers, peers["SciPy"]())


def least_sums(a: Any, b: Any) -> Any:
    """The values of a min-plus product, from a list of all its terms."""
    listed = a.tocoo()
    rows = b[listed.col].tocoo()
    places = listed.row[rows.row].astype(np.int64) * b.shape[1] + rows.col
    order = np.argsort(places)
    starts = np.flatnonzero(np.diff(places[order], prepend=-1))
    return np.minimum.reduceat((listed.data[rows.row] + rows.data)[order], starts)


def on_matrices(name: str, a: Any, b: Any, c: Any) -> Iterator[Race]:
    A, B, C = map(tulle.sparse, (a, b, c))
    x, y, z = map(in_torch, (a, b, c))
    pattern = c.astype(bool)
    total = {"SciPy": lambda: a + b + c, "PyTorch": lambda: x + y + z}
    masked, tropical = {"SciPy": lambda: (a @ b).multiply(pattern).tocsr()}, {}
    if graphblas:
        f, g, h = map(graphblas.io.from_scipy_sparse, (a, b, c))
        turned = g.T.new()
        total["GraphBLAS"] = lambda: finished(f.ewise_add(g).new().ewise_add(h))
        masked["GraphBLAS"] = [
            lambda own=own: finished(f.mxm(own), mask=h.S) for own in (g, turned.T)
        ]
        tropical["GraphBLAS"] = lambda: finished(f.mxm(g, graphblas.semiring.min_plus))
    if tensora and a.dtype == np.float64:
        given = {key: in_tensora(m, "ds") for key, m in {"A": a, "B": b, "C": c}.items()}
        total["tensora"] = partial(
            tensora.evaluate, "S(i,j) = A(i,j) + B(i,j) + C(i,j)", "ds", **given
        )
    yield race("Sum of three matrices", name, lambda: A + B + C, total, values_of(a + b + c))
    yield race(
        "Masked product",
        name,
        partial(ops.matmul, A, B, mask=C),
        masked,
        values_of(masked["SciPy"]()),
    )
    ours = partial(ops.matmul, A, B, semiring="min_plus")
    yield race("Min-plus product", name, ours, tropical, least_sums(a, b))


def tensors(options: Options) -> Iterator[Race | Section]:
    yield absent("graphblas", "sparse", "pyttb", "tensora")
    for dtype in options.some([*options.type] or ["float32", "float64"]):
        for name, (shape, count, power) in options.some([*TENSORS.items()]):
            size = options.sized((shape, count), ((9, 8, 7), 200))
            yield from on_tensors(
                f"{name}, {dtype}", *(skewed(seed, *size, power, dtype) for seed in (1, 2))
            )
        for name, (shape, count, power) in options.some([*MATRICES.items()]):
            size = options.sized((shape, count), ((20, 20), 200))
            listed = (skewed(seed, *size, power, dtype).tocsr() for seed in (1, 2, 3))
            yield from on_matrices(
                f"{name}, {dtype}", *(csr(x.data, x.indices, x.indptr, x.shape) for x in listed)
            )
