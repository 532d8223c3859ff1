"""What a suite declares, and how a race is checked and timed."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from tulle._cli.bench.problem import Contender, Role
from tulle._cli.bench.race import WrongResultError
from tulle._cli.bench.timing import TURN_SECONDS, best_of_turn, best_times

Call = Callable[[], Any]
# Raises AssertionError for a wrong result.
Check = Callable[[Any], object]
# Contenders by name. Of several calls under one name, the fastest counts.
Side = Mapping[str, Call | Sequence[Call]]


@dataclass(frozen=True)
class Race:
    """One job on one input. The races of a table are summed up together."""

    table: str
    name: str
    # A call, or Tulle's ways by name.
    tulle: Call | Side
    peers: Side
    check: Check
    # For the contenders whose results need another check, by name.
    checks: Mapping[str, Check] = field(default_factory=dict)
    # These do an easier job, and so are never the best peer.
    for_scale: Side = field(default_factory=dict)
    # Runs before each call, and is not timed.
    before: Call | None = None
    # Reports Tulle's time over the peer's, in place of the speed-up.
    as_cost: bool = False


class Figure(NamedTuple):
    """A measurement that is no race, such as a count, a size, or a time that occurs only once."""

    table: str
    name: str
    value: float
    unit: str = ""


class Section(NamedTuple):
    """A part of the report that a suite words itself, and its figures for the JSON file."""

    text: str
    data: Mapping[str, object] = {}


class Result(NamedTuple):
    """The best seconds of each contender of a race."""

    table: str
    name: str
    tulle: dict[str, float]
    peers: dict[str, float]
    for_scale: dict[str, float]
    # Peers that had a wrong result.
    left_out: list[str]
    as_cost: bool


class Pace(NamedTuple):
    """How long to measure."""

    rounds: int
    turn_seconds: float = TURN_SECONDS

    def times(self, contenders: Sequence[Contender], before: Call | None = None) -> list[float]:
        turn = partial(best_of_turn, seconds=self.turn_seconds, before=before)
        return best_times(contenders, self.rounds, turn)

    def seconds(self, *calls: Call, repeats: int = 1) -> list[float]:
        """For figures: the best of each call's mean times over so many repeats."""

        def repeat(call: Call) -> None:
            for _ in itertools.repeat(None, repeats):
                call()

        runs = [partial(repeat, call) if repeats > 1 else call for call in calls]
        times = self.times([Contender("", "", run, Role.TULLE) for run in runs])
        return [seconds / repeats for seconds in times]


def run(race: Race, pace: Pace) -> Result:
    """Raises WrongResultError if Tulle is wrong, or if every peer is."""
    sides = {
        Role.TULLE: {"Tulle": race.tulle} if callable(race.tulle) else race.tulle,
        Role.PEER: race.peers,
        Role.FOR_SCALE: race.for_scale,
    }
    entered = [
        Contender(name, "", call, role)
        for role, side in sides.items()
        for name, calls in side.items()
        for call in ([calls] if callable(calls) else calls)
    ]
    correct, left_out = [], []
    for contender in entered:
        if race.before:
            race.before()
        try:
            race.checks.get(contender.name, race.check)(contender.call())
        except AssertionError as error:
            if contender.role is Role.TULLE:
                raise WrongResultError(
                    f"{race.table}, {race.name}: the result of {contender.name} is wrong: "
                    + " ".join(str(error).split())[:300]
                ) from None
            left_out.append(contender.name)
        else:
            correct.append(contender)
    if race.peers and not any(contender.role is Role.PEER for contender in correct):
        names = ", ".join(race.peers)
        raise WrongResultError(f"{race.table}, {race.name}: no peer is right, of {names}")

    best: dict[Role, dict[str, float]] = {role: {} for role in sides}
    for contender, seconds in zip(correct, pace.times(correct, race.before), strict=True):
        times = best[contender.role]
        times[contender.name] = min(seconds, times.get(contender.name, seconds))
    return Result(race.table, race.name, *best.values(), left_out, race.as_cost)
