"""Algebraic multigrid. PyAMG finds the aggregates, and Tulle makes and applies the levels."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tulle import _core, error, ops
from tulle._files.from_any import matrix_of
from tulle._matrix.matrix import SparseMatrix
from tulle.linalg import _factors, _probes

_FEWEST_ROWS = 150
_MOST_LEVELS = 25
# An entry joins two rows if it is this share of the geometric mean of their diagonals.
_STRENGTH = 0.02
# The share of its blocks' elements that a matrix stores, if its nodes have several unknowns.
_BLOCK_FILL = 0.65
# A polynomial smooths a row whose skew part is at most this multiple of its diagonal.
_MOST_SKEW = 1.5
_SINGLE = {"float64": "float32", "complex128": "complex64"}


class Level(NamedTuple):
    matrix: SparseMatrix
    prolongation: SparseMatrix
    restriction: SparseMatrix
    # As for a Grid of include/tulle/topi/inverses.h.
    radius: float


def is_available() -> bool:
    return importlib.util.find_spec("pyamg") is not None


def is_hierarchy(value: object) -> bool:
    return hasattr(value, "levels") and hasattr(value, "aspreconditioner")


def _ones(columns: NDArray[Any], width: int, dtype: str) -> SparseMatrix:
    """A one in each row, unless its column is negative."""
    is_there = columns >= 0
    indptr = np.concatenate([[0], np.cumsum(is_there)])
    data = np.ones(indptr[-1], dtype)
    return SparseMatrix._from_csr(data, columns[is_there], indptr, (len(columns), width))


def _unknowns_per_node(matrix: SparseMatrix) -> int:
    """From the fill of blocks in a sample of the rows."""
    _, indices, indptr = matrix._csr
    rows = matrix.shape[0]
    first = rows // 12 * 6
    offsets = indptr[first : first + 601]
    row = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    column = indices[offsets[0] : offsets[-1]].astype(np.int64)
    for size in (6, 3, 2):
        blocks = len(np.unique(row // size * rows + column // size))
        if rows % size == 0 and len(column) >= _BLOCK_FILL * blocks * size**2:
            return size
    return 1


def _tentative(matrix: SparseMatrix, scales: NDArray[Any], size: int) -> SparseMatrix:
    """Each unknown of a node takes the value of the same unknown of its aggregate."""
    try:
        aggregate = importlib.import_module("pyamg.aggregation").standard_aggregation
    except ImportError:
        raise error.Error("M='amg' needs PyAMG. Add it with: pip install pyamg") from None
    rows = matrix.shape[0]
    graph = abs(matrix).scale_rows(scales).scale_columns(scales) > _STRENGTH
    if size > 1:
        nodes = _ones(np.arange(rows) // size, rows // size, "bool")
        graph = nodes.T @ (graph @ nodes)
    members = aggregate(graph.to_scipy())[0].tocsr()
    groups = np.full(rows // size, -1)
    groups[np.diff(members.indptr) > 0] = members.indices
    columns = (groups[:, None] * size + np.arange(size)).ravel()
    return _ones(columns, members.shape[1] * size, matrix._dtype_name)


def _largest_share(matrix: Any, diagonal: NDArray[Any]) -> float:
    """Of a row's magnitudes over that of its diagonal."""
    return float((abs(matrix).sum(1) * _probes.scales_of(diagonal) ** 2).max())


def _smoothing(matrix: SparseMatrix, is_definite: bool) -> tuple[SparseMatrix, float, float]:
    """The part of the matrix that diffuses, the radius of that, and the radius of a `Level`."""
    diagonal = matrix.diagonal()
    if is_definite:
        radius = _probes.radius(matrix, diagonal)
        return matrix, radius, radius
    even = (matrix + matrix.T) * 0.5
    is_mild = _largest_share(matrix - even, diagonal) <= _MOST_SKEW and diagonal.all()
    return even, _largest_share(even, diagonal), is_mild * _largest_share(matrix, diagonal)


def _levels(matrix: SparseMatrix, is_definite: bool) -> tuple[list[Level], SparseMatrix]:
    """Smoothed aggregation."""
    levels: list[Level] = []
    size = _unknowns_per_node(matrix) if matrix.shape[0] > _FEWEST_ROWS else 1
    while matrix.shape[0] > _FEWEST_ROWS and len(levels) < _MOST_LEVELS:
        diagonal = matrix.diagonal()
        tentative = _tentative(matrix, _probes.scales_of(diagonal), size)
        if not tentative.nnz or tentative.shape[1] > 0.8 * matrix.shape[0]:
            break
        even, reach, radius = _smoothing(matrix, is_definite)
        weights = np.zeros_like(diagonal)
        np.divide(4 / 3 / max(reach, 1), diagonal, weights, where=diagonal != 0)
        prolongation = tentative - ops.scale_rows(even @ tentative, weights)
        restriction = prolongation.H if is_definite else prolongation.T
        levels.append(Level(matrix, prolongation, restriction, float(radius)))
        matrix = restriction @ (matrix @ prolongation)
    return levels, matrix


def _cycle_type(finest: SparseMatrix, last: SparseMatrix, dtype: str) -> str:
    """Single precision halves the work of a cycle, and serves unless A is very ill-conditioned."""
    fine, coarse = (np.abs(x.diagonal()) for x in (finest, last))
    least, most = float(fine.min(initial=np.inf)), float(fine.max(initial=0))
    is_tame = least > 1e-15 and most < min(1e15, 1e4 * least) and coarse.sum() > 1e-5 * fine.sum()
    is_deep = finest is not last
    return _SINGLE.get(dtype, dtype) if is_tame and is_deep else dtype


def _cycle(levels: Sequence[Level], last: SparseMatrix, model: SparseMatrix) -> _core.Inverse:
    dtype = _cycle_type(levels[0].matrix if levels else last, last, model._dtype_name)
    placed = partial(_factors.placed_like, model, dtype)

    grids = [(placed(a), placed(up), placed(down), radius) for a, up, down, radius in levels]
    if last.shape[0] <= 2 * _FEWEST_ROWS:
        # It may be singular, as where nothing holds a structure in place.
        cutoff = 1000 * np.finfo(last.dtype).eps
        scales = _probes.scales_of(last.diagonal())
        both = scales[:, None] * scales
        inverse = np.linalg.pinv(last.toarray() * both, cutoff) * both
        return _core.multigrid(grids, _core.multiplying(placed(matrix_of(inverse))))
    # Its rows hardly depend on each other, or the hierarchy was made to stop here.
    return _core.multigrid(grids, _core.incomplete_lu(placed(last)))


def inverse_of(matrix: SparseMatrix) -> _core.Inverse:
    """On the target of `matrix`."""
    on_host = matrix.to("llvm")
    if not np.isfinite(on_host._csr[0]).all():
        raise error.ValueError("M='amg' needs finite values, but A has others")
    return _cycle(*_levels(on_host, _probes.traits_of(on_host).may_be_definite), matrix)


def from_hierarchy(hierarchy: Any, model: SparseMatrix) -> _core.Inverse:
    """PyAMG's matrices, with Tulle's smoothers."""
    *finer, coarsest = hierarchy.levels
    levels = []
    for level in finer:
        matrix, up, down = (matrix_of(x.tocsr()) for x in (level.A, level.P, level.R))
        *_, radius = _smoothing(matrix, _probes.traits_of(matrix).may_be_definite)
        levels.append(Level(matrix, up, down, float(radius)))
    return _cycle(levels, matrix_of(coarsest.A.tocsr()), model)
