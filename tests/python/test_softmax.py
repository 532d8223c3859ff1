"""Softmax against SciPy in float64. The C++ suite has the grid of algorithms, modes and types."""

import math

import numpy as np
import pytest
import scipy.special

import tulle
from operator_list.softmax import gradient, log_gradient
from support import evaluate, like, raises, random_array
from tulle import ops, topi

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, at NaN.

EPS = 2**-23


def both(target, axis=-1):
    return tulle.jit(lambda x: (ops.softmax(x, axis), ops.log_softmax(x, axis)), target=target)


@pytest.mark.parametrize(
    ("shape", "axis"), [((130, 70), -1), ((2, 21, 3, 40), 1), ((3, 4, 5), (2, 0))]
)
def test_results_and_gradients(target, rng, shape, axis):
    @tulle.jit(target=target)
    def function(x, dy):
        y, z = ops.softmax(x, axis), ops.log_softmax(x, axis)
        return y, z, ops.softmax_backward(y, dy, axis), ops.log_softmax_backward(z, dy, axis)

    x, dy = random_array(rng, shape), random_array(rng, shape)
    y, z, *gradients = function(x, dy)
    x, dy = x.astype(np.float64), dy.astype(np.float64)
    # Rounding x - max, which is below 8, changes its exponential by up to 2 EPS.
    np.testing.assert_allclose(y, scipy.special.softmax(x, axis), rtol=6 * EPS)
    np.testing.assert_allclose(z, scipy.special.log_softmax(x, axis), rtol=4 * EPS)
    for result, exact in zip(
        gradients, (gradient(y, dy, axis), log_gradient(z, dy, axis)), strict=True
    ):
        np.testing.assert_allclose(result, exact, rtol=0, atol=4 * EPS * abs(exact).max())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_extreme_logits(target, dtype):
    inf, nan, tiny, half = np.inf, np.nan, math.exp(-60), -math.log(2)
    rows = [
        ([-1e30, -1e30, -inf], [0.5, 0.5, 0], [half, half, -inf]),
        ([-inf, -9000, -9060], [0, 1, tiny], [-inf, -tiny, -60]),
        ([3e38, 0, 0], [1, 0, 0], [0, -3e38, -3e38]),
        ([-inf, -inf, -inf], [nan] * 3, [nan] * 3),
        ([0, inf, 1], [nan] * 3, [nan] * 3),
        ([0, 1, nan], [nan] * 3, [nan] * 3),
    ]
    x, *expected = np.array(rows, dtype).swapaxes(0, 1)
    for result, exact in zip(both(target)(x), expected, strict=True):
        np.testing.assert_allclose(result, exact, rtol=2 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_long_axis_has_an_exact_sum(target, dtype):
    """Equal terms round the same way, so a plain sum is off by hundreds of units."""
    x = np.full(1_000_003, -2.25, dtype)
    x[17] = 0
    total = 1 + (len(x) - 1) * math.exp(-2.25)
    y, z = both(target)(x)
    eps = np.finfo(dtype).eps
    np.testing.assert_allclose(y, np.exp(x.astype(np.float64)) / total, rtol=4 * eps)
    np.testing.assert_allclose(z, x.astype(np.float64) - math.log(total), rtol=2 * eps)


@pytest.mark.llvm
def test_a_long_axis_stores_no_exponentials():
    text = tulle.jit(ops.softmax).explain(np.zeros(1 << 22, "float32"))
    assert not [name for kernel in text.kernels for name in kernel.stores if "exp" in name]


@pytest.mark.llvm
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_finite_differences(rng, name):
    forward, backward = getattr(ops, name), getattr(ops, f"{name}_backward")
    x, dy, step = rng.standard_normal((3, 5, 9))
    change = ((forward(x + 1e-5 * step, 0) - forward(x - 1e-5 * step, 0)) * dy).sum() / 2e-5
    assert change == pytest.approx((backward(forward(x, 0), dy, 0) * step).sum(), rel=1e-7)


def test_out_alpha_and_beta(target, rng):
    x = random_array(rng, (5, 9))
    exact = scipy.special.softmax(x.astype(np.float64), -1)
    out = np.full((5, 18), np.nan, "float32")[:, ::2]
    with tulle.target.create(target):
        assert ops.softmax(x, algorithm="fast", out=out, alpha=3) is out
        np.testing.assert_allclose(out, 3 * exact, rtol=6 * EPS)
        expected = 0.5 * exact + 2 * x
        ops.softmax(x, out=x, alpha=0.5, beta=2)
    np.testing.assert_allclose(x, expected, rtol=0, atol=8 * EPS)


def test_topi(target, rng):
    x = random_array(rng, (6, 33))
    X = tulle.placeholder((tulle.var("n"), tulle.var("m")))
    outputs = [topi.nn.softmax(X), topi.nn.log_softmax(X)]
    y, z = evaluate(outputs, {X: x}, target, topi.generic.schedule_softmax, x.shape)
    np.testing.assert_allclose(y, scipy.special.softmax(x.astype(np.float64), 1), rtol=6 * EPS)
    np.testing.assert_allclose(z, scipy.special.log_softmax(x.astype(np.float64), 1), rtol=4 * EPS)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: ops.softmax(x, 2), ValueError, "softmax: axis is 2"),
        (lambda x: ops.log_softmax(x, (1, -1)), ValueError, "repeats an axis"),
        (lambda x: ops.softmax(x, algorithm="slow"), ValueError, "algorithm must be"),
        (lambda x: ops.softmax(x, beta=1), ValueError, "no out to scale"),
        (lambda x: ops.softmax(x, alpha="1"), TypeError, "alpha must be a real number"),
        (lambda x: ops.softmax(x, out=x[0], beta=1), ValueError, "out must have shape"),
        (lambda x: ops.softmax(x, out=x.astype("f8"), beta=1), TypeError, "out must be float32"),
        (lambda x: ops.softmax_backward(x, x[:1]), ValueError, "dy must have shape"),
        (lambda x: topi.nn.softmax(like(x), 2), ValueError, "softmax: axis 2 is out of range"),
        (lambda x: topi.nn.softmax(like(x > 0)), TypeError, "needs a floating type"),
    ],
)
def test_bad_input(call, kind, message):
    with raises(kind, message):
        call(np.ones((2, 3), "float32"))
