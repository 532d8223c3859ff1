"""Computes X @ tulle.sparse(w).T for a pruned layer, checks it against SciPy, and times it."""

import argparse
import sys
import time
from pathlib import Path

import tulle
from tulle._cli.bench import kernels, report
from tulle._cli.bench.cases import Case
from tulle._cli.bench.markdown import duration, ratio, table
from tulle._cli.bench.matrices import load, pruned_layer
from tulle._cli.bench.peers import Peers
from tulle._cli.bench.problem import TOLERANCE, Problem
from tulle._cli.bench.race import Series, run_race
from tulle._cli.bench.timing import WrongResultError
from tulle._cli.main import exit_status

BATCH = 256
ROUNDS = 5


def run(file: Path | None) -> None:
    matrix = load(file) if file else pruned_layer()
    rows, columns = matrix.shape
    peers = Peers(tulle.get_num_threads())
    if "SciPy" in peers.missing:
        raise OSError("the check needs SciPy: pip install scipy")
    from scipy.sparse import csr_array

    print(f"w: {matrix.name}, {rows} x {columns}, {matrix.nnz} entries")
    print(f"X: {BATCH} x {columns}, float32, on {report.machine()}")
    print("\n    Y = X @ tulle.sparse(w).T\n", flush=True)

    problem = Problem(matrix, Case.parse(f"linear-{BATCH}"))
    X, w = problem.operand, csr_array(matrix.arrays, matrix.shape)
    started = time.perf_counter()
    Y = X @ tulle.sparse(w).T
    print(f"Inspected, compiled and multiplied in {duration(time.perf_counter() - started)}")
    if (error := problem.error_in(Y)) > TOLERANCE:
        raise WrongResultError(f"the result differs from SciPy's by {error:.1e}")
    print(f"Check against SciPy: passed (error {error:.1e}, allowed {TOLERANCE:.0e})")

    ours = kernels.contenders(problem, [kernels.PREPARED, kernels.ALLOCATING])
    race = run_race(problem, [*ours, *peers.contenders(problem)], ROUNDS)
    print(f"Plan: {race.tulle.plan}\n\nEach further product with the same matrix:\n")

    timings = [*race.timings[: len(ours)], *filter(None, map(race.fastest, peers.names))]
    lines = [
        [timing.name, duration(timing.seconds), ratio(timing.seconds / race.tulle.seconds)]
        for timing in timings
    ]
    print(table(["Contender", "Time", "Relative to Tulle"], lines), end="\n\n")
    if race.peer:
        print(
            f"Speed-up: {ratio(race.speedup())} over the best peer that raced ({race.peer.name}), "
            f"and {ratio(race.led_by(kernels.ALLOCATING).speedup())} when Tulle allocates Y"
        )
    field = report.field([Series(problem.case, [race])], peers)
    print(field, *report.left_out([race], peers), sep="\n")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument(
        "file", nargs="?", type=Path, help="a matrix file (default: a seeded pruned layer)"
    )
    file = parser.parse_args().file
    return exit_status(parser.prog, lambda: run(file))


if __name__ == "__main__":
    sys.exit(main())
