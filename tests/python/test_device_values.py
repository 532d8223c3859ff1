"""Values that are given or computed on a GPU stay there, as the counts of copied bytes show."""

import contextlib

import numpy as np
import pytest
import scipy.sparse

import tulle
from support import raises

pytestmark = [pytest.mark.gpu, pytest.mark.products]


def on_gpu(array):
    return tulle.nd.array(array, tulle.gpu())


@contextlib.contextmanager
def copying(to_gpu=0, from_gpu=0):
    """Expects that so many bytes are copied. None stands for any number."""
    before = tulle.stats()
    yield
    for name, expected in {"bytes_to_gpu": to_gpu, "bytes_from_gpu": from_gpu}.items():
        assert expected in (None, tulle.stats()[name] - before[name]), name


def random(rng, shape=(30, 40)):
    return (rng.integers(1, 9, shape) * (rng.random(shape) < 0.3)).astype("float32")


def test_new_values_are_multiplied_where_they_are(rng, target):
    a = random(rng)
    A, x, y = tulle.sparse(a, target=target), np.arange(40.0, dtype="f"), np.arange(30.0, dtype="f")
    device_x, device_y = on_gpu(x), on_gpu(y)

    def products(values):
        B, C = A.with_values(values), A.T.with_values(values)
        binned = tulle.ops.matmul(B, device_x, schedule="adaptive")
        return B @ device_x, B.T @ device_y, C.T @ device_x, binned

    with copying(to_gpu=None):
        products(tulle.nd.empty((A.nnz,), "float32", tulle.gpu()))
    new = rng.integers(-9, 9, A.nnz).astype("float32")
    values = on_gpu(new)
    with copying():
        found = products(values)
    b, c = scipy.sparse.csr_array(a), scipy.sparse.csr_array(a.T)
    b.data = c.data = new
    for result, expected in zip(found, (b @ x, b.T @ y, c.T @ x, b @ x), strict=True):
        np.testing.assert_array_equal(result.asnumpy(), expected)


@pytest.mark.products(cusparse=False)
def test_the_host_gets_one_copy_when_it_asks(target):
    values = on_gpu(np.float32([4, 5, 6]))
    B = tulle.sparse(np.float32([[0, 1], [2, 3]]), target=target).with_values(values)
    values.copyfrom(np.zeros(3, "float32"))
    with copying():
        assert (B.indices.tolist(), B.indptr.tolist()) == ([1, 0, 1], [0, 1, 3])
    with copying(from_gpu=12):
        assert B.data.tolist() == [4, 5, 6]
        assert B.toarray().tolist() == B.to("llvm").toarray().tolist() == [[0, 4], [5, 6]]
    assert B.T.data.tolist() == [5, 4, 6]


@pytest.mark.products(cusparse=False)
@pytest.mark.parametrize(
    ("source", "dtype", "fitting", "misfit"),
    [
        ("float64", "float16", [1 + 2**-11 + 2**-30, 65519, -np.inf, np.nan, 3e-8], 65520),
        ("float32", "int8", [-128.9, 127.9, -0.5], 128),
        ("float16", "uint64", [-0.9, 65504], np.nan),
        ("int64", "uint64", [0, 2**63 - 1], -1),
        ("int32", "int8", [-128, 127], 256),
        ("float32", "bool", [0, -0.0, np.nan, 0.1], None),
    ],
)
def test_astype(target, source, dtype, fitting, misfit):
    A = tulle.sparse(np.ones((1, len(fitting))), target=target)
    values = np.array(fitting, source)
    B = A.with_values(on_gpu(values))
    with copying(from_gpu=0 if misfit is None else 4):  # Whether all values fit.
        converted = B.astype(dtype)
    np.testing.assert_array_equal(converted.data, values.astype(dtype), strict=True)
    if misfit is not None:
        values[1] = misfit
        with raises(ValueError, rf"data\[1\] is .*, which {dtype} cannot hold"):
            A.with_values(on_gpu(values)).astype(dtype)


@pytest.mark.products(cusparse=False)
def test_only_the_pattern_of_a_result_goes_to_the_host(rng, target):
    a, b = random(rng, (30, 30)), random(rng, (30, 30))
    dense = on_gpu(a)
    A, B = tulle.sparse(dense, target=target), tulle.sparse(on_gpu(b), target=target)
    for make, expected in [
        (lambda: tulle.sparse(dense, target=target), a),
        (lambda: A + B, a + b),
        (lambda: A < B, a < b),
        (lambda: A @ B, a @ b),
    ]:
        # The number of entries, the offsets and the indices.
        with copying(from_gpu=8 + 4 * 31 + 4 * np.count_nonzero(expected)):
            arrays = make().to_csr()
        np.testing.assert_array_equal(arrays.data.asnumpy(), expected[expected != 0])


def test_a_symbolic_product_copies_nothing(rng, target):
    a = random(rng)
    A = tulle.sparse(a, target=target)
    gram, values = tulle.linalg.SymbolicProduct(A.T, A), on_gpu(2 * A.data)
    gram(A.with_values(values).T, A)
    with copying():
        result = gram(A.with_values(values).T, A).to_dense()
    np.testing.assert_array_equal(result.asnumpy(), 2 * a.T @ a)
