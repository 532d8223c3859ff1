"""What a SparseMatrix costs beside its kernels: making it, preparing it, and calling it."""

import re
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

import tulle
from benchmarks.options import CASES, Options
from benchmarks.processes import in_new_process, printed_by_python
from benchmarks.race import Figure
from tulle import ops
from tulle._cli.bench import kernels
from tulle._cli.bench.cases import Case, Operator
from tulle._cli.bench.matrices import Array, Matrix, load, pruned_layer
from tulle._cli.bench.problem import Problem

LAYOUT_CASES = {**CASES, "graphs": ("graph-32", "graph-1")}
COPIES = 10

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


def layouts(files: list[Path], cases: list[Case], options: Options) -> Iterator[Figure]:
    """An SpMV is SciPy's."""
    found: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for matrix in map(load, files):
        vector = np.ones(matrix.shape[1], np.float32)
        [spmv] = options.pace.seconds(partial(csr_array(matrix.arrays, matrix.shape).dot, vector))
        csr_bytes = sum(array.nbytes for array in matrix.arrays)
        costs = {case.name: best_cost(Problem(matrix, case), options.pace.rounds) for case in cases}
        check = min(cost.check_seconds for cost in costs.values())
        found["Check and copy / SpMV"][matrix.name] = check / spmv
        for name, (_, seconds, size) in costs.items():
            found[f"Layout / SpMV, {name}"][matrix.name] = seconds / spmv
            found[f"Layout's memory / CSR's, {name}"][matrix.name] = size / csr_bytes
    table = files[0].parent.name
    for title, values in sorted(found.items()):
        worst = max(values, key=values.__getitem__)
        yield Figure(table, f"{title}: median", statistics.median(values.values()), "x")
        yield Figure(table, f"{title}: at worst, {worst}", values[worst], "x")


def first_products(options: Options) -> Iterator[Figure]:
    """Each in a new process, from the CSR arrays of 100,000 entries to the result."""
    matrix = pruned_layer((2000, 500))
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, *matrix.arrays, matrix.shape)
        for batch in options.some([1, 32, 100, 256]):
            launch, pairs = partial(printed_by_python, FIRST_PRODUCT, file.name, batch), []
            for _ in range(options.pace.rounds):
                with kernels.fresh_cache():
                    pairs.append(launch() + launch())
            for cache, seconds in zip(("cold", "warm"), np.min(pairs, axis=0), strict=True):
                yield Figure("First product", f"Batch {batch}, {cache} cache", seconds, "s")


def warm_calls(options: Options) -> Iterator[Figure]:
    """Upper bounds: the whole of a call whose kernel has two entries to multiply."""
    for name in options.some(["spmm-1", "spmm-8", "linear-8"]):
        call = kernels.prepared(Problem(pruned_layer((2, 2), 0.5), Case.parse(name))).call
        yield Figure("Warm call", name, *options.pace.seconds(call, repeats=200), "s")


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


def growth(files: list[Path], options: Options) -> Iterator[Figure]:
    largest = max(map(load, files), key=lambda matrix: matrix.nnz)
    runs = range(options.sized(options.pace.rounds + 1, 1))  # The first may compile.
    for case in map(Case.parse, options.some(["spmm-1", "spmm-32"])):
        table = f"Per entry of {largest.name}, {case.name}"
        for copies in (1, COPIES):
            costs = [in_new_process(cost_per_entry, largest, copies, case) for _ in runs]
            seconds, size = np.min(costs, axis=0)
            yield Figure(table, f"Time, {copies} × the matrix", seconds * 1e9, "ns")
            yield Figure(table, f"Memory, {copies} × the matrix", size, "B")


def preparation(options: Options) -> Iterator[Figure]:
    chosen = list(options.products(LAYOUT_CASES))
    for files, cases in chosen:
        yield from layouts(files, cases, options)
    yield from first_products(options)
    yield from warm_calls(options)
    yield from growth([file for files, _ in chosen for file in files], options)
