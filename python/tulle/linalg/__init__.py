"""Iterative solvers, and operations on vectors."""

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
from tulle.linalg._solvers import SolverResult, bicgstab, cg
from tulle.linalg._symbolic import SymbolicProduct

__all__ = [
    "SolverResult",
    "SymbolicProduct",
    "add",
    "axpby",
    "axpy",
    "bicgstab",
    "cg",
    "divide",
    "dot",
    "multiply",
    "nrm1",
    "nrm2",
    "scale",
    "subtract",
    "sum",
]
