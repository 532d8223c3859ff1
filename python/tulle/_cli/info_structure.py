"""Where the entries of a matrix lie, as numbers. Time and memory follow the entries and rows."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tulle._matrix.matrix import SparseMatrix


@dataclass(frozen=True)
class RowLengths:
    shortest: int = 0
    median: float = 0
    mean: float = 0
    longest: int = 0
    deviation: float = 0
    empty: int = 0

    @classmethod
    def of(cls, matrix: SparseMatrix) -> RowLengths:
        lengths = np.diff(matrix.indptr)
        if not len(lengths):
            return cls()
        return cls(
            int(lengths.min()),
            float(np.median(lengths)),
            float(lengths.mean()),
            int(lengths.max()),
            float(lengths.std()),
            int((lengths == 0).sum()),
        )


class Bin(NamedTuple):
    """How many rows have from `least` to `most` entries."""

    least: int
    most: int
    rows: int

    @property
    def label(self) -> str:
        return str(self.least) if self.least == self.most else f"{self.least}-{self.most}"


def histogram(matrix: SparseMatrix, bins: int = 12) -> list[Bin]:
    """Equal bins; or bins that double, where a few long rows would put the rest into one."""
    lengths = np.diff(matrix.indptr)
    if not len(lengths):
        return []
    shortest, longest = int(lengths.min()), int(lengths.max())
    step = (longest - shortest) // bins + 1
    if step > 1 and longest > 8 * np.median(lengths):
        bits = range(shortest.bit_length(), longest.bit_length() + 2)
        edges = [(1 << bit) // 2 for bit in bits]
    else:
        edges = list(range(shortest, longest + step + 1, step))
    counts, _ = np.histogram(lengths, edges)
    return [
        Bin(max(begin, shortest), min(end - 1, longest), int(count))
        for (begin, end), count in zip(itertools.pairwise(edges), counts, strict=True)
    ]


class Grid(NamedTuple):
    """The density in each cell of `cell` rows and columns. The last cells may be cut short."""

    densities: NDArray[np.float64]
    cell: tuple[int, int]


def grid(matrix: SparseMatrix, cells: int) -> Grid:
    """At most `cells` each way. They are square, unless that leaves a side with very few."""
    rows, columns = matrix.shape
    square = -(-max(rows, columns) // cells)
    height, width = (max(1, min(square, side // (cells // 2))) for side in (rows, columns))
    counts = np.zeros((-(-rows // height), -(-columns // width)), np.int64)
    indices, indptr = matrix.indices, matrix.indptr
    for band, first in enumerate(range(0, rows, height)):
        coordinates = indices[indptr[first] : indptr[min(first + height, rows)]]
        counts[band] = np.bincount(coordinates // np.int64(width), minlength=counts.shape[1])
    heights = np.minimum(height, rows - height * np.arange(counts.shape[0]))
    widths = np.minimum(width, columns - width * np.arange(counts.shape[1]))
    return Grid(counts / heights[:, None] / widths, (height, width))


def _nonzeros(matrix: SparseMatrix) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """CSR arrays without stored zeros, which have no bearing on symmetry."""
    zeros = np.flatnonzero(matrix.data == 0)
    indptr = matrix.indptr - np.searchsorted(zeros, matrix.indptr)
    return np.delete(matrix.data, zeros), np.delete(matrix.indices, zeros), indptr


def symmetry(matrix: SparseMatrix) -> str:
    """One of "symmetric", "skew-symmetric", "pattern only" and "none"."""
    if matrix.shape[0] != matrix.shape[1]:
        return "none"
    transpose = matrix.T
    (values, *places), (mirrored, *mirrored_places) = _nonzeros(matrix), _nonzeros(transpose)
    if all(map(np.array_equal, places, mirrored_places)):
        if np.array_equal(values, mirrored, equal_nan=True):
            return "symmetric"
        # The signs are compared too, because negating an integer can wrap.
        if np.array_equal(values, -mirrored) and np.array_equal(values > 0, mirrored < 0):
            return "skew-symmetric"
        return "pattern only"
    same_rows = np.array_equal(matrix.indptr, transpose.indptr)
    same_pattern = same_rows and np.array_equal(matrix.indices, transpose.indices)
    return "pattern only" if same_pattern else "none"
