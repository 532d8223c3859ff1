"""Checks and times contenders that each bring a pool of threads, on a machine that may be noisy."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tulle._cli.bench.problem import Contender, Role

ROUNDS = 7
TURN_SECONDS = 0.02

_SLEEP_TIMEOUT_SECONDS = 0.5
# A peer this far behind the best one after so many rounds cannot catch up, and takes no more turns.
_HOPELESS_RATIO = 5.0
_ROUNDS_FOR_ALL = 2


class WrongResultError(ArithmeticError):
    """Tulle's own result is wrong, which makes its time meaningless."""


def _is_running(task: Path) -> bool:
    try:
        status = (task / "stat").read_bytes()
    except OSError:  # The thread has ended.
        return False
    return status.rpartition(b")")[2].split()[0] == b"R"


def wait_for_idle_threads() -> None:
    """Returns once the other threads of this process sleep: a spinning pool takes whole cores."""
    own = str(threading.get_native_id())
    others = [task for task in Path("/proc/self/task").glob("*") if task.name != own]
    deadline = time.perf_counter() + _SLEEP_TIMEOUT_SECONDS
    while any(map(_is_running, others)) and time.perf_counter() < deadline:
        time.sleep(0.001)


def best_of_turn(
    call: Callable[[], object],
    clock: Callable[[], float] = time.perf_counter,
    seconds: float = TURN_SECONDS,
    before: Callable[[], object] | None = None,
) -> float:
    """The shortest of a run of calls. The first, which wakes the threads, is never the only one.

    `before` runs ahead of each call, and is not timed.
    """
    wait_for_idle_threads()
    deadline = clock() + seconds
    best, calls, end = math.inf, 0, 0.0
    while calls < 2 or end < deadline:
        if before:
            before()
        start = clock()
        call()
        end = clock()
        best = min(best, end - start)
        calls += 1
    return best


def best_times(
    contenders: Sequence[Contender],
    rounds: int = ROUNDS,
    turn: Callable[[Callable[[], object]], float] | None = None,
    hopeless_ratio: float = _HOPELESS_RATIO,
) -> list[float]:
    """Each contender's best time in seconds. They take turns, so that noise falls on all alike."""
    best = [math.inf] * len(contenders)
    peers = [i for i, contender in enumerate(contenders) if contender.role is Role.PEER]
    for finished in range(rounds):
        cutoff = math.inf
        if finished >= _ROUNDS_FOR_ALL and peers:
            cutoff = hopeless_ratio * min(best[i] for i in peers)
        for i, contender in enumerate(contenders):
            if contender.role is Role.TULLE or best[i] <= cutoff:
                best[i] = min(best[i], (turn or best_of_turn)(contender.call))
    return best


class Pace(NamedTuple):
    """How long to measure."""

    rounds: int
    turn_seconds: float = TURN_SECONDS

    def times(
        self, contenders: Sequence[Contender], before: Callable[[], object] | None = None
    ) -> list[float]:
        turn = partial(best_of_turn, seconds=self.turn_seconds, before=before)
        return best_times(contenders, self.rounds, turn)

    def seconds(self, *calls: Callable[[], object], repeats: int = 1) -> list[float]:
        """For figures: the best of each call's mean times over so many repeats."""

        def repeat(call: Callable[[], object]) -> None:
            for _ in itertools.repeat(None, repeats):
                call()

        runs = [partial(repeat, call) if repeats > 1 else call for call in calls]
        times = self.times([Contender("", "", run, Role.TULLE) for run in runs])
        return [seconds / repeats for seconds in times]


def time_correct(
    title: str,
    contenders: Sequence[Contender],
    fault_of: Callable[[Contender], str | None],
    pace: Pace,
    before: Callable[[], object] | None = None,
) -> tuple[list[tuple[Contender, float]], list[str]]:
    """The best seconds of each contender whose result has no fault, and the names of the others.

    Raises WrongResultError if one of those is Tulle.
    """
    correct, left_out = [], []
    for contender in contenders:
        if before:
            before()
        if (fault := fault_of(contender)) is None:
            correct.append(contender)
        elif contender.role is Role.TULLE:
            raise WrongResultError(f"{title}: the result of {contender.name} {fault}")
        else:
            left_out.append(contender.name)
    return list(zip(correct, pace.times(correct, before), strict=True)), left_out
