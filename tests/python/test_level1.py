"""The vector routines of tulle.linalg. tests/cpp/linalg measures their errors."""

import math

import numpy as np
import pytest

import tulle
from support import raises
from tulle import linalg

REFERENCES = {
    "scale": (lambda x, y: (3, x), lambda x, y: 3 * x),
    "axpy": (lambda x, y: (3, x, y), lambda x, y: 3 * x + y),
    "axpby": (lambda x, y: (3, x, -0.5, y), lambda x, y: 3 * x - y / 2),
    "add": (lambda x, y: (x, y), np.add),
    "subtract": (lambda x, y: (x, y), np.subtract),
    "multiply": (lambda x, y: (x, y), np.multiply),
    "divide": (lambda x, y: (x, y), np.divide),
    "dot": (lambda x, y: (x, y), np.dot),
    "sum": (lambda x, y: (x,), lambda x, y: x.sum()),
    "nrm1": (lambda x, y: (x,), lambda x, y: abs(x).sum()),
    "nrm2": (lambda x, y: (x,), lambda x, y: np.sqrt(x @ x)),
}


def whole_numbers(rng, length, dtype="float64"):
    """Small and not zero, so that sums are exact in any order."""
    return (rng.integers(1, 5, (2, length)) * rng.choice([-1, 1], (2, length))).astype(dtype)


def on(target, array):
    return tulle.nd.array(np.asarray(array), tulle.context(target, 0))


@pytest.mark.parametrize("name", REFERENCES)
def test_one_kernel_serves_every_length(target, name, rng):
    arguments, reference = REFERENCES[name]
    compiled = []
    for length in [5, 0, 1, 1000, 70_001 if target == "llvm" else 4099]:
        x, y = whole_numbers(rng, length)
        result = getattr(linalg, name)(*arguments(on(target, x), on(target, y)))
        assert result.ctx == tulle.context(target, 0)
        np.testing.assert_array_equal(result.asnumpy(), reference(x, y), strict=True)
        compiled.append(tulle.stats()["kernels_compiled"])
    assert len(set(compiled)) == 1


@pytest.mark.llvm
@pytest.mark.parametrize("name", REFERENCES)
def test_traced(name, rng):
    arguments, reference = REFERENCES[name]
    x, y = whole_numbers(rng, 100, "float32")
    traced = tulle.jit(lambda x, y: getattr(linalg, name)(*arguments(x, y)))
    np.testing.assert_array_equal(traced(x, y), reference(x, y), strict=True)


@pytest.mark.products
def test_fused_with_a_product(target, rng):
    dense = whole_numbers(rng, 40 * 20).reshape(40, 40) * (rng.random((40, 40)) < 0.2)
    matrix, (x, b) = tulle.sparse(dense, target=target), whole_numbers(rng, 40)
    residual = tulle.jit(lambda x: linalg.nrm2(linalg.axpy(-1, matrix @ x, b)))
    assert residual(x) == np.linalg.norm(b - dense @ x)


@pytest.mark.parametrize(
    ("dtype", "sizes"),
    [
        ("float64", [5e-324, 1e-310, 1e-200, 2.0**-451, 1, 2.0**449, 1e200, 1e307]),
        ("float32", [1e-44, 1e-30, 1, 1e30, 1e37]),
    ],
)
def test_nrm2_over_the_whole_range(target, dtype, sizes, rng):
    # Some lie on both sides of the lines between the small, the medium and the large.
    for first, second in zip([*sizes, *sizes[1:]], [*sizes, *sizes[:-1]], strict=True):
        x = (rng.uniform(-4, 4, (20, 2)) * [first, second]).ravel().astype(dtype)
        expected = np.array(math.hypot(*x), dtype)
        np.testing.assert_array_max_ulp(linalg.nrm2(on(target, x)).asnumpy(), expected, 3)
    largest = np.finfo(dtype).max
    for values, expected in [
        ([largest, 0], largest),
        ([largest, largest], np.inf),
        ([-0.0, 0], 0),
        ([1, -np.inf, np.inf], np.inf),
        ([0, np.nan], np.nan),
        ([largest, np.nan], np.nan),
        ([np.inf, np.nan], np.nan),
    ]:
        result = linalg.nrm2(on(target, np.array(values, dtype)))
        np.testing.assert_array_equal(result.asnumpy(), expected)


def test_scalars_stay_on_the_device(target, rng):
    x, y = whole_numbers(rng, 77)
    there, out = on(target, x), on(target, y)
    assert linalg.axpby(linalg.dot(there, there), there, on(target, 2.0), out, out=out) is out
    np.testing.assert_array_equal(out.asnumpy(), (x @ x) * x + 2 * y)


