"""Graph algorithms in index notation. Each graph is made undirected, and loses its loops."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

import tulle
from benchmarks.checks import close_to
from benchmarks.optional import absent, peer
from benchmarks.options import Options, name_of
from benchmarks.race import Race, Section
from tulle import ops

BEST = 10
# Of a graph's rows, those that are compared with all others have at most so many terms.
MOST_TERMS = 3e8

graphblas, topn = peer("graphblas"), peer("sparse_dot_topn")


def count_triangles(lower: Any, other: Any) -> int:
    counts = lower.mxm(other, graphblas.semiring.plus_pair["INT64"]).new(mask=lower.S)
    return counts.reduce_scalar(allow_empty=False).new().value


def triangles(name: str, graph: Any) -> Race:
    lower = scipy.sparse.tril(graph, format="csr")
    L = tulle.sparse((None, lower.indices, lower.indptr), lower.shape)
    # SciPy would need the whole product, so it goes by blocks of rows.
    blocks = (lower[start : start + 4096] for start in range(0, lower.shape[0], 4096))
    expected = sum((block @ lower).multiply(block).sum(dtype=int) for block in blocks)
    peers = {}
    if graphblas:
        low, up = (graphblas.io.from_scipy_sparse(x.astype(bool).tocsr()) for x in (lower, lower.T))
        pairs = [(low, low), (low, up.T), (low, low.T), (up, up), (up, low.T), (up, up.T)]
        peers["GraphBLAS"] = [partial(count_triangles, *pair) for pair in pairs]
    return Race(
        "Triangles", name, partial(ops.einsum, "ij,jk,ik->", L, L, L), peers, close_to(expected)
    )


def search(A: tulle.SparseMatrix, source: int) -> Any:
    depths, is_seen = np.full(A.shape[0], -1), np.zeros(A.shape[0], bool)
    frontier, depth = tulle.sparse(([True], [[source]]), A.shape[:1]), 0
    while frontier.nnz:
        (nodes,) = frontier.coords
        depths[nodes], is_seen[nodes], depth = depth, True, depth + 1
        frontier = ops.matmul(frontier, A, semiring="or_and", mask=is_seen, complement=True)
    return depths


def search_by_graphblas(A: Any, source: int, pulls: bool) -> Any:
    """With `pulls`, a large frontier is looked for from the nodes that are left, as in LAGraph."""
    depths, frontier = graphblas.Vector("INT32", A.nrows), graphblas.Vector(bool, A.nrows)
    frontier[source], depth, any_pair = True, 0, graphblas.semiring.any_pair[bool]
    while count := frontier.nvals:
        depths(frontier.S) << depth
        is_large = pulls and count > A.nrows // 50
        step = A.mxv(frontier, any_pair) if is_large else frontier.vxm(A, any_pair)
        frontier(~depths.S, replace=True) << step
        depth += 1
    return depths.to_dense(fill_value=-1)


def searches(name: str, graph: Any) -> Race:
    sources = np.random.default_rng(0).choice(graph.indices, 4).tolist()
    distances = csgraph.shortest_path(graph, unweighted=True, indices=sources)

    def from_each(function: Any, A: Any, *options: Any) -> Any:
        return lambda: [function(A, source, *options) for source in sources]

    peers = {}
    if graphblas:
        A = graphblas.io.from_scipy_sparse(graph.astype(bool))
        peers["GraphBLAS"] = [from_each(search_by_graphblas, A, pulls) for pulls in (False, True)]
    ours = from_each(search, tulle.sparse(graph.astype(bool)))
    # It gives the order of the visits, and no depths.
    scale = {
        "SciPy's order": from_each(csgraph.breadth_first_order, graph.astype(float), True, False)
    }
    check = close_to(list(np.where(np.isinf(distances), -1, distances)))
    return Race(
        "Four breadth-first searches", name, ours, peers, check, {"SciPy's order": len}, scale
    )


def most_similar(name: str, graph: Any) -> Race:
    weighted = graph.copy()
    weighted.data = np.random.default_rng(0).uniform(0.5, 1, graph.nnz).astype("float32")
    lengths = np.sqrt(weighted.multiply(weighted).sum(1))
    weighted.data /= np.repeat(lengths, np.diff(graph.indptr))
    terms = np.cumsum(graph @ np.diff(graph.indptr).astype(float))
    left, right = weighted[: np.searchsorted(terms, MOST_TERMS, "right")], weighted.T.tocsr()
    sample = np.arange(0, left.shape[0], left.shape[0] // 200 + 1)

    def best_values(product: Any) -> Any:
        rows = np.split(product.data, product.indptr[1:-1])
        return np.concatenate([np.sort(row)[-BEST:] for row in rows])

    is_close = close_to(best_values(left[sample] @ right), rtol=1e-4)

    def check(result: Any) -> None:
        product = result.to_scipy() if isinstance(result, tulle.SparseMatrix) else result
        is_close(best_values(product[sample]))

    peers = {}
    if topn:
        matrices = map(scipy.sparse.csr_matrix, (left, right))
        peers["sparse_dot_topn"] = partial(
            topn.sp_matmul_topn, *matrices, BEST, n_threads=tulle.get_num_threads()
        )
    ours = partial(ops.matmul, tulle.sparse(left), tulle.sparse(right), top_k=BEST)
    return Race("The ten most similar by cosine", name, ours, peers, check)


def algorithms(options: Options) -> Iterator[Race | Section]:
    yield absent("graphblas", "sparse_dot_topn")
    for path in options.files("graphs"):
        listed = tulle.read(path).to_scipy().astype(bool)
        upper = scipy.sparse.triu(listed + listed.T, 1)
        graph = (upper + upper.T).tocsr().astype("float32")
        yield from (job(name_of(path), graph) for job in (triangles, searches, most_similar))
