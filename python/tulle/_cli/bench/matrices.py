"""The sparse operands of a benchmark: read from files, or generated from a seed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tulle._cli.text import printable
from tulle._files.matrix_file import MatrixFile, read_arrays

Array = NDArray[Any]

_CACHE_LINE = 64
# Text and CSV files are left out, since a folder may hold notes and results in those forms.
_SUFFIXES = (".mtx", ".mtx.gz", ".smtx", ".npz", ".tar.gz", ".tgz", ".edges", ".txt.gz")


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """An array that starts on a cache line, so that no contender wins by the allocator's luck."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    storage = np.empty(size + _CACHE_LINE, np.uint8)
    start = -storage.ctypes.data % _CACHE_LINE
    return storage[start : start + size].view(dtype).reshape(shape)


def aligned_copy(array: Array, dtype: DTypeLike | None = None) -> Array:
    copy = aligned_empty(array.shape, array.dtype if dtype is None else dtype)
    copy[...] = array
    return copy


@dataclass(frozen=True)
class Matrix:
    """CSR arrays. This module makes them aligned, and with float32 values."""

    name: str
    shape: tuple[int, int]
    data: Array
    indices: Array
    indptr: Array

    @property
    def nnz(self) -> int:
        return len(self.data)

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.data, self.indices, self.indptr

    def entry_rows(self) -> Array:
        """The row coordinate at each position."""
        return np.repeat(np.arange(self.shape[0]), np.diff(self.indptr))

    def toarray(self) -> Array:
        dense = aligned_empty(self.shape)
        dense.fill(0)
        dense[self.entry_rows(), self.indices] = self.data
        return dense


def find_files(paths: Iterable[Path]) -> list[Path]:
    """Replaces each folder by the matrix files in it."""
    files: list[Path] = []
    for path in paths:
        if not path.exists():  # Said now, and not after the races of the files before it.
            raise FileNotFoundError(f"{path}: no such file or folder")
        if not path.is_dir():
            files.append(path)
            continue
        found = sorted(file for file in path.iterdir() if file.name.lower().endswith(_SUFFIXES))
        if not found:
            raise FileNotFoundError(f"{path}: this folder holds no {', '.join(_SUFFIXES)} file")
        files += found
    return files


def load(path: Path) -> Matrix:
    """Reads a matrix file. A pattern gets seeded values, so that a mixed-up entry shows."""
    return from_stored(path, read_arrays(path))


def from_stored(path: Path, stored: MatrixFile) -> Matrix:
    """The operand for what was read from `path`."""
    if 0 in stored.shape:
        raise ValueError(f"{path}: a matrix of shape {stored.shape} gives nothing to time")
    data = stored.data.astype(np.float64)
    if stored.is_pattern:
        data = np.random.default_rng(0).uniform(-1, 1, len(data))
    if not np.all(np.abs(data) <= np.finfo(np.float32).max):
        raise ValueError(f"{path}: benchmarks run in float32, where some values are not finite")
    return Matrix(
        printable(path.name),
        stored.shape,
        aligned_copy(data, np.float32),
        aligned_copy(stored.indices),
        aligned_copy(stored.indptr),
    )


def pruned_layer(
    shape: tuple[int, int] = (2048, 512), density: float = 0.1, block: tuple[int, int] = (1, 1)
) -> Matrix:
    """Seeded normal weights, of which the blocks of largest magnitude are kept."""
    random = np.random.default_rng(0)
    # Neurons of a trained layer differ in scale, which is what makes its rows uneven.
    weights = random.standard_normal(shape) * random.lognormal(0, 0.1, (shape[0], 1))
    blocks = weights.reshape(shape[0] // block[0], block[0], shape[1] // block[1], block[1])
    magnitude = np.abs(blocks).sum(axis=(1, 3))
    kept = magnitude > np.quantile(magnitude, 1 - density)
    kept = kept.repeat(block[0], axis=0).repeat(block[1], axis=1)
    return Matrix(
        f"seeded layer, {1 - density:.0%} pruned",
        shape,
        aligned_copy(weights[kept], np.float32),
        aligned_copy(kept.nonzero()[1], np.int32),
        aligned_copy(np.append(0, kept.sum(axis=1).cumsum()), np.int32),
    )
