"""Reduces what users hold to the five forms that the extension checks and copies.

SciPy's and PyTorch's own converters trust their index arrays, and crash on bad ones. So none of
them is called here.
"""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, _expect, error
from tulle._matrix.formats import FORMATS
from tulle.target import Target

Shape = tuple[int, int]
Indices = np.ndarray[Any, np.dtype[np.int64]]

INDEX_NAMES = {"coo": ("row", "col"), **dict.fromkeys(["csr", "csc", "bsr"], ("indices", "indptr"))}


class Source(NamedTuple):
    """Unchecked arrays of any library. Without `data`, every entry is 1."""

    form: str  # "dense", or a key of INDEX_NAMES.
    data: Any
    structure: tuple[Any, ...] = ()
    shape: Shape | None = None


def place(target: object, default: _core.Context, where: str) -> tuple[str, int]:
    """The target's string and the device's number, for a target, a context or None."""
    if isinstance(target, (str, Target)):
        text = _expect.text(str(target), where)
        return text, default.device_id if text.split()[:1] == ["cuda"] else 0
    device = default if target is None else target
    if not isinstance(device, _core.Context):
        raise _expect.mismatch(where, "a target such as 'llvm' or 'cuda', or a context", target)
    for kind in ("llvm", "cuda"):
        if device == _core.context(kind, device.device_id):
            return kind, device.device_id
    raise error.ValueError(f"{where}: Tulle has no target for {device}")


def index_array(value: Any, name: str) -> _core.NDArray:
    if isinstance(value, (list, tuple, range)) and not value:  # NumPy would make it floating.
        value = np.empty(0, np.int32)
    return arrays.shared(value, f"sparse: {name}")


def build(
    source: Source, dtype: str | None, target: object, prepare: bool, is_pattern: bool = False
) -> _core.Matrix:
    if source.form == "dense":
        dense = arrays.shared(source.data, "sparse: source")
        located = place(target, dense.ctx, "sparse: target")
        options = _core.MatrixOptions(dtype, *located, prepare, is_pattern)
        return _core.Matrix.from_dense(dense, options)
    data = None if source.data is None else arrays.shared(source.data, "sparse: data")
    first, second = map(index_array, source.structure, INDEX_NAMES[source.form])
    located = place(target, (first if data is None else data).ctx, "sparse: target")
    options = _core.MatrixOptions(dtype, *located, prepare, is_pattern)
    rows, columns = source.shape or (None, None)
    is_blocked = source.form == "bsr"
    make: Any = (
        _core.matrix_from_bsr if is_blocked else getattr(_core.Matrix, f"from_{source.form}")
    )
    matrix: _core.Matrix = make(rows, columns, data, first, second, options)
    return matrix


def checked_lengths(shape: Any, where: str) -> tuple[int, ...]:
    if isinstance(shape, np.ndarray):
        shape = shape.tolist()
    if not isinstance(shape, (tuple, list)):
        raise _expect.mismatch(where, "a pair (rows, columns), or a length for each axis", shape)
    lengths = tuple(_expect.integer(*length, bits=64) for length in _expect.each(shape, where))
    if min(lengths, default=0) < 0:
        raise error.ValueError(f"{where} must not be negative, but is {lengths}")
    return lengths


def checked_shape(shape: Any, where: str) -> Shape:
    lengths = checked_lengths(shape, where)
    if len(lengths) != 2:
        raise error.ValueError(f"{where} must be a pair (rows, columns), but is {lengths}")
    return lengths[0], lengths[1]


def _host_indices(value: Any, name: str) -> Indices:
    array = index_array(value, name)
    if array.ndim != 1 or "int" not in array.dtype:
        raise error.ValueError(
            f"sparse: {name} must be a vector of integers, but has shape {array.shape} and "
            f"dtype {array.dtype}"
        )
    numbers = array.asnumpy()
    if array.dtype == "uint64":  # What does not fit stays out of range, where a cast would wrap it.
        numbers = np.minimum(numbers, np.uint64(2**63 - 1))
    return numbers.astype(np.int64)


