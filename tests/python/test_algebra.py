"""Element-wise algebra on sparse matrices, against SciPy and NumPy."""

import gc
import weakref

import numpy as np
import pytest
import scipy.sparse

import tulle
from support import raises
from tulle import ops

pytestmark = pytest.mark.products

SHAPES = [(37, 45), (1, 9), (0, 4), (4, 0), (0, 0)]


def random(rng, shape=(37, 45), density=0.2, dtype="float32"):
    """Small integers, so that results are exact. The second row is empty, and the third full."""
    dense = rng.choice([-3, -2, -1, 1, 2, 3], shape) * (rng.random(shape) < density)
    if density:
        dense[1:2], dense[2:3] = 0, -2
    return dense.astype(dtype)


def assert_stores(matrix, expected, stored):
    """`stored` marks the entries that the matrix must have, in order."""
    assert isinstance(matrix, tulle.SparseMatrix)
    pattern = scipy.sparse.csr_array(stored)
    np.testing.assert_array_equal(matrix.indptr, pattern.indptr)
    np.testing.assert_array_equal(matrix.indices, pattern.indices)
    np.testing.assert_array_equal(matrix.toarray(), expected, strict=True)


def test_sums_store_the_union_and_products_the_intersection(rng, target):
    for shape in SHAPES:
        for densities in [(0.2, 0.3), (0, 0.5), (0.5, 0), (0, 0)]:
            a, b = (random(rng, shape, density) for density in densities)
            A, B = tulle.sparse(a, target=target), tulle.sparse(b, target=target)
            assert_stores(A - B, a - b, (a != 0) | (b != 0))
            assert_stores(A.multiply(B), a * b, (a != 0) & (b != 0))
            assert (A - B).target == target


@pytest.mark.llvm
@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "maximum", "minimum"])
def test_a_lone_call_and_a_traced_one_agree(rng, name):
    a, b = random(rng), random(rng, dtype="float64")
    a[0, 0], b[0, 0], a[0, 1], b[0, 1] = np.nan, 1, 2, -2
    A, B = tulle.sparse(a), tulle.sparse(b.T).T
    stored = (np.logical_and if name == "multiply" else np.logical_or)(a, b)
    function = getattr(ops, name)
    for result in (function(A, B), tulle.jit(function)(A, B)):
        assert_stores(result, getattr(np, name)(a, b), stored)


@pytest.mark.llvm
@pytest.mark.parametrize(
    "dtypes", [("int8", "int8"), ("int32", "float32"), ("uint8", "int16"), ("float16", "int8")]
)
def test_types_promote_as_in_numpy(rng, dtypes):
    a, b = ((abs(random(rng)) * 40).astype(dtype) for dtype in dtypes)
    assert_stores(tulle.sparse(a) + tulle.sparse(b), a + b, np.logical_or(a, b))


def test_a_matrix_and_its_transpose(rng, target):
    a = random(rng, (20, 20))
    a[5], a[:, 5] = np.arange(20) % 3, -(np.arange(20) % 3)  # One row is alike in both.
    A = tulle.sparse(a, target=target)
    assert_stores(A - A.transpose(), a - a.T, np.logical_or(a, a.T))


def test_an_entry_that_one_factor_lacks_takes_no_part(target):
    A = tulle.sparse(np.float32([[np.inf, 2, 0]]), target=target)
    B = tulle.sparse(np.float32([[0, 3, np.nan]]), target=target)
    assert_stores(A * B, np.float32([[0, 6, 0]]), [[0, 1, 0]])


def test_columns_beyond_32_bits(target):
    far = (1 << 33) + 5
    A = tulle.sparse((np.float32([1, 2]), ([0, 1], [5, far])), (2, far + 1), target=target)
    B = tulle.sparse((np.float32([4, 8]), ([0, 1], [far, far])), (2, far + 1), target=target)
    C = A - B
    assert (C.indices.tolist(), C.data.tolist()) == ([5, far, far], [1, -4, -6])
    assert A.diagonal(far - 1).tolist() == [0, 2]


@pytest.mark.llvm
def test_nothing_grows_with_rows_times_columns():
    n = 1_000_000
    A = tulle.sparse((np.float32([1, -2]), ([0, n - 1], [n - 1, 3])), (n, n))
    assert (A + A.T).nnz == tulle.jit(lambda: ops.maximum(A * 2, A.T))().nnz == 4
    assert (A.max(1).sum(), A.min(0).sum()) == (1, -2)


def test_a_dense_operand_counts_once(target):
    A, x = tulle.sparse(np.float32([[0, 5, 0]]), target=target), np.float32([[1, 2, 3]])
    assert [y.tolist() for y in tulle.jit(lambda: (A + x, x - A))()] == [[[1, 7, 3]], [[1, -3, 3]]]


def test_a_product_of_matrices_is_sorted_for_the_next_step(target):
    A, B, D = (
        tulle.sparse(np.float32(rows), target=target)
        for rows in ([[1, 1]], [[0, 0, 2], [3, 0, 0]], [[10, 0, 20]])
    )
    assert_stores((A @ B) * D, np.float32([[30, 0, 40]]), [[1, 0, 1]])


def test_scaling(rng, target):
    a, left, right, dense = random(rng), np.arange(37, dtype="int8"), np.arange(45.0), random(rng)
    A = tulle.sparse(a, target=target)
    assert_stores(
        tulle.jit(lambda: A.scale_rows(left).scale_columns(right).multiply(dense))(),
        left[:, None] * a * right * dense,
        a != 0,
    )
    with raises(ValueError, r"scale_rows: factors must have shape \(37,\), but has shape \(45,\)"):
        A.scale_rows(right)


