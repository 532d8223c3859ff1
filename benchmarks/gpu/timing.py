"""Times calls with CUDA events, in two ways.

`called`: a batch of calls from Python, back to back. This is what a user's loop gets, and for a
small matrix it is the host's time per call. `queued`: the same batch while the stream is held, so
that the GPU finds all the work waiting. This is the GPU's time alone.
"""

import math
import operator
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import repeat

from benchmarks.gpu.driver import Driver
from benchmarks.race import Call
from tulle._cli.bench.problem import Contender, Role
from tulle._cli.bench.timing import best_times

_BATCH_SECONDS = 1e-3
# The driver's queue takes about a thousand launches before it makes the host wait.
_MAX_BATCH = 50
# A peer this far behind the best one cannot catch up, and takes no more turns.
_HOPELESS_RATIO = 3.0


@dataclass
class Times:
    """The best seconds per call so far."""

    called: float = math.inf
    queued: float = math.inf
    host: float = math.inf  # Until the call returns.


def _run(driver: Driver, call: Call, count: int) -> tuple[float, float]:
    """Seconds per call, on the GPU's clock and on the host's."""
    driver.start_clock()
    started = time.perf_counter()
    for _ in repeat(None, count):
        call()
    host = time.perf_counter() - started
    return driver.stop_clock() / count, host / count


def _take_turn(driver: Driver, call: Call, times: Times, count: int) -> None:
    call()  # Brings its data back into the cache.
    called, host = _run(driver, call, count)
    times.called = min(times.called, called)
    times.host = min(times.host, host)


def _take_queued_turn(driver: Driver, call: Call, times: Times, count: int) -> None:
    driver.hold_stream(1.5 * times.host * (count + 1) + 1e-4)
    call()  # Wakes the GPU before the clock starts.
    times.queued = min(times.queued, _run(driver, call, count)[0])


def take_turns(
    driver: Driver,
    calls: Mapping[str, Call],
    rounds: int,
    peers: Collection[str],
    waiting: Collection[str],
) -> dict[str, Times]:
    """Those named in `waiting` wait for the GPU in each call. They cannot be queued, so both of
    their times are the called one."""
    times = {name: Times() for name in calls}

    def turn(name: str, count: int) -> float:
        _take_turn(driver, calls[name], times[name], count)
        if name in waiting:
            times[name].queued = times[name].called
        else:
            _take_queued_turn(driver, calls[name], times[name], count)
        return times[name].called

    contenders = []
    for name, call in calls.items():
        seconds, _ = _run(driver, call, 1)
        count = max(1, min(_MAX_BATCH, round(_BATCH_SECONDS / max(seconds, 1e-9))))
        role = Role.PEER if name in peers else Role.TULLE
        contenders.append(Contender(name, "", partial(turn, name, count), role))
    best_times(contenders, rounds, operator.call, _HOPELESS_RATIO)
    return times
