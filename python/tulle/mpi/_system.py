"""A distributed matrix as the solvers see it."""

from __future__ import annotations

import contextlib
import functools
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from tulle import _arrays as arrays
from tulle import _core, error
from tulle.mpi._matrix import DistributedMatrix


def _shown(value: object) -> str:
    if isinstance(value, numbers.Real):
        return f"{value}".removesuffix(".0")
    return f"{value}" if value is None or isinstance(value, str) else "given"


@contextlib.contextmanager
def joint_solve(
    method: str, matrix: DistributedMatrix, b: Any, options: Mapping[str, Any]
) -> Iterator[tuple[Any, ...]]:
    """Yields the fields of a LinearSystem. `options` are those that steer the iteration."""
    group, local = matrix._group, matrix._blocks.local
    with group.together(matrix.rows.start):
        if matrix.shape[0] != matrix.shape[1]:
            raise error.ValueError(f"{method}: A must be square, but has shape {matrix.shape}")
        given = arrays.shared(b, f"{method}: b")
        # The buffers must exist before any rank can fail in the solver.
        dtype = _core.solver_type(local._native.dtype, given.dtype)
        product = matrix._product(dtype, ())
        settings = ", ".join(f"{name}={_shown(value)}" for name, value in options.items())
        if given.ndim == 2 and given.shape[1] != 1:
            settings += f", {given.shape[1]} right-hand sides"
        group.agree_on(method, f"{method} on {matrix._name} in {dtype} ({settings})")
        group.exchange = product.exchange
        multiply = product.multiply_extended if options["extended"] else product.multiply
        yield local, multiply, functools.partial(product.add_extended, -1), group.agree
