"""The command `tulle solve`."""

import argparse
import dataclasses
import importlib
import json
import math
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tulle
from tulle._cli import plot
from tulle._cli.text import aligned, check_output_path, positive, printable
from tulle._files.replacing import replacing
from tulle._files.vectors import read_vector
from tulle._matrix.matrix import SparseMatrix
from tulle.linalg import _automatic, _preconditioners
from tulle.linalg._solvers import BLOCK_SIZE, RESTART, Options, SolverResult
from tulle.linalg._solvers import run as run_method
from tulle.mpi import DistributedMatrix
from tulle.mpi._group import Group

SUMMARY = "solve A x = b"

_METHODS = {"cg": "CG", "bicgstab": "BiCGStab", "gmres": "GMRES", "minres": "MINRES"}
_OUTPUT_SUFFIXES = (".npy", ".mtx", ".txt")

_Matrix = SparseMatrix | DistributedMatrix


class _Outcome(NamedTuple):
    result: SolverResult
    seconds: float


def _tolerance(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a finite number from 0 up, but got '{text}'")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    shown = " (default: %(default)s)"
    add("file", type=Path, metavar="FILE", help="any file that tulle.read takes")
    add("--rhs", type=Path, metavar="FILE", help="b: Matrix Market, .npy or text (default: ones)")
    add("--method", choices=_METHODS, help="default: as tulle.linalg.solve picks it")
    add(
        "--preconditioner",
        choices=("none", *_preconditioners.NAMES),
        help="default: as tulle.linalg.solve picks it; with --method, jacobi if that applies",
    )
    add("--block-size", type=positive, default=BLOCK_SIZE, help="for block_jacobi" + shown)
    add("--restart", type=positive, default=RESTART, help="for gmres" + shown)
    add("--rtol", type=_tolerance, default=1e-5, help="the residual to reach, over |b|" + shown)
    add("--atol", type=_tolerance, default=0.0, help="an absolute residual that will do" + shown)
    add("--maxiter", type=positive, help="the most iterations (default: 10 for each row)")
    add("--dtype", choices=("float32", "float64"), default="float64", help="of A and b" + shown)
    add("--extended", action="store_true", help="make every product in extended precision")
    add("--target", default="llvm", help="a target string" + shown)
    add("--mpi", action="store_true", help="spread the rows over the ranks that mpiexec started")
    add("-o", "--output", type=Path, help=f"write x into a {', '.join(_OUTPUT_SUFFIXES)} file")
    plot.add_argument(parser, "the convergence")
    add("--json", action="store_true", help="print JSON instead of text")


def _check_outputs(arguments: argparse.Namespace) -> None:
    if arguments.plot:
        plot.check(arguments.plot)
    if path := arguments.output:
        if path.suffix not in _OUTPUT_SUFFIXES:
            raise ValueError(f"{path}: the name must end in one of {', '.join(_OUTPUT_SUFFIXES)}")
        check_output_path(path)
        for source in (arguments.file, arguments.rhs):
            if source and path.exists() and path.samefile(source):
                raise ValueError(f"{path}: this is an input, which the solution would overwrite")


def _write(path: Path, x: NDArray[Any]) -> None:
    field = "complex" if x.dtype.kind == "c" else "real"
    banner = f"%%MatrixMarket matrix array {field} general\n{len(x)} 1"
    with replacing(path) as file:
        if path.suffix == ".npy":
            # numpy.save writes through a stream of its own, and misses a failure of its last flush.
            np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(x))
            file.write(x.tobytes())
        else:
            parts = x.view(x.real.dtype).reshape(len(x), 1 + (field == "complex"))
            np.savetxt(
                file, parts, "%.17g", header=banner if path.suffix == ".mtx" else "", comments=""
            )


def _draw(path: Path, title: str, result: SolverResult, goal: float) -> None:
    from matplotlib.ticker import LogFormatter

    with plot.figure(path, (6.4, 4.0)) as figure:
        axes = figure.subplots()
        axes.plot(result.history, color=plot.BLUE, linewidth=1, label="each iteration")
        label = "the result's true residual"
        axes.plot([result.iterations], [result.residual], "o", color=plot.ORANGE, label=label)
        if goal > 0:
            axes.axhline(goal, color=plot.GREY, linestyle="--", linewidth=1, label="tolerance")
        if result.history.max() > 0:
            axes.set_yscale("log")
            # The usual labels are formulas, which these figures do not parse.
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(LogFormatter())
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.set(title=title, xlabel="iteration", ylabel="‖b − Ax‖ / ‖b‖")
        axes.legend(frameon=False)