def test_joins_inside_a_function(rng, target):
    a, b, c, x = random(rng), random(rng), random(rng, (45, 37)), random(rng, 45, 1)
    A, B, C = (tulle.sparse(m, target=target) for m in (a, b, c))
    function = tulle.jit(lambda values, x: (A.with_values(values) - B + (C * 2).T) @ x)
    np.testing.assert_array_equal(function(A.data, x), (a - b + 2 * c.T) @ x)
    before = tulle.stats()
    np.testing.assert_array_equal(function(-A.data, x), (-a - b + 2 * c.T) @ x)
    once = tulle.stats()
    function(A.data, x)
    assert tulle.stats()["kernels_compiled"] == before["kernels_compiled"]
    launched = [stats["kernels_launched"] for stats in (before, once, tulle.stats())]
    assert launched[1] - launched[0] == launched[2] - launched[1]


@pytest.mark.llvm
def test_other_operators_that_keep_zero(rng):
    a, b, c = random(rng), random(rng), random(rng)
    A, B, C = map(tulle.sparse, (a, b, c))
    assert_stores(tulle.jit(ops.greater)(A, B), a > b, a > b)
    assert_stores(ops.where(A, B, C), np.where(a, b, c), np.any([a, b, c], 0))
    assert_stores(tulle.jit(lambda: (A * 2).T * A.T)(), 2 * a.T * a.T, a.T != 0)
    assert_stores(tulle.jit(lambda: A + tulle.sparse(0 * a))(), a, a != 0)
    np.testing.assert_array_equal(A >= B, a >= b)
    with raises(ValueError, "broadcast"):
        A + B.T


@pytest.mark.products(cusparse=False)
@pytest.mark.sampled
@pytest.mark.parametrize("name", ["less", "greater", "not_equal", "logical_and", "logical_xor"])
def test_conditions_store_only_what_is_true(rng, target, name):
    for shape, density in [((37, 600), 0.002), ((37, 600), 0.5), ((3, 256), 1), ((0, 4), 0)]:
        a, b = random(rng, shape, density), random(rng, shape, density, "int16")
        a[4:5, :3], b[4:5, :3] = [np.nan, np.nan, -np.inf], [0, 1, 0]
        A, B = tulle.sparse(a, target=target), tulle.sparse(b.T, target=target).T
        expected = getattr(np, name)(a, b)
        assert_stores(getattr(ops, name)(A, B), expected, expected)


@pytest.mark.llvm
def test_conditions_on_stored_zeros_booleans_and_large_integers():
    A = tulle.sparse(np.ones((1, 4))).with_values(np.int64([0, -1, 2**62 + 1, 0]))
    B = tulle.sparse(np.uint64([[0, 0, 2**62, 7]]))
    assert (A > B).indices.tolist() == [2]
    assert ops.logical_or(A, B).indices.tolist() == [1, 2, 3]
    assert ops.logical_and(A > B, A != B).indices.tolist() == [2]
    assert ((A > B) < (A != B)).indices.tolist() == [1, 3]


@pytest.mark.llvm
def test_an_alignment_keeps_no_matrix_alive(rng):
    A, B = tulle.sparse(random(rng)), tulle.sparse(random(rng))
    assert ops.where(A, B, A).nnz
    reference = weakref.ref(B)
    del B
    gc.collect()
    assert reference() is None


@pytest.mark.llvm
def test_a_join_is_exported_and_replayed(rng, tmp_path):
    a, b, x = random(rng), random(rng, (45, 37)), random(rng, 45, 1)
    A, B = tulle.sparse(a), tulle.sparse(b)

    @tulle.jit
    def apply(x):
        return (A + (B * 2).T) @ x

    apply.export(tmp_path / "apply.so", x)
    y = np.empty(37, "float32")
    tulle.module.load(tmp_path / "apply.so")["apply"](x, y)
    np.testing.assert_array_equal(y, (a + 2 * b.T) @ x)
    with tulle.reuse():
        trace = tulle.lineage(apply(x))
    again = tulle.replay(trace.to_json(), [tulle.sparse(a), tulle.sparse(b), x])
    np.testing.assert_array_equal(again, y)


def test_extremes_along_an_axis(rng, target):
    a = random(rng)
    a[:, 4], a[5, 6] = -1, np.nan
    A = tulle.sparse(a, target=target)
    found = tulle.jit(lambda: (A.max(1), A.max(0), (-A).T.min(0, keepdims=True)))()
    for result, expected in zip(found, (a.max(1), a.max(0), -a.max(1)[None]), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.llvm
def test_extremes_without_entries():
    assert tulle.sparse(np.zeros((2, 3), "int8")).min(0).tolist() == [0, 0, 0]
    assert tulle.sparse(np.zeros((0, 3), "int8")).max(1).shape == (0,)
    with raises(ValueError, "no element"):
        tulle.sparse(np.zeros((0, 3), "int8")).max(0)


def test_diagonals(rng, target):
    for shape in SHAPES:
        a = random(rng, shape, 0.5)
        A = tulle.sparse(a, target=target)
        for k in (0, 1, -1, 8, -36, 44, 45, -50):
            np.testing.assert_array_equal(A.diagonal(k), a.diagonal(k), strict=True)
            np.testing.assert_array_equal(A.T.diagonal(k), a.T.diagonal(k), strict=True)
        assert A.T.diagonal(-(1 << 63)).size == 0
    with raises(TypeError, "diagonal: k"):
        A.diagonal(0.5)
