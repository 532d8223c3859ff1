"""Products of dense tensors, against NumPy in float64."""

import numpy as np
import pytest

import tulle
from support import assert_close, call, evaluate, like, random_array
from tulle import _core, topi


def run(define, arrays, target):
    inputs = {like(array, f"x{n}"): array for n, array in enumerate(arrays)}
    return evaluate(define(*inputs), inputs, target, topi.generic.schedule_dense)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((7,), (7,)),
        ((2, 5, 7), (7,)),
        ((7,), (2, 7, 5)),
        ((2, 1, 9, 17), (3, 17, 21)),
        ((3, 0), (0, 4)),
        ((3, 5300), (5300, 5)),
    ],
    ids=str,
)
def test_matmul_follows_numpy(target, rng, left, right):
    a, b = random_array(rng, left), random_array(rng, right)
    assert_close(run(topi.matmul, [a, b], target), a.astype(float) @ b)


@pytest.mark.sampled
@pytest.mark.every_vector_width
@pytest.mark.parametrize(
    ("transp_a", "transp_b", "dtype"),
    [(True, False, "float64"), (False, True, "int32"), (True, True, "float16")],
)
def test_transposed_operands(target, rng, transp_a, transp_b, dtype):
    a, b = random_array(rng, (70, 19), dtype), random_array(rng, (19, 75), dtype)
    stored = [a.T.copy() if transp_a else a, b.T.copy() if transp_b else b]
    actual = run(lambda x, y: topi.matmul(x, y, transp_a, transp_b), stored, target)
    assert actual.dtype == dtype
    assert_close(actual, a.astype(float) @ b)


@pytest.mark.sanitizer
@pytest.mark.parametrize("typical", [(200, 200, 200), (2, 3, 9000)])
def test_a_layer_of_any_size_whatever_the_typical_one(target, rng, typical):
    m, n, k = (tulle.expr.Expr(_core.size_var(*size)) for size in zip("mnk", typical, strict=True))
    inputs = [tulle.placeholder(shape) for shape in [(m, k), (n, k), (n,)]]
    result = topi.nn.relu(topi.nn.dense(*inputs))
    with tulle.target.create(target):
        function = tulle.build(topi.generic.schedule_dense(result), [*inputs, result])
    for m, n, k in [(1, 1, 1), (401, 18, 9), (13, 67, 35), (2, 3, 2100), (4, 5, 0), (0, 5, 3)]:
        x, w, b = (random_array(rng, shape) for shape in [(m, k), (n, k), (n,)])
        (actual,) = call(function, target, [x, w, b], [((m, n), "float32")])
        assert_close(actual, np.maximum(x.astype(float) @ w.T + b, 0))


def test_bias_and_activation_join_the_product(target, rng):
    x, w, b = (random_array(rng, shape) for shape in [(9, 5), (6, 5), (6,)])
    before = tulle.stats()["kernels_launched"]
    actual = run(lambda *inputs: topi.tanh(topi.nn.dense(*inputs)), [x, w, b], target)
    assert tulle.stats()["kernels_launched"] == before + 1
    assert_close(actual, np.tanh(x.astype(float) @ w.T + b))


def test_out_dtype_widens_the_operands(target, rng):
    x, w = random_array(rng, (3, 40), "int8"), random_array(rng, (5, 40), "int8")
    actual = run(lambda x, w: topi.nn.dense(x, w, out_dtype="int32"), [x, w], target)
    assert actual.dtype == "int32"
    np.testing.assert_array_equal(actual, x.astype(int) @ w.T)


@pytest.mark.llvm
def test_a_long_depth_stays_accurate(target, rng):
    x = (1 + rng.random((400_000, 2))).astype("float32")
    actual = run(lambda x: topi.matmul(x, x, transp_a=True), [x], target)
    np.testing.assert_allclose(actual, x.T.astype(float) @ x, rtol=3e-7)
