"""Races on whole jobs, in which the fastest of several peers counts for each input."""

from collections.abc import Callable, Mapping, Sequence
from statistics import geometric_mean
from typing import Any, NamedTuple

from tulle._bench.markdown import ABSENT, duration, ratio, table
from tulle._bench.problem import Contender, Role
from tulle._bench.timing import best_times

Call = Callable[[], Any]


class Times(NamedTuple):
    """Seconds on one input."""

    name: str
    tulle: float
    peers: Mapping[str, float]

    def speedup(self, peer: str | None = None) -> float | None:
        """Over one peer if it ran, or by default over the fastest."""
        seconds = self.peers.get(peer) if peer else min(self.peers.values())
        return None if seconds is None else seconds / self.tulle


def race(
    name: str,
    ours: Call,
    peers: Mapping[str, Sequence[Call]],
    check: Callable[[Any], object],
    rounds: int,
) -> Times:
    """`check` sees every result first, and raises for a wrong one. A peer's fastest way counts."""
    contenders = [Contender("Tulle", "", ours, Role.TULLE)]
    contenders += [Contender(peer, "", call) for peer, calls in peers.items() for call in calls]
    for contender in contenders:
        try:
            check(contender.call())
        except AssertionError as error:
            raise AssertionError(f"{name}: the result of {contender.name} is wrong") from error
    timed = list(zip(contenders, best_times(contenders, rounds), strict=True))
    best = {peer: min(seconds for one, seconds in timed if one.library == peer) for peer in peers}
    return Times(name, timed[0][1], best)


def speedup_table(title: str, found: Sequence[Times]) -> str:
    """A row for each input, and then their geometric mean and their worst."""
    peers = list(dict.fromkeys(peer for times in found for peer in times.peers))
    columns = [None, *peers]
    rows = [
        [times.name, duration(times.tulle), *(ratio(times.speedup(peer)) for peer in columns)]
        for times in found
    ]
    ratios = [[each for times in found if (each := times.speedup(peer))] for peer in columns]
    for label, fold in (("Geometric mean", geometric_mean), ("Worst", min)):
        rows.append([label, ABSENT, *(ratio(fold(column)) for column in ratios)])
    return table([title, "Tulle", "Over the best peer", *(f"Over {peer}" for peer in peers)], rows)
