"""`tulle.mpi.scatter` and `tulle.mpi.from_local_rows`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tulle import _arrays as arrays
from tulle import _expect, error
from tulle._files.from_any import matrix_of, sparse
from tulle._matrix.sources import place
from tulle.mpi._blocks import Rows, cut
from tulle.mpi._group import Group
from tulle.mpi._halo import Halo
from tulle.mpi._matrix import DistributedMatrix
from tulle.mpi._messages import by_rank, pieces, post


def _checked(source: Any, shape: Any, dtype: Any, target: Any) -> Rows:
    matrix = matrix_of(sparse(source, shape, dtype, target, prepare=False), prepare=False)
    csr = matrix.data, matrix.indices, matrix.indptr
    device_id = matrix._native.device.device_id
    return Rows(*csr, matrix.shape[1], matrix._is_pattern, matrix.target, device_id)


def _halo(group: Group, rows: Rows, ghosts: NDArray[np.int64], bounds: list[int]) -> Halo:
    """Tells each rank which of its rows of an operand this one needs."""
    receive_counts = np.diff(np.searchsorted(ghosts, bounds))
    send_counts = np.empty_like(receive_counts)
    group.agree()
    group.comm.Alltoall(receive_counts, send_counts)
    wanted = np.empty(send_counts.sum(), np.int64)
    group.agree()
    for request in post(group.comm, by_rank(ghosts, receive_counts), by_rank(wanted, send_counts)):
        request.Wait()
    start, stop = bounds[group.rank : group.rank + 2]
    return Halo(rows.selection(wanted - start, stop - start), send_counts, receive_counts)


def _assemble(group: Group, rows: Rows, where: str) -> DistributedMatrix:
    kind = "a pattern" if rows.is_pattern else f"dtype {rows.data.dtype}"
    group.agree_on(where, f"{rows.columns} columns and {kind}")
    group.matrices_made += 1
    counts, entries = zip(
        *group.comm.allgather((len(rows.indptr) - 1, len(rows.data))), strict=True
    )
    row_bounds = column_bounds = [0, *itertools.accumulate(counts)]
    shape = row_bounds[-1], rows.columns
    if shape[0] != shape[1]:
        column_bounds = [rank * rows.columns // group.size for rank in range(group.size + 1)]
    own_rows, own_columns = (
        range(*bounds[group.rank : group.rank + 2]) for bounds in (row_bounds, column_bounds)
    )
    blocks, ghosts = cut(rows, own_columns)
    halo = _halo(group, rows, ghosts, column_bounds)
    return DistributedMatrix(group, blocks, halo, (own_rows, own_columns), shape, sum(entries))


def from_local_rows(
    rows: Any,
    comm: Any = None,
    *,
    shape: tuple[int, int] | None = None,
    dtype: Any = None,
    target: Any = None,
) -> DistributedMatrix:
    """Stacks the `rows` of all ranks, in their order. No rank ever holds more than its own.

    `rows` is anything that `tulle.sparse` takes, with its `shape`, `dtype` and `target`. It has all
    the columns of the whole matrix, and may have no row. `comm` is by default the world.
    """
    group = Group.of(comm, "from_local_rows")
    with group.together():
        return _assemble(group, _checked(rows, shape, dtype, target), "from_local_rows")


def _split(whole: Rows, parts: int) -> list[Rows]:
    """Cuts at the row boundaries nearest to equal shares of the entries."""
    indptr, entries = whole.indptr, len(whole.data)
    shares = np.arange(1, parts) * (entries / parts)
    after = np.searchsorted(indptr, shares)
    before = np.maximum(after - 1, 0)
    cuts = np.where(shares - indptr[before] < indptr[after] - shares, before, after)
    return [
        whole._replace(
            data=whole.data[indptr[start] : indptr[stop]],
            indices=whole.indices[indptr[start] : indptr[stop]],
            indptr=indptr[start : stop + 1] - indptr[start],
        )
        for start, stop in itertools.pairwise([0, *cuts, len(indptr) - 1])
    ]


def _pieces(rows: Rows) -> Iterator[NDArray[np.uint8]]:
    for array in (rows.data, rows.indices, rows.indptr):
        yield from pieces(array)


def _deal(group: Group, parts: list[Rows], root: int) -> Rows:
    """Gives each rank its element of the root's `parts`."""
    outlines = [([(len(array), array.dtype) for array in part[:3]], part[3:]) for part in parts]
    group.agree_on("scatter", f"root {root}")
    layouts, rest = group.comm.scatter(outlines or None, root)
    rows = parts[root] if parts else Rows._make([*(np.empty(*each) for each in layouts), *rest])
    group.agree()
    if group.rank != root:
        for piece in _pieces(rows):
            group.comm.Recv(piece, root)
    for rank, part in enumerate(parts):
        for piece in _pieces(part) if rank != root else ():
            group.comm.Send(piece, rank)
    return rows


def scatter(
    A: Any, comm: Any = None, root: int = 0, *, dtype: Any = None, target: Any = None
) -> DistributedMatrix:
    """Spreads the rows of the root's `A`, so that each rank has about as many entries.

    `A` is anything that `tulle.sparse` takes, and is ignored on the other ranks, as is `dtype`.
    `target` is this rank's, and by default that of `A`. `comm` is by default the world.
    """
    group = Group.of(comm, "scatter")
    with group.together():
        root = _expect.integer(root, "scatter: root")
        if not 0 <= root < group.size:
            raise error.ValueError(f"scatter: root must be from 0 to {group.size - 1}, not {root}")
        parts = _split(_checked(A, None, dtype, target), group.size) if group.rank == root else []
        rows = _deal(group, parts, root)
        if target is not None:
            name, device_id = place(target, arrays.HOST, "scatter: target")
            rows = rows._replace(target=name, device_id=device_id)
        return _assemble(group, rows, "scatter")
