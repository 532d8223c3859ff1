"""The edges behind a matrix's entries.

A matrix has one entry for all the edges between two nodes, which holds the sum of their values. A
mean, an extreme and a softmax need each edge as a term of its own. They run on the *unfolded*
matrix, which has an entry for each edge: a column is repeated as often as its parallel edges need.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from tulle import _core
from tulle._dtypes import number_type

if TYPE_CHECKING:
    from tulle._matrix.matrix import SparseMatrix

# Whatever a graph reads of an edge list is a matrix, because those stay on their device. Numbers
# of entries and edges count from 1.
PartName = Literal[
    "list",  # One row of ones, with an entry for each edge in the order of the list.
    "merger",  # True at [entry, edge], so that its product adds parallel edges.
    "entries",  # The list, with the number of each edge's entry.
    "places",  # The list, with the number of each edge's entry in the unfolded matrix.
    "unfolded",  # The unfolded matrix, with the number of each entry's edge.
    "ones",  # The unfolded matrix, as a pattern.
    "repeater",  # True at [column of the unfolded matrix, the column that it repeats].
    "sources",  # True at [edge, its column].
]


def _pattern(indices: NDArray[Any], indptr: Any, columns: int) -> _core.Matrix:
    coordinates, offsets = map(_core.from_dlpack, (indices, np.asarray(indptr)))
    options = _core.MatrixOptions(None, "llvm", 0, True, False)
    return _core.Matrix.from_csr(len(indptr) - 1, columns, None, coordinates, offsets, options)


def _row(length: int) -> _core.Matrix:
    return _pattern(np.arange(length), [0, length], length)


def one_each(columns: NDArray[Any], count: int) -> _core.Matrix:
    """The pattern with one entry in each row, in these columns."""
    return _pattern(columns, np.arange(len(columns) + 1, dtype=number_type(len(columns))), count)


def _with_numbers(matrix: _core.Matrix, numbers: NDArray[Any]) -> _core.Matrix:
    dtype = number_type(numbers.max(initial=0))
    return matrix.with_values(_core.from_dlpack(numbers.astype(dtype)))


def _grouped(keys: NDArray[Any], count: int) -> list[NDArray[Any]]:
    """The positions of the keys in stable order, and where each key starts. A transpose sorts."""
    by_key = one_each(keys, count).transposed()
    return [np.asarray(array) for array in by_key.index_arrays()]


class _Side:
    """The edges in the order of the entries of a matrix with these rows and columns."""

    def __init__(self, rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, ...]) -> None:
        by_column, _ = _grouped(columns, shape[1])
        by_row, self._indptr = _grouped(rows[by_column], shape[0])
        self._order = by_column[by_row]
        self._columns, self._width = columns[self._order], shape[1]
        is_first = np.ones(len(rows) + 1, bool)
        is_first[1:-1] = self._columns[1:] != self._columns[:-1]
        is_first[self._indptr] = True
        self._starts = np.flatnonzero(is_first)

    def _repeats(self) -> NDArray[Any]:
        repeats = np.ones(self._width, np.int64)
        np.maximum.at(repeats, self._columns[self._starts[:-1]], np.diff(self._starts))
        return repeats

    def _unfolded(self) -> _core.Matrix:
        repeats = self._repeats()
        earlier = np.arange(len(self._order)) - np.repeat(self._starts[:-1], np.diff(self._starts))
        first = np.cumsum(repeats) - repeats
        return _pattern(first[self._columns] + earlier, self._indptr, int(repeats.sum()))

    def _by_edge(self, numbers: NDArray[Any]) -> _core.Matrix:
        listed = np.empty_like(numbers)
        listed[self._order] = numbers
        return _with_numbers(_row(len(listed)), listed)

    def make(self, name: PartName) -> _core.Matrix:
        match name:
            case "merger":
                return _pattern(self._order, self._starts, len(self._order)).astype("bool")
            case "entries":
                numbers = np.arange(1, len(self._starts))
                return self._by_edge(np.repeat(numbers, np.diff(self._starts)))
            case "places":
                return self._by_edge(np.arange(1, len(self._order) + 1))
            case "unfolded":
                return _with_numbers(self._unfolded(), self._order + 1)
            case "repeater":
                columns = np.repeat(np.arange(self._width), self._repeats())
                return one_each(columns, self._width).astype("bool")
        return self._unfolded()


class EdgeList:
    """The checked row and column of each edge. `is_given` if the user knows their order."""

    def __init__(
        self, rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int], is_given: bool
    ) -> None:
        self.rows, self.columns, self.shape, self.is_given = rows, columns, shape, is_given
        self._sides: dict[bool, _Side] = {}
        self._parts: dict[Any, SparseMatrix] = {}

    def ends(self, is_turned: bool) -> tuple[NDArray[Any], NDArray[Any]]:
        """The rows and the columns, in the matrix or its transpose."""
        return (self.columns, self.rows) if is_turned else (self.rows, self.columns)

    def _side(self, is_turned: bool) -> _Side:
        if is_turned not in self._sides:
            shape = self.shape[::-1] if is_turned else self.shape
            self._sides[is_turned] = _Side(*self.ends(is_turned), shape)
        return self._sides[is_turned]

    def _make(self, name: PartName, is_turned: bool) -> _core.Matrix:
        if name == "sources":
            return one_each(self.ends(is_turned)[1], self.shape[not is_turned])
        return _row(len(self.rows)) if name == "list" else self._side(is_turned).make(name)

    def part(self, name: PartName, is_turned: bool, like: SparseMatrix) -> SparseMatrix:
        """For the matrix or its transpose, with the target and the device of `like`."""
        native = like._structure._native
        place = native.target, native.device.device_id
        key = name, is_turned and name != "list", place
        if key not in self._parts:
            self._parts.setdefault(key, like._wrap(self._make(name, is_turned).to(*place)))
        return self._parts[key]


class Edges(NamedTuple):
    """What a matrix, or a traced one, knows of its edges."""

    # None if arithmetic with another matrix has merged parallel edges for good.
    list: EdgeList | None
    # Whether the matrix is the transpose of the one that the list describes.
    is_turned: bool = False
    # The part "list" with the value of each edge; None if the entries themselves are the terms.
    terms: Any = None

    @property
    def are_parallel(self) -> bool:
        return self.list is None or self.terms is not None

    @property
    def T(self) -> Edges:
        return self._replace(is_turned=not self.is_turned)

    def mapped(self, method: str, *arguments: object) -> Edges:
        """After that method of the matrix, which keeps its edges apart."""
        if self.terms is None:
            return self
        return self._replace(terms=getattr(self.terms, method)(*arguments))

    def without_terms(self) -> Edges | None:
        """After each entry has been given a value of its own."""
        return self._replace(terms=None) if self.list and self.list.is_given else None

    def parts(self, like: SparseMatrix) -> Iterator[SparseMatrix]:
        """Every matrix that a graph may have read for them."""
        if self.terms is not None:
            yield self.terms
        if self.list is not None:
            for name, is_turned in itertools.product(get_args(PartName), (False, True)):
                yield self.list.part(name, is_turned, like)


MERGED = Edges(None)


def counted(pattern: SparseMatrix) -> Edges | None:
    """The values of a pattern say how many edges each entry stands for."""
    native = pattern._native
    counts, indices, indptr = pattern._csr
    if counts.max(initial=0) <= 1:
        return None
    repeats = counts.astype(np.int64)
    if (repeats != counts).any() or repeats.min() < 1:
        return None
    rows = np.repeat(np.arange(native.rows, dtype=indices.dtype), np.diff(indptr))
    edges = EdgeList(np.repeat(rows, repeats), np.repeat(indices, repeats), pattern.shape, False)
    return Edges(edges, False, edges.part("list", False, pattern))
