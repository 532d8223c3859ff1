"""`tulle.from_edges`, and values that come in the order of the edges."""

from __future__ import annotations

from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, _expect, error
from tulle._dispatch import context
from tulle._dtypes import number_type
from tulle._matrix import sources as sparse_sources
from tulle._matrix.edge_list import EdgeList, Edges
from tulle._matrix.live import LiveMatrix, View, is_live
from tulle._matrix.matrix import SparseMatrix
from tulle.ops._elementwise import astype
from tulle.target import Target


def with_edge_values(matrix: SparseMatrix, values: Any, where: str) -> SparseMatrix:
    structure, known = matrix._structure, matrix._edges
    if known is None or known.list is None or not known.list.is_given:
        raise error.ValueError(
            "with_edge_values: this matrix has no edge list. What tulle.from_edges gives has one, "
            "and keeps it for as long as it keeps its pattern."
        )
    edges, is_turned = known.list, known.is_turned
    if not context.is_traced(values) and not hasattr(values, "__dlpack__"):
        values = arrays.to_numpy(values, where)
    if tuple(values.shape) != edges.rows.shape:
        raise error.ValueError(
            f"{where} must have shape {edges.rows.shape}, one value for each edge, "
            f"but has shape {tuple(values.shape)}"
        )
    dtype = arrays.dtype_name(values.dtype, f"{where}: its dtype")
    if dtype == "bool":
        values, dtype = astype(values, "float32"), "float32"
    are_parallel = len(edges.rows) > structure.nnz
    merger = edges.part("merger", is_turned, structure)
    if is_live(values):
        result: SparseMatrix = LiveMatrix(structure, values, View(merger=merger))
    elif are_parallel and not context.is_traced(values) and dtype not in ("float32", "float64"):
        # Unlike a product, this refuses a sum that the type cannot hold.
        rows, columns = edges.ends(is_turned)
        wide = merger._native.result_type(dtype, False)
        added = SparseMatrix._from_coo(
            values, rows, columns, matrix.shape, dtype=wide, target="llvm"
        )
        result = structure.with_values(added._native.csr_arrays()[0])
    else:
        result = structure.with_values(merger @ values)
    if are_parallel:
        terms = edges.part("list", False, structure).with_values(values)
        result._edges = Edges(edges, is_turned, terms)
    return result


def checked_pairs(
    edge_index: _core.NDArray, counts: tuple[int, int], where: str
) -> np.ndarray[Any, Any]:
    """A copy of the sources and the targets, of which there are so many."""
    if edge_index.ndim != 2 or edge_index.shape[0] != 2:
        raise error.ValueError(
            f"{where} must have shape (2, edges), the sources and then the targets, "
            f"but has shape {tuple(edge_index.shape)}"
        )
    if "int" not in edge_index.dtype and edge_index.shape[1]:
        raise error.TypeError(f"{where} must hold integers, but has dtype {edge_index.dtype}")
    pairs = edge_index.asnumpy()
    for end, (nodes, count) in enumerate(zip(pairs, counts, strict=True)):
        if nodes.size and (nodes.min() < 0 or nodes.max() >= count):
            edge = np.argmax((nodes < 0) | (nodes >= count))
            noun = "nodes" if counts[0] == counts[1] else ("sources", "targets")[end]
            raise error.ValueError(
                f"{where}[{end}, {edge}] is {nodes[edge]}, but there are {count} {noun}"
            )
    return pairs.astype(number_type(max(counts)), order="C")


def _counts(num_nodes: Any) -> tuple[int, int]:
    where = "from_edges: num_nodes"
    if not isinstance(num_nodes, (tuple, list)):
        num_nodes = num_nodes, num_nodes
    if len(num_nodes) != 2:
        raise _expect.mismatch(where, "a count, or those of the sources and the targets", num_nodes)
    return _expect.count(num_nodes[0], where), _expect.count(num_nodes[1], where)


def from_edges(
    edge_index: Any,
    num_nodes: int | tuple[int, int],
    weights: Any = None,
    *,
    target: str | Target | _core.Context | None = None,
    prepare: bool = True,
) -> SparseMatrix:
    """The matrix A[target, source] of a graph, so that `A @ x` sums what reaches each node.

    `edge_index` is [2, edges], the sources and then the targets, in NumPy, PyTorch, CuPy or
    `tulle.nd`. For a bipartite graph, `num_nodes` is (sources, targets). `weights` has a value for
    each edge, by default 1. Parallel edges add in the matrix's elements, and are separate terms of
    a mean, an extreme, a softmax and attention. `target` follows the device of `edge_index` by
    default. `prepare=False` suits a graph that is used once, as in `tulle.sparse`.
    """
    counts, where = _counts(num_nodes), "from_edges: edge_index"
    index, shape = arrays.shared(edge_index, where), counts[::-1]
    sources, targets = checked_pairs(index, counts, where)
    place = sparse_sources.place(target, index.ctx, "from_edges: target")
    prepares = _expect.flag(prepare, "from_edges: prepare")
    pattern = SparseMatrix._from_coo(None, targets, sources, shape, prepare=prepares)
    matrix = SparseMatrix._wrap(pattern._native.to(*place))
    edges = EdgeList(targets, sources, shape, is_given=True)
    are_parallel = len(targets) > matrix.nnz
    matrix._edges = Edges(edges, terms=edges.part("list", False, matrix) if are_parallel else None)
    return matrix if weights is None else with_edge_values(matrix, weights, "from_edges: weights")
