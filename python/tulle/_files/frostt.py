"""FROSTT's .tns files, in which a line has an entry's coordinates, from 1, and then its value."""

import io
import itertools
from collections.abc import Iterator

import numpy as np

from tulle import _core, error
from tulle._files import compression, containers
from tulle._files.stored import Request
from tulle._matrix.tensor import Coordinates


def _header(rows: list[list[str]]) -> tuple[int, tuple[int, ...]] | None:
    """MLIR's extended form starts with the rank and the count of entries, and then the shape."""
    if len(rows) < 2 or len(rows[0]) != 2 or not all(map(str.isdecimal, rows[0] + rows[1])):
        return None
    rank, count = map(int, rows[0])
    has_entries = len(rows[2]) == rank + 1 if rows[2:] else count == 0 and rank != 2
    return (count, tuple(map(int, rows[1]))) if len(rows[1]) == rank and has_entries else None


def _parse(path: str, text: io.TextIOBase, value_type: str) -> Coordinates:
    number, line = 0, ""

    def contents() -> Iterator[str]:
        nonlocal number, line
        for number, whole in enumerate(text, 1):  # noqa: B007  An error names the line.
            if line := whole.partition("#")[0].strip():
                yield line

    lines = contents()
    first = [(number, line) for _ in itertools.islice(lines, 3)]
    if not first:
        raise error.ValueError(f"{path}: it has no entry, and so no rank")
    count, shape = _header([own.split() for _, own in first]) or (None, None)
    rank = len(first[0][1].split()) - 1 if shape is None else len(shape)
    if count == 0 and len(first) == 2:
        return Coordinates(np.empty(0, value_type), [()] * rank, shape)

    def again() -> Iterator[str]:
        nonlocal number, line
        for number, line in first[0 if shape is None else 2 :]:  # noqa: B007
            yield line

    fields = [("coords", np.int64, (max(rank, 1),)), ("value", value_type)]
    try:
        table = np.loadtxt(itertools.chain(again(), lines), fields, comments=None, ndmin=1)
    except ValueError:
        raise error.ValueError(
            f"{path}, line {number}: expected {max(rank, 1)} whole coordinates and a value of "
            f"{value_type}, but found {line[:60]!r}"
        ) from None
    if count not in (None, len(table)):
        raise error.ValueError(f"{path}: its header says {count} entries, but it has {len(table)}")
    for entry in np.flatnonzero((table["coords"] < 1).any(axis=1))[:1]:
        raise error.ValueError(
            f"{path}: coordinates count from 1, but those of entry {entry + 1} are "
            f"{table['coords'][entry].tolist()}"
        )
    for entry in np.flatnonzero(np.isinf(table["value"]))[:1]:
        raise error.ValueError(
            f"{path}: the value of entry {entry + 1} is outside the range of float64"
        )
    return Coordinates(table["value"].copy(), table["coords"].T - 1, shape)


def read(path: str, dtype: str | None, limit: int | None) -> Coordinates:
    with containers.opened(path) as (file, size):
        limit = _core.default_unpacked_limit(size) if limit is None else limit
        with compression.unpacked(file, path, Request(dtype, None, [], limit)) as stream:
            encoding = containers.encoding_of(compression.head_of(stream))
            text = io.TextIOWrapper(stream, encoding, "replace")
            try:
                return _parse(path, text, dtype if "int" in (dtype or "") and dtype else "float64")
            finally:
                text.detach()
