"""Races the products of one matrix, and sums up a series of such races."""

import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tulle._cli.bench import kernels
from tulle._cli.bench.cases import Case
from tulle._cli.bench.matrices import load
from tulle._cli.bench.peers import Peers
from tulle._cli.bench.problem import Contender, Problem, Role
from tulle._cli.bench.timing import ROUNDS, Pace, time_correct
from tulle._cli.text import printable
from tulle._progress import progress


@dataclass(frozen=True)
class Timing:
    library: str
    name: str
    role: Role
    seconds: float
    preparation_seconds: float
    plan: str | None = None


@dataclass(frozen=True)
class Standings:
    """The outcome of a race. Its figures are those of the first of Tulle's timings."""

    matrix: str
    shape: tuple[int, int]
    nnz: int
    case: Case
    timings: list[Timing]
    # Peers that were not timed, because their result was wrong.
    disqualified: list[str]

    def fastest(self, library: str) -> Timing | None:
        """The fastest variant of one peer."""
        return _fastest(timing for timing in self.timings if timing.library == library)

    def led_by(self, way: str) -> "Standings":
        """The same race, with the figures of another of Tulle's contenders."""
        return replace(self, timings=sorted(self.timings, key=lambda timing: timing.name != way))

    @property
    def tulle(self) -> Timing:
        return next(timing for timing in self.timings if timing.role is Role.TULLE)

    @property
    def peer(self) -> Timing | None:
        return _fastest(timing for timing in self.timings if timing.role is Role.PEER)

    def speedup(self, library: str | None = None) -> float | None:
        """Over one peer, or by default over the best."""
        other = self.fastest(library) if library else self.peer
        return other.seconds / self.tulle.seconds if other else None

    @property
    def gflops(self) -> float:
        return 2 * self.nnz * self.case.width / self.tulle.seconds / 1e9


def _fastest(timings: Iterable[Timing]) -> Timing | None:
    return min(timings, key=lambda timing: timing.seconds, default=None)


def run_race(problem: Problem, contenders: Sequence[Contender], rounds: int = ROUNDS) -> Standings:
    matrix = problem.matrix
    title = f"{matrix.name}, {problem.case.name}"
    timed, disqualified = time_correct(title, contenders, problem.fault_of, Pace(rounds))
    timings = [
        Timing(one.library, one.name, one.role, seconds, one.preparation_seconds, one.plan)
        for one, seconds in timed
    ]
    return Standings(matrix.name, matrix.shape, matrix.nnz, problem.case, timings, disqualified)


@dataclass(frozen=True)
class Series:
    """The races of one case over several matrices."""

    case: Case
    races: list[Standings]

    @property
    def ways(self) -> list[str]:
        """The names of Tulle's contenders."""
        return [timing.name for timing in self.races[0].timings if timing.role is Role.TULLE]

    def led_by(self, way: str) -> "Series":
        return Series(self.case, [race.led_by(way) for race in self.races])

    def speedup(self, library: str | None = None) -> float | None:
        """The geometric mean over the matrices on which the other side ran."""
        ratios = [ratio for race in self.races if (ratio := race.speedup(library))]
        return statistics.geometric_mean(ratios) if ratios else None

    @property
    def worst(self) -> Standings | None:
        contested = [race for race in self.races if race.peer]
        return min(contested, key=lambda race: race.speedup() or 0, default=None)

    @property
    def gflops(self) -> float:
        rates = [race.gflops for race in self.races if race.nnz]
        return statistics.geometric_mean(rates) if rates else 0.0

    @property
    def preparation_seconds(self) -> float:
        return statistics.median(race.tulle.preparation_seconds for race in self.races)


def run_series(
    files: Sequence[Path],
    cases: Sequence[Case],
    peers: Peers,
    ways: Collection[str],
    rounds: int = ROUNDS,
    tune_seconds: float | None = None,
) -> list[Series]:
    """Races every case on every file. A terminal sees the progress."""
    all_series = [Series(case, []) for case in cases]
    with progress("Racing", len(files) * len(cases)) as bar:
        for file in files:
            bar.describe(printable(file.name))
            matrix = load(file)
            for series in all_series:
                bar.describe(f"{series.case.name}, {matrix.name}")
                problem = Problem(matrix, series.case)
                contenders = kernels.contenders(problem, ways, tune_seconds)
                contenders += peers.contenders(problem)
                series.races.append(run_race(problem, contenders, rounds))
                bar.advance()
    return all_series
