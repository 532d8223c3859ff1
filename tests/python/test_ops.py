"""tulle.ops against NumPy. Many operators share one jit function, which saves compilations."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import scipy.special

import tulle
from support import raises, random_array
from tulle import ops

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, at NaN and overflow.

words = str.split

UNARY = words(
    "negative positive abs sign square floor ceil trunc round sqrt exp expm1 log log1p sin cos tan "
    "arcsin arccos arctan sinh cosh tanh isnan isinf isfinite logical_not"
)
BINARY = words(
    "add subtract multiply divide floor_divide mod fmod maximum minimum arctan2 equal not_equal "
    "less less_equal greater greater_equal logical_and logical_or logical_xor"
)
BITWISE = words("bitwise_and bitwise_or bitwise_xor left_shift right_shift")
REDUCTIONS = words("sum prod mean var std min max argmin argmax all any")
SPECIAL = [0, -0.0, 1, -1, 0.5, -2.5, 3, 40, np.inf, -np.inf, np.nan]


def assert_same(actual, expected, what=""):
    expected = np.asarray(expected)
    if isinstance(actual, tulle.SparseMatrix):
        actual = actual.toarray()
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    if "float" not in actual.dtype.name:
        np.testing.assert_array_equal(actual, expected, err_msg=str(what))
        return
    tolerance = float(ml_dtypes.finfo(actual.dtype).eps) * (4 if actual.itemsize == 2 else 32)
    wide = [x.astype(np.float64) for x in (actual, expected)]
    np.testing.assert_allclose(*wide, rtol=tolerance, atol=tolerance, err_msg=str(what))


def check(function, *operands, target="llvm"):
    """`function(library, *operands)` gives a dict of results, with tulle.ops or with NumPy."""
    dense = [x.toarray() if isinstance(x, tulle.SparseMatrix) else x for x in operands]
    actual = tulle.jit(lambda *x: function(ops, *x), target=target)(*operands)
    expected = function(np, *dense)
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        assert_same(actual[name], value, name)
    return actual


def result_type(function, *operands):
    """Traces, and compiles nothing."""
    found = []
    tulle.jit(lambda *x: found.append(function(*x).dtype))(*operands)
    return found[0]


def random_matrix(rng, shape, density, dtype="float32", target="llvm"):
    values = random_array(rng, shape, dtype) * (rng.random(shape) < density)
    return tulle.sparse(values, target=target)


@pytest.mark.llvm
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int16"])
def test_elementwise_operators(dtype):
    x = np.array(SPECIAL[: 8 if dtype == "int16" else None]).astype(dtype)
    check(lambda lib, x: {name: getattr(lib, name)(x) for name in UNARY}, x)
    names = BINARY + BITWISE * (dtype == "int16")
    check(lambda lib, a, b: {name: getattr(lib, name)(a, b) for name in names}, x[:, None], x)


@pytest.mark.llvm
def test_booleans():
    x = np.array([False, True])
    names = ["add", "multiply", "maximum", "floor_divide", "divide", "less", *BITWISE]
    check(lambda lib, a, b: {name: getattr(lib, name)(a, b) for name in names}, x[:, None], x)
    check(lambda lib, x: {"not": ~x, "abs": abs(x), "sum": x.sum(), "@": x @ x}, x)
    with raises(TypeError, "subtract: takes no booleans"):
        ops.subtract(x, x)


def test_activations(target):
    x = np.linspace(-4, 4, 24, dtype="float32").reshape(2, 3, 4)
    slopes = np.float32([0.1, 0.2, 0.3])

    @tulle.jit(target=target)
    def activations(x):
        return ops.stack(
            [
                *(ops.relu(x), ops.sigmoid(x), ops.erf(x), ops.gelu(x), ops.gelu(x, "tanh")),
                *(ops.leaky_relu(x, 0.2), ops.prelu(x, slopes), ops.clip(x, -1, 2)),
                *(ops.rsqrt(abs(x)), ops.reciprocal(x), ops.where(x > 1, x, 0)),
            ]
        )

    inner = np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)
    expected = [
        *(np.maximum(x, 0), scipy.special.expit(x), scipy.special.erf(x)),
        *(x * scipy.special.ndtr(x), x * (1 + np.tanh(inner)) / 2),
        *(np.where(x > 0, x, 0.2 * x), np.where(x > 0, x, slopes[:, None] * x), x.clip(-1, 2)),
        *(abs(x) ** -0.5, 1 / x, np.where(x > 1, x, 0)),
    ]
    assert_same(activations(x), np.float32(expected))


def test_result_types_are_numpys():
    names = ["bool", "int8", "uint8", "int32", "uint64", "int64", "float16", "float32", "float64"]
    samples = [np.ones(2, name) for name in names]
    for a, b in itertools.product(samples, [*samples, True, 2, 0.5, np.float32(2), np.int8(2)]):
        for name in ("add", "divide", "floor_divide", "power", "arctan2", "less"):
            expected = getattr(np, name)(a, b).dtype
            assert result_type(getattr(ops, name), a, b) == expected, (name, a.dtype, repr(b))
    for x, name in itertools.product(samples, ["exp", "square", "cumsum", *REDUCTIONS]):
        assert result_type(getattr(ops, name), x) == getattr(np, name)(x).dtype, (name, x.dtype)


@pytest.mark.llvm
def test_bfloat16(rng):
    x = random_array(rng, (3, 40), "bfloat16")
    assert_same(ops.multiply(x, 0.5), (x.astype("float32") / 2).astype("bfloat16"))
    assert_same(ops.sum(x, 1), x.astype("float64").sum(1).astype("bfloat16"))
    assert result_type(ops.add, x, x.astype("float16")) == "float32"


@pytest.mark.llvm
def test_numbers_at_the_ends_of_a_type():
    small, large = np.uint8([0, 200]), np.uint64([1 << 63, (1 << 63) - 1])
    check(lambda lib, x: {"<": x < 300, ">": x > -1, "/": x / 1000, "+": x + 100}, small)
    check(
        lambda lib, a, b: {"==": a == b, ">": a > b}, large[:, None], np.int64([-1, (1 << 63) - 1])
    )
    check(lambda lib, x: {"*": x * 1e300, "+": x + (1 << 100)}, np.float32([1, 0]))
    with raises(ValueError, "add: an operand is 300, beyond the range of uint8"):
        ops.add(small, 300)
    assert_same(ops.add(1, 2.5), 3.5)


@pytest.mark.llvm
def test_powers():
    exponents = [0, 1, 2, 3, 0.5, -1, -2, 2.5]
    check(lambda lib, x: {e: x**e for e in exponents} | {"2**": 2**x}, np.float32([0, 1.5, -2, 4]))
    check(lambda lib, x: {"2": x**2, "2.0": x**2.0, "7": x**7, "x": x**x}, np.int32([0, 3, 9]))
    with raises(ValueError, "integers take no negative exponent"):
        ops.power(np.int32([2]), -1)


@pytest.mark.llvm
@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (-1, True), (0, False)])
def test_reductions(rng, axis, keepdims):
    x = random_array(rng, (5, 37))
    x[1, 2], x[2] = np.nan, 0
    check(lambda lib, x: {n: getattr(lib, n)(x, axis, keepdims=keepdims) for n in REDUCTIONS}, x)


@pytest.mark.llvm
def test_scans_and_several_axes(rng):
    x = random_array(rng, (3, 4, 5), "int8")
    check(
        lambda lib, x: {
            "sum": lib.sum(x, (0, -1)),
            "none": lib.sum(x, ()),
            "var": lib.var(x, axis=(1, 2), ddof=1),
            "cumsum": lib.cumsum(x),
            "cumprod": lib.cumprod(x, -1),
        },
        x,
    )
    assert_same(ops.cummax(x, 1), np.maximum.accumulate(x, 1))
    assert_same(ops.cummin(x > 0, 0), np.minimum.accumulate(x > 0, 0))
    assert_same(ops.cumsumprod([1.0, 2, 3], [9.0, 2, 10]), [1.0, 4, 43])


def test_empty_and_axisless_arrays(target):
    empty, single = np.zeros((0, 3), "float32"), np.array(2, "float32")
    check(
        lambda lib, x, s: {"x": x * s, "sum": x.sum(0) + s, "mean": x.mean(), "max": x.max(1)},
        empty,
        single,
        target=target,
    )
    for name in ("min", "argmax"):
        with raises(ValueError, f"{name}: there is no element along axis 0"):
            getattr(ops, name)(empty, 0)


@pytest.mark.llvm
def test_moving_elements(rng):
    x, rows = random_array(rng, (40, 39, 2)), np.array([3, -1, 3])
    check(
        lambda lib, x: {
            "reshape": x.reshape(40, -1) + 1,
            "ravel": x.ravel(),
            "transpose": x.transpose(2, 0, 1),
            "swapaxes": lib.swapaxes(x, 0, -1),
            "difference": x[1:] - x[:-1],
            "subscripts": x[-1, None, ::-3, ...],
            "last": x[..., 1],
            "take": x[:, rows],
            "squeeze": lib.squeeze(lib.expand_dims(x, (0, -1))),
            "broadcast_to": lib.broadcast_to(x[0, 0], (3, 2)),
            "concatenate": lib.concatenate([x, lib.ones_like(x, dtype="float64")], 1),
        },
        x,
    )


@pytest.mark.llvm
@pytest.mark.parametrize("view", ["x.T", "x[::2, ::-1]", "np.broadcast_to(x[0], (3, 5))"])
def test_strided_operands(rng, view):
    x = eval(view, {"x": random_array(rng, (6, 5)), "np": np})
    assert_same(ops.negative(x), -x)
    assert_same(ops.negative(tulle.nd.from_dlpack(x.astype("float32", order="K"))).numpy(), -x)


@pytest.mark.llvm
def test_dense_products(rng):
    a, b, out = (random_array(rng, shape) for shape in [(2, 5, 7), (7, 3), (2, 5, 3)])
    assert_same(ops.dense(a, b.T, b[0]), a @ b + b[0])
    expected = 2 * (a @ b) - out
    assert ops.matmul(a, b, out=out, alpha=2, beta=-1) is out
    assert_same(out, expected)
    out[:] = np.nan
    assert_same(ops.matmul(a, b, out=out), a @ b)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: ops.sum(x, 2), ValueError, "sum: axis is 2, but there are 2 axes"),
        (lambda x: ops.sum(x, (0, -2)), ValueError, "repeats an axis"),
        (lambda x: ops.sum(x, 0.5), TypeError, "sum: axis must be an integer"),
        (lambda x: ops.exp("x"), TypeError, "exp: x must be an array"),
        (lambda x: ops.tanh(x * 1j), TypeError, "tanh needs real numbers"),
        (lambda x: ops.bitwise_and(x, x), TypeError, "bitwise_and"),
        (lambda x: ops.reshape(x, (4, -1)), ValueError, "reshape"),
        (lambda x: ops.matmul(x, x), ValueError, "matmul"),
        (lambda x: ops.matmul(x, x.T, out=x), ValueError, r"out must have shape \(2, 2\)"),
        (lambda x: ops.prelu(x, x[0, :2]), ValueError, r"weight must have shape \(3,\)"),
        (lambda x: ops.concatenate([]), ValueError, "arrays is empty"),
        (lambda x: ops.broadcast_to(x[0, 0], (1 << 30, 1 << 30)), MemoryError, "no memory"),
    ],
)
def test_mistakes(call, kind, message):
    with raises(kind, message):
        call(np.ones((2, 3), "float32"))


def test_an_index_out_of_range_raises(target):
    A = tulle.sparse(np.eye(3, dtype="float32"), target=target)
    with raises(ValueError, "3"):
        tulle.jit(lambda x, i: (A @ x)[i])(np.ones(3, "float32"), np.array([0, 3]))


@pytest.mark.llvm
def test_functions_that_keep_zero_stay_sparse(rng):
    A = random_matrix(rng, (6, 7), 0.3)
    stay = check(
        lambda lib, A: {
            "sin": lib.sin(A),
            "chain": -(abs(A) ** 2) / 3 + A * 2,
            "clip": lib.clip(A, -0.5, 0.5),
            "rows": A * np.arange(6, dtype="float32")[:, None],
            "columns": lib.sin(A).T / np.arange(1, 7, dtype="float32"),
            "all": A * np.arange(42, dtype="float32").reshape(6, 7),
        },
        A,
    )
    for result in stay.values():
        assert isinstance(result, tulle.SparseMatrix)
        assert result.nnz == A.nnz
    other = random_matrix(rng, (6, 7), 0.3)
    fill = check(
        lambda lib, A, B: {"cos": lib.cos(A), "+": A + 1, "/": 1 / A, "**": A**0, "B": A - B + 1},
        A,
        other,
    )
    assert all(isinstance(result, np.ndarray) for result in fill.values())
    twice = A + ops.relu(A)
    assert isinstance(twice, tulle.SparseMatrix)
    assert_same(twice, A.toarray() + A.toarray().clip(0))
    assert_same(A > 0, A.toarray() > 0)


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("axis", "density", "dtype"),
    [(0, 0.4, "float32"), (1, 0.4, "int32"), (None, 0.4, "float32"), (None, 0, "float32")],
)
def test_sparse_reductions(rng, axis, density, dtype):
    A = random_matrix(rng, (6, 7), density, dtype)
    check(lambda lib, A: {n: getattr(A, n)(axis) for n in [*REDUCTIONS, "cumsum"]}, A)


@pytest.mark.llvm
def test_sums_of_a_huge_matrix_cost_its_entries():
    n = 300_000  # Dense, it would take 360 GB.
    A = tulle.sparse((np.float32([-1, -2, -4]), ([0, 0, n - 1], [0, n - 1, 5])), shape=(n, n))
    sums = A.sum(1)
    assert (sums[0], sums[-1], np.count_nonzero(sums)) == (-3, -4, 2)
    assert (A.sum(), A.max(), A.min()) == (-7, 0, -4)
    assert ops.sin(A).nnz == 3


def test_clip_ignores_bounds_that_the_type_cannot_pass():
    x = np.uint8([0, 7, 200])
    for low, high in [(-5, 300), (-5, 100), (3, 300)]:
        np.testing.assert_array_equal(ops.clip(x, low, high), np.clip(x, low, high), strict=True)


def test_divmod_of_a_traced_value():
    x = np.int32([-7, 2, 9])
    actual = tulle.jit(lambda x: (divmod(x, 4), divmod(20, x)))(x)
    np.testing.assert_array_equal(actual, (divmod(x, 4), divmod(20, x)))
