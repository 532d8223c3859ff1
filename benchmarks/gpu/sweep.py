"""Times the generated GPU kernels over sets of schedule parameters, against cuSPARSE's best."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.gpu import sets
from benchmarks.gpu.heat import Heat, Result, Variant
from benchmarks.gpu.jobs import Job
from benchmarks.gpu.outcome import Outcome, cores, mean, run
from benchmarks.gpu.workers import Crew
from benchmarks.options import CASE_NAMES, Options
from benchmarks.race import Section
from tulle._cli.bench.markdown import ratio, table

TARGET = "cuda -unchecked"
DEFAULT = "default"

_SETS_IN_SUMMARY = 2


def read_sets(path: Path) -> dict[str, list[dict[str, int]]]:
    try:
        found = json.loads(path.read_text())
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}: {error}") from None
    if not isinstance(found, dict):
        raise ValueError(f"{path}: expected an object that maps cases to lists of sets")
    for case, entries in found.items():
        if case not in CASE_NAMES:
            raise ValueError(f"{path}: unknown case '{case}' (valid: {', '.join(CASE_NAMES)})")
        if not isinstance(entries, list) or not all(isinstance(one, dict) for one in entries):
            raise ValueError(f'{path}: {case} must be a list of objects such as {{"ways": 4}}')
    return {case: sets.expand(*entries) for case, entries in found.items()}


def _label(choices: dict[str, int]) -> str:
    return " ".join(f"{name}={value}" for name, value in choices.items()) or DEFAULT


def make_heats(
    by_case: dict[str, list[dict[str, int]]], jobs: Sequence[Job], rounds: int
) -> list[Heat]:
    variants = {
        case: {_label(choices): Variant(TARGET, choices) for choices in [{}, *entries]}
        for case, entries in by_case.items()
    }
    swept = (job for job in jobs if job.case.name in variants)
    return [Heat(job, variants[job.case.name], rounds) for job in swept]


def _best_set(result: Result) -> str | None:
    timed = [name for name in result.compile_seconds if name in result.times]
    return min(timed, key=lambda name: result.times[name].queued, default=None)


def _figures(results: Sequence[Result], names: Sequence[str | None]) -> list[float | None]:
    """For one set per matrix: on the GPU alone, and as called."""
    pairs = list(zip(results, names, strict=True))
    return [mean(r.speedup(name, clock) for r, name in pairs) for clock in ("queued", "called")]


def _ranking(results: Sequence[Result]) -> dict[str, list[float | None]]:
    """The best first. A set that ran on fewer matrices comes after those that ran on more."""
    names = dict.fromkeys(name for result in results for name in result.compile_seconds)
    figures = {name: _figures(results, [name] * len(results)) for name in names}
    ranked = sorted(names, key=lambda name: (-_count(results, name), -(figures[name][0] or 0)))
    return {name: figures[name] for name in ranked}


def _count(results: Sequence[Result], name: str) -> int:
    return sum(name in result.times for result in results)


def _summary_line(group: str, results: Sequence[Result]) -> str:
    def show(name: str, figures: list[float | None]) -> str:
        return f"{name} {'/'.join(f'{figure:.2f}' if figure else '-' for figure in figures)}"

    parts = [
        show(DEFAULT, _figures(results, [DEFAULT] * len(results))),
        show("best per matrix", _figures(results, list(map(_best_set, results)))),
        *(show(*entry) for entry in list(_ranking(results).items())[:_SETS_IN_SUMMARY]),
    ]
    return f"{group} ({len(results)}): {'; '.join(parts)}"


def _matrix_row(result: Result) -> list[str]:
    best = _best_set(result)
    return [
        result.matrix,
        "{rows} x {columns}".format(**result.statistics),
        "{mean_row:.1f} / {longest_row}".format(**result.statistics),
        ratio(result.speedup(DEFAULT, "queued")),
        ratio(result.speedup(best, "queued")),
        str(best),
    ]


def _details(group: str, results: Sequence[Result]) -> str:
    by_set = (
        [name, *map(ratio, figures), str(_count(results, name))]
        for name, figures in _ranking(results).items()
    )
    by_matrix = ["Matrix", "Shape", "Mean / longest row", "Default", "Best", "Best set"]
    refusals = {
        name: reason for result in results for name, reason in result.skipped.items() if "=" in name
    }
    return "\n\n".join(
        [
            f"### {group}",
            table(["Set", "GPU only", "As called", "Matrices"], by_set),
            table(by_matrix, map(_matrix_row, results)),
            *(f"Refused `{name}`: {reason}" for name, reason in refusals.items()),
        ]
    )


def report(outcome: Outcome) -> str:
    groups = outcome.groups.items()
    heading = "Over cuSPARSE's best, on the GPU alone / as called:"
    summary = "\n".join([heading, *(_summary_line(*group) for group in groups)])
    return "\n\n".join([summary, *(_details(*group) for group in groups)])


def gpu_sweep(options: Options) -> Iterator[Section]:
    by_case = read_sets(options.sets) if options.sets else sets.SETS
    # Lowering holds the GIL, so it takes processes to use the cores. Two stay free for timing.
    crew = Crew(processes=max(1, cores() // 2 - 1), threads=2, batch=1)
    return run(options, partial(make_heats, by_case), crew, report)
