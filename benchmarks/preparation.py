"""What a SparseMatrix costs beside its kernels: making it, preparing it, and calling it."""

import argparse
import multiprocessing
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

import tulle
from arguments import chosen_suites, suite_parser
from tulle import ops
from tulle._bench import kernels, report
from tulle._bench.cases import Case, Operator
from tulle._bench.markdown import duration, ratio, table, verdict
from tulle._bench.matrices import Array, Matrix, load, pruned_layer
from tulle._bench.problem import Problem
from tulle._bench.timing import best_of_turn
from tulle._cli import exit_status
from tulle._progress import progress

SUITES = {
    "pruned": ("linear-256", "linear-32", "linear-1", "spmm-256"),
    "graphs": ("graph-32", "graph-1"),
    "science": ("science-1",),
}
PARTS = ("layouts", "first", "call", "growth")
CHECK_SPMVS, LAYOUT_SPMVS, LAYOUT_MEMORY = 10, 30, 2.5
COLD_SECONDS, WARM_SECONDS, CALL_SECONDS = 0.25, 0.02, 5e-6
COPIES, GROWTH = 10, 1.5

FIRST_PRODUCT = """
import sys, time, numpy as np, tulle
data, indices, indptr, shape = np.load(sys.argv[1]).values()
shape, batch = tuple(shape.tolist()), int(sys.argv[2])
x = np.ones((batch, shape[1]) if batch > 1 else shape[1], "float32")
started = time.perf_counter()
A = tulle.sparse((data, indices, indptr), shape)
y = x @ A.T if batch > 1 else A @ x
print(time.perf_counter() - started)
"""


class Cost(NamedTuple):
    check_seconds: float
    layout_seconds: float
    layout_bytes: int


def prepare(matrix: Matrix, case: Case, operand: Array, output: Array) -> Cost:
    """A layout's time is what the first product takes longer than the second."""
    started = time.perf_counter()
    A = tulle.sparse(matrix.arrays, matrix.shape)
    made = time.perf_counter()
    factors = (operand, A.T) if case.operator is Operator.LINEAR else (A, operand)
    ops.matmul(*factors, out=output)
    first = time.perf_counter()
    ops.matmul(*factors, out=output)
    second = time.perf_counter()
    size = sum(size for _, size in A._native.memory())
    return Cost(made - started, (first - made) - (second - first), size)


def best_cost(problem: Problem, rounds: int) -> Cost:
    """The first run, which compiles the kernel, is left out."""
    operands = (problem.matrix, problem.case, problem.operand, problem.output)
    costs = [prepare(*operands) for _ in range(rounds + 1)][1:]
    check, layout, size = zip(*costs, strict=True)
    # Where plain CSR is kept, noise can make the first product the faster one.
    return Cost(min(check), max(statistics.median(layout), 0), max(size))


def layout_rows(chosen: list[tuple[list[Path], list[Case]]], rounds: int) -> Iterator[list[str]]:
    figures: defaultdict[tuple[str, float], dict[str, float]] = defaultdict(dict)
    with progress("Preparing", sum(len(files) for files, _ in chosen)) as bar:
        for files, cases in chosen:
            for file in files:
                matrix = load(file)
                bar.describe(matrix.name)
                vector = np.ones(matrix.shape[1], np.float32)
                spmv = best_of_turn(partial(csr_array(matrix.arrays, matrix.shape).dot, vector))
                csr_bytes = sum(array.nbytes for array in matrix.arrays)
                costs = {case.name: best_cost(Problem(matrix, case), rounds) for case in cases}
                check = min(cost.check_seconds for cost in costs.values())
                title = f"Check and copy / SpMV, {file.parent.name}"
                figures[title, CHECK_SPMVS][matrix.name] = check / spmv
                for name, (_, seconds, size) in costs.items():
                    figures[f"Layout / SpMV, {name}", LAYOUT_SPMVS][matrix.name] = seconds / spmv
                    title = f"Layout's memory / CSR's, {name}"
                    figures[title, LAYOUT_MEMORY][matrix.name] = size / csr_bytes
                bar.advance()
    for (title, target), values in sorted(figures.items()):
        name, worst = max(values.items(), key=lambda item: item[1])
        measured = f"{ratio(statistics.median(values.values()))}; at worst {ratio(worst)}, {name}"
        yield [title, measured, ratio(target), verdict(worst <= target)]


def time_row(title: str, seconds: float, target: float) -> list[str]:
    return [title, duration(seconds), duration(target), verdict(seconds <= target)]


