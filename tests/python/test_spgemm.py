"""The product of two sparse matrices, against SciPy and exact sums."""

import numpy as np
import pytest
import scipy.sparse

import tulle
from support import assert_close, raises, random_array
from tulle import ops
from tulle.linalg import SymbolicProduct


def with_rows(rng, lengths, columns):
    """Small integers as float32, so that every sum is exact."""
    rows = np.repeat(np.arange(len(lengths)), lengths)
    entries = (rng.integers(-3, 4, len(rows)), (rows, rng.integers(0, columns, len(rows))))
    return scipy.sparse.csr_array(entries, shape=(len(lengths), columns), dtype="float32")


def assert_is_product(product, a, b):
    """SciPy drops sums that cancel, so the pattern comes from ones."""

    def ones(x):
        return scipy.sparse.csr_array((np.ones(x.nnz), x.indices, x.indptr), shape=x.shape)

    a, b = a.tocsr(), b.tocsr()
    pattern = ones(a) @ ones(b)
    pattern.sort_indices()
    assert product.shape == pattern.shape
    np.testing.assert_array_equal(product.indptr, pattern.indptr)
    np.testing.assert_array_equal(product.indices, pattern.indices)
    assert (product.to_scipy() != a @ b).nnz == 0


def on(target, *sources):
    return [tulle.sparse(source, target=target) for source in sources]


def lists(matrix):
    return matrix.indptr.tolist(), matrix.indices.tolist(), matrix.data.tolist()


@pytest.mark.products
def test_known_products(target):
    def product(a, b):
        left, right = on(target, np.float32(a), np.float32(b))
        return lists(left @ right)

    with_empty_row = product([[1, 2], [0, 0], [0, 3]], [[0, 4], [5, 6]])
    assert with_empty_row == ([0, 2, 2, 4], [0, 1, 0, 1], [10, 16, 15, 18])
    assert product([[1, 1]], [[0, 0, 2], [3, 0, 0]]) == ([0, 2], [0, 2], [3, 2])
    assert product([[1, -1]], [[2], [2]]) == ([0, 1], [0], [0])
    assert product([[np.inf, 0], [0, 1]], [[1, 0], [1, 2]]) == (
        [0, 1, 3],
        [0, 0, 1],
        [np.inf, 1, 2],
    )
    assert product([[1, 0]], [[0], [1]]) == ([0, 0], [], [])


@pytest.mark.products
def test_shapes_and_transposes(target, rng):
    a, b = with_rows(rng, rng.integers(0, 6, 23), 17), with_rows(rng, [40, *[3] * 15, 0], 70)
    A, B = on(target, a, b)
    assert_is_product(A @ B, a, b)
    assert_is_product(ops.matmul(B.T, A.T), b.T, a.T)
    assert_is_product(A.T @ A, a.T, a)
    assert (A @ B).target == target


@pytest.mark.products
@pytest.mark.parametrize(("m", "k", "n"), [(0, 3, 2), (3, 0, 2), (3, 2, 0), (0, 0, 0)])
def test_axes_of_no_length(target, m, k, n):
    A, B = on(target, np.ones((m, k)), np.ones((k, n)))
    for product in (A @ B, SymbolicProduct(A, B)(A, B)):
        assert (product.shape, lists(product)) == ((m, n), ([0] * (m + 1), [], []))


@pytest.mark.llvm
@pytest.mark.every_vector_width
@pytest.mark.parametrize("mean", [2, 12], ids=["short rows", "long rows"])
@pytest.mark.parametrize("columns", [1, 64, 129, 5000, 70_000])
def test_rows_of_every_length(target, rng, set_threads, mean, columns):
    set_threads(3)
    a = with_rows(rng, [*range(40), 3000, *rng.poisson(mean, 2500)], 1500)
    b = with_rows(rng, [*rng.poisson(mean, 1498), 4000, 0], columns)
    A, B = on(target, a, b)
    assert_is_product(A @ B, a, b)
    assert_is_product(SymbolicProduct(A, B)(A, B), a, b)


@pytest.mark.llvm
@pytest.mark.parametrize("unknowns", [1, 3])
def test_rows_that_repeat_the_one_before(rng, set_threads, unknowns):
    """A grid's rows are shifted copies and a node's are equal, except where entries are added."""
    set_threads(3)
    grid = scipy.sparse.diags_array([1.0] * 5, offsets=[-40, -1, 0, 1, 40], shape=(1500, 1500))
    mesh = scipy.sparse.kron(grid, np.ones((unknowns, unknowns)), "csr").astype("float32")
    size = mesh.shape[0]
    # Some rows get one more entry, and in others one moves.
    a, b = (mesh + with_rows(rng, np.int64(rng.random(size) < 0.02), size) for _ in "ab")
    for x in (a, b):
        x.indices[x.indptr[100:-200:37] - 1] += 1
        x.data[:] = rng.integers(1, 9, x.nnz)
        x.indices = np.minimum(x.indices, size - 1)
    A, B = on("llvm", a, b)
    assert_is_product(A @ B, a, b)
    assert_is_product(SymbolicProduct(A, B)(A, B), a, b)


@pytest.mark.products
@pytest.mark.parametrize("columns", [2**31 - 1, 2**50])
def test_few_entries_in_very_many_columns(target, columns):
    entries = (np.float32([2, 3, 4]), ([0, 1, 1], [columns - 1, 5, columns - 1]))
    B = tulle.sparse(entries, shape=(2, columns), target=target)
    A = tulle.sparse(np.float32([[1, 10], [7, 0]]), target=target)
    for product in (A @ B, SymbolicProduct(A, B)(A, B)):
        assert product.shape == (2, columns)
        assert lists(product) == ([0, 2, 3], [5, columns - 1, columns - 1], [30, 42, 14])


