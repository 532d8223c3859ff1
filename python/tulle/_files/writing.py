"""The formats that a matrix is written in."""

import gzip
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from tulle import _core, error
from tulle._files import npz
from tulle._matrix.matrix import SparseMatrix

Writer = Callable[[IO[bytes], SparseMatrix], None]

_CHUNK_ENTRIES = 1 << 16


def _write_matrix_market(file: Any, matrix: SparseMatrix) -> None:
    data, indices, indptr = matrix._csr
    if data.dtype == np.uint64 and data.max(initial=0) >= 2**63:
        raise error.ValueError(f"write: {data.max()} does not fit in int64. Write an .npz instead")
    # Narrow floats are written as the float64 that they equal, which every reader takes exactly.
    field, wide = ("integer", "int64") if data.dtype.kind in "biu" else ("real", "float64")
    if data.dtype.kind == "c":
        field, wide = "complex", "complex128"
    if (matrix._is_pattern or data.dtype == bool) and (data == 1).all():
        field = "pattern"
    rows, columns = matrix.shape
    banner = f"%%MatrixMarket matrix coordinate {field} general"
    file.write(f"{banner}\n{rows} {columns} {len(data)}\n".encode())
    for start in range(0, len(data), _CHUNK_ENTRIES):
        chunk = slice(start, min(start + _CHUNK_ENTRIES, len(data)))
        positions = np.arange(chunk.start, chunk.stop, dtype=indptr.dtype)
        row_of_each = np.searchsorted(indptr, positions, side="right") - 1
        with np.errstate(invalid="ignore"):  # Widening a signalling NaN warns.
            values = None if field == "pattern" else data[chunk].astype(wide)
        file.write(_core.matrix_market_lines(row_of_each, indices[chunk].astype(np.int64), values))


def _write_gzipped(file: IO[bytes], matrix: SparseMatrix) -> None:
    # Without a name and a time, equal matrices give equal files.
    with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
        _write_matrix_market(packed, matrix)


_WRITERS: dict[str, Writer] = {
    ".mtx": _write_matrix_market,
    ".mtx.gz": _write_gzipped,
    ".npz": npz.write,
}


def writer_for(path: str) -> Writer:
    for suffix, writer in _WRITERS.items():
        if path.lower().endswith(suffix):
            return writer
    raise error.ValueError(f"write: path must end in one of {', '.join(_WRITERS)}, but is {path!r}")
