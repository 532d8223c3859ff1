"""What Tulle costs beside its kernels: compiling, calling and importing."""

import os
import statistics
from collections.abc import Iterator

from benchmarks.options import Options
from benchmarks.processes import printed_by_python
from benchmarks.race import Figure
from tulle._cli.bench import kernels
from tulle._cli.bench.cases import Case
from tulle._cli.bench.matrices import pruned_layer
from tulle._cli.bench.problem import Problem

TIME_IMPORT = """
import time, numpy
started = time.perf_counter()
import tulle
print(time.perf_counter() - started)
"""


def overheads(options: Options) -> Iterator[Figure]:
    os.environ["TULLE_CACHE_SIZE"] = "0"  # No kernel is kept, and so none is written to a file.
    rounds = range(options.pace.rounds)
    for batch in options.some([256, 32, 1]):
        # Defining, scheduling, lowering and compiling, for a new shape each time.
        case = Case.parse(f"linear-{batch}")
        problems = (Problem(pruned_layer((2048 + 32 * i, 512)), case) for i in rounds)
        seconds = statistics.median(kernels.contender(one).preparation_seconds for one in problems)
        yield Figure("Overhead", f"Compile sparse_dense, batch {batch}", seconds, "s")

    # An upper bound: the whole of a call whose kernel has two entries to multiply.
    call = kernels.contender(Problem(pruned_layer((2, 2), 0.5), Case.parse("linear-1"))).call
    [seconds] = options.pace.seconds(call, repeats=20_000)
    yield Figure("Overhead", "Call with five Tulle arrays", seconds, "s")

    seconds = min(printed_by_python(TIME_IMPORT)[0] for _ in rounds)
    yield Figure("Overhead", "`import tulle` after NumPy", seconds, "s")
