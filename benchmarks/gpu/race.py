"""Tulle's GPU kernels and its cuSPARSE path against cuSPARSE called directly, and dense cuBLAS."""

import ctypes
import statistics
import timeit
from collections.abc import Iterator, Sequence
from functools import partial

from benchmarks.gpu.heat import Heat, Result, Variant
from benchmarks.gpu.jobs import Job
from benchmarks.gpu.outcome import Outcome, cores, mean, run
from benchmarks.gpu.peers import CUSPARSE, DENSE, same_as_extern
from benchmarks.gpu.workers import Crew
from benchmarks.options import Options
from benchmarks.race import Section
from tulle._cli.bench.cases import Case
from tulle._cli.bench.markdown import ABSENT, duration, ratio, table, verdict

CHECKED, GENERATED, EXTERN = "cuda", "cuda -unchecked", "cuda -libs=cusparse -unchecked"
PREPARED = "ops.matmul"

# The geometric mean of cuSPARSE's best time / Tulle's time to reach.
TARGETS = {
    "linear-256": 2.0,
    "linear-32": 2.0,
    "spmm-256": 2.0,
    "graph-128": 1.5,
    "graph-32": 1.5,
    "linear-1": 1.1,
    "graph-1": 1.1,
    "science-1": 1.1,
}
EXTERN_TARGET = 0.95


def make_heats(jobs: Sequence[Job], rounds: int) -> list[Heat]:
    variants = {target: Variant(target) for target in (CHECKED, GENERATED, EXTERN)}
    variants[PREPARED] = Variant("cuda", is_prepared=True)
    return [Heat(job, variants, rounds, with_dense=True) for job in jobs]


def _case(group: str) -> Case:
    return Case.parse(group.partition(",")[0])


def _speedup(
    results: Sequence[Result], name: str, clock: str = "called", over: str = CUSPARSE
) -> float | None:
    return mean(result.speedup(name, clock, over) for result in results)


def _against(value: float | None, target: float | None) -> str:
    return f"{target} {verdict(value >= target)}" if value and target else ABSENT


def _generated_row(group: str, results: Sequence[Result]) -> list[str]:
    case = _case(group)
    timed = [result for result in results if result.speedup(GENERATED, "called")]
    worst = min(timed, key=lambda result: result.speedup(GENERATED, "called"), default=None)
    flops = mean(2 * r.statistics["nnz"] * case.width / r.times[GENERATED].called for r in timed)
    return [
        group,
        ratio(_speedup(results, CHECKED)),
        _against(_speedup(results, CHECKED), TARGETS.get(case.name)),
        ratio(_speedup(results, GENERATED)),
        ratio(_speedup(results, GENERATED, "queued")),
        ratio(_speedup(results, GENERATED, over=DENSE)),
        f"{flops / 1e9:.0f}" if flops else ABSENT,
        f"{ratio(worst.speedup(GENERATED, 'called'))} {worst.matrix}" if worst else ABSENT,
    ]


def _prepared_row(group: str, results: Sequence[Result]) -> list[str]:
    speedups = {r.matrix: found for r in results if (found := r.speedup(PREPARED, "called"))}
    worst = min(speedups, key=speedups.__getitem__, default=None)
    firsts = [r.compile_seconds[PREPARED] for r in results if PREPARED in r.compile_seconds]
    return [
        group,
        ratio(_speedup(results, PREPARED)),
        _against(_speedup(results, PREPARED), TARGETS.get(_case(group).name)),
        ratio(_speedup(results, PREPARED, "queued")),
        duration(statistics.median(firsts) if firsts else None),
        f"{ratio(speedups[worst])} {worst}" if worst else ABSENT,
    ]


def _extern_row(group: str, results: Sequence[Result]) -> list[str]:
    same = _speedup(results, EXTERN, over=same_as_extern(_case(group)))
    winners = [name for result in results if (name := result.fastest("called"))]
    return [
        group,
        ratio(same),
        _against(same, EXTERN_TARGET),
        ratio(_speedup(results, EXTERN)),
        statistics.mode(winners).removeprefix(f"{CUSPARSE} ") if winners else ABSENT,
    ]


def _matrix_row(result: Result) -> list[str]:
    def time(name: str | None, clock: str = "called") -> str:
        return duration(getattr(result.times[name], clock) if name in result.times else None)

    best = result.fastest("called")
    return [
        result.matrix,
        "{rows} x {columns}".format(**result.statistics),
        str(result.statistics["nnz"]),
        *map(time, (PREPARED, CHECKED, GENERATED, EXTERN, best, DENSE)),
        (best or ABSENT).removeprefix(f"{CUSPARSE} "),
        ratio(result.speedup(GENERATED, "called")),
        time(GENERATED, "queued"),
        time(result.fastest("queued"), "queued"),
    ]


def _ctypes_seconds() -> float:
    """The cost of a call with as many arguments as cusparseSpMM, to a function that is trivial."""
    call = partial(ctypes.CDLL(None).abs, *[ctypes.c_void_p()] * 11)
    return min(timeit.repeat(call, number=1000, repeat=5)) / 1000


def _overheads(results: Sequence[Result]) -> str:
    def host(prefix: str) -> str:
        found = [
            r.times[name].host for r in results if (name := r.fastest("host", prefix)) is not None
        ]
        return duration(statistics.median(found) if found else None)

    builds = [r.compile_seconds[GENERATED] for r in results if GENERATED in r.compile_seconds]
    return (
        f"The host's median time per call: generated {host(GENERATED)}, extern {host(EXTERN)}, "
        f"cuSPARSE {host(CUSPARSE)} (of which ctypes {duration(_ctypes_seconds())}). "
        f"Compiling, many at once: {duration(statistics.median(builds) if builds else None)}."
    )


def summary(outcome: Outcome) -> str:
    groups = outcome.groups.items()
    generated = ["Case", "Checked", "Target", "Unchecked", "GPU only", "Over dense", "GFLOP/s"]
    prepared = ["Case", "Speed-up", "Target", "GPU only", "First product", "Worst matrix"]
    extern = ["Case", "Over the same call", "Target", "Over the best", "Most often the best"]
    return "\n\n".join(
        [
            "Generated kernels over cuSPARSE's best, as geometric means:",
            table([*generated, "Worst matrix"], (_generated_row(*group) for group in groups)),
            f"`{PREPARED}` on a prepared matrix over cuSPARSE's best:",
            table(prepared, (_prepared_row(*group) for group in groups)),
            f"`{EXTERN}` over cuSPARSE called directly:",
            table(extern, (_extern_row(*group) for group in groups)),
            _overheads(outcome.results),
        ]
    )


def details(outcome: Outcome) -> str:
    header = ["Matrix", "Shape", "Entries", "Prepared", "Checked", "Unchecked", "Extern", CUSPARSE]
    header += ["Dense", "Best algorithm", "Speed-up", "Unchecked, GPU only"]
    header += [f"{CUSPARSE}, GPU only"]
    return "\n\n".join(
        f"### {group}: {_case(group).work}\n\n{table(header, map(_matrix_row, results))}"
        for group, results in outcome.groups.items()
    )


def gpu_race(options: Options) -> Iterator[Section]:
    # One process, so that nothing compiles while calls are timed.
    crew = Crew(processes=1, threads=cores(), batch=40)
    return run(options, make_heats, crew, lambda found: f"{summary(found)}\n\n{details(found)}")
