"""The GPU's default schedules of dense definitions: results, and the shape of their kernels."""

import re

import numpy as np
import pytest

import tulle
from support import Sparse, assert_close, call, like, like_sparse, random_array
from tulle import topi

GPU = "cuda -arch=sm_90"


def add(x, axis=None, keepdims=False):
    return topi.sum(x, axis, keepdims)


def softmax(x, axis=-1):
    e = topi.exp(topi.subtract(x, topi.max(x, axis, True)))
    return topi.divide(e, add(e, axis, True))


def np_softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def gram(x):
    """Xᵀ(X·1), in which the rows are reduced over."""
    return add(topi.multiply(x, add(x, 1, True)), 0)


def np_gram(x):
    return x.T @ x.sum(1)


def pairwise(x):
    """A member that is itself a vector of sums for each row."""
    k = tulle.reduce_axis((0, x.shape[1]))
    shape = (x.shape[0], x.shape[1])
    ranks = tulle.compute(shape, lambda i, j: tulle.sum(tulle.max(x[i, k], x[i, j]), k))
    return topi.divide(ranks, add(ranks, 1, True))


def np_pairwise(x):
    ranks = np.maximum(x[:, :, None], x[:, None, :]).sum(2)
    return ranks / ranks.sum(1, keepdims=True)


DEFINITIONS = {
    "cells": (lambda x: topi.add(topi.multiply(x, x), 1), lambda x: x * x + 1),
    "transpose": (lambda x: topi.negative(topi.transpose(x)), lambda x: -x.T),
    "total": (add, np.sum),
    "row_sums": (lambda x: add(x, -1), lambda x: x.sum(-1)),
    "column_sums": (lambda x: add(x, 0), lambda x: x.sum(0)),
    "outer_sums": (lambda x: add(x, (0, 2), True), lambda x: x.sum((0, 2), keepdims=True)),
    "argmax": (lambda x: topi.argmax(topi.floor(x)), lambda x: np.floor(x).argmax()),
    "row_argmax": (lambda x: topi.argmax(topi.floor(x), 1), lambda x: np.floor(x).argmax(1)),
    "softmax": (softmax, np_softmax),
    "column_softmax": (lambda x: softmax(x, 0), lambda x: np_softmax(x, 0)),
    "gram": (gram, np_gram),
    "sum_of_maxima": (lambda x: add(topi.max(x, 1)), lambda x: x.max(1).sum()),
    "spread": (
        lambda x: add(topi.subtract(topi.max(x, 1, True), x)),
        lambda x: (x.max(1, keepdims=True) - x).sum(),
    ),
    "pairwise": (pairwise, np_pairwise),
}

# The definition, the shape, and the kernels' blocks. A last, small one may only convert the result.
CASES = [
    ("cells", (20_003,), [(256, 1)]),
    ("cells", (130, 130), [(256, 1)]),
    ("transpose", (70, 3, 45), [(32, 8)]),
    ("total", (70_001,), [(256, 1), (4, 1), (1, 1)]),
    ("total", (9_000, 3), [(256, 1), (1, 1), (1, 1)]),
    ("row_sums", (37, 200), [(32, 8)]),
    ("row_sums", (5, 9, 20), [(4, 45)]),
    ("column_sums", (3_000, 3), [(3, 64), (3, 1)]),
    ("column_sums", (2_100, 40), [(32, 8), (40, 4), (40, 1)]),
    ("outer_sums", (30, 5, 7), [(32, 5)]),
    ("argmax", (300, 300), [(32, 8), (16, 1), (1, 1)]),
    ("row_argmax", (3, 2_500), [(256, 1)]),
    ("softmax", (131, 3), [(131, 1)]),
    ("softmax", (131, 70), [(16, 16)]),
    ("softmax", (128, 1_030), [(256, 1)]),
    ("column_softmax", (40, 150), [(32, 8)]),
    ("gram", (300, 150), [(32, 8), (64, 4), (150, 1)]),
    ("sum_of_maxima", (300, 40), [(8, 16), (4, 1), (1, 1)]),
    ("spread", (300, 40), [(8, 16), (4, 1), (1, 1)]),
    ("pairwise", (130, 24), [(4, 64)]),
]


def schedule(name, shape, target):
    X = tulle.placeholder(shape, name="X")
    with tulle.target.create(target):
        Y = DEFINITIONS[name][0](X)
        return topi.generic.schedule_injective(Y), [X, Y]


