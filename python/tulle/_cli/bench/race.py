"""Checks and times all contenders on a matrix, and sums up a suite of such races."""

import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tulle._cli.bench import kernels
from tulle._cli.bench.cases import Case
from tulle._cli.bench.matrices import load
from tulle._cli.bench.peers import Peers
from tulle._cli.bench.problem import TOLERANCE, Contender, Problem, Role
from tulle._cli.bench.timing import ROUNDS, best_times
from tulle._cli.text import printable
from tulle._progress import progress


class WrongResultError(ArithmeticError):
    """Tulle's own product is wrong, which makes its time meaningless."""


@dataclass(frozen=True)
class Timing:
    library: str
    name: str
    role: Role
    seconds: float
    preparation_seconds: float
    error: float
    plan: str | None = None


@dataclass(frozen=True)
class Race:
    """Its figures are those of the first of Tulle's timings."""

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

    def led_by(self, way: str) -> "Race":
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


def run_race(problem: Problem, contenders: Sequence[Contender], rounds: int = ROUNDS) -> Race:
    matrix = problem.matrix
    correct: list[Contender] = []
    errors: list[float] = []
    disqualified: list[str] = []
    for contender in contenders:
        error = problem.error_of(contender)
        if error <= TOLERANCE:
            correct.append(contender)
            errors.append(error)
        elif contender.role is Role.TULLE:
            raise WrongResultError(
                f"{matrix.name}, {problem.case.name}: the result of {contender.name} has a "
                f"relative error of {error:.1e}, where {TOLERANCE:.0e} is allowed"
            )
        else:
            disqualified.append(contender.name)
    timings = [
        Timing(one.library, one.name, one.role, seconds, one.preparation_seconds, error, one.plan)
        for one, seconds, error in zip(correct, best_times(correct, rounds), errors, strict=True)
    ]
    return Race(matrix.name, matrix.shape, matrix.nnz, problem.case, timings, disqualified)


@dataclass(frozen=True)
class Suite:
    """The races of one case over several matrices."""

    case: Case
    races: list[Race]

    @property
    def ways(self) -> list[str]:
        """The names of Tulle's contenders."""
        return [timing.name for timing in self.races[0].timings if timing.role is Role.TULLE]

    def led_by(self, way: str) -> "Suite":
        return Suite(self.case, [race.led_by(way) for race in self.races])

    def speedup(self, library: str | None = None) -> float | None:
        """The geometric mean over the matrices on which the other side ran."""
        ratios = [ratio for race in self.races if (ratio := race.speedup(library))]
        return statistics.geometric_mean(ratios) if ratios else None

    @property
    def worst(self) -> Race | None:
        contested = [race for race in self.races if race.peer]
        return min(contested, key=lambda race: race.speedup() or 0, default=None)

    @property
    def gflops(self) -> float:
        rates = [race.gflops for race in self.races if race.nnz]
        return statistics.geometric_mean(rates) if rates else 0.0

    @property
    def preparation_seconds(self) -> float:
        return statistics.median(race.tulle.preparation_seconds for race in self.races)


def run_suites(
    files: Sequence[Path],
    cases: Sequence[Case],
    peers: Peers,
    ways: Collection[str],
    rounds: int = ROUNDS,
    tune_seconds: float | None = None,
) -> list[Suite]:
    """Races every case on every file. A terminal sees the progress."""
    suites = [Suite(case, []) for case in cases]
    with progress("Racing", len(files) * len(cases)) as bar:
        for file in files:
            bar.describe(printable(file.name))
            matrix = load(file)
            for suite in suites:
                bar.describe(f"{suite.case.name}, {matrix.name}")
                problem = Problem(matrix, suite.case)
                contenders = kernels.contenders(problem, ways, tune_seconds)
                contenders += peers.contenders(problem)
                suite.races.append(run_race(problem, contenders, rounds))
                bar.advance()
    return suites