@pytest.mark.llvm
@pytest.mark.parametrize("mean", [3, 20])
def test_long_rows_with_64_bit_indices(rng, mean):
    a, b = (with_rows(rng, [900, *rng.poisson(mean, 299)], n) for n in (300, 9000))
    wide = tulle.sparse((b.data, b.indices.astype("int64") << 30, b.indptr), shape=(300, 2**50))
    product = tulle.sparse(a) @ wide
    narrowed = (product.data, product.indices >> 30, product.indptr)
    assert np.all(np.diff(product.indices[: product.indptr[1]]) > 0)
    assert_is_product(tulle.sparse(narrowed, shape=(300, 9000)), a, b)


@pytest.mark.products
@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("float32", "float64", "float64"),
        ("int32", "float32", "float64"),
        ("float16", "float16", "float16"),
        ("int8", "int8", "int32"),
        ("bool", "float16", "float16"),
        ("float16", "bool", "float16"),
        ("bool", "bool", "bool"),
    ],
)
def test_types(target, rng, left, right, result):
    a, b = random_array(rng, (5, 9), left), random_array(rng, (9, 4), right)
    A, B = on(target, a, b)
    assert (A @ B).dtype == result
    exact = a.astype("float64") @ b.astype("float64")
    assert_close((A @ B).toarray(), exact != 0 if result == "bool" else exact)


@pytest.mark.llvm
def test_bits_depend_neither_on_threads_nor_on_phases(rng, set_threads):
    A = tulle.sparse(with_rows(rng, rng.poisson(15, 600), 600))
    A = A.with_values(random_array(rng, A.nnz))
    results = set()
    for threads in (1, 2, 5):
        set_threads(threads)
        results |= {(A @ A).data.tobytes(), SymbolicProduct(A, A)(A, A).data.tobytes()}
    assert len(results) == 1


@pytest.mark.products
def test_a_symbolic_product_takes_new_values(target, rng):
    a, b = with_rows(rng, [3] * 9, 8), with_rows(rng, [2] * 8, 11)
    A, B = on(target, a, b)
    product = SymbolicProduct(A, B)
    first = product(A, B)
    assert (product.shape, product.nnz) == (first.shape, first.nnz)
    second = product(A.with_values(A.data.astype("float64") * 3), *on(target, -b))
    assert_is_product(first, a, b)
    assert_is_product(second, 3 * a, -b)
    assert second.dtype == "float64"
    assert first._native.shares_pattern(second._native)
    with raises(ValueError, "b must have the pattern that the symbolic product was made for"):
        product(A, *on(target, b[:, ::-1]))
    with raises(TypeError, "SymbolicProduct: a must be a SparseMatrix"):
        product(a, B)


@pytest.mark.llvm
def test_a_result_beyond_memory_is_refused():
    column = tulle.sparse(np.ones((1 << 21, 1), "float32"))
    for multiply in (ops.matmul, SymbolicProduct):
        with raises(MemoryError, f"the result has at least {1 << 42} entries"):
            multiply(column, column.T)


@pytest.mark.gpu
@pytest.mark.cusparse
def test_cusparse_is_called_where_it_can_be(rng):
    def calls(a, b):
        A, B = on("cuda -libs=cusparse", a, b)
        before = tulle.stats()
        assert_is_product(A @ B, a, b)
        return [tulle.stats()[key] - before[key] for key in ("extern_calls", "kernels_launched")]

    a = with_rows(rng, [3] * 9, 9)
    assert calls(a, a) in ([1, 0], [1, 1])  # A kernel orders the values of unsorted rows.
    assert calls(a.astype("int32"), a.astype("int32"))[0] == 0
    # The emulator's cuSPARSE runs out of resources here.
    full = scipy.sparse.csr_array(np.ones((41, 41), "float32"))
    assert calls(full, full)[0]


@pytest.mark.gpu
@pytest.mark.llvm
def test_factors_on_two_devices():
    with raises(ValueError, r"a is on cpu\(0\), but b is on"):
        tulle.sparse(np.eye(2)) @ tulle.sparse(np.eye(2), target="cuda")


@pytest.mark.llvm
def test_alpha_and_mistakes(rng):
    a = with_rows(rng, [2] * 4, 5)
    A = tulle.sparse(a)
    assert_is_product(ops.matmul(A, A.T, alpha=0.5), 0.5 * a, a.T)
    assert_is_product(ops.dot(A, A.T), a, a.T)
    with tulle.reuse():
        assert_is_product(A @ A.T, a, a.T)
    with raises(ValueError, r"\(4, 5\) and \(4, 5\) do not fit"):
        A @ A
    with raises(ValueError, "there can be no out"):
        ops.matmul(A, A.T, out=np.zeros((4, 4)))
    with raises(ValueError, "no out to scale"):
        ops.matmul(A, A.T, beta=1)
    with raises(TypeError, "explain: the operand must be dense"):
        A.explain(A.T)


@pytest.mark.llvm
def test_in_a_jit_function(rng):
    a, x = with_rows(rng, [2] * 6, 6), random_array(rng, 6)
    A = tulle.sparse(a)
    assert_close(tulle.jit(lambda x: ops.relu(A @ A.T @ x))(x), np.maximum(a @ a.T @ x, 0))
    assert_close(tulle.jit(lambda M, x: M.T @ M @ x)(A, x), a.T @ a @ x)
    assert_is_product(tulle.jit(lambda: A @ A)(), a, a)
    with raises(TypeError, "b is a sparse matrix that this jit function computes"):
        tulle.jit(lambda values: A @ A.with_values(values))(A.data)
