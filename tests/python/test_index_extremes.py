"""Index checks hold where arithmetic could wrap, and after a schedule has rewritten a reduction."""

import numpy as np
import pytest

import tulle
from support import Sparse, assert_close, evaluate, like, like_sparse, plain_schedule, raises
from tulle import topi

X = np.arange(8, dtype="float32")


def scaled_subscript(x, offsets, i):
    p, k = tulle.reduce_axis((offsets[i], offsets[i + 1])), tulle.reduce_axis((0, 4))
    return tulle.sum(x[p * 4 + k], [p, k])


def scaled_bounds(x, offsets, i):
    p = tulle.reduce_axis((offsets[i] * 4, offsets[i + 1] * 4))
    return tulle.sum(x[p], p)


def from_zero(x, offsets, i):
    p = tulle.reduce_axis((0, offsets[i + 1] - offsets[i]))
    return tulle.sum(x[offsets[i] + p], p)


def clamped(x, keys, i):
    return x[tulle.min(tulle.max(keys[i], 0) * 4, 7)]


def hashed(x, keys, i):
    return x[(keys[i] * 1000003 + 1) % 8]


def run(target, element, array):
    x, indices = like(X, "x"), like(array, "indices")
    y = tulle.compute((1,), lambda i: element(x, indices, i))
    return evaluate(y, {x: X, indices: array}, target, plain_schedule)


@pytest.mark.parametrize(
    ("element", "good", "expected", "bad"),
    [
        (scaled_subscript, np.int64([1, 2]), 22, [[0, 2**62 + 1], [2**62, 2**62 + 2]]),
        (scaled_bounds, np.int64([1, 2]), 22, [[0, 2**62 + 1], [2**62, 2**62 + 1]]),
        (clamped, np.int64([10**12]), 7, [[2**61 + 10**8]]),
        (from_zero, np.uint64([2, 5]), 9, [[5, 2], [1, 2**64 - 1]]),
        (from_zero, np.uint8([2, 5]), 9, [[5, 2]]),
    ],
)
def test_a_value_that_would_wrap_raises(target, element, good, expected, bad):
    assert run(target, element, good) == [expected]
    for values in bad:
        with raises(ValueError, "indices|subscript"):
            run(target, element, np.array(values, good.dtype))


def test_a_hash_may_wrap(target):
    key = 2**63 - 1
    assert run(target, hashed, np.int64([key])) == [(key * 1000003 + 1) % 8]


@pytest.mark.parametrize("bad", [[0, 6, 2, 8], [-3] * 4, [99] * 4])
def test_offsets_are_checked_after_rfactor(target, bad):
    x, indptr = like(X, "x"), tulle.placeholder((4,), "int32", "indptr")

    def row_sum(i):
        p = tulle.reduce_axis((indptr[i], indptr[i + 1]))
        return tulle.sum(x[p], p)

    y = tulle.compute((3,), row_sum)
    s = tulle.create_schedule(y.op)
    partial = s.rfactor(y, s[y].split(y.op.reduce_axis[0], 2)[1])
    s[partial].compute_at(s[y], y.op.axis[0])
    if target == "cuda":
        s[y].bind(y.op.axis[0], tulle.thread_axis("blockIdx.x"))
    assert_close(evaluate(y, {x: X, indptr: np.int32([0, 3, 3, 8])}, target, s), [3, 0, 25])
    with raises(ValueError, r"indptr\[\d\] is"):
        evaluate(y, {x: X, indptr: np.int32(bad)}, target, s)


def test_a_coordinate_is_checked_beyond_an_array_that_is_read_only_sometimes(target):
    arrays = [X, np.int32([0, 8]), np.int32([0, 1]), np.int32([0, 0, 0, 0, 0, 0, 8, 0])]
    x, indptr, short, long = tensors = [like(array) for array in arrays]

    def row_sum(i):
        p = tulle.reduce_axis((indptr[i], indptr[i + 1]))
        return tulle.sum(x[tulle.if_then_else(p >= 2, long[p], short[p])], p)

    with raises(ValueError, "subscript 8"):
        inputs = dict(zip(tensors, arrays, strict=True))
        evaluate(tulle.compute((1,), row_sum), inputs, target, plain_schedule)


def test_an_epilogue_may_read_where_the_product_says(rng, target):
    w, x = Sparse.random(rng, (20, 8), 0.5), X - 4
    slopes = np.linspace(0, 1, 20, dtype="float32")
    vector, matrix, alpha = like(x), like_sparse(w), tulle.placeholder((tulle.var("c"),))
    y = topi.sparse.spmm(*matrix, vector)
    z = tulle.compute(y.shape, lambda i: tulle.if_then_else(y[i] > 0, y[i], y[i] * alpha[i]))
    inputs = {vector: x, alpha: slopes, **dict(zip(matrix, w.arrays, strict=True))}
    exact = w.exact @ x
    result = evaluate(z, inputs, target, topi.generic.schedule_spmm)
    assert_close(result, np.where(exact > 0, exact, exact * slopes))


@pytest.mark.llvm
def test_the_largest_factor_still_covers_the_loop(target):
    x, factor = like(X), tulle.var("factor")
    y = tulle.compute(X.shape, lambda i: x[i] + 1)
    s = tulle.create_schedule(y.op)
    s[y].split(y.op.axis[0], factor)
    assert_close(evaluate(y, {x: X, factor: 2**63 - 1}, target, s), X + 1)


@pytest.mark.llvm
@pytest.mark.parametrize("inline", [False, True])
def test_a_temporary_is_never_left_unstored(inline):
    x = like(X)
    middle = tulle.compute(X.shape, lambda i: x[i] + 1, "middle")
    y = tulle.compute(X.shape, lambda i: middle[i] * 2)
    s = tulle.create_schedule(y.op)
    s[middle].set_store_predicate(middle.op.axis[0] < 4)
    if inline:
        s[middle].compute_inline()
    np.testing.assert_array_equal(evaluate(y, {x: X}, "llvm", s), (X + 1) * 2)
