"""Turns what a user gives as `M` into what the extension's solvers take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, _expect, error
from tulle._matrix.matrix import SparseMatrix
from tulle.linalg import _factors, _multigrid

Map = Callable[[_core.NDArray, _core.NDArray], None]
# Gives a copy of a vector, as the caller's own arrays are.
Lend = Callable[[_core.NDArray], Any]


def _by_exact_factors(matrix: SparseMatrix) -> Map:
    """SuperLU applies them itself: they are used once or twice, which takes less than a copy."""
    return map_of(_factors.by_superlu("splu", matrix).solve, _core.NDArray.asnumpy, "splu")


_MAKERS: dict[str, Callable[[SparseMatrix], _core.Inverse | Map]] = {
    "ic": lambda matrix: _core.incomplete_cholesky(matrix._native),
    "ilu": lambda matrix: _core.incomplete_lu(matrix._native),
    "amg": _multigrid.inverse_of,
    "spilu": lambda matrix: _factors.from_superlu(_factors.by_superlu("spilu", matrix), matrix),
    "splu": _by_exact_factors,
}
NAMES = ("jacobi", "block_jacobi", *_MAKERS)


def map_of(function: Callable[[Any], Any], lend: Lend, where: str) -> Map:
    def apply(source: _core.NDArray, out: _core.NDArray) -> None:
        image = arrays.shared(function(lend(source)), f"{where}: its result")
        if image.shape != out.shape:
            raise error.ValueError(
                f"{where} must return a vector of shape {out.shape}, but returned {image.shape}"
            )
        if image.dtype != out.dtype:
            if "complex" in image.dtype and "complex" not in out.dtype:
                raise error.TypeError(f"{where} returned {image.dtype} for a solve in {out.dtype}")
            with np.errstate(over="ignore"):  # The solver reports what is not finite.
                image = arrays.view(image.asnumpy().astype(out.dtype), where)
        image.copyto(out)

    return apply


def _function_of(preconditioner: Any, where: str) -> Callable[[Any], Any]:
    function: Callable[[Any], Any] = getattr(preconditioner, "matvec", preconditioner)
    if callable(function):
        return function
    if hasattr(preconditioner, "__matmul__"):
        return lambda vector: preconditioner @ vector
    names = ", ".join(f'"{name}"' for name in NAMES)
    expected = f"{names}, SciPy's factors, PyAMG's levels, a callable, a LinearOperator or a matrix"
    raise _expect.mismatch(where, expected, preconditioner)


def inverse_of(
    value: Any, matrix: SparseMatrix, dtype: str, lend: Lend, where: str
) -> str | _core.Inverse | Map | None:
    """For a solve in `dtype`. What it makes of `matrix` is kept with that."""
    if value is None:
        return None
    rows = matrix.shape[0]
    if isinstance(value, str):
        if _expect.choice(value, NAMES, where) not in _MAKERS or matrix.shape[1] != rows:
            return value  # The extension makes it, or refuses the shape.
        with _factors.blamed(where):
            return _factors.kept(
                matrix, (value, dtype), lambda: _MAKERS[value](_in_type(matrix, dtype))
            )
    is_hierarchy = _multigrid.is_hierarchy(value)
    shape = value.levels[0].A.shape if is_hierarchy else getattr(value, "shape", (rows, rows))
    if tuple(shape) != (rows, rows):
        raise error.ValueError(f"{where} must have shape {(rows, rows)}, but has shape {shape}")
    if not is_hierarchy and not _factors.are_factors(value):
        return map_of(_function_of(value, where), lend, where)
    # Only the latest is kept, with its source, so that no other gets that one's id.
    source, kind, inverse = matrix._derived.get("given inverse", (None, None, None))
    if source is not value or kind != dtype:
        convert = _multigrid.from_hierarchy if is_hierarchy else _factors.from_superlu
        with _factors.blamed(where):
            inverse = convert(value, _in_type(matrix, dtype))
        matrix._derived["given inverse"] = value, dtype, inverse
    return inverse  # type: ignore[no-any-return]


def _in_type(matrix: SparseMatrix, dtype: str) -> SparseMatrix:
    is_ready = matrix._structure is matrix and matrix._dtype_name == dtype
    return matrix if is_ready else matrix._wrap(matrix._native.astype(dtype))


def name_of(value: Any) -> str:
    return "none" if value is None else value if isinstance(value, str) else "given"
