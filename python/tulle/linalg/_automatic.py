"""`tulle.linalg.solve`, which picks a method and a preconditioner, and moves on when they stall."""

from __future__ import annotations

import dataclasses
import importlib.util
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, _expect, error
from tulle._matrix.matrix import SparseMatrix
from tulle.linalg import _multigrid, _preconditioners, _probes, _systems
from tulle.linalg._probes import Traits
from tulle.linalg._solvers import Callback, Options, SolverResult, run
from tulle.mpi._matrix import DistributedMatrix

# About what multigrid costs, in iterations with the Jacobi preconditioner. A matrix that is solved
# again and again changes over once that would have paid.
_MULTIGRID_SET_UP = 150
_MULTIGRID_SOLVE = 90


class Route(NamedTuple):
    method: str
    preconditioner: Any
    # The iterations that it has for each factor of ten. The last route has any number.
    patience: int | None

    def __str__(self) -> str:
        return f"{self.method} with {_preconditioners.name_of(self.preconditioner)}"


def traits_of(A: Any) -> Traits:
    if isinstance(A, SparseMatrix):
        return _probes.traits_of(A if A._structure is A else A.detach())
    if _systems.is_operator(A):
        ones = np.ones(A.shape[0], np.finfo(np.result_type(A.dtype, np.float32)).dtype)
        return _probes.probed(A.matvec, ones)
    group = A._group
    with group.together(A.rows.start):
        return _probes.probed(A.__matmul__, A._blocks.local.diagonal(), group.agree, group.rank)


def _by_traits(traits: Traits, M: Any) -> list[Route]:
    """With one preconditioner."""
    routes = [Route("cg", M, None)] if traits.may_be_definite else []
    if traits.is_hermitian and M is None:
        return [*routes, Route("minres", M, None)]
    return [*routes, Route("bicgstab", M, 1000), Route("gmres", M, None)]


def _routes(A: Any, traits: Traits) -> list[Route]:
    """Those whose set-up is cheap come first, and get about the time that the next one takes."""
    if _systems.is_operator(A):
        return _by_traits(traits, None)
    is_whole = isinstance(A, SparseMatrix)
    has_multigrid = is_whole and _multigrid.is_available()
    routes = []
    if traits.may_be_definite:
        routes = [Route("cg", "jacobi", 80), Route("cg", "amg" if has_multigrid else "ic", 300)]
    elif traits.has_diagonal:
        routes = [Route("bicgstab", "jacobi", 70), Route("bicgstab", "amg", 20)][
            : 1 + has_multigrid
        ]
        routes.append(Route("bicgstab", "ilu", 50))
    if is_whole and importlib.util.find_spec("scipy") is not None:
        exact = Route("gmres", "splu", None)
        routes += [Route("gmres", "spilu", 30), exact]
        # Neither a diagonal nor a coarse grid does much for these.
        is_hard = traits.oscillates or not traits.has_diagonal
        if is_hard and A.nnz and _probes.has_thin_cuts(A.detach()):
            routes = [exact]
    elif traits.may_be_definite:
        routes[-1] = routes[-1]._replace(patience=None)
    # These are slow on a hard system, but need no factors of the whole matrix.
    last = "ilu" if traits.has_diagonal and not traits.is_hermitian else None
    return routes + _by_traits(traits._replace(has_positive_diagonal=False), last)


def _is_final(result: SolverResult, route: Route) -> bool:
    """Whether no other route could do better."""
    is_exact = route.preconditioner == "splu"
    is_rounded = result.reason.startswith("tolerance unreachable") and result.residual < 1e-3
    return result.converged or is_exact or is_rounded


