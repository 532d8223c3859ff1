"""What the race and the sweep have in common: their options, and how they end."""

import argparse
import json
import math
import os
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from gpu import suites
from gpu.driver import Driver
from gpu.heat import Heat, Result
from gpu.peers import CUSPARSE, DENSE
from gpu.workers import Crew, run_heats
from tulle._cli.main import exit_status
from tulle._cli.text import positive

_MAX_REASONS = 5
_MAX_REASON_LENGTH = 300


def cores() -> int:
    return len(os.sched_getaffinity(0))


def make_parser(description: str | None, rounds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data",
        nargs="?",
        type=Path,
        default=os.environ.get("TULLE_DATA"),
        help=f"the folder that holds {', '.join(suites.CASES)} "
        "(default: $TULLE_DATA; without either, only seeded matrices)",
    )
    parser.add_argument("--case", action="append", choices=suites.CASE_NAMES, help="default: all")
    parser.add_argument("--rounds", type=positive, default=rounds)
    parser.add_argument("--seconds", type=positive, default=math.inf, help="stop after this long")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every time here")
    return parser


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
        names = [*suites.CASE_NAMES, *(f"{name}, large" for name in suites.CASE_NAMES)]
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


def main(
    parser: argparse.ArgumentParser,
    make_heats: Callable[[argparse.Namespace, Sequence[suites.Job]], list[Heat]],
    crew: Crew,
    report: Callable[[argparse.Namespace, Outcome], str],
) -> int:
    """Returns the exit status. The emulator gets tiny matrices and one round."""
    arguments = parser.parse_args()

    def run() -> None:
        driver = Driver()
        wanted = arguments.case or suites.CASE_NAMES
        if driver.is_emulator:
            arguments.rounds = 1
        heats = make_heats(arguments, suites.plan(arguments.data, wanted, tiny=driver.is_emulator))
        outcome = Outcome(driver.description, len(heats), run_heats(heats, crew, arguments.seconds))
        if arguments.json:
            arguments.json.write_text(json.dumps(asdict(outcome), indent=1))
        print("\n".join(outcome.notes()), report(arguments, outcome), sep="\n\n")
        if outcome.has_failed:
            sys.exit(1)

    return exit_status(parser.prog, run)
