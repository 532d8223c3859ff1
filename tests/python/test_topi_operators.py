"""topi's element-wise operators, reductions and shape operators, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.special

import tulle
from guard_pages import guarded
from support import assert_close, call, evaluate, like, raises, random_array
from tulle import topi

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIAL = [0.0, -0.0, 1, -1, 0.1, -0.3, 0.5, 2.5, -2.5, 7, -9, 1e-20, np.inf, -np.inf, np.nan]


def run(define, arrays, target):
    """The results of `define`, one tensor or a list, under the default schedule."""
    inputs = {like(array, f"x{n}"): array for n, array in enumerate(arrays)}
    return evaluate(define(*inputs), inputs, target, topi.generic.schedule_injective)


def run_stacked(functions, arrays, target):
    """One result for each function, all in one kernel: a GPU's compiler is slow to start."""

    def define(*inputs):
        return topi.concatenate([topi.expand_dims(f(*inputs), 0) for f in functions])

    return run(define, arrays, target)


def gelu(x):
    return np.where(x == -np.inf, 0, x * scipy.special.ndtr(x))


def gelu_tanh(x):
    weight = scipy.special.expit(2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))
    return np.where(x == -np.inf, 0, x * weight)


def same_names(names):
    return {getattr(topi, name): getattr(np, name) for name in names.split()}


UNARY = {
    **same_names("abs ceil cos cosh exp expm1 floor log log1p negative round sign sin sinh sqrt"),
    **same_names("square tan tanh trunc isnan isinf isfinite logical_not"),
    topi.acos: np.arccos,
    topi.asin: np.arcsin,
    topi.atan: np.arctan,
    topi.erf: scipy.special.erf,
    topi.sigmoid: scipy.special.expit,
    topi.rsqrt: lambda x: 1 / np.sqrt(x),
    topi.nn.relu: lambda x: np.maximum(x, 0),
    topi.nn.gelu: gelu,
    lambda x: topi.nn.gelu(x, "tanh"): gelu_tanh,
    lambda x: topi.nn.leaky_relu(x, 0.25): lambda x: np.where(x > 0, x, x / 4),
    lambda x: topi.clip(x, -1, 2): lambda x: np.clip(x, -1, 2),
    lambda x: x**2 + x**3 - x**-1: lambda x: x**2 + x**3 - 1 / x,
}
ANY_TYPE = same_names(
    "add subtract multiply floor_divide maximum minimum equal not_equal less less_equal greater "
    "greater_equal logical_and logical_or logical_xor"
) | {
    topi.mod: np.fmod,
    topi.floor_mod: np.mod,
    lambda a, b: topi.where(a, b, 3): lambda a, b: np.where(a, b, 3),
}
FLOATING = ANY_TYPE | same_names("divide power") | {topi.atan2: np.arctan2}
INTEGRAL = (
    ANY_TYPE
    | same_names("bitwise_and bitwise_or bitwise_xor left_shift right_shift")
    | {
        topi.divide: lambda a, b: (a - np.fmod(a, b)) // b,
        lambda a, b: topi.sign(a) * abs(b) + ~(a**5): lambda a, b: np.sign(a) * abs(b) + ~(a**5),
    }
)


@pytest.mark.parametrize(
    ("dtype", "rtol"), [("float16", 2e-3), ("float32", 2e-5), ("float64", 1e-13)]
)
def test_unary_operators(target, dtype, rtol):
    x = np.array(SPECIAL, dtype)
    for (function, reference), actual in zip(
        UNARY.items(), run_stacked(UNARY, [x], target), strict=True
    ):
        expected = reference(x.astype("float64")).astype(dtype)
        np.testing.assert_allclose(actual, expected, rtol, err_msg=function.__name__)
        assert actual.dtype == dtype


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floating_binary_operators_broadcast_and_keep_signs(target, dtype):
    x = np.array(SPECIAL, dtype)
    results = run_stacked(FLOATING, [x[:, None].copy(), x], target)
    for (function, reference), actual in zip(FLOATING.items(), results, strict=True):
        expected = reference(x[:, None], x).astype(dtype)
        np.testing.assert_allclose(actual, expected, 4 * np.finfo(dtype).eps, err_msg=str(function))
        if function not in (topi.maximum, topi.minimum):
            assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all(), function


