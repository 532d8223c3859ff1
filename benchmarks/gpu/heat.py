"""One job from start to end: compile on the host, then check and time on the GPU."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

import tulle
from benchmarks.gpu import jobs
from benchmarks.gpu.driver import Driver
from benchmarks.gpu.jobs import Job
from benchmarks.gpu.library import UnavailableError
from benchmarks.gpu.operands import Operands
from benchmarks.gpu.peers import CUSPARSE, Entrant, NvidiaProducts
from benchmarks.gpu.timing import Times, take_turns
from benchmarks.race import Call
from tulle._cli.bench.kernels import compile_product
from tulle._cli.bench.problem import TOLERANCE, Problem


@dataclass(frozen=True)
class Variant:
    """One way to build Tulle's kernel."""

    target: str
    choices: dict[str, int] = field(default_factory=dict)
    # Whether it is `ops.matmul` on a SparseMatrix, which plans for itself.
    is_prepared: bool = False

    @property
    def waits(self) -> bool:
        """Whether each call waits for the GPU to check the indices."""
        return not self.is_prepared and "-unchecked" not in self.target


@dataclass(frozen=True)
class Heat:
    job: Job
    variants: Mapping[str, Variant]
    rounds: int
    with_dense: bool = False


@dataclass
class Result:
    """The tables are by contender."""

    group: str
    matrix: str
    statistics: dict[str, float] = field(default_factory=dict)
    times: dict[str, Times] = field(default_factory=dict)
    compile_seconds: dict[str, float] = field(default_factory=dict)
    # A peer that is missing or wrong, or a schedule that was refused.
    skipped: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    def fastest(self, clock: str, prefix: str = CUSPARSE) -> str | None:
        """Of the contenders whose name starts with `prefix`, by a field of Times."""
        names = [name for name in self.times if name.startswith(prefix)]
        return min(names, key=lambda name: getattr(self.times[name], clock), default=None)

    def speedup(self, name: str | None, clock: str, over: str = CUSPARSE) -> float | None:
        """Of one contender, over the fastest whose name starts with `over`."""
        other = self.fastest(clock, over)
        if name not in self.times or other is None:
            return None
        return getattr(self.times[other], clock) / getattr(self.times[name], clock)


def _compile(problem: Problem, variant: Variant) -> tuple[tulle.module.Module, float]:
    started = time.perf_counter()
    inputs = [problem.operand, *problem.matrix.arrays]
    function = compile_product(problem.case.operator, inputs, variant.target, variant.choices)
    return function, time.perf_counter() - started


class Prepared:
    """A heat whose compilation and reference result are under way in `threads`."""

    def __init__(self, heat: Heat, threads: Executor) -> None:
        self._heat = heat
        self._threads = threads
        self._problem = problem = Problem(heat.job.load(), heat.job.case)
        self._result = Result(heat.job.group, heat.job.matrix, jobs.statistics(problem.matrix))
        # The first check computes the reference.
        reference = threads.submit(problem.error_in, problem.output, slice(0))
        self._builds = {
            name: threads.submit(_compile, problem, variant)
            for name, variant in heat.variants.items()
            if not variant.is_prepared
        }
        self.pending: list[Future] = [reference, *self._builds.values()]

    def run(self, driver: Driver) -> Result:
        operands = Operands(self._problem, driver, self._threads)
        with ExitStack() as owner:
            peers = NvidiaProducts(operands, owner)
            # Tulle's kernels come last, so that a fault in one is not laid on a peer.
            entrants = [*peers.sparse(), *(peers.dense() if self._heat.with_dense else ())]
            entrants += [
                (name, partial(self._bind, name, operands)) for name in self._heat.variants
            ]
            calls = {}
            for entrant in entrants:
                if call := self._admit(entrant, operands.error_of, driver):
                    calls[entrant[0]] = call
                elif not driver.is_usable():
                    return self._result
            waiting = [name for name, variant in self._heat.variants.items() if variant.waits]
            sparse = [name for name in calls if name.startswith(CUSPARSE)]
            if not sparse:
                self._result.failed[CUSPARSE] = "no algorithm ran and gave the right result"
            self._result.times = take_turns(driver, calls, self._heat.rounds, sparse, waiting)
        return self._result

    def _bind(self, name: str, operands: Operands) -> Call:
        if (variant := self._heat.variants[name]).is_prepared:
            started = time.perf_counter()
            call = operands.bind_prepared(variant.target)
            call()
            self._result.compile_seconds[name] = time.perf_counter() - started
            return call
        function, self._result.compile_seconds[name] = self._builds[name].result()
        return operands.bind(function)

    def _admit(
        self, entrant: Entrant, error_of: Callable[[Call], float], driver: Driver
    ) -> Call | None:
        """The entrant's call if its result is right. Otherwise the reason is noted."""
        name, make_call = entrant
        variant = self._heat.variants.get(name)
        is_excused = variant is None
        try:
            call = make_call()
            # The second call is the first that finds what an earlier one left behind.
            call()
            if (error := error_of(call)) <= TOLERANCE:
                return call
            reason = f"wrong result, with a relative error of {error:.1e}"
        except tulle.error.ScheduleError as refusal:
            reason, is_excused = str(refusal), bool(variant and variant.choices)
        except (tulle.Error, UnavailableError) as problem:
            reason = str(problem)
        is_skipped = is_excused and driver.is_usable()
        (self._result.skipped if is_skipped else self._result.failed)[name] = reason
        return None
