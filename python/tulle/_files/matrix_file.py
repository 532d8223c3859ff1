"""`tulle.read` and `tulle.write`. The archive libraries are imported on first use."""

import contextlib
import functools
import importlib
import mmap
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tulle import _arrays, _expect, error
from tulle._files.stored import Stored
from tulle._matrix import tensor
from tulle._matrix.matrix import SparseMatrix

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_IMPORT_BYTES = 8 << 20


class MatrixFile(NamedTuple):
    """Sorted CSR without duplicates, and how its file describes it."""

    shape: tuple[int, int]
    data: NDArray[Any]
    indices: NDArray[Any]
    indptr: NDArray[Any]
    is_pattern: bool
    format: str = ""
    field: str = ""
    symmetry: str = "general"


@functools.cache
def _import_archive_libraries() -> None:
    # An import that runs out of memory may crash or never end, so the room is tried first.
    try:
        mmap.mmap(-1, _IMPORT_BYTES, mmap.MAP_PRIVATE).close()
    except OSError:
        raise MemoryError from None
    for name in ("containers", "frostt", "writing"):
        importlib.import_module(f"tulle._files.{name}")


@contextlib.contextmanager
def memory_reported(path: str, action: str) -> Iterator[None]:
    try:
        _import_archive_libraries()
        yield
    except error.Error:
        raise
    except MemoryError:
        raise error.MemoryError(f"{path}: no memory to {action} it") from None


def is_tensor_file(path: str) -> bool:
    """Only its name tells one with two coordinates from an edge list."""
    return re.search(r"\.tns(\.(gz|bz2|xz))?$", path, re.IGNORECASE) is not None


def _checked_limit(limit: int | None) -> int | None:
    if limit is not None:
        limit = _expect.integer(limit, "read: max_unpacked_bytes", 64)
        if limit < 0:
            raise error.ValueError(f"read: max_unpacked_bytes is negative: {limit}")
    return limit


def read_coordinates(path: str, dtype: str | None, limit: int | None = None) -> tensor.Coordinates:
    with memory_reported(path, "read"):
        from tulle._files import frostt

        return frostt.read(path, dtype, _checked_limit(limit))


def _load(
    path: str,
    dtype: str | None,
    member: str | None = None,
    columns: Sequence[int] | None = None,
    limit: int | None = None,
) -> Stored:
    from tulle._files import containers

    if member is not None:
        member = _expect.text(member, "read: member")
    positions = [] if columns is None else _expect.each(columns, "read: columns")
    wanted, limit = [_expect.integer(*p) for p in positions], _checked_limit(limit)
    if is_tensor_file(path) and not wanted:
        raise error.ValueError(f"{path}: this is a tensor, and a matrix is needed here")
    return containers.read(path, dtype, member, wanted, limit)


def _dtype(dtype: Any) -> str | None:
    return None if dtype is None else _arrays.dtype_name(dtype, "read: dtype")


@contextlib.contextmanager
def _blamed(path: str) -> Iterator[None]:
    try:
        yield
    except (error.ValueError, error.TypeError, error.MemoryError) as cause:
        raise type(cause)(f"{path}: {str(cause).removeprefix('sparse: ')}") from None


def to_matrix(path: str, stored: Stored, dtype: str | None) -> SparseMatrix:
    is_pattern = stored.field == "pattern"
    values = stored.source.data
    if "int" in (dtype or "") and values.dtype.kind == "f":
        fractions = values[np.trunc(values) != values]
        if len(fractions):
            raise error.ValueError(f"{path}: it holds {fractions[0]}, which {dtype} cannot hold")
    with _blamed(path):
        return SparseMatrix._from_source(
            stored.source, dtype=dtype or stored.dtype, is_pattern=is_pattern
        )


def read_arrays(path: Path, dtype: Any = None) -> MatrixFile:
    """As `read`, but gives plain arrays."""
    path, dtype = _expect.path(path, "read: path"), _dtype(dtype)
    with memory_reported(path, "read"):
        stored = _load(path, dtype)
        _, data, (indices, indptr), shape = stored.source
        if shape is None or not stored.is_canonical or dtype not in (None, data.dtype.name):
            matrix = to_matrix(path, stored, dtype)
            shape, data, indices, indptr = matrix.shape, *matrix._csr
    description = stored.format, stored.field, stored.symmetry
    return MatrixFile(shape, data, indices, indptr, stored.field == "pattern", *description)


def read(
    path: Path,
    dtype: Any = None,
    *,
    member: str | None = None,
    columns: Sequence[int] | None = None,
    max_unpacked_bytes: int | None = None,
) -> SparseMatrix | Any:
    """Reads Matrix Market, SciPy's .npz, DLMC's .smtx, a METIS graph, an edge list, or FROSTT's
    .tns, which gives a `SparseTensor` unless it has two axes.

    The file may be compressed, or lie in an archive. The columns of an edge list are taken by their
    names, and a graph that its file calls undirected gives a symmetric matrix.

    `dtype` is by default the file's: for text that is float64, int64, or float32 for a pattern.
    `member` names the file in an archive that holds several matrices. `columns` gives the
    positions of an edge list's `(first, second)` or `(first, second, weight)`, counting from 0.
    `max_unpacked_bytes` is by default 256 MiB, or 100 times the file's size if that is more.

    Whatever is not understood in full raises `tulle.Error`, which names the line and the cause.
    """
    path, dtype = _expect.path(path, "read: path"), _dtype(dtype)
    if is_tensor_file(path) and member is None and columns is None:
        found = read_coordinates(path, dtype, max_unpacked_bytes)
        with _blamed(path):
            return tensor.from_coordinates(found, dtype)
    with memory_reported(path, "read"):
        return to_matrix(path, _load(path, dtype, member, columns, max_unpacked_bytes), dtype)