@pytest.mark.parametrize("dtype", ["int8", "uint32"])
def test_integer_binary_operators(target, dtype):
    x = np.array([0, 1, -1, 2, 3, -7, 40, 127, -128]).astype(dtype)
    results = run_stacked(INTEGRAL, [x[:, None].copy(), x], target)
    for (function, reference), actual in zip(INTEGRAL.items(), results, strict=True):
        np.testing.assert_array_equal(actual, reference(x[:, None], x), err_msg=str(function))


def test_integer_power_is_exact_and_wraps(target):
    bases = np.array([[0], [1], [-1], [2], [-3], [12345]], "int32")
    exponents = np.array([0, 1, 2, 19, 31, 256, 70001, 2**31 - 1], "int32")
    actual = run(topi.power, [bases, np.append(exponents, np.int32([-2, -3]))], target)
    np.testing.assert_array_equal(actual[:, :-2], bases**exponents)
    assert actual[:, -2:].tolist() == [[0, 0], [1, 1], [1, -1], [0, 0], [0, 0], [0, 0]]


def test_tensor_operators_cast_and_prelu(target, rng):
    x, slope = random_array(rng, (2, 3, 5)), random_array(rng, 3)

    def define(x, slope):
        return topi.cast(tulle.const(9.0) * (1 - topi.nn.prelu(x, slope)) / 2, "int16") % 3 > 0

    expected = (9 * (1 - np.where(x > 0, x, x * slope[:, None])) / 2).astype("int16") % 3 > 0
    np.testing.assert_array_equal(run(define, [x, slope], target), expected)


def test_scalars_give_an_expression():
    assert topi.add(2, 3).value == 5
    assert (topi.mod(-7, 2).value, topi.floor_mod(-7, 2).value) == (-1, 1)
    assert (topi.divide(-7, 2).value, topi.floor_divide(-7, 2).value) == (-3, -4)
    assert topi.power(3, 4).value == 81
    assert isinstance(topi.multiply(tulle.var("n"), 2), tulle.expr.Expr)
    assert topi.add(tulle.placeholder(()), 1).shape == ()


REDUCTIONS = same_names("sum prod min max mean all any argmin argmax") | {
    lambda *given: topi.variance(*given, ddof=1): lambda x, **how: np.var(x, ddof=1, **how)
}


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("axis", "keepdims", "dtype"),
    [(None, False, "float32"), (0, True, "float64"), (-1, False, "float16"), (1, True, "int64")],
)
def test_reductions(target, rng, axis, keepdims, dtype):
    # Few different values, so that there are ties.
    x = rng.choice([-1, 0, 1, 1, 1, 2], (3, 5, 37)).astype(dtype)
    results = run(lambda x: [f(x, axis, keepdims) for f in REDUCTIONS], [x], target)
    for reference, actual in zip(REDUCTIONS.values(), results, strict=True):
        exact = x if dtype == "int64" else x.astype("float64")
        assert_close(actual, reference(exact, axis=axis, keepdims=keepdims))
    assert [result.dtype for result in results[:4]] == [dtype] * 4
    assert [result.dtype for result in results[5:9]] == ["bool", "bool", "int32", "int32"]


def test_extremes_follow_numpy_at_nan_and_infinity(target):
    x = np.zeros((5, 300), "float32")
    x[0, [290, 17, 130]], x[0, 3] = np.nan, np.inf
    x[1], x[2] = -np.inf, np.inf
    x[3, [299, 64, 65]], x[3, [256, 31]] = 1, -1
    names = ["min", "max", "argmin", "argmax"]
    results = run(lambda x: [getattr(topi, name)(x, 1) for name in names], [x], target)
    for name, actual in zip(names, results, strict=True):
        np.testing.assert_array_equal(actual, getattr(np, name)(x, 1), err_msg=name)


