"""SpMV with extended=True against the plain one: its time, and the errors of both in ULP."""

import math
import statistics
import sys
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

import tulle
from arguments import chosen_suites, suite_parser
from tulle import ops
from tulle._bench.markdown import duration, ratio, table, verdict
from tulle._bench.matrices import aligned_copy, aligned_empty
from tulle._bench.problem import Array
from tulle._bench.timing import best_of_rounds
from tulle._cli import exit_status

SUITES = {"science": ["science-1"]}
MOST_SLOWDOWN = 2.0
HEADER = ["Matrix", "Plain", "Extended", "Ratio", "Plain, worst ULP", "Extended, worst ULP"]


def halves(values: Array) -> list[Array]:
    """Two float64 of at most 26 bits each, whose products are therefore exact."""
    wide = values.astype(np.float64)
    scaled = wide * (2**27 + 1)
    upper = scaled - (scaled - wide)
    return [upper, wide - upper]


def worst_ulp(A: tulle.SparseMatrix, x: Array, y: Array) -> float:
    """Each row's difference from y is summed exactly."""
    terms = np.stack([a * b for a in halves(A.data) for b in halves(x[A.indices])], axis=1)
    rows = zip(pairwise(A.indptr.tolist()), y.tolist(), strict=True)
    errors = np.array([math.fsum([*terms[i:j].ravel().tolist(), -sum_]) for (i, j), sum_ in rows])
    return float(np.max(np.abs(errors) / np.spacing(np.abs(y + errors).astype(y.dtype))))


def measure(file: Path, dtype: str, rounds: int) -> tuple[list[float], list[float]]:
    """The times and the errors, of the plain product first."""
    rng = np.random.default_rng(0)
    A = tulle.read(file, dtype)
    if (A.data == 1).all():
        A = A.with_values(rng.standard_normal(A.nnz).astype(dtype))
    x, y = aligned_copy(rng.standard_normal(A.shape[1]), dtype), aligned_empty(A.shape[:1], dtype)
    calls = [partial(ops.matmul, A, x, out=y, extended=extended) for extended in (False, True)]
    errors = [worst_ulp(A, x, call()) for call in calls]
    return best_of_rounds(calls, rounds), errors


def report(files: list[Path], dtype: str, rounds: int) -> None:
    rows, slowdowns, worst = [], [], 0.0
    for file in files:
        times, errors = measure(file, dtype, rounds)
        slowdowns.append(times[1] / times[0])
        worst = max(worst, errors[1])
        figures = [*map(duration, times), ratio(slowdowns[-1]), *(f"{e:.3g}" for e in errors)]
        rows.append([file.name.split(".")[0], *figures])
    mean = statistics.geometric_mean(slowdowns)
    print(f"### {dtype}, {tulle.get_num_threads()} threads\n\n{table(HEADER, rows)}\n")
    print(f"Geometric mean {ratio(mean)}: {verdict(mean <= MOST_SLOWDOWN)}.", end=" ")
    print(f"Worst {ratio(max(slowdowns))}. Within 1 ULP: {verdict(worst <= 1)}.\n", flush=True)


def main() -> int:
    parser = suite_parser(__doc__, SUITES)
    arguments = parser.parse_args()

    def run() -> None:
        ((files, _),) = chosen_suites(arguments, SUITES)
        for dtype in ("float32", "float64"):
            report(files, dtype, arguments.rounds)

    return exit_status(parser.prog, run)


if __name__ == "__main__":
    sys.exit(main())
