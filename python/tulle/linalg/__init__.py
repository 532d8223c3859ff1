"""Solvers, and operations on vectors."""

from tulle.linalg._automatic import solve
from tulle.linalg._factors import solve_triangular
from tulle.linalg._level1 import (
    add,
    axpby,
    axpy,
    divide,
    dot,
    multiply,
    nrm1,
    nrm2,
    scale,
    subtract,
    sum,
)
from tulle.linalg._solvers import SolverResult, bicgstab, cg, gmres, minres
from tulle.linalg._symbolic import SymbolicProduct
from tulle.linalg._systems import aslinearoperator

__all__ = [
    "SolverResult",
    "SymbolicProduct",
    "add",
    "aslinearoperator",
    "axpby",
    "axpy",
    "bicgstab",
    "cg",
    "divide",
    "dot",
    "gmres",
    "minres",
    "multiply",
    "nrm1",
    "nrm2",
    "scale",
    "solve",
    "solve_triangular",
    "subtract",
    "sum",
]
