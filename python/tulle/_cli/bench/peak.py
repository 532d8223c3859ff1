"""The machine's float32 FMA rate, which makes figures from different CPUs comparable."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import tulle
from tulle._cli.bench.kernels import TARGET
from tulle._cli.bench.matrices import aligned_copy, aligned_empty
from tulle._cli.bench.timing import best_of_turn


@dataclass(frozen=True, order=True)
class Peak:
    gflops: float
    measured_by: str


@dataclass(frozen=True)
class _Probe:
    name: str
    flops: int
    call: Callable[[], object]

    def measure(self) -> Peak:
        return Peak(self.flops / best_of_turn(self.call) / 1e9, self.name)


def _register_tile(columns: int) -> _Probe:
    """Outer products summed into a tile of registers, from operands that stay in L1."""
    rows, depth, passes = 6, 64, 64
    tasks = 32 * tulle.get_num_threads()
    left = tulle.placeholder((passes + depth, rows), "float32")
    right = tulle.placeholder((passes + depth, columns), "float32")
    # Each pass starts one row later, so that no optimizer can reuse the pass before.
    p, k = tulle.reduce_axis((0, passes)), tulle.reduce_axis((0, depth))
    sums = tulle.compute(
        (tasks, rows, columns),
        lambda _task, i, j: tulle.sum(left[p + k, i] * right[p + k, j], axis=[p, k]),
    )

    schedule = tulle.create_schedule(sums.op)
    tile = schedule[schedule.cache_write(sums, "local")]
    task = schedule[sums].op.axis[0]
    schedule[sums].parallel(task)
    tile.compute_at(schedule[sums], task)
    _, i, j = tile.op.axis
    tile.reorder(*tile.op.reduce_axis, i, j)
    tile.unroll(i)
    tile.vectorize(j)

    function = tulle.build(schedule, [left, right, sums], TARGET)
    operands = [aligned_copy(np.ones((passes + depth, n), np.float32)) for n in (rows, columns)]
    call = partial(function, *operands, aligned_empty((tasks, rows, columns)))
    flops = 2 * tasks * passes * depth * rows * columns
    return _Probe("a register-tile kernel compiled by Tulle", flops, call)


def _dense_product() -> _Probe:
    size = 1024
    factor = aligned_copy(np.ones((size, size), np.float32))
    call = partial(np.matmul, factor, factor, out=aligned_empty((size, size)))
    return _Probe("a large dense GEMM", 2 * size**3, call)


def measure_peak(rounds: int) -> Peak:
    """The highest rate seen. Too low a peak would flatter every share of it.

    Neighbours on a shared host can halve the rate for seconds on end, so call this before and
    after the races, and keep the higher.
    """
    # Twelve accumulators hide the FMA latency: six rows of two NEON, AVX2 or AVX-512 vectors.
    probes = [*map(_register_tile, (8, 16, 32)), _dense_product()]
    return max(probe.measure() for _ in range(rounds) for probe in probes)
