"""What Tulle costs beside its kernels: compiling, calling and importing."""

import argparse
import os
import statistics
import subprocess
import sys
import timeit

from tulle._bench import kernels, report
from tulle._bench.cases import Case
from tulle._bench.markdown import duration, table, verdict
from tulle._bench.matrices import pruned_layer
from tulle._bench.problem import Problem

REPEATS = 9

TIME_IMPORT = """
import time, numpy
started = time.perf_counter()
import tulle
print(time.perf_counter() - started)
"""


def compile_seconds(batch: int) -> float:
    """Defining, scheduling, lowering and compiling."""
    case = Case.parse(f"linear-{batch}")
    problems = (Problem(pruned_layer((2048 + 32 * i, 512)), case) for i in range(REPEATS))
    return statistics.median(kernels.contender(each).preparation_seconds for each in problems)


def call_seconds() -> float:
    """An upper bound: the whole of a call whose kernel has two entries to multiply."""
    call = kernels.contender(Problem(pruned_layer((2, 2), 0.5), Case.parse("linear-1"))).call
    calls = 20_000
    return min(timeit.repeat(call, number=calls, repeat=REPEATS)) / calls


def import_seconds() -> float:
    command = [sys.executable, "-c", TIME_IMPORT]
    return min(float(subprocess.check_output(command)) for _ in range(REPEATS))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    os.environ["TULLE_CACHE_SIZE"] = "0"  # Else a second run would compile nothing.
    figures = [
        *((f"Compile sparse_dense, batch {n}", compile_seconds(n), 0.15) for n in (256, 32, 1)),
        ("Call with five tulle arrays", call_seconds(), 3e-6),
        ("`import tulle` after NumPy", import_seconds(), 0.1),
    ]
    rows = [
        [name, duration(seconds), duration(target), verdict(seconds <= target)]
        for name, seconds, target in figures
    ]
    print(f"{report.machine()}.\n")
    print(table(["Overhead", "Measured", "Target", "Verdict"], rows))


if __name__ == "__main__":
    main()
