"""What the race and the sweep have in common: how they run, and how they end."""

import math
import os
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass

from benchmarks.gpu import jobs
from benchmarks.gpu.driver import Driver
from benchmarks.gpu.heat import Heat, Result
from benchmarks.gpu.peers import CUSPARSE, DENSE
from benchmarks.gpu.workers import Crew, run_heats
from benchmarks.options import CASE_NAMES, Options
from benchmarks.race import Section
from tulle._cli.bench.timing import WrongResultError

_MAX_REASONS = 5
_MAX_REASON_LENGTH = 300


def cores() -> int:
    return len(os.sched_getaffinity(0))


def mean(ratios: Iterable[float | None]) -> float | None:
    """The geometric mean of those that were measured."""
    measured = [ratio for ratio in ratios if ratio]
    return statistics.geometric_mean(measured) if measured else None


@dataclass(frozen=True)
class Outcome:
    device: str
    planned: int
    results: list[Result]

    @property
    def groups(self) -> dict[str, list[Result]]:
        """In the order of the cases, with the large matrices last."""
        names = [*CASE_NAMES, *(f"{name}, large" for name in CASE_NAMES)]
        timed = sorted((r for r in self.results if r.times), key=lambda result: result.matrix)
        groups = {name: [result for result in timed if result.group == name] for name in names}
        return {name: results for name, results in groups.items() if results}

    @property
    def has_failed(self) -> bool:
        return not self.results or any(result.failed for result in self.results)

    def notes(self) -> list[str]:
        """What went wrong or was left out."""
        failed, skipped = defaultdict(list), defaultdict(list)
        for result in self.results:
            for name, reason in result.failed.items():
                failed[reason].append(f"{name} on {result.matrix} ({result.group})")
            for name, reason in result.skipped.items():
                if name.startswith((CUSPARSE, DENSE)):
                    skipped[reason].append(name)
        notes = _by_reason("FAILED", failed) + _by_reason("Skipped", skipped)
        if len(self.results) < self.planned:
            notes.append(f"Out of time after {len(self.results)} of {self.planned} problems.")
        return notes


def _by_reason(label: str, places: dict[str, list[str]]) -> list[str]:
    lines = [
        f"{label} {len(found)}x, first {found[0]}: {reason[:_MAX_REASON_LENGTH]}"
        for reason, found in places.items()
    ]
    if len(lines) > _MAX_REASONS:
        lines[_MAX_REASONS:] = [f"{label} for {len(lines) - _MAX_REASONS} more reasons."]
    return lines


def run(
    options: Options,
    make_heats: Callable[[Sequence[jobs.Job], int], list[Heat]],
    crew: Crew,
    report: Callable[[Outcome], str],
) -> Iterator[Section]:
    """`make_heats` is given the jobs and the rounds. The emulator gets a tiny run."""
    driver = Driver()
    tiny = options.tiny or driver.is_emulator
    planned = jobs.plan(options.data, options.case or CASE_NAMES, tiny=tiny)
    chosen = [job for job in planned if options.matrix in job.matrix]
    if not (heats := make_heats(chosen, 1 if tiny else options.pace.rounds)):
        raise ValueError("no product passes all these filters")
    results = run_heats(heats, crew, options.seconds or math.inf)
    outcome = Outcome(driver.description, len(heats), results)
    parts = [f"Ran on {outcome.device}.", *outcome.notes(), report(outcome)]
    yield Section("\n\n".join(parts), asdict(outcome))
    if outcome.has_failed:
        raise WrongResultError("a product failed, or none finished in time")