def follow(A: Any, b: Any, routes: Sequence[Route], options: Options) -> tuple[SolverResult, Route]:
    """Takes the routes in turn. Each goes on from the best x so far."""
    found: tuple[SolverResult, Route] | None = None
    abandoned: list[str] = []
    history: list[Any] = []
    reason, verdict, is_definite = "", "", True
    for route in routes:
        spent = sum(len(part) - 1 for part in history)
        left = None if options.maxiter is None else options.maxiter - spent
        if found is not None and left == 0:
            reason = f"maxiter: the limit of {options.maxiter} is reached"
            break
        if route.method == "cg" and not is_definite:
            continue
        x0 = options.x0 if found is None else found[0].x
        how = options._replace(x0=x0, maxiter=left, M=route.preconditioner, patience=route.patience)
        try:
            result = run(route.method, A, b, how)
        except (error.ValueError, MemoryError) as cause:
            # Only a preconditioner that cannot be made is a reason to move on.
            if len(routes) == 1 or not (isinstance(cause, MemoryError) or ": M: " in str(cause)):
                raise
            abandoned.append(f"{route}: {str(cause).partition(': M: ')[2] or 'out of memory'}")
            if route.preconditioner == "splu" and "singular" in str(cause):
                verdict = "singular: SuperLU finds a zero pivot, and no x was found that gives b"
            continue
        history.append(result.history)
        found, reason = (result, route), result.reason
        if _is_final(result, route):
            break
        abandoned.append(f"{route}: {reason}")
        is_definite &= not reason.startswith("not positive definite")
    if found is None:
        found = run("gmres", A, b, options._replace(M=None, maxiter=0)), routes[0]
        history, reason = [found[0].history], found[0].reason
    joined = np.concatenate([history[0][:1], *(part[1:] for part in history)])
    facts = {"iterations": len(joined) - 1, "history": joined, "abandoned": tuple(abandoned)}
    reason = found[0].reason if found[0].converged else verdict or reason
    return dataclasses.replace(found[0], reason=reason, **facts), found[1]  # type: ignore[arg-type]


def choose(A: Any, b: Any, options: Options, *, keeps_M: bool = False) -> SolverResult:
    """As `solve`. With `keeps_M`, it picks only the method."""
    A = _systems.checked(A)
    if A.shape[0] != A.shape[1]:
        raise error.ValueError(f"solve: A must be square, but has shape {tuple(A.shape)}")
    if options.maxiter is not None:
        _expect.integer(options.maxiter, "solve: maxiter", 64)
    traits = traits_of(A)
    if keeps_M:
        return follow(A, b, _by_traits(traits, options.M), options)[0]
    notes = A._derived if isinstance(A, SparseMatrix) else {}
    routes, excess = notes.get("routes") or (_routes(A, traits), 0)
    if excess > _MULTIGRID_SET_UP and routes[1].preconditioner == "amg":
        routes, excess = [routes[1], routes[0], *routes[2:]], -math.inf
    result, route = follow(A, b, routes, options)
    if route.preconditioner == "jacobi":
        excess += result.iterations - _MULTIGRID_SOLVE
    if result.converged and result.iterations:
        notes["routes"] = [route, *(other for other in routes if other != route)], excess
    return result


def _default_rtol(A: Any, b: Any) -> float:
    own = A._blocks.local if isinstance(A, DistributedMatrix) else A
    matrix = own._dtype_name if isinstance(own, SparseMatrix) else np.dtype(own.dtype).name
    dtype = _core.solver_type(matrix, arrays.shared(b, "solve: b").dtype)
    return 1e-5 if dtype in ("float32", "complex64") else 1e-8


def solve(
    A: Any,
    b: Any,
    x0: Any = None,
    rtol: float | None = None,
    atol: float = 0,
    maxiter: int | None = None,
    *,
    callback: Callback = None,
    progress: bool = False,
) -> SolverResult:
    """Solves `A @ x = b` by a method and a preconditioner that it picks from the matrix.

    It moves on to stronger ones when those stall, and the result says which it used. A
    `SparseMatrix` remembers them, with their set-up, for its next solve. The arguments are those of
    `cg`, but `rtol` is by default 1e-8, or 1e-5 in single precision.
    """
    A = _systems.checked(A)
    goal = _default_rtol(A, b) if rtol is None else rtol
    return choose(A, b, Options(x0, goal, atol, maxiter, None, callback, False, progress))
