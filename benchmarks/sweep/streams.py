"""How often operators compile in a stream of new shapes, and how compiling grows with a graph."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import tulle
from benchmarks.checks import close_to
from benchmarks.options import Options
from benchmarks.race import Figure, Section
from benchmarks.sweep import grid
from benchmarks.sweep.interfaces import CALLS
from benchmarks.sweep.suite import jobs

# Lengths grow with the scale, while widths and channels have stopped growing.
SCALES = range(50, 70, 2)
FIRST_FEW = 4


def _compilations(job: grid.Job, scale: int) -> int:
    trial = job.trial(grid.Point(scale, job.types[0], 0.1 if job.is_sparse else None))
    call, before = CALLS[job.interfaces[0]](trial), tulle.stats()["kernels_compiled"]
    close_to(trial.expected, of_largest=grid.TOLERANCES[job.types[0]])(call())
    return tulle.stats()["kernels_compiled"] - before


def _chain(repeats: int) -> Figure | Section:
    def shuffled(x: Any) -> Any:
        for _ in range(repeats):
            x = x.T.reshape(6, 7)
        return x

    x, started = np.arange(42, dtype="float32").reshape(6, 7), time.perf_counter()
    try:
        result = tulle.jit(shuffled)(x)
    except tulle.Error as error:
        return Section(f"{repeats} repeats of x.T.reshape(...) raise: {error}")
    seconds = time.perf_counter() - started
    close_to(shuffled(x))(result)
    return Figure("Compiling x.T.reshape(...)", f"{repeats} repeats", seconds, "s")


def streams(options: Options) -> Iterator[Figure | Section]:
    scales, later = options.sized(SCALES, SCALES[: FIRST_FEW + 1]), {}
    with np.errstate(all="ignore"):
        for job in grid.named(jobs(), options.operator):
            later[job.name] = sum([_compilations(job, scale) for scale in scales][FIRST_FEW:])
    table = f"Kernels compiled for {len(scales) - FIRST_FEW} new shapes, after {FIRST_FEW}"
    for name in sorted(filter(later.get, later), key=later.__getitem__, reverse=True):
        yield Figure(table, name, later[name])
    yield Figure(table, f"All {len(later)} jobs", sum(later.values()))
    yield from map(_chain, options.some([2, 4, 8, 16, 30]))
