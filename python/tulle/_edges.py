"""`tulle.from_edges`, and values that come in the order of the edges."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tulle import _core, _expect, _sparse_sources, error, ops
from tulle import _matrix_arrays as arrays
from tulle._jit import context
from tulle._jit.matrices import placed
from tulle._jit.place import Place
from tulle._matrix import SparseMatrix
from tulle.target import Target


class Edges:
    """A checked copy of an edge list."""

    def __init__(self, pairs: np.ndarray[Any, Any]) -> None:
        self.sources, self.targets = pairs

    @functools.cached_property
    def _merger(self) -> SparseMatrix:
        """Ones at [entry, edge]. Its product adds duplicates, and has a gradient like any other."""
        order = np.lexsort((self.sources, self.targets))
        is_first = np.ones(len(order) + 1, bool)
        is_first[1:-1] = (np.diff(self.sources[order]) != 0) | (np.diff(self.targets[order]) != 0)
        offsets = np.flatnonzero(is_first)
        shape = (len(offsets) - 1, len(order))
        return SparseMatrix._from_csr(None, order, offsets, shape, prepare=False)

    def with_values(self, matrix: SparseMatrix, values: Any, where: str) -> SparseMatrix:
        if not context.is_traced(values) and not hasattr(values, "__dlpack__"):
            values = arrays.to_numpy(values, where)
        if tuple(values.shape) != self.sources.shape:
            raise error.ValueError(
                f"{where} must have shape {self.sources.shape}, one value for each edge, "
                f"but has shape {tuple(values.shape)}"
            )
        dtype = arrays.dtype_name(values.dtype, f"{where}: its dtype")
        if dtype == "bool":
            values, dtype = ops.astype(values, "float32"), "float32"
        merger = placed(
            self._typed_merger(dtype), Place(matrix.target, matrix._structure._native.device)
        )
        return matrix.with_values(merger @ values)

    def _typed_merger(self, dtype: str) -> SparseMatrix:
        """Integer ones keep the type of integers, as a pattern keeps that of floating values."""
        if "int" not in dtype:
            return self._merger
        if dtype not in self._merger._derived:
            self._merger._derived[dtype] = self._merger.astype(dtype)
        merger: SparseMatrix = self._merger._derived[dtype]
        return merger


def _checked_pairs(edge_index: _core.NDArray, num_nodes: int) -> np.ndarray[Any, Any]:
    where = "from_edges: edge_index"
    if edge_index.ndim != 2 or edge_index.shape[0] != 2:
        raise error.ValueError(
            f"{where} must have shape (2, edges), the sources and then the targets, "
            f"but has shape {tuple(edge_index.shape)}"
        )
    if "int" not in edge_index.dtype and edge_index.shape[1]:
        raise error.TypeError(f"{where} must hold integers, but has dtype {edge_index.dtype}")
    pairs = edge_index.asnumpy()
    for end, edge in np.argwhere((pairs < 0) | (pairs >= num_nodes))[:1]:
        raise error.ValueError(
            f"{where}[{end}, {edge}] is {pairs[end, edge]}, but num_nodes is {num_nodes}"
        )
    return pairs.astype(np.int32 if num_nodes < 1 << 31 else np.int64, order="C")


def from_edges(
    edge_index: Any,
    num_nodes: int,
    weights: Any = None,
    *,
    target: str | Target | _core.Context | None = None,
) -> SparseMatrix:
    """The matrix A[target, source] of a graph, so that `A @ x` sums what reaches each node.

    `edge_index` is [2, edges], the sources and then the targets, in NumPy, PyTorch, CuPy or
    `tulle.nd`. `weights` has a value for each edge, by default 1, and duplicate edges add.
    `target` follows the device of `edge_index` by default.
    """
    count = _expect.count(num_nodes, "from_edges: num_nodes")
    index = arrays.shared(edge_index, "from_edges: edge_index")
    edges = Edges(_checked_pairs(index, count))
    place = _sparse_sources.place(target, index.ctx, "from_edges: target")
    pattern = SparseMatrix._from_coo(None, edges.targets, edges.sources, (count, count))
    matrix = SparseMatrix._wrap(pattern._native.to(*place))
    matrix._derived["edges"] = edges
    return matrix if weights is None else edges.with_values(matrix, weights, "from_edges: weights")