def first_product_rows(rounds: int) -> Iterator[list[str]]:
    """Each in a new process, from the CSR arrays of 100,000 entries to the result."""
    matrix = pruned_layer((2000, 500))
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, *matrix.arrays, matrix.shape)
        for batch in (1, 32, 100, 256):
            command = [sys.executable, "-c", FIRST_PRODUCT, file.name, str(batch)]
            pairs = []
            for _ in range(rounds):
                with kernels.fresh_cache():
                    pairs.append([float(subprocess.check_output(command)) for _ in range(2)])
            cold, warm = np.min(pairs, axis=0)
            operand = f"batch {batch}" if batch > 1 else "a vector"
            yield time_row(f"First product, cold cache, {operand}", cold, COLD_SECONDS)
            yield time_row(f"First product, warm cache, {operand}", warm, WARM_SECONDS)


def call_rows(rounds: int) -> Iterator[list[str]]:
    """Upper bounds: the whole of a call whose kernel has two entries to multiply."""
    calls = 200
    for name in ("spmm-1", "spmm-8", "linear-8"):
        call = kernels.prepared(Problem(pruned_layer((2, 2), 0.5), Case.parse(name))).call
        seconds = min(timeit.repeat(call, number=calls, repeat=100 * rounds)) / calls
        yield time_row(f"Warm call, {name}", seconds, CALL_SECONDS)


def memory_in_use(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"^{field}:\s*(\d+) kB", status, re.MULTILINE)[1])


def cost_per_entry(matrix: Matrix, copies: int, case: Case) -> tuple[float, float]:
    """Seconds and peak bytes for copies of `matrix` along a diagonal. It needs a new process."""
    rows, columns = matrix.shape
    # Built without large temporaries, which would hide the peak that follows.
    places = np.arange(copies, dtype=matrix.indices.dtype)
    indptr = np.zeros(copies * rows + 1, matrix.indptr.dtype)
    np.add.outer(places * matrix.nnz, matrix.indptr[1:], out=indptr[1:].reshape(copies, rows))
    indices = np.add.outer(places * columns, matrix.indices).ravel()
    shape = (copies * rows, copies * columns)
    tiled = Matrix(matrix.name, shape, np.tile(matrix.data, copies), indices, indptr)
    width = (case.width,) if case.width > 1 else ()
    output, operand = (np.ones((side, *width), np.float32) for side in shape)

    # What a process pays once would flatter the comparison, by burdening the smaller matrix.
    kernels.prepared(Problem(pruned_layer((64, 64)), case))
    before = memory_in_use("VmRSS")
    prepare(tiled, case, operand, output)
    grown = memory_in_use("VmHWM") - before
    cost = prepare(tiled, case, operand, output)  # Now without the loading of the kernel.
    return (cost.check_seconds + cost.layout_seconds) / tiled.nnz, grown / tiled.nnz


def growth_rows(files: list[Path], rounds: int) -> Iterator[list[str]]:
    largest = max(map(load, files), key=lambda matrix: matrix.nnz)
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as processes:

        def best(copies: int, case: Case) -> Array:
            job = partial(processes.submit, cost_per_entry, largest, copies, case)
            # One more run, since the first may compile.
            return np.min([job().result() for _ in range(rounds + 1)], axis=0)

        for case in map(Case.parse, ("spmm-1", "spmm-32")):
            small, large = best(1, case), best(COPIES, case)
            for i, (kind, unit, scale) in enumerate((("Time", "ns", 1e9), ("Memory", "B", 1))):
                growth = large[i] / small[i]
                yield [
                    f"{kind} per entry, {COPIES} x {largest.name}, {case.name}",
                    f"{ratio(growth)}: {large[i] * scale:.1f} / {small[i] * scale:.1f} {unit}",
                    ratio(GROWTH),
                    verdict(growth <= GROWTH),
                ]


def run(arguments: argparse.Namespace) -> None:
    parts, rounds = arguments.part or PARTS, arguments.rounds
    chosen = chosen_suites(arguments, SUITES) if {"layouts", "growth"} & set(parts) else []
    rows = {
        "layouts": layout_rows(chosen, rounds),
        "first": first_product_rows(rounds),
        "call": call_rows(rounds),
        "growth": growth_rows([file for files, _ in chosen for file in files], rounds),
    }
    print(f"{report.machine()}, float32. An SpMV is SciPy's; a suite's figure is its median.\n")
    header = ["Figure", "Measured", "Target", "Verdict"]
    print(table(header, (row for part in parts for row in rows[part])))


def main() -> int:
    parser = suite_parser(__doc__, SUITES)
    parser.set_defaults(rounds=3)
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    arguments = parser.parse_args()
    with kernels.fresh_cache():
        return exit_status(parser.prog, lambda: run(arguments))


if __name__ == "__main__":
    sys.exit(main())
