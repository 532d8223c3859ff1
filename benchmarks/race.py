"""What a suite declares, and how a race is checked and timed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tulle._cli.bench.problem import Contender, Role
from tulle._cli.bench.timing import Pace, WrongResultError, time_correct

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

    def fault_of(contender: Contender) -> str | None:
        try:
            race.checks.get(contender.name, race.check)(contender.call())
        except AssertionError as error:
            return f"is wrong: {' '.join(str(error).split())[:300]}"
        return None

    title = f"{race.table}, {race.name}"
    timed, left_out = time_correct(title, entered, fault_of, pace, race.before)
    best: dict[Role, dict[str, float]] = {role: {} for role in sides}
    for contender, seconds in timed:
        times = best[contender.role]
        times[contender.name] = min(seconds, times.get(contender.name, seconds))
    if race.peers and not best[Role.PEER]:
        raise WrongResultError(f"{title}: no peer is right, of {', '.join(race.peers)}")
    return Result(race.table, race.name, *best.values(), left_out, race.as_cost)
