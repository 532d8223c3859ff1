"""CG on a 3-D Poisson matrix: two ranks of one thread against one process of two threads.

The one process has a plain SparseMatrix, and so pays nothing for MPI. The two are launched in
turns, and a time is the least of all their solves of a fixed number of iterations, the true
residual included. Memory is the growth of the resident set from making the matrix and multiplying
it once, so it counts prepared layouts, the halo and its buffers; an equal matrix has been made and
dropped before, so that no compiling counts.
"""

import argparse
import ctypes
import gc
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import tulle
from tulle._bench.markdown import table, verdict
from tulle._cli import exit_status
from tulle._cli_text import positive

LEAST_SPEED = 0.85
MOST_MEMORY = 0.6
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


def measure(job: str, side: int, iterations: int, repeats: int) -> None:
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
        for _ in range(repeats + 1):
            comm.Barrier()
            began = time.perf_counter()
            result = tulle.linalg.cg(matrix, b, rtol=0, maxiter=iterations)
            times.append((time.perf_counter() - began) / result.iterations)
        found.update(seconds=min(times[1:]), residual=result.history[-1])
    if ranks := comm.gather(found):
        print(json.dumps(ranks))


def launch(ranks: int, threads: int, job: str) -> list[dict[str, float]]:
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [mpiexec, "-n", str(ranks), sys.executable, __file__, *sys.argv[1:], "--job", job]
    environment = {**os.environ, "TULLE_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, input="", stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise ValueError(f"mpiexec -n {ranks} ended with status {done.returncode}")
    return json.loads(done.stdout)


def slowest(ranks: list[dict[str, float]]) -> float:
    return max(rank["seconds"] for rank in ranks)


def report(rounds: int) -> None:
    turns = [(launch(1, 2, "solve"), launch(2, 1, "solve")) for _ in range(rounds)]
    [alone], pair = (min(launches, key=slowest) for launches in zip(*turns, strict=True))
    if not np.isclose(alone["residual"], pair[0]["residual"], rtol=1e-6):
        raise ValueError(f"the residuals differ: {alone['residual']} and {pair[0]['residual']}")
    seconds, memory = slowest(pair), max(rank["memory"] for rank in pair)
    speed, share = alone["seconds"] / seconds, memory / alone["memory"]
    print(f"{alone['nnz']:,} entries in float64\n")
    rows = [
        ["1 of 2 threads", f"{alone['seconds'] * 1e3:.2f} ms", f"{alone['memory'] / 1e6:.1f} MB"],
        ["2 of 1 thread", f"{seconds * 1e3:.2f} ms", f"{memory / 1e6:.1f} MB"],
        ["Speed, and share", f"{speed:.0%}", f"{share:.1%}"],
        [
            "Target",
            f"{LEAST_SPEED:.0%}: {verdict(speed >= LEAST_SPEED)}",
            f"{MOST_MEMORY:.0%}: {verdict(share <= MOST_MEMORY)}",
        ],
    ]
    print(table(["Ranks", "An iteration", "The matrix in a rank"], rows), end="\n\n")
    rows = []
    for ranks in (pair, launch(4, 1, "count"), launch(8, 1, "count")):
        sent = [rank["sent"] for rank in ranks]
        rows.append([str(len(sent)), f"{sum(sent):,}", f"{max(sent):,}"])
    print(table(["Ranks", "Bytes sent in an iteration", "Most by one rank"], rows))
    print(f"\nEach rank also gives {REDUCED_BYTES} bytes to reductions.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=positive, default=113, help="of the cube of points")
    parser.add_argument("--iterations", type=positive, default=50)
    parser.add_argument("--repeats", type=positive, default=5, help="solves in a launch")
    parser.add_argument("--rounds", type=positive, default=7, help="launches of each contender")
    parser.add_argument("--job", choices=("solve", "count"), help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.job:
        measure(given.job, given.side, given.iterations, given.repeats)
        return 0
    return exit_status("mpi_cg", lambda: report(given.rounds))


if __name__ == "__main__":
    sys.exit(main())