@pytest.mark.parametrize(
    ("axis", "keepdims", "dtype"),
    [(2, False, "float32"), (None, False, "float16"), ((0, 2), True, "int8")],
)
def test_positions_in_long_rows_are_the_first(target, rng, axis, keepdims, dtype):
    x = rng.integers(-9, 10, (2, 56, 601)).astype(dtype)
    x[:, 0] = 5
    for row, places in enumerate([[600], [255, 256], [345, 512], [511, 599]], 1):
        x[1, row, places], x[0, row, places] = 99, -99
    if dtype != "int8":
        x[0, 5], x[0, 6] = -np.inf, np.inf
        x[1, 7, [3, 400, 580]] = np.inf, np.nan, np.nan
    found = run(lambda x: [f(x, axis, keepdims) for f in (topi.argmin, topi.argmax)], [x], target)
    lines = {2: x, None: x.ravel(), (0, 2): x.transpose(1, 0, 2).reshape(1, 56, 1, -1)}[axis]
    np.testing.assert_array_equal(found, [lines.argmin(-1), lines.argmax(-1)])


@pytest.mark.llvm
def test_positions_follow_the_lengths_of_each_call(rng):
    argmax = tulle.jit(lambda x: x.argmax(1))
    for shape in [(100, 700), (3, 2), (70, 255), (2, 257), (2, 40_000)]:
        x = rng.integers(0, 50, shape).astype("float32")
        np.testing.assert_array_equal(argmax(x), x.argmax(1))


@pytest.mark.llvm
@pytest.mark.parametrize("side", ["start", "end"])
@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_the_arm_of_a_select_reads_only_inside_its_array(rng, dtype, side):
    n = tulle.var("n")
    X, M = tulle.placeholder((n,), dtype), tulle.placeholder((n + 6,), "bool")
    Y = tulle.compute((n + 6,), lambda i: tulle.if_then_else(M[i], X[i - 3], 0))
    s = tulle.create_schedule(Y.op)
    s[Y].vectorize(Y.op.axis[0])
    function = tulle.build(s, [X, M, Y], "llvm")
    for length in (1, 8, 26, 61, 100):
        x, taken = rng.integers(1, 9, length).astype(dtype), np.pad(rng.random(length) < 0.7, 3)
        y = np.empty(length + 6, dtype)
        function(guarded(x, side), taken, y)
        np.testing.assert_array_equal(y, np.pad(x, 3) * taken)


def test_several_axes_none_and_empty_ones(target, rng):
    x, empty = random_array(rng, (3, 4, 5)), np.zeros((2, 0), "float32")

    def define(x, empty):
        over_nothing = [
            f(empty, 1) for f in (topi.sum, topi.prod, topi.max, topi.mean, topi.argmax)
        ]
        return [topi.argmax(x, (2, 0), dtype="int64"), topi.sum(x, ()), *over_nothing]

    positions, same, *rest = run(define, [x, empty], target)
    np.testing.assert_array_equal(positions, x.transpose(1, 0, 2).reshape(4, -1).argmax(1))
    np.testing.assert_array_equal(same, x)
    np.testing.assert_array_equal([result[0] for result in rest], [0, 1, -np.inf, np.nan, -1])


def test_long_sums_and_variances_round_once(target, rng):
    x = (1000 + rng.random(50_000)).astype("float32")
    results = run(lambda x: [topi.sum(x), topi.variance(x), topi.matmul(x, x)], [x], target)
    exact = x.astype("float64")
    np.testing.assert_allclose(results, [exact.sum(), exact.var(), exact @ exact], rtol=1e-7)


