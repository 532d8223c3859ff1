"""The suite of the races in operator_races.py."""

import math
import time
from collections.abc import Iterator

from benchmarks.gpu.driver import Driver
from benchmarks.gpu.library import Library
from benchmarks.options import Options
from benchmarks.race import Race, Section


def gpu_operators(options: Options) -> Iterator[Race | Section]:
    """The jobs take turns, so that a run that is cut short has seen some of each."""
    end, driver = time.monotonic() + (options.seconds or math.inf), Driver()
    yield Section(f"Ran on {driver.description}.")
    if driver.is_emulator:  # Before PyTorch brings the real libraries of these names.
        for name in ("libnvrtc.so.13", "libcusparse.so.12", "libcublas.so.13"):
            Library(name)
    from benchmarks.gpu.operator_races import Races

    races = Races(options, driver.is_emulator)
    waiting: list[Iterator[Race | Section]] = [races.layers(), races.graphs(), races.solves()]
    while waiting and time.monotonic() < end:
        job = waiting.pop(0)
        if (race := next(job, None)) is not None:
            waiting.append(job)
            yield race
    if waiting:
        yield Section("Out of time before the last race.")