@pytest.mark.parametrize("kind", ["number", "array"])
def test_beta_zero_leaves_y_out(target, kind):
    x, y = on(target, [1.0, 2, 3]), on(target, [np.nan, np.inf, 1])
    alpha, beta = (2, 0) if kind == "number" else (on(target, 2.0), on(target, -0.0))
    assert linalg.axpby(alpha, x, beta, y, out=y).asnumpy().tolist() == [2, 4, 6]


def test_strided_arrays_in_place_under_a_target(target, inside_target, rng):
    both = whole_numbers(rng, 30).T.copy()
    x, y = both[::-1, 0], both[:, 1]
    expected = np.stack([both[:, 0], 2 * x + y], axis=1)
    linalg.axpy(np.float32(2), x, y, out=y)
    np.testing.assert_array_equal(both, expected)


@pytest.mark.llvm
def test_types():
    assert linalg.nrm2([3, 4]) == 5
    assert linalg.sum(np.array([2**62, 1])) == 2**62 + 1
    assert linalg.sum(np.full(300, 100, "int8")) == 30_000
    assert linalg.dot(*np.array([[1e30, -1e30, 1], [1e30, 1e30, 0]], "float32")) == 0
    halves = np.array([1e-3, 2e-3], "float16")
    expected = (1e5 * halves.astype("float32")).astype("float16")
    np.testing.assert_array_equal(linalg.scale(1e5, halves), expected, strict=True)


@pytest.mark.llvm
def test_torch():
    torch = pytest.importorskip("torch")
    x, y = torch.tensor([3.0, 4.0]), torch.ones(2)
    assert linalg.axpy(linalg.nrm2(x), x, y, out=y) is y
    assert y.tolist() == [16, 21]


X = np.ones(4)

MISTAKES = [
    (lambda x: linalg.dot(x, x[:3]), ValueError, "dot: the length of x is 4, but that of y is 3"),
    (lambda x: linalg.add(x, x[:1]), ValueError, "add: the length of x is 4, but that of y is 1"),
    (lambda x: linalg.nrm2(x[None]), ValueError, "nrm2: x must have rank 1, but has rank 2"),
    (lambda x: linalg.nrm1(2.0), ValueError, "nrm1: x must have rank 1, but has rank 0"),
    (lambda x: linalg.scale(x, x), ValueError, "scale: alpha must have rank 0, but has rank 1"),
    (lambda x: linalg.scale("2", x), TypeError, "scale: alpha must be a real number"),
    (lambda x: linalg.scale(1j, x), TypeError, "scale: alpha must be a real number"),
    (lambda x: linalg.scale(10**400, x), ValueError, "scale: alpha is beyond the range"),
    (lambda x: linalg.scale(1e300, x.astype("float32")), ValueError, "too large for float32"),
    (lambda x: linalg.dot(x, x.astype("float32")), TypeError, "float64, but y has float32"),
    (lambda x: linalg.sum(tulle.sparse(np.eye(2))), TypeError, "x must be a dense vector"),
]


@pytest.mark.llvm
@pytest.mark.parametrize("wrap", [lambda f: f, tulle.jit], ids=["eager", "traced"])
@pytest.mark.parametrize(("mistake", "kind", "words"), MISTAKES)
def test_mistakes(wrap, mistake, kind, words):
    with raises(kind, words):
        wrap(mistake)(X)


@pytest.mark.llvm
def test_wrong_outputs():
    x = np.arange(5.0)
    for out, kind, words in [
        (x[1:], ValueError, "scale: out overlaps x"),
        (x[3::-1], ValueError, "scale: out overlaps x"),
        (np.ones(3), ValueError, "the length of x is 4, but that of out is 3"),
        (np.ones(4, "float32"), TypeError, "x has dtype float64, but out has float32"),
        (np.broadcast_to(X, 4), ValueError, "out must be writable"),
        ([0.0] * 4, TypeError, "out must be an array"),
    ]:
        with raises(kind, words):
            linalg.scale(2, x[:4], out=out)
    with raises(ValueError, "scale: out overlaps alpha"):
        linalg.scale(x[1, ...], x, out=x)
    with raises(TypeError, "scale with out= is not supported"):
        tulle.jit(lambda v: linalg.scale(2, v, out=x))(x)
    assert x.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.gpu
def test_mixed_devices(target):
    with raises(ValueError, r"dot: x is on cpu\(0\), but y is on (gpu|cuda)\(0\)"):
        linalg.dot(X, on(target, X))
