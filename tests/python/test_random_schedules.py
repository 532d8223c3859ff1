"""Random schedules keep the result, and touch no memory outside the arguments.

TULLE_SCHEDULE_SEEDS sets how many each test tries.
"""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tulle
from guard_pages import guarded
from random_programs import DEFINITIONS, Program

SEEDS = int(os.environ.get("TULLE_SCHEDULE_SEEDS", "16"))


class RandomScheduler:
    """Tries random primitives. One that is illegal raises, and leaves the schedule as it was."""

    scopes = ("local",)

    def __init__(self, program, result):
        self.rng = program.rng
        self.program = program
        self.schedule = tulle.create_schedule(result.op)

    def run(self):
        self.attempt([self.cache_read, self.cache_write, self.rfactor, self.segment], 3)
        self.attempt([self.split] * 3 + [self.fuse, self.reorder, self.reorder, self.balance], 9)
        self.attempt([self.annotate] * 3 + [self.partial_reduce, self.prefetch], 7)
        self.attempt([self.compute_at] * 4 + [self.inline, self.cover], 6)
        return self.schedule

    def attempt(self, primitives, most):
        for _ in range(self.rng.integers(most + 1)):
            stage = self.pick(self.computes())
            with contextlib.suppress(tulle.error.ScheduleError):
                self.pick(primitives)(stage, self.pick(stage.leaf_iter_vars))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def computes(self):
        return [s for s in self.schedule.stages if isinstance(s.op, tulle.tensor.ComputeOp)]

    def cache_read(self, stage, _):
        source = self.pick(stage.op.input_tensors)
        order = self.rng.permutation(source.ndim).tolist()
        self.schedule.cache_read(source, self.pick(self.scopes), [stage.op], order=order)

    def cache_write(self, stage, _):
        order = self.rng.permutation(len(stage.op.axis)).tolist()
        self.schedule.cache_write(stage.op.output(0), self.pick(self.scopes), order=order)

    def rfactor(self, stage, _):
        if stage.op.reduce_axis:
            parts = stage.split(self.pick(stage.op.reduce_axis), self.pick([2, 5, 8]))
            self.schedule.rfactor(stage.op.output(0), self.pick(parts), self.pick([0, -1]))

    def segment(self, stage, _):
        self.schedule.segment(stage.op.output(0), self.pick([1, 4, 32]))

    def split(self, stage, loop):
        if self.rng.random() < 0.2:
            stage.split(loop, nparts=self.pick([1, 2, 3, 5]))
        else:
            tail = self.pick(["auto", "guard", "peel", "mask", "halve"])
            stage.split(loop, self.pick([1, 2, 3, 4, 5, 8, 16, 24, 64]), tail=tail)

    def fuse(self, stage, _):
        first = self.rng.integers(len(stage.leaf_iter_vars))
        stage.fuse(*stage.leaf_iter_vars[first : first + 2])

    def reorder(self, stage, _):
        loops = stage.leaf_iter_vars
        stage.reorder(*(loops[i] for i in self.rng.permutation(len(loops))[:3]))

    def balance(self, stage, loop):
        # A cost that fits the loop badly, or even falls, must still give every iteration once.
        costs = [loop * loop, loop % 3, 5 - loop]
        if self.program.indptr is not None:
            costs += [self.program.indptr[loop] + 2 * loop] * 3
        stage.balance(loop, self.pick(costs), self.pick([None, 1, 3]))

    def annotate(self, stage, loop):
        loop = self.pick([loop, stage.leaf_iter_vars[-1]])
        self.pick([stage.vectorize, stage.vectorize, stage.unroll, stage.parallel])(loop)

    def partial_reduce(self, stage, loop):
        stage.partial_reduce(loop)
        self.pick([stage.vectorize, stage.unroll, lambda _: None])(loop)

    def prefetch(self, stage, loop):
        stage.prefetch(self.pick(stage.op.input_tensors), loop, self.pick([1, 8]))

    def compute_at(self, consumer, loop):
        self.schedule[self.pick(consumer.op.input_tensors)].compute_at(consumer, loop)

    def cover(self, stage, loop):
        stage.cover(self.pick([loop, *stage.op.axis]))

    def inline(self, stage, _):
        stage.compute_inline()


