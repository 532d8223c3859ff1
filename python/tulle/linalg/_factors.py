"""Triangular solves, and the factors that SciPy's SuperLU makes."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, _expect, error
from tulle._files.from_any import matrix_of
from tulle._matrix.matrix import SparseMatrix

T = TypeVar("T")


@contextlib.contextmanager
def blamed(user: str) -> Iterator[None]:
    try:
        yield
    except error.ValueError as cause:
        raise error.ValueError(f"{user}: {cause}") from None


def kept(matrix: SparseMatrix, key: object, make: Callable[[], T]) -> T:
    """It lasts as long as the matrix, unless that has values which may change."""
    if matrix._structure is not matrix:
        return make()
    if key not in matrix._derived:
        matrix._derived[key] = make()
    found: T = matrix._derived[key]
    return found


def placed_like(model: SparseMatrix, dtype: str, matrix: SparseMatrix) -> _core.Matrix:
    return matrix._native.astype(dtype).to(model.target, model._native.device.device_id)


def are_factors(value: object) -> bool:
    return all(hasattr(type(value), name) for name in ("L", "U", "perm_r", "perm_c"))


def from_superlu(factors: Any, model: SparseMatrix) -> _core.Inverse:
    """In the type and on the target of `model`."""
    rows = factors.shape[0]

    def permutation(columns: Any) -> SparseMatrix:
        return SparseMatrix._from_csr(np.ones(rows), columns, np.arange(rows + 1), (rows, rows))

    parts = permutation(factors.perm_r).T, factors.L, factors.U, permutation(factors.perm_c)
    before, lower, upper, after = (
        placed_like(model, model._dtype_name, matrix_of(x)) for x in parts
    )
    return _core.chained(
        [
            _core.multiplying(before),
            _core.triangular_inverse(lower, True, True),
            _core.triangular_inverse(upper, False, False),
            _core.multiplying(after),
        ]
    )


def by_superlu(name: str, matrix: SparseMatrix) -> Any:
    """What SciPy's "spilu" or "splu" gives."""
    try:
        factorise = getattr(importlib.import_module("scipy.sparse.linalg"), name)
    except ImportError:
        raise error.Error(f"M={name!r} needs SciPy. Add it with: pip install scipy") from None
    columns = matrix.T.to_scipy().T
    if not np.isfinite(columns.data).all():
        raise error.ValueError(f"{name} needs finite values, but A has others")
    # Pivots on a full diagonal keep an ordering for the symmetric pattern, which fills in far less.
    is_regular = name == "splu" and columns.diagonal().all()
    options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 1e-4} if is_regular else {}
    try:
        return factorise(columns, **options, options={"SymmetricMode": bool(is_regular)})
    except RuntimeError as cause:
        raise error.ValueError(f"{name} failed: {cause}") from None


def solve_triangular(A: Any, b: Any, lower: bool = True, unit_diagonal: bool = False) -> Any:
    """Solves `A @ x = b` for a lower or an upper triangular `A`, by substitution.

    `A` is anything that `tulle.sparse` takes. A `SparseMatrix` keeps its set-up for later calls.
    `b` is a vector, or has a column for each right-hand side. With `unit_diagonal`, the
    diagonal counts as ones. An element outside the triangle and a zero pivot raise.
    """
    user = "solve_triangular"
    how = (
        _expect.flag(lower, f"{user}: lower"),
        _expect.flag(unit_diagonal, f"{user}: unit_diagonal"),
    )
    matrix = A if isinstance(A, SparseMatrix) else matrix_of(A)
    b = arrays.readable(b, f"{user}: b")
    view, native = arrays.view(b, f"{user}: b"), matrix._native
    dtype = _core.solver_type(native.dtype, view.dtype)
    if view.ndim not in (1, 2) or view.shape[0] != native.rows:
        raise error.ValueError(
            f"{user}: b must have shape ({native.rows},) or ({native.rows}, k), "
            f"but has shape {view.shape}"
        )
    with blamed(user):
        inverse = kept(
            matrix, (user, dtype, how), lambda: _core.triangular_inverse(native.astype(dtype), *how)
        )
    return arrays.beside(b, view.ctx, inverse.apply(view))
