"""The arrays of a matrix in each format, on its device. `tulle.sparse` takes them back."""

from __future__ import annotations

import importlib
from typing import Any, NamedTuple

from tulle import _core, _expect, error

Shape = tuple[int, int]


class CSR(NamedTuple):
    """Row i has the columns and values at the positions `indptr[i]` up to `indptr[i + 1]`."""

    data: _core.NDArray
    indices: _core.NDArray
    indptr: _core.NDArray
    shape: Shape


class CSC(NamedTuple):
    """Column j has the rows and values at the positions `indptr[j]` up to `indptr[j + 1]`."""

    data: _core.NDArray
    indices: _core.NDArray
    indptr: _core.NDArray
    shape: Shape


class COO(NamedTuple):
    """The value, the row and the column of each entry."""

    data: _core.NDArray
    row: _core.NDArray
    col: _core.NDArray
    shape: Shape


class BSR(NamedTuple):
    """As `CSR`, with blocks for values. `data` has the shape (blocks, height, width)."""

    data: _core.NDArray
    indices: _core.NDArray
    indptr: _core.NDArray
    shape: Shape


FORMATS = (CSR, CSC, COO, BSR)


def to_bsr(native: _core.Matrix, blocksize: Any, user: str) -> BSR:
    where = f"{user}: blocksize"
    if not isinstance(blocksize, (tuple, list)) or len(blocksize) != 2:
        raise _expect.mismatch(where, "a pair (height, width)", blocksize)
    height, width = (_expect.integer(*length, bits=64) for length in _expect.each(blocksize, where))
    return BSR(*_core.matrix_to_bsr(native, height, width), (native.rows, native.columns))


def to_scipy(native: _core.Matrix, form: str, blocksize: Any) -> Any:
    form = _expect.choice(form, ("csr", "csc", "coo", "bsr"), "to_scipy: format")
    if form != "bsr" and blocksize is not None:
        raise error.ValueError(f"to_scipy: only 'bsr' takes a blocksize, but format is {form!r}")
    try:
        import scipy.sparse
    except ImportError:
        raise error.Error("to_scipy needs SciPy. Add it with: pip install scipy") from None
    if native.dtype in ("float16", "bfloat16"):
        native = native.astype("float32")
    if form == "csr":  # The host has these.
        parts = tuple(native.csr_arrays())
    elif form == "csc":
        parts = tuple(_core.matrix_to_csr(native.transposed()))
    elif form == "coo":
        parts = tuple(_core.matrix_to_coo(native))
    else:
        parts = to_bsr(native, (1, 1) if blocksize is None else blocksize, "to_scipy")[:3]
    data, *structure = (part.asnumpy() for part in parts)
    source = (data, tuple(structure)) if form == "coo" else (data, *structure)
    return getattr(scipy.sparse, f"{form}_array")(source, shape=(native.rows, native.columns))


def to_subclass(native: _core.Matrix, form: str) -> Any:
    plain = to_scipy(native, form, None)
    return getattr(importlib.import_module("tulle.scipy"), f"{form}_array")(plain)
