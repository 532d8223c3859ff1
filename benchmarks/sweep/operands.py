"""Seeded operands, in the form of each library."""

from typing import Any

import ml_dtypes  # noqa: F401  It teaches NumPy the name bfloat16.
import numpy as np
import torch

from tulle._cli.bench.matrices import Array, aligned_copy


def random_array(
    rng: np.random.Generator, shape: tuple[int, ...], dtype: str, density: float | None = None
) -> Array:
    """Small integers, or magnitudes under 1. Only `density` makes zeros, and it keeps an entry."""
    magnitudes = rng.integers(1, 4, shape) if "int" in dtype else rng.uniform(0.25, 0.95, shape)
    values = magnitudes * rng.choice([-1, 1], shape)
    if density is not None:
        draws = rng.random(shape)
        values = np.where(draws <= max(density, draws.min()), values, 0)
    return aligned_copy(values, dtype)


def widened(array: Array) -> Array:
    return array.astype("float64" if "float" in array.dtype.name else "int64")


def as_tensor(operand: Any) -> Any:
    """A view of an array. Anything else stays as it is."""
    if not isinstance(operand, np.ndarray):
        return operand
    if operand.dtype.name == "bfloat16":
        return torch.from_numpy(operand.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(operand)


def as_csr_tensor(array: Array) -> torch.Tensor:
    """With indices of 32 bits."""
    wide = as_tensor(array).to_sparse_csr()
    indptr, indices = wide.crow_indices().int(), wide.col_indices().int()
    return torch.sparse_csr_tensor(indptr, indices, wide.values(), wide.shape)
