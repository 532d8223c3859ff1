"""Reducers of one's own, under the schedules that regroup or reorder their terms."""

import functools
from typing import NamedTuple

import numpy as np
import pytest
import scipy.special

import tulle
from support import bind_threads, evaluate, like, on_gpu, raises
from tulle import topi

select = tulle.if_then_else

# Row 1 has fewer terms than a schedule makes parts.
OFFSETS = np.int32([0, 11, 12, 25])
X = np.random.default_rng(0).uniform(-2, 2, 25)


class Case(NamedTuple):
    combine: object
    identity: object
    expected: object
    terms: object = lambda x, k: x


def constants(*values):
    return lambda *dtypes: tuple(map(tulle.const, values, dtypes))


def constant(value):
    return lambda dtype: tulle.const(value, dtype)


def log_add_exp(a, b):
    top = tulle.max(a, b)
    return top + tulle.log(tulle.exp(a - top) + tulle.exp(b - top))


def welford(a, b):
    count, step = a[0] + b[0], b[1] - a[1]
    return count, a[1] + step * b[0] / count, a[2] + b[2] + step * step * a[0] * b[0] / count


def one_by_one(function, start):
    return lambda x: functools.reduce(function, x, start)


PROPER = {
    "product": Case(lambda a, b: a * b, constant(1), np.prod),
    "floored maximum": Case(tulle.max, constant(0.5), lambda x: x.max(initial=0.5)),
    "sum of magnitudes": Case(lambda a, b: a + abs(b), constant(0), lambda x: abs(x).sum()),
    "log-sum-exp": Case(log_add_exp, constant(-np.inf), scipy.special.logsumexp),
    "argmax": Case(
        lambda a, b: (select(a[0] >= b[0], a[0], b[0]), select(a[0] >= b[0], a[1], b[1])),
        constants(-np.inf, -1),
        lambda x: np.flatnonzero(x.max() == X)[0],
        lambda x, k: (x, k),
    ),
    "welford": Case(
        welford,
        constants(0, 0, 0),
        lambda x: x.var() * len(x),
        lambda x, k: (tulle.const(1, x.dtype), x, tulle.const(0, x.dtype)),
    ),
}
# Associative, but not commutative.
HORNER = Case(
    lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]),
    constants(1, 0),
    lambda x: np.polyval(x, 0.5),
    lambda x, k: (tulle.const(0.5, x.dtype), x),
)
IMPROPER = {
    "squares": Case(lambda a, b: a + b * b, constant(0), lambda x: x @ x),
    "wrong identity": Case(lambda a, b: a + b, constant(1), lambda x: x.sum() + 1),
    "difference": Case(lambda a, b: a - b, constant(0), lambda x: -x.sum()),
    "count": Case(lambda a, b: a + 1, constant(0), len),
    "halving": Case(lambda a, b: (a + b) / 2, constant(0), one_by_one(lambda a, b: (a + b) / 2, 0)),
    "saturating": Case(
        lambda a, b: tulle.min(a + b, 1e6), constant(0), one_by_one(lambda a, b: min(a + b, 1e6), 0)
    ),
}


def define(case, ragged=True):
    x, offsets = like(X), like(OFFSETS)

    def row(i):
        k = tulle.reduce_axis((offsets[i], offsets[i + 1]) if ragged else (0, len(X)))
        return tulle.comm_reducer(case.combine, case.identity)(case.terms(x[k], k), k)

    result = tulle.compute((3,), row)
    return result[-1] if isinstance(result, tuple) else result, {x: X, offsets: OFFSETS}


def split(s, y):
    return s[y].split(y.op.reduce_axis[0], 4)


def lanes(s, y):
    lane = split(s, y)[1]
    s[y].partial_reduce(lane)
    s[y].vectorize(lane)


def threads(s, y):
    s[y].bind(split(s, y)[1], tulle.thread_axis("threadIdx.x"))
    s[y].bind(y.op.axis[0], tulle.thread_axis("blockIdx.x"))


SCHEDULES = {
    "rfactor": lambda s, y: s.rfactor(y, split(s, y)[1]),
    "partial_reduce": lanes,
    "segment": lambda s, y: s.segment(y, 2),
    "bind": threads,
}


def check(case, schedule, target, ragged=True):
    y, inputs = define(case, ragged)
    with tulle.target.create(target):
        s = topi.generic.schedule_reduce(y) if schedule is None else tulle.create_schedule(y.op)
    if schedule is not None:
        schedule(s, y)
    if on_gpu(target) and schedule not in (None, threads):
        for stage in s.stages:
            if isinstance(stage.op, tulle.tensor.ComputeOp):
                bind_threads(stage, stage.op.axis)
    rows = np.split(X, OFFSETS[1:-1]) if ragged else [X] * 3
    np.testing.assert_allclose(
        evaluate(y, inputs, target, s), [case.expected(row) for row in rows], 1e-12, 1e-12
    )


@pytest.mark.parametrize("name", PROPER)
def test_proper_reducers_merge_parts_that_may_be_empty(target, name):
    for primitive in ["bind"] if on_gpu(target) else ["rfactor", "partial_reduce", "segment"]:
        check(PROPER[name], SCHEDULES[primitive], target)


@pytest.mark.parametrize("name", IMPROPER)
@pytest.mark.parametrize("primitive", SCHEDULES)
def test_regrouping_is_refused_where_it_would_change_the_result(name, primitive):
    y, _ = define(IMPROPER[name])
    with raises(ValueError, f"{primitive}: this would regroup .* not associative"):
        SCHEDULES[primitive](tulle.create_schedule(y.op), y)


@pytest.mark.parametrize("primitive", ["rfactor", "partial_reduce", "bind", "reorder"])
def test_reordering_is_refused_where_it_would_change_the_result(primitive):
    y, _ = define(HORNER)
    swap = {"reorder": lambda s, y: s[y].reorder(*split(s, y)[::-1])}
    with raises(ValueError, f"{primitive}: this would reorder .* not commutative"):
        (SCHEDULES | swap)[primitive](tulle.create_schedule(y.op), y)


def test_a_primitive_needs_only_its_own_law(target):
    check(HORNER, SCHEDULES["segment"], target)
    check(HORNER, lambda s, y: s.rfactor(y, split(s, y)[0]), target, ragged=False)
    check(IMPROPER["squares"], lambda s, y: s[y].reorder(*split(s, y)[::-1]), target)


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["horner", "squares", "wrong identity", "halving", "welford"])
def test_the_default_schedule_suits_any_reducer(target, name):
    check({"horner": HORNER, **PROPER, **IMPROPER}[name], None, target, ragged=False)
