"""Stage.accumulate, on sums that cancel so heavily that a plain one keeps few digits."""

import numpy as np
import pytest

import tulle
from exact import assert_within_one_ulp, exact_product
from support import Sparse, evaluate, like, like_sparse, on_gpu, plain_schedule, raises

MODES = {
    "widened": ("float32", "float64", "widened"),
    "float32 pairs": ("float32", "float32", "compensated"),
    "float64 pairs": ("float64", "float64", "compensated"),
}


def cancelling(rng, dtype):
    """Rows whose last entry takes away all but about a thousandth of their sum."""
    a = Sparse.with_row_lengths(rng, [0, 2, 7, 0, 33, 150], 40)
    a.data, x = rng.standard_normal(len(a.data)).astype(dtype), rng.normal(size=40).astype(dtype)
    filled = np.diff(a.indptr) > 0
    last = a.indptr[1:][filled] - 1
    a.data[last] -= ((a.exact @ x)[filled] * 0.999 / x[a.indices[last]]).astype(dtype)
    return a, x


def define(a, x):
    (data, indices, indptr), X = like_sparse(a), like(x, "x")

    def dot(row):
        p = tulle.reduce_axis((indptr[row], indptr[row + 1]), "p")
        return tulle.sum(data[p] * X[indices[p]], p)

    y = tulle.compute((a.shape[0],), dot, name="y")
    return y, dict(zip([data, indices, indptr, X], [*a.arrays, x], strict=True))


def lanes(s, y):
    lane = s[y].split(y.op.reduce_axis[0], 4)[1]
    s[y].partial_reduce(lane)
    s[y].vectorize(lane)


def threads(count):
    def schedule(s, y):
        s[y].bind(s[y].split(y.op.reduce_axis[0], count)[1], tulle.thread_axis("threadIdx.y"))

    return schedule


NESTS = {
    "serial": lambda s, y: None,
    "lanes": lanes,
    "rfactor": lambda s, y: s.rfactor(y, s[y].split(y.op.reduce_axis[0], 3)[1]),
    "segment": lambda s, y: s.segment(y, 16),
    "cache_write": lambda s, y: s.cache_write(y, "global"),
}


def run(s, y, inputs, target):
    if on_gpu(target):
        for stage in s.stages:
            if isinstance(stage.op, tulle.tensor.ComputeOp):
                stage.bind(stage.op.axis[0], tulle.thread_axis("blockIdx.x"))
    return evaluate(y, inputs, target, s)


def check(rng, target, nest, mode):
    dtype, *accumulation = MODES[mode]
    a, x = cancelling(rng, dtype)
    y, inputs = define(a, x)
    s = tulle.create_schedule(y.op)
    s[y].accumulate(*accumulation)
    nest(s, y)
    assert_within_one_ulp(run(s, y, inputs, target), exact_product(a.exact, x))


@pytest.mark.sampled
@pytest.mark.every_vector_width
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("nest", NESTS)
def test_every_nest_rounds_once(rng, target, nest, mode):
    check(rng, target, NESTS[nest], mode)


@pytest.mark.gpu
def test_threads_merge_their_errors_through_shared_memory(rng, target):
    check(rng, target, threads(24), "float64 pairs")


@pytest.mark.llvm
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_plain_sum_misses_that_bound(rng, dtype):
    a, x = cancelling(rng, dtype)
    with pytest.raises(AssertionError):
        assert_within_one_ulp(evaluate(*define(a, x), "llvm"), exact_product(a.exact, x))


def test_infinities_and_overflow_are_those_of_the_plain_sum(target):
    rows = [[np.inf, 1, 0], [np.inf, -np.inf, 0], [np.nan, 1, 0], [1e308, 1e308, 0], [0, 1, -1e300]]
    y, inputs = define(Sparse.of(rows, "float64"), np.array([1, 1, 1e300]))
    s = tulle.create_schedule(y.op)
    s[y].accumulate("float64", "compensated")
    np.testing.assert_equal(run(s, y, inputs, target), [np.inf, np.nan, np.nan, np.inf, -np.inf])


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("reader_accumulates", "is_argument", "expected"),
    [(True, False, 2.0**-70), (False, False, 0), (True, True, 0)],
)
def test_only_a_reader_that_accumulates_gets_the_unrounded_sum(
    reader_accumulates, is_argument, expected
):
    y, inputs = define(Sparse.of([[1, 2.0**-70]], "float64"), np.ones(2))
    z = tulle.compute((1,), lambda row: y[row] - 1, name="z")
    s = tulle.create_schedule(z.op)
    for tensor in [y, z] if reader_accumulates else [y]:
        s[tensor].accumulate("float64", "compensated")
    assert evaluate([z, y] if is_argument else [z], inputs, "llvm", s)[0] == expected


@pytest.mark.llvm
def test_an_inlined_product_is_not_fused_into_the_compensation(rng):
    x = rng.standard_normal((50, 30))
    X, k = like(x), tulle.reduce_axis((0, 50), "k")
    squares = tulle.compute(X.shape, lambda i, j: X[i, j] * X[i, j])
    total = tulle.compute((30,), lambda j: tulle.sum(squares[k, j], k))
    s = plain_schedule(total)
    s[squares].compute_inline()
    s[total].accumulate("float64", "compensated")
    s[total].reorder(k, total.op.axis[0])
    exact = exact_product(Sparse.of(np.ones((1, 50))).exact, x * x)[0]
    np.testing.assert_equal(evaluate(total, {X: x}, "llvm", s), exact)


@pytest.mark.parametrize(
    ("dtype", "reducer", "arguments", "message"),
    [
        ("int32", tulle.sum, (), "must have one floating output"),
        ("float32", tulle.max, (), "no other reduction than a sum"),
        ("float64", tulle.sum, ("float32",), "dtype must be float64, but is float32"),
        ("float32", tulle.sum, ("int64",), "dtype must be float32 or float64, but is int64"),
        ("float32", tulle.sum, ("float64", "kahan"), "unknown method 'kahan'"),
    ],
)
def test_refusals(dtype, reducer, arguments, message):
    X, k = tulle.placeholder((4,), dtype), tulle.reduce_axis((0, 4))
    total = tulle.compute((), lambda: reducer(X[k], k))
    with pytest.raises(tulle.error.ScheduleError, match=message):
        tulle.create_schedule(total.op)[total].accumulate(*arguments)


def test_the_method_is_text():
    y = tulle.compute((1,), lambda _: 1.0)
    with raises(TypeError, "accumulate: method"):
        tulle.create_schedule(y.op)[y].accumulate("float64", 2)