INDICES = np.array([[2, -1], [0, -3]], "int32")
MOVES = [
    (lambda x, i: topi.transpose(x, (1, -1, 0)), lambda x: x.transpose(1, 2, 0)),
    (lambda x, i: topi.reshape(x, (-1, 2, 2, 1, 6)), lambda x: x.reshape(-1, 2, 2, 1, 6)),
    (lambda x, i: topi.reshape(topi.transpose(x), (8, -1)), lambda x: x.T.reshape(8, -1)),
    (
        lambda x, i: topi.reshape(topi.reshape(x, (-1, 1, 1, 1)) * x, (x.shape[0], -1)),
        lambda x: (x.reshape(-1, 1, 1, 1) * x).reshape(len(x), -1),
    ),
    (lambda x, i: topi.squeeze(topi.expand_dims(x, -2, 2), 2), lambda x: x[:, :, None]),
    (lambda x, i: topi.concatenate([x, -x, x], 0), lambda x: np.concatenate([x, -x, x])),
    (
        lambda x, i: topi.strided_slice(x, [1, None, -2], [None, None, -99], [1, 3, -2]),
        lambda x: x[1:, ::3, -2:-99:-2],
    ),
    (lambda x, i: topi.take(x, i, 1), lambda x: x.take(INDICES, 1)),
    (lambda x, i: topi.take(x, i), lambda x: x.take(INDICES)),
    (
        lambda x, i: topi.broadcast_to(topi.expand_dims(i, 1), (3, 2, 5, 2)),
        lambda x: np.broadcast_to(INDICES[:, None], (3, 2, 5, 2)),
    ),
]


def test_shape_operators_with_a_variable_length(target, rng):
    x = random_array(rng, (5, 4, 6))
    inputs = [tulle.placeholder((tulle.var("n"), 4, 6)), like(INDICES)]
    outputs = [define(*inputs) for define, _ in MOVES]
    expected = [reference(x) for _, reference in MOVES]
    with tulle.target.create(target):
        function = tulle.build(topi.generic.schedule_injective(outputs), [*inputs, *outputs])
    described = [(array.shape, array.dtype.name) for array in expected]
    for actual, array in zip(
        call(function, target, [x, INDICES], described), expected, strict=True
    ):
        np.testing.assert_array_equal(actual, array)
    with raises(ValueError, "take reads .* at subscript 4"):
        call(function, target, [x, INDICES + 2], described)


@pytest.mark.parametrize(
    ("mistake", "kind", "match"),
    [
        (lambda x: x + topi.transpose(x), ValueError, r"add: the shapes \[2, 3\] and \[3, 2\] do"),
        (lambda x: x * tulle.placeholder((tulle.var("n"),)), ValueError, "3 is not n"),
        (lambda x: topi.add(x, "1"), TypeError, "add: rhs must be"),
        (lambda x: x << 1, TypeError, "left_shift: .* needs integers"),
        (lambda x: topi.power(2, tulle.var("n")), TypeError, "exponent must be a constant"),
        (lambda x: topi.sum(x, 2), ValueError, "sum: axis 2 is out of range for rank 2"),
        (lambda x: topi.max(x, (1, -1)), ValueError, "axis 1 is listed twice"),
        (lambda x: topi.argmax(x, dtype="int8"), TypeError, "int32 or int64"),
        (lambda x: topi.argmin(tulle.placeholder((2**32,))), ValueError, "use dtype int64"),
        (lambda x: topi.reshape(x, (4, -1)), ValueError, "do not fill"),
        (lambda x: topi.reshape(x, (-1, -1)), ValueError, "only one length"),
        (lambda x: topi.transpose(x, [0]), ValueError, "must list all 2 axes"),
        (lambda x: topi.squeeze(x, 0), ValueError, "must have length 1"),
        (lambda x: topi.broadcast_to(x, (1, 3)), ValueError, "does not broadcast to"),
        (lambda x: topi.concatenate([x, topi.transpose(x)]), ValueError, "differ only along"),
        (lambda x: topi.strided_slice(x, [0], [1], [0]), ValueError, "stride of axis 0 is 0"),
        (lambda x: topi.take(x, x), TypeError, "indices must be integers"),
        (lambda x: topi.matmul(x, x), ValueError, "matmul: the shapes"),
        (lambda x: topi.nn.dense(x, x, topi.sum(x, 0)), ValueError, "length of bias is 3"),
        (lambda x: topi.nn.prelu(x, topi.sum(x, 1)), ValueError, "length of slope is 2"),
        (lambda x: topi.nn.gelu(x, "fast"), ValueError, "approximate must be"),
    ],
)
def test_mistakes(mistake, kind, match):
    with raises(kind, match):
        mistake(tulle.placeholder((2, 3)))