def check(function, name, x, target):
    expected = np.asarray(DEFINITIONS[name][1](x.astype(np.float64)))
    dtype = "int32" if "argmax" in name else "float32"
    assert_close(call(function, target, [x], [(expected.shape, dtype)])[0], expected)


def operand(rng, shape):
    return rng.uniform(0, 3, shape).astype("float32")


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "shape"), [case[:2] for case in CASES])
def test_results_match_numpy(target, rng, name, shape):
    check(tulle.build(*schedule(name, shape, target), target), name, operand(rng, shape), target)


@pytest.mark.parametrize(("name", "shape", "blocks"), CASES)
def test_kernels_have_the_expected_blocks(name, shape, blocks):
    text = str(tulle.lower(*schedule(name, shape, GPU), target=GPU))
    assert [tuple(map(int, b)) for b in re.findall(r"threads\((\d+), (\d+)", text)] == blocks


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", ["cells", "transpose", "argmax", "column_sums", "softmax", "gram", "pairwise"]
)
def test_one_function_serves_every_size(target, rng, name):
    function = tulle.build(*schedule(name, (tulle.var("m"), tulle.var("n")), target), target)
    for shape in [(1, 1), (3, 301), (270, 5), (0, 4)][: 3 if name == "argmax" else 4]:
        check(function, name, operand(rng, shape), target)


@pytest.mark.gpu
def test_ragged_rows_share_a_kernel_with_their_readers(target, rng):
    matrix = Sparse.with_row_lengths(rng, [0, 700, 1, *rng.integers(0, 40, 140)], 50)
    data, indices, indptr = like_sparse(matrix)
    x = random_array(rng, (143, 50))
    X = like(x)

    def dot(i):
        p = tulle.reduce_axis((indptr[i], indptr[i + 1]))
        return tulle.sum(data[p] * X[i, indices[p]], p)

    dots = tulle.compute((143,), dot)
    Y = tulle.compute(X.shape, lambda i, j: X[i, j] - dots[i])
    with tulle.target.create(target):
        s = topi.generic.schedule_injective(Y)
        function = tulle.build(s, [data, indices, indptr, X, Y])
    (result,) = call(function, target, [*matrix.arrays, x], [(x.shape, "float32")])
    assert_close(result, x - (matrix.exact.toarray() * x).sum(1, keepdims=True))


@pytest.mark.nvrtc
def test_cells_move_128_bits_at_a_time():
    source = tulle.build(*schedule("cells", (4096, 1000), GPU), GPU).get_source("ptx")
    assert re.search(r"ld\.global[.\w]*\.v4\.", source)
    assert re.search(r"st\.global\.(v4\.[bfu]32|v2\.[bfu]64)", source)


def test_a_deep_pipeline_that_outgrows_shared_memory_does_not_repeat_its_layers():
    X = Y = tulle.placeholder((130, 500), "float64")
    with tulle.target.create(GPU):
        for _ in range(30):
            cells = topi.tanh(Y)
            Y = topi.divide(cells, topi.max(cells, 1, True))
        text = str(tulle.lower(topi.generic.schedule_injective(Y), [X, Y]))
    assert 30 <= text.count("tanh(") < 120


@pytest.mark.gpu
def test_members_that_read_each_other_may_be_summed_over_a_variable_number_of_rows(target, rng):
    X = tulle.placeholder((tulle.var("m"), 40))
    with tulle.target.create(target):
        Y = add(topi.multiply(softmax(X), X), 0)
        function = tulle.build(topi.generic.schedule_injective(Y), [X, Y])
    for rows in (0, 3, 333):
        x = operand(rng, (rows, 40))
        expected = (np_softmax(x.astype(np.float64)) * x).sum(0)
        assert_close(call(function, target, [x], [((40,), "float32")])[0], expected)


@pytest.mark.gpu
def test_a_tiny_pipeline_whose_rows_are_all_reduced_over_still_uses_threads(target, rng):
    with tulle.target.create(target):
        rows = tulle.expr.Expr(tulle._core.size_var("rows", 1))
        X = tulle.placeholder((rows, 2))
        Y = topi.max(topi.divide(X, add(X, 1, True)), 0)
        s = topi.generic.schedule_injective(Y)
        assert re.findall(r"threads\(\d+", str(tulle.lower(s, [X, Y]))) == ["threads(2"]
        function = tulle.build(s, [X, Y])
    x = operand(rng, (9, 2))
    (result,) = call(function, target, [x], [((2,), "float32")])
    assert_close(result, (x / x.sum(1, keepdims=True)).max(0))
