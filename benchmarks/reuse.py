"""A sweep that repeats four steps of propagation over a graph, with `tulle.reuse` and without."""

import argparse
import contextlib
import math
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import tulle
from tulle._bench.markdown import ratio, table, verdict
from tulle._bench.timing import ROUNDS, wait_for_idle_threads
from tulle._cli import exit_status
from tulle._cli_text import positive

REPEATS = 20
WIDTHS = (32, 128)
TARGET = 5.0


@tulle.jit
def propagate(A: Any, X: Any) -> Any:
    return A @ (A @ (A @ (A @ X)))


def sweep(A: tulle.SparseMatrix, X: Any, reuses: bool) -> tuple[float, Any]:
    """Its seconds and its last result. The block starts empty, and leaving it counts too."""
    wait_for_idle_threads()
    start = time.perf_counter()
    with tulle.reuse() if reuses else contextlib.nullcontext():
        for _ in range(REPEATS):
            result = propagate(A, X)
    return time.perf_counter() - start, result


def row(path: Path, width: int, rounds: int) -> list[str]:
    rng = np.random.default_rng(0)
    pattern = tulle.read(path, "float32")
    X = rng.standard_normal((pattern.shape[1], width), np.float32)
    best = {False: math.inf, True: math.inf}
    for _ in range(rounds):
        # New values, so that every round also fingerprints the matrix. One call prepares it.
        A = pattern.with_values(rng.random(pattern.nnz, np.float32))
        expected = propagate(A, X)
        for reuses, so_far in best.items():
            seconds, result = sweep(A, X, reuses)
            if result.tobytes() != expected.tobytes():
                raise ValueError(
                    f"the sweep {'with' if reuses else 'without'} reuse has other bits"
                )
            best[reuses] = min(so_far, seconds)
    speedup = best[False] / best[True]
    times = [f"{seconds * 1e3:.1f} ms" for seconds in best.values()]
    return [str(width), *times, ratio(speedup), ratio(TARGET), verdict(speedup >= TARGET)]


def run(arguments: argparse.Namespace) -> None:
    rows = [row(arguments.file, width, arguments.rounds) for width in WIDTHS]
    print(f"{arguments.file.name}, {REPEATS} calls, threads: {tulle.get_num_threads()}\n")
    print(table(["Width", "Without reuse", "With reuse", "Speed-up", "Target", "Verdict"], rows))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a square matrix, such as blogcatalog.mtx.gz")
    parser.add_argument("--rounds", type=positive, default=ROUNDS)
    arguments = parser.parse_args()
    return exit_status(parser.prog, lambda: run(arguments))


if __name__ == "__main__":
    sys.exit(main())
