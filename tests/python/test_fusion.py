"""The default schedules of dense stages: what they fuse, and that every shape of nest is right."""

import re

import numpy as np
import pytest

import tulle
from support import call, evaluate
from tulle import _core, topi
from tulle.expr import Expr


def size(name, typical):
    return Expr(_core.size_var(name, typical))


def softmax(m, x, axis):
    e = m.exp(x - m.max(x, axis=axis, keepdims=True))
    return e / m.sum(e, axis=axis, keepdims=True)


def normalised(m, x):
    centred = x - m.mean(x, axis=1, keepdims=True)
    return centred / m.sqrt(m.mean(centred * centred, axis=1, keepdims=True) + 1)


def chain(m, x, v, w):
    return m.matmul(m.transpose(x), w * m.matmul(x, v))


# Each is written once for topi and NumPy. `x` is [n, m], `v` is [m] and `w` is [n].
EXPRESSIONS = {
    "cells": lambda m, x, v, w: m.exp(x * v) + m.expand_dims(w, 1),
    "transpose": lambda m, x, v, w: m.transpose(x) * w,
    "sum": lambda m, x, v, w: m.sum(x * x + v),
    "row sums": lambda m, x, v, w: m.sum(m.exp(x), axis=1),
    "column maxima": lambda m, x, v, w: m.max(x * v, axis=0),
    "row shares": lambda m, x, v, w: x / m.sum(x, axis=1, keepdims=True),
    "sums of shares": lambda m, x, v, w: m.sum(x / m.sum(x, axis=1, keepdims=True), axis=0),
    "sum of squared sums": lambda m, x, v, w: m.sum(m.square(m.sum(x, axis=1))),
    "row softmax": lambda m, x, v, w: softmax(m, x, 1),
    "column softmax": lambda m, x, v, w: softmax(m, x, 0),
    "normalised": lambda m, x, v, w: normalised(m, x),
    "chain": chain,
}
# Typical sizes choose the nest, so each pair stands for another one.
TYPICAL = [(4096, 512), (262144, 7), (3, 262144), (8, 8)]


def define(name, rows, columns):
    x = tulle.placeholder((rows, columns), name="x")
    operands = [x, tulle.placeholder((columns,), name="v"), tulle.placeholder((rows,), name="w")]
    return operands, EXPRESSIONS[name](topi, *operands)


@pytest.mark.sampled
@pytest.mark.parametrize("typical", TYPICAL)
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_a_nest_is_right_at_sizes_that_it_was_not_chosen_for(target, name, typical, rng):
    columns = typical[1] if typical[1] < 8 else size("m", typical[1])
    with tulle.target.create(target):
        operands, y = define(name, size("n", typical[0]), columns)
        function = tulle.build(topi.generic.schedule_injective(y), [*operands, y])
    for n, m in [(1, 1), (67, 133), (1100, 19), (3, 9001)]:
        m = columns if isinstance(columns, int) else m
        arrays = [rng.random(shape, "float32") + 0.5 for shape in [(n, m), m, n]]
        expected = np.asarray(EXPRESSIONS[name](np, *(a.astype("float64") for a in arrays)))
        (actual,) = call(function, target, arrays, [(expected.shape, "float32")])
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6 * (name == "normalised"))


@pytest.mark.parametrize("name", [name for name in EXPRESSIONS if name != "column softmax"])
def test_one_pass_and_no_large_temporary(name):
    rows, columns = 100_000, 300
    with tulle.target.create("llvm"):
        operands, y = define(name, rows, columns)
        text = str(tulle.lower(topi.generic.schedule_injective(y), [*operands, y]))
    assert text.count("parallel for") == 1
    assert "vectorized for" in text
    for shape in re.findall(r"allocate \S+ \w+\[([\d, ]+)\]", text):
        assert np.prod([int(length) for length in shape.split(",")]) < rows


@pytest.mark.llvm
def test_a_long_chain_that_reads_each_step_twice_is_cut(target, rng):
    x = tulle.placeholder((50,), "float64", name="x")
    y, expected = x, (values := rng.random(50))
    for _ in range(200):
        y, expected = y * y * 0.25 + 0.5, expected * expected * 0.25 + 0.5
    actual = evaluate(y, {x: values}, target, topi.generic.schedule_injective)
    np.testing.assert_allclose(actual, expected, rtol=1e-12)
