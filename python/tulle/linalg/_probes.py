"""What a few products tell of a square matrix. It only steers a solve, and never judges one."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tulle._matrix.matrix import SparseMatrix

Vector = NDArray[Any]

_LANCZOS_STEPS = 6
# A dense block of so many rows is factorised in about a second.
_THIN = 2000


class Traits(NamedTuple):
    is_hermitian: bool
    # Whether no element of it is zero, and whether all are positive.
    has_diagonal: bool
    has_positive_diagonal: bool
    # Whether that is positive, and yet a constant vector has negative energy, as waves have it.
    oscillates: bool

    @property
    def may_be_definite(self) -> bool:
        return self.is_hermitian and self.has_positive_diagonal and not self.oscillates


def _dot(a: Vector, b: Vector) -> Any:
    """NumPy's own would wake the threads of its BLAS, which then take the cores from Tulle's."""
    return (a.conj() * b).sum()


def scales_of(diagonal: Vector) -> Vector:
    """Those of rows and columns that give the diagonal a magnitude of 1."""
    magnitudes = np.abs(diagonal.astype(np.result_type(diagonal, np.float32), copy=False))
    scales: Vector = 1 / np.sqrt(np.where(magnitudes > 0, magnitudes, 1))
    return scales


def probed(
    multiply: Callable[[Vector], Vector],
    diagonal: Vector,
    add_up: Callable[[Vector], Vector] = lambda sums: sums,
    seed: int = 0,
) -> Traits:
    """Compares xᴴ·A·y with yᴴ·A·x for random vectors. `add_up` sums over the processes."""
    with np.errstate(all="ignore"):
        scales = scales_of(diagonal)
        x, y = (np.random.default_rng(seed).random((2, len(scales)), scales.dtype) - 0.5) * scales
        image = multiply(y)
        gap = _dot(x, image) - np.conj(_dot(y, multiply(x)))
        size = (np.abs(x * image) ** 2).sum()
        counts = (diagonal == 0).sum(), len(diagonal) - (diagonal.real > 0).sum()
        sums = (multiply(np.ones_like(x)).real * scales**2).sum(), len(x)
        totals = add_up(np.array([gap.real, gap.imag, size, *counts, *sums]))
        real, imaginary, size, zeros, others, energy, rows = map(float, totals)
    room = math.sqrt(np.finfo(scales.dtype).eps)
    is_hermitian = math.hypot(real, imaginary) <= room * math.sqrt(size)
    return Traits(is_hermitian, not zeros, not others, not others and energy < -room * rows)


def traits_of(matrix: SparseMatrix) -> Traits:
    if "traits" not in matrix._derived:
        matrix._derived["traits"] = probed(matrix.matvec, matrix.diagonal())
    traits: Traits = matrix._derived["traits"]
    return traits


def has_thin_cuts(matrix: SparseMatrix) -> bool:
    """Whether exact factors stay small, as on a small or a flat mesh. A search's front tells."""
    graph = matrix.astype("bool").to_scipy()
    start = int(np.diff(graph.indptr).argmax())
    search = importlib.import_module("scipy.sparse.csgraph").dijkstra
    distances = search(graph, indices=start, unweighted=True)
    front = np.bincount(distances[np.isfinite(distances)].astype(int)).max()
    return bool(front <= max(_THIN, 5 * math.sqrt(matrix.shape[0])))


def radius(matrix: SparseMatrix, diagonal: Vector) -> float:
    """A little over what Lanczos' method finds as the largest eigenvalue of A over its diagonal."""
    scales = scales_of(diagonal)
    vector = np.random.default_rng(0).random(len(scales), scales.dtype) - 0.5
    vector /= np.sqrt(_dot(vector, vector))
    earlier, length, middle, beside = vector, 0.0, [], []
    for _ in range(_LANCZOS_STEPS):
        image = scales * (matrix @ (scales * vector))
        middle.append(float(_dot(vector, image).real))
        image -= middle[-1] * vector + length * earlier
        beside.append(length := float(np.sqrt(_dot(image, image).real)))
        if not length > 1e-4:
            break
        earlier, vector = vector, image / length
    projected = np.diag(middle) + np.diag(beside[:-1], -1)
    return 1.05 * max(float(np.linalg.eigvalsh(projected)[-1]), 1)
