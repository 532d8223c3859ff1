"""Races a job at one point, which gives a cell for each interface."""

import contextlib
import timeit
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

import tulle
from benchmarks.checks import as_array, close_to
from benchmarks.race import Call, Check, Race, run
from benchmarks.sweep.grid import SCALES, TOLERANCES, Job, Point, Trial
from benchmarks.sweep.interfaces import CALLS
from tulle._cli.bench.timing import Pace, WrongResultError
from tulle._jit.trees import leaves

# A candidate is not timed if its second call takes this long, and so many times the quickest's.
_HOPELESS_SECONDS, _HOPELESS_RATIO = 0.05, 20


class Place(NamedTuple):
    job: str
    size: str
    density: float | None
    type: str
    interface: str


class Cell(NamedTuple):
    place: Place
    # Those that the largest operand stores.
    elements: int
    seconds: float
    peers: dict[str, float]

    @property
    def speedup(self) -> float | None:
        return min(self.peers.values()) / self.seconds if self.peers else None


class Fault(NamedTuple):
    """Tulle raised an error, or gave a wrong result."""

    place: Place
    is_wrong: bool
    message: str


def _in_range(expected: Any, dtype: str) -> list[np.ndarray]:
    """What overflows float16 is expected as infinity."""
    arrays = list(map(as_array, leaves(expected)))
    if dtype != "float16":
        return arrays
    return [np.where(np.isinf(x.astype(dtype)), x * np.inf, x) for x in arrays]


def _fit_peers(trial: Trial, check: Check) -> dict[str, list[Call]]:
    tried = []
    for name, calls in trial.peers.items():
        for call in calls:
            # Libraries refuse a type or a layout with exceptions of every kind.
            with contextlib.suppress(Exception):
                check(call())
                tried.append((timeit.timeit(call, number=1), name, call))
    quickest = min((seconds for seconds, _, _ in tried), default=0)
    fit: dict[str, list[Call]] = {}
    for seconds, name, call in tried:
        if seconds <= max(_HOPELESS_SECONDS, _HOPELESS_RATIO * quickest):
            fit.setdefault(name, []).append(call)
    return fit


def measure(
    job: Job, size: str, density: float | None, dtype: str, interfaces: Collection[str], pace: Pace
) -> Iterator[Cell | Fault]:
    place = Place(job.name, size, density, dtype, "")
    trial = job.trial(Point(SCALES[size], dtype, density))
    check = close_to(_in_range(trial.expected, dtype), of_largest=TOLERANCES[dtype])
    ways = {}
    for interface in interfaces:
        try:
            if call := CALLS[interface](trial):
                call()
                ways[interface] = call
        except tulle.Error as error:
            yield Fault(place._replace(interface=interface), False, str(error))
    if not ways:
        return
    try:
        result = run(Race(job.name, size, ways, _fit_peers(trial, check), check), pace)
    except WrongResultError as error:
        yield Fault(place, True, str(error))
        return
    elements = max(x.nnz if isinstance(x, tulle.SparseMatrix) else x.size for x in trial.operands)
    for interface, seconds in result.tulle.items():
        yield Cell(place._replace(interface=interface), elements, seconds, result.peers)