def _read_problem(arguments: argparse.Namespace) -> tuple[SparseMatrix, NDArray[Any]]:
    _check_outputs(arguments)
    in_pairs = {"float32": "complex64", "float64": "complex128"}[arguments.dtype]
    try:
        matrix = tulle.sparse(arguments.file, dtype=arguments.dtype, target=arguments.target)
    except tulle.error.TypeError:  # Its values are complex.
        matrix = tulle.sparse(arguments.file, dtype=in_pairs, target=arguments.target)
    rows, columns = matrix.shape
    if rows != columns:
        raise ValueError(f"{arguments.file}: A must be square, but is {rows:,} x {columns:,}")
    with np.errstate(over="ignore"):  # The solver names an element that the type cannot hold.
        given = read_vector(arguments.rhs, rows) if arguments.rhs else np.ones(rows)
        b = given.astype(in_pairs if given.dtype.kind == "c" else matrix.dtype)
    if given.any() and not b.any():
        raise ValueError(f"{arguments.rhs}: all values are too small for {arguments.dtype}")
    return matrix, b


def _run_solver(matrix: _Matrix, b: NDArray[Any], arguments: argparse.Namespace) -> _Outcome:
    names = ("rtol", "atol", "maxiter", "extended", "block_size", "restart")
    method, M = arguments.method, arguments.preconditioner
    start = time.perf_counter()
    if method and not M:
        traits = _automatic.traits_of(matrix)
        suits = traits.has_positive_diagonal if method == "minres" else traits.has_diagonal
        M = "jacobi" if suits else None
    given = {name: getattr(arguments, name) for name in names}
    options = Options(M=None if M == "none" else M, progress=None, **given)
    if method:
        result = run_method(method, matrix, b, options)
    else:
        result = _automatic.choose(matrix, b, options, keeps_M=M is not None)
    return _Outcome(result, time.perf_counter() - start)


def _report(
    matrix: _Matrix, b: NDArray[Any], outcome: _Outcome, ranks: int, arguments: argparse.Namespace
) -> None:
    result, seconds = outcome
    method, preconditioner = result.method, result.preconditioner
    rows, columns = matrix.shape
    solver = f"{_METHODS[method]} in {b.dtype}, preconditioner: {preconditioner}"
    if arguments.json:
        report = {
            "file": str(arguments.file),
            "rhs": arguments.rhs and str(arguments.rhs),
            "shape": matrix.shape,
            "nnz": matrix.nnz,
            "method": method,
            "preconditioner": preconditioner,
            **{name: getattr(arguments, name) for name in ("dtype", "target", "rtol", "atol")},
            "abandoned": result.abandoned,
            **{n: getattr(result, n) for n in ("converged", "reason", "iterations", "residual")},
            **({"ranks": ranks} if arguments.mpi else {}),
            "seconds": seconds,
            "history": result.history.tolist(),
        }
        print(json.dumps(report, indent=2))
    else:
        facts = [
            ("File", printable(str(arguments.file))),
            ("Shape", f"{rows:,} x {columns:,}, {matrix.nnz:,} entries"),
            ("b", printable(str(arguments.rhs or "all ones"))),
            *(("Abandoned", attempt) for attempt in result.abandoned),
            ("Solver", solver),
            *([("Ranks", f"{ranks:,}")] if arguments.mpi else []),
            ("Converged", "yes" if result.converged else "no"),
            ("Iterations", f"{result.iterations:,}"),
            ("Residual", f"{result.residual:.3g}"),
            ("Time", f"{seconds:.3g} s"),
        ]
        print(aligned(facts))
    if arguments.output:
        _write(arguments.output, result.x)
    if arguments.plot:
        goal = max(
            arguments.rtol, arguments.atol / (float(tulle.linalg.nrm2(np.abs(b))) or math.inf)
        )
        _draw(arguments.plot, f"{printable(arguments.file.name)}\n{solver}", result, goal)


def _check_convergence(result: SolverResult) -> None:
    if not result.converged:
        raise ValueError(f"no convergence: {result.reason}")


def _run_on_ranks(group: Group, arguments: argparse.Namespace) -> None:
    """Rank 0 reads, chooses, reports and writes."""
    is_root = group.rank == 0
    # Unlike the plain communicator's, its messages may be longer than 2 GB.
    comm = importlib.import_module("mpi4py.util.pkl5").Intracomm(group.comm)
    with group.together():
        whole, b = _read_problem(arguments) if is_root else (None, np.empty(0))
        matrix = tulle.mpi.scatter(whole)
        del whole
        part = comm.scatter([b[rows.start : rows.stop] for rows in comm.allgather(matrix.rows)])
        outcome = _run_solver(matrix, part, arguments)
        parts = comm.gather(outcome.result.x)
        if is_root:
            result = dataclasses.replace(outcome.result, x=np.concatenate(parts))
            _report(matrix, b, outcome._replace(result=result), group.size, arguments)
            sys.stdout.flush()
    _check_convergence(outcome.result)


def run(arguments: argparse.Namespace) -> None:
    if arguments.mpi:
        group = Group.of(None, "solve")
        try:
            _run_on_ranks(group, arguments)
        except (tulle.Error, ValueError):
            if group.rank == 0:
                raise
            sys.exit(1)
        return
    matrix, b = _read_problem(arguments)
    outcome = _run_solver(matrix, b, arguments)
    _report(matrix, b, outcome, 1, arguments)
    _check_convergence(outcome.result)