class RandomGpuScheduler(RandomScheduler):
    """Also binds loops. Threads come from short inner loops, so that most blocks fit."""

    scopes = ("local", "shared", "shared", "warp", "global")

    def __init__(self, program, result):
        super().__init__(program, result)
        self.attached = set()
        self.threads = {axis: self.pick([2, 3, 4, 8]) for axis in "yz"}
        self.threads["x"] = self.pick([2, 4, 8, 8, 12])

    def run(self):
        self.attempt([self.cache_read] * 2 + [self.cache_write, self.rfactor, self.segment], 3)
        self.attempt([self.split] * 3 + [self.fuse, self.reorder, self.balance], 4)
        for stage in self.computes():
            self.bind_threads(stage)
        self.attempt([self.reorder] * 2 + [self.annotate, self.partial_reduce], 4)
        self.attempt([self.compute_at] * 5 + [self.inline, self.double_buffer, self.cover], 8)
        for stage in self.computes():
            if stage.op not in self.attached:
                self.bind_blocks(stage)
        return self.schedule

    def bind_threads(self, stage):
        for axis, count in self.threads.items():
            if self.rng.random() < (0.7 if axis == "x" else 0.3):
                with contextlib.suppress(tulle.error.ScheduleError):
                    _, inner = stage.split(self.pick(stage.leaf_iter_vars), count)
                    stage.bind(inner, tulle.thread_axis(f"threadIdx.{axis}"))

    def bind_blocks(self, stage):
        axes = list(self.rng.permutation(list("xyz"))[: self.pick([1, 1, 2])])
        for loop in stage.leaf_iter_vars:
            with contextlib.suppress(tulle.error.ScheduleError):
                if axes:
                    stage.bind(loop, tulle.thread_axis(f"blockIdx.{axes[-1]}"))
                    axes.pop()

    def annotate(self, stage, loop):
        self.pick([stage.vectorize, stage.unroll])(self.pick([loop, stage.leaf_iter_vars[-1]]))

    def compute_at(self, consumer, loop):
        producer = self.schedule[self.pick(consumer.op.input_tensors)]
        producer.compute_at(consumer, loop)
        self.attached.add(producer.op)

    def double_buffer(self, stage, _):
        stage.double_buffer()


def run_guarded(function, inputs, output, target):
    """Gives the output of each run. The emulator has guards of its own."""
    if target.startswith("cuda"):
        arrays = [tulle.nd.array(array, tulle.gpu()) for array in (*inputs, output)]
        function(*arrays)
        yield arrays[-1].asnumpy()
        return
    for side in ("start", "end"):
        arrays = [guarded(array, side) for array in (*inputs, output)]
        function(*arrays)
        yield arrays[-1]


def check(definition, target, seed):
    """Returns whether the schedule was one that the compiler accepts."""
    rng = np.random.default_rng([seed, DEFINITIONS.index(definition)])
    program = Program(rng)
    result, expected = definition(program)
    scheduler = RandomGpuScheduler if target.startswith("cuda") else RandomScheduler
    schedule = scheduler(program, result).run()
    try:
        lowered = tulle.lower(schedule, [*program.inputs, result], target=target)
    except tulle.error.ScheduleError:
        return False
    if len(lowered._handle.final_text()) > 100_000:  # It would compile for seconds.
        return False
    try:
        function = tulle.build(lowered, target=target)
    except tulle.error.ScheduleError as refusal:
        if "bytes of local memory" in str(refusal):  # Known only once storage is laid out.
            return False
        raise
    blank = np.full(expected.shape, 77, program.dtype)
    for output in run_guarded(function, program.inputs.values(), blank, target):
        np.testing.assert_array_equal(output, expected, f"seed {seed}:\n{lowered}")
    return True


@pytest.mark.every_vector_width
@pytest.mark.parametrize("definition", DEFINITIONS)
def test_random_schedules_keep_the_result(definition, target):
    first = sum(target.encode()) * SEEDS
    accepted = sum(check(definition, target, seed) for seed in range(first, first + SEEDS))
    assert accepted >= SEEDS // 8


@pytest.mark.parametrize(("side", "offset"), [("start", -1), ("end", 4)])
def test_a_guard_page_stops_an_overrun(side, offset):
    script = (
        "import ctypes, numpy, guard_pages;"
        f"array = guard_pages.guarded(numpy.zeros(4, 'int8'), {side!r});"
        f"ctypes.string_at(array.ctypes.data + {offset}, 1)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, check=False)
    assert done.returncode == -signal.SIGSEGV
