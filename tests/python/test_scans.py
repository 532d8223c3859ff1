"""topi's running totals, against NumPy and plain loops."""

import numpy as np
import pytest

import tulle
from support import assert_close, call, like, raises, random_array
from tulle import topi

pytestmark = pytest.mark.usefixtures("inside_target")

UFUNCS = {"cumsum": np.add, "cumprod": np.multiply, "cummin": np.minimum, "cummax": np.maximum}
# More than two chunks on a CPU, and chunks of chunks of chunks on a GPU.
LONG = 140_003


def build(name, shape, dtype, axis):
    """A function of arrays, for the enclosing target. A length of None is a variable."""
    lengths = [tulle.var(f"n{d}") if n is None else n for d, n in enumerate(shape)]
    operands = [tulle.placeholder(lengths, dtype, x) for x in "ab"[: 1 + (name == "cumsumprod")]]
    result = getattr(topi, name)(*operands, axis)
    function = tulle.build(topi.generic.schedule_scan(result), [*operands, result])
    target = str(tulle.target.current_target())
    return lambda *arrays: call(function, target, arrays, [(arrays[0].shape, dtype)])[0]


def accumulate(name, x, axis):
    wide = x if x.dtype.kind in "iub" else x.astype(np.float64)
    with np.errstate(all="ignore"):
        return UFUNCS[name].accumulate(wide, axis, wide.dtype)


def recurrence(a, b):
    y = a.astype(np.float64)
    for i in range(1, len(y)):
        y[i] += b[i] * y[i - 1]
    return y


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "axis"),
    [
        ("cumsum", (3, 70, 21), "float32", 1),
        ("cumsum", (150, 1100), "int8", 0),
        ("cumsum", (40, 2), "float16", 0),
        ("cumsum", (2, 1100), "float16", 1),
        ("cummax", (LONG,), "bfloat16", 0),
        ("cumprod", (5, 45), "int64", -1),
        ("cumprod", (20, 3, 5), "float32", 0),
        ("cummin", (4, 1), "bfloat16", 1),
        ("cummin", (9, 17), "uint8", 0),
        ("cummax", (6, 20), "bool", 0),
    ],
)
def test_scans_match_numpy(target, rng, name, shape, dtype, axis):
    x = random_array(rng, shape, dtype)
    if name == "cumprod" and dtype == "int64":
        x |= 1
    assert_close(build(name, shape, dtype, axis)(x), accumulate(name, x, axis))


@pytest.mark.parametrize("axis", [0, 1])
def test_one_function_serves_every_size_and_keeps_nan(target, rng, axis):
    running_max = build("cummax", (None, None), "float32", axis)
    for shape in [(0, 3), (3, 0), (1, 1), (33, 19), (70_000, 2), (2, 70_000), (70, 1030)]:
        x = random_array(rng, shape) + np.arange(shape[0], dtype="float32")[:, None] / 100
        x[shape[0] // 2 :: 40, shape[1] // 3 :: 50] = np.nan
        np.testing.assert_array_equal(running_max(x), np.maximum.accumulate(x, axis))


def test_a_long_float32_sum_is_rounded_once(target, rng):
    x = rng.random(LONG, np.float32)
    result = build("cumsum", x.shape, "float32", 0)(x)
    np.testing.assert_allclose(result, accumulate("cumsum", x, 0), rtol=2.0**-24 * 1.001)


@pytest.mark.parametrize(
    ("name", "fill", "first", "later"),
    [("cumsum", 0.0, -1e308, 1e308), ("cumprod", 1.0, 1e-300, 1e200), ("cumprod", 1.0, 0.0, 1e200)],
)
def test_a_chunk_that_overflows_does_not_spoil_finite_totals(target, name, fill, first, later):
    x = np.full(LONG, fill)
    x[0], x[70_000:70_002] = first, later
    expected = accumulate(name, x, 0)
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(build(name, x.shape, "float64", 0)(x), expected)


def test_cumsumprod_follows_its_recurrence(target, rng):
    run = build("cumsumprod", (LONG,), "float64", 0)
    a, b = rng.standard_normal(LONG), rng.uniform(-1, 1, LONG)
    b[0] = np.nan
    assert_close(run(a, b), recurrence(a, b))
    # y stays 1, though the product of a chunk's factors overflows or swamps it.
    for factor in (4.0, 1e12):
        a, b = np.full(LONG, 1 - factor), np.full(LONG, factor)
        a[0] = 1
        np.testing.assert_array_equal(run(a, b), np.ones(LONG))


def test_cumsumprod_repairs_lines_that_lie_side_by_side(target, rng):
    a, b = rng.standard_normal((2, 200, 700))
    a[:, 5], b[:, 5], a[0, 5] = 1 - 1e12, 1e12, 1
    assert_close(build("cumsumprod", a.shape, "float64", 0)(a, b), recurrence(a, b))


def test_scans_join_other_stages(target, rng):
    x = random_array(rng, (7, 9))
    X = like(x)
    doubled = tulle.compute(X.shape, lambda i, j: X[i, j] * 2)
    totals = topi.cumsumprod(doubled, doubled)
    Y = tulle.compute(X.shape, lambda i, j: totals[i, j] + 1)
    function = tulle.build(topi.generic.schedule_scan(Y), [X, Y])
    (result,) = call(function, target, [x], [(x.shape, "float32")])
    assert_close(result, recurrence(2 * x, 2 * x) + 1)


def test_bad_operands_are_refused():
    X = tulle.placeholder((3, 4))
    with raises(ValueError, "cumsum: axis is -3, but the operand has rank 2"):
        topi.cumsum(X, -3)
    with raises(TypeError, "cummin: x"):
        topi.cummin(1.0, 0)
    with raises(TypeError, "cumprod: cannot add or multiply bool"):
        topi.cumprod(tulle.placeholder((3,), "bool"), 0)
    with raises(ValueError, "axis 1 of a has length 4, but that of b has length 5"):
        topi.cumsumprod(X, tulle.placeholder((3, 5)))