def from_blocks(blocks: Any, indices: Any, indptr: Any, shape: Shape, by_rows: bool) -> Source:
    """BSR, or BSC. Zeros inside a block are stored entries, as in the source.

    Unlike the extension's `matrix_from_bsr`, this runs no kernel, so it needs no llvm target.
    """
    size = tuple(blocks.shape[1:])
    if len(size) != 2 or 0 in size or shape[0] % size[0] or shape[1] % size[1]:
        raise error.ValueError(
            f"sparse: data of shape {tuple(blocks.shape)} holds no blocks that tile {shape}"
        )
    grid = (shape[0] // size[0], shape[1] // size[1])
    lines, limit = grid if by_rows else grid[::-1]
    minor, offsets = _host_indices(indices, "indices"), _host_indices(indptr, "indptr")
    count = blocks.shape[0]
    if len(minor) != count or len(offsets) != lines + 1:
        raise error.ValueError(
            f"sparse: expected {count} indices and {lines + 1} offsets for the blocks, "
            f"but found {len(minor)} and {len(offsets)}"
        )
    if offsets[0] != 0 or offsets[-1] != count or (offsets[1:] < offsets[:-1]).any():
        raise error.ValueError(f"sparse: indptr must rise from 0 to {count}, but is {offsets}")
    for position in np.flatnonzero((minor < 0) | (minor >= limit))[:1]:
        raise error.ValueError(
            f"sparse: indices[{position}] is {minor[position]}, but there are {limit} block "
            + ("columns" if by_rows else "rows")
        )
    major = np.repeat(np.arange(lines), np.diff(offsets))
    block_row, block_column = (major, minor) if by_rows else (minor, major)
    row, column = np.broadcast_arrays(
        block_row[:, None, None] * size[0] + np.arange(size[0])[:, None],
        block_column[:, None, None] * size[1] + np.arange(size[1]),
    )
    return Source("coo", blocks.reshape(-1), (row.ravel(), column.ravel()), shape)


def from_diagonals(diagonals: Any, offsets: Any, shape: Shape) -> Source:
    """The format cannot tell a stored zero from padding, so zeros are dropped, as by SciPy."""
    data = arrays.to_numpy(diagonals, "sparse: data")
    offsets = _host_indices(offsets, "offsets")
    if data.ndim != 2 or len(data) != len(offsets):
        raise error.ValueError(
            f"sparse: data must have a row for each of {len(offsets)} offsets, "
            f"but has shape {data.shape}"
        )
    diagonal, column = np.nonzero(data[:, : shape[1]])
    row = column - offsets.clip(-shape[0], shape[1])[diagonal]
    inside = (row >= 0) & (row < shape[0])
    return Source("coo", data[diagonal, column][inside], (row[inside], column[inside]), shape)


def _values(values: list[Any], dtype: Any) -> Any:
    try:
        return np.array(values, dtype)
    except (TypeError, ValueError, OverflowError) as cause:
        raise error.ValueError(f"sparse: a value is no {dtype}: {cause}") from None


def _from_lists(matrix: Any, shape: Shape) -> Source:
    try:
        lengths, counts = list(map(len, matrix.rows)), list(map(len, matrix.data))
    except TypeError:
        raise error.TypeError("sparse: rows and data must hold a list for each row") from None
    for row, (length, count) in enumerate(itertools.zip_longest(lengths, counts)):
        if length != count:
            raise error.ValueError(f"sparse: row {row} has {length} columns, but {count} values")
    data = _values(list(itertools.chain.from_iterable(matrix.data)), matrix.dtype)
    indices = list(itertools.chain.from_iterable(matrix.rows))
    return Source("csr", data, (indices, np.cumsum([0, *lengths])), shape)


def _from_keys(matrix: Any, shape: Shape) -> Source:
    keys = list(matrix.keys())
    for key in keys:
        if not isinstance(key, tuple) or len(key) != 2:
            raise error.ValueError(f"sparse: the key {key!r} is no pair (row, column)")
    coordinates = [key[0] for key in keys], [key[1] for key in keys]
    return Source("coo", _values(list(matrix.values()), matrix.dtype), coordinates, shape)


def _from_compressed(matrix: Any, shape: Shape) -> Source:
    data, indices, indptr = (
        arrays.to_numpy(getattr(matrix, name), f"sparse: {name}")
        for name in ("data", "indices", "indptr")
    )
    # SciPy allows spare room after the last entry.
    is_regular = indptr.ndim == indices.ndim == 1 and data.shape[:1] == indices.shape
    if is_regular and indptr.size and indptr.dtype.kind == "i" and 0 <= indptr[-1] == indptr.max():
        data, indices = data[: indptr[-1]], indices[: indptr[-1]]
    if matrix.format == "bsr":
        return from_blocks(data, indices, indptr, shape, by_rows=True)
    return Source(matrix.format, data, (indices, indptr), shape)


def _from_scipy(matrix: Any) -> Source:
    shape = checked_shape(matrix.shape, "sparse: the source's shape")
    match matrix.format:
        case "csr" | "csc" | "bsr":
            return _from_compressed(matrix, shape)
        case "coo":
            return Source("coo", matrix.data, (matrix.row, matrix.col), shape)
        case "dia":
            return from_diagonals(matrix.data, matrix.offsets, shape)
        case "lil":
            return _from_lists(matrix, shape)
        case "dok":
            return _from_keys(matrix, shape)
    raise error.TypeError(f"sparse: the format {matrix.format!r} is unknown. Use source.tocsr().")


def _from_torch(tensor: Any) -> Source:
    arrays.refuse_gradient(tensor, "sparse: source")
    shape = checked_shape(tensor.shape, "sparse: the source's shape")
    if tensor.dense_dim() != 0:
        raise error.ValueError("sparse: both axes of the source must be sparse, but it is hybrid")
    form = str(tensor.layout).removeprefix("torch.sparse_")
    if form == "coo":  # Only these two accessors work before duplicates are added.
        return Source(form, tensor._values(), tuple(tensor._indices()), shape)
    if by_rows := form in ("csr", "bsr"):
        indices, indptr = tensor.col_indices(), tensor.crow_indices()
    else:
        indices, indptr = tensor.row_indices(), tensor.ccol_indices()
    if form in ("csr", "csc"):
        return Source(form, tensor.values(), (indices, indptr), shape)
    return from_blocks(tensor.values(), indices, indptr, shape, by_rows)


def _from_tuple(parts: tuple[Any, ...], shape: Shape | None) -> Source:
    if len(parts) == 3:
        return Source("csr", parts[0], parts[1:], shape)
    try:
        data, (row, column) = parts
    except (TypeError, ValueError):
        raise error.ValueError(
            "sparse: a tuple must be (data, indices, indptr) or (data, (row, col))"
        ) from None
    return Source("coo", data, (row, column), shape)


def read_source(source: Any, shape: Shape | None) -> Source:
    """`shape` is for the sources that have none of their own."""
    if isinstance(source, FORMATS):
        form, own = (
            type(source).__name__.lower(),
            checked_shape(source.shape, "sparse: source.shape"),
        )
        if form == "bsr" and source.data is None:
            raise _expect.mismatch("sparse: data", "an array of blocks", None)
        return Source(form, source.data, source[1:3], own)
    if isinstance(source, tuple):
        return _from_tuple(source, shape)
    if arrays.is_scipy_sparse(source):
        return _from_scipy(source)
    if arrays.is_torch_sparse(source):
        return _from_torch(source)
    return Source("dense", source)
