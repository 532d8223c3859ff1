"""CG on a 3-D Poisson matrix: two ranks of one thread against one process of two threads.

The one process has a plain SparseMatrix, and so pays nothing for MPI. The two are launched in
turns, and a time is the least of all their solves of a fixed number of iterations, the true
residual included. Memory is the growth of the resident set from making the matrix and multiplying
it once, so it counts prepared layouts, the halo and its buffers; an equal matrix has been made and
dropped before, so that no compiling counts.
"""

import ctypes
import gc
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tulle
from benchmarks import ROOT
from benchmarks.options import Options
from benchmarks.race import Figure
from tulle._cli.bench.timing import WrongResultError

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
ITERATIONS, REPEATS = 50, 5
# Each of CG's two reductions carries four sums and a count of failures.
REDUCED_BYTES = 2 * 5 * 8


def poisson_rows(side: int, start: int, stop: int) -> tuple[Any, Any, Any]:
    """CSR arrays of those rows of the seven-point stencil."""
    row = np.arange(start, stop, dtype="int32")
    strides = np.array([side * side, side, 1], "int32")
    point = row[:, None] // strides % side
    is_inside = np.hstack([point > 0, np.ones((len(row), 1), bool), point[:, ::-1] < side - 1])
    columns = row[:, None] + np.array([*-strides, 0, *strides[::-1]], "int32")
    values = np.broadcast_to([-1.0, -1, -1, 6, -1, -1, -1], columns.shape)
    return values[is_inside], columns[is_inside], np.append(0, is_inside.sum(axis=1).cumsum())


def resident_bytes() -> int:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def measure(job: str, side: int) -> None:
    """Runs on each rank."""
    from mpi4py.MPI import COMM_WORLD as comm

    count = side**3
    start, stop = (count * rank // comm.size for rank in (comm.rank, comm.rank + 1))
    make = tulle.sparse if comm.size == 1 else tulle.mpi.from_local_rows
    b = np.ones(stop - start)

    def used_matrix() -> Any:
        matrix = make(poisson_rows(side, start, stop), shape=(stop - start, count))
        matrix @ b
        return matrix

    matrix = used_matrix()
    found = {"nnz": matrix.nnz, "sent": getattr(matrix, "rows_sent", 0) * b.itemsize}
    if job == "solve":
        del matrix
        before = resident_bytes()
        matrix = used_matrix()
        found["memory"] = resident_bytes() - before
        times = []
        for _ in range(REPEATS + 1):
            comm.Barrier()
            began = time.perf_counter()
            # A tiny grid is solved in a few iterations, and leaves no residual to compare.
            result = tulle.linalg.cg(matrix, b, rtol=0, maxiter=min(ITERATIONS, side))
            times.append((time.perf_counter() - began) / result.iterations)
        found.update(seconds=min(times[1:]), residual=result.history[-1])
    if ranks := comm.gather(found):
        print(json.dumps(ranks))


def launch(ranks: int, threads: int, job: str, side: int) -> list[dict[str, float]]:
    if not MPIEXEC:
        raise FileNotFoundError("mpiexec is not installed: pip install mpi4py mpich")
    command = [MPIEXEC, "-n", str(ranks), sys.executable, "-m", __name__, job, str(side)]
    environment = {**os.environ, "TULLE_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        command, cwd=ROOT, env=environment, input="", stdout=subprocess.PIPE, text=True
    )
    if done.returncode != 0:
        raise ValueError(f"mpiexec -n {ranks} ended with status {done.returncode}")
    return json.loads(done.stdout)


def slowest(ranks: list[dict[str, float]]) -> float:
    return max(rank["seconds"] for rank in ranks)


def mpi(options: Options) -> Iterator[Figure]:
    side, rounds = options.sized(113, 6), range(options.pace.rounds)
    turns = [(launch(1, 2, "solve", side), launch(2, 1, "solve", side)) for _ in rounds]
    [alone], pair = (min(launches, key=slowest) for launches in zip(*turns, strict=True))
    if not np.isclose(alone["residual"], pair[0]["residual"], rtol=1e-6):
        raise WrongResultError(f"the residuals differ: {alone['residual']}, {pair[0]['residual']}")
    table = f"{alone['nnz']:,} entries in float64"
    for name, ranks in (("one process of two threads", [alone]), ("two ranks", pair)):
        yield Figure(table, f"An iteration, {name}", slowest(ranks), "s")
        memory = max(rank["memory"] for rank in ranks) / 1e6
        yield Figure(table, f"The matrix in a rank, {name}", memory, "MB")
    yield Figure(table, "Speed of two ranks", alone["seconds"] / slowest(pair), "x")

    table = "Sent in an iteration"
    for ranks in (pair, *(launch(n, 1, "count", side) for n in options.sized([4, 8], []))):
        sent = [rank["sent"] for rank in ranks]
        yield Figure(table, f"By all of {len(sent)} ranks", sum(sent), "B")
        yield Figure(table, f"Most by one of {len(sent)} ranks", max(sent), "B")
    yield Figure(table, "By each rank to reductions", REDUCED_BYTES, "B")


if __name__ == "__main__":
    measure(sys.argv[1], int(sys.argv[2]))
