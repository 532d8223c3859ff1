"""What SciPy can spell means the same here: comparisons, booleans, powers and positions."""

import operator
import pickle

import numpy as np
import pytest
import scipy.sparse

import tulle
from support import assert_close, raises
from tulle import ops

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

A = np.array([[0, 5, 2, 0], [0, 0, 0, 0], [-1, 3, 0, 7.0]])
B = np.array([[1, 5, 3, 0], [0, 0, -2, 0], [0, 2, 0, 7.0]])

SPELLINGS = {
    "A != B": operator.ne,
    "A < B": operator.lt,
    "A > 2": lambda a, b: a > 2,
    "A == 5": lambda a, b: a == 5,
    "A.T != 0": lambda a, b: a.T != 0,
    "and": lambda a, b: (a > 1).multiply(b > 2),
    "sum of booleans": lambda a, b: (a > 2) + (b > 2),
    "difference of booleans": lambda a, b: (a > 2) - (b > 2),
    "masked": lambda a, b: b * (a > 2),
    "power": lambda a, b: abs(a).power(-0.5),
    "**": lambda a, b: a**-1,
    "times infinity": lambda a, b: a * np.inf,
    "NaN times": lambda a, b: np.nan * a,
    "dot with a number": lambda a, b: a.dot(2),
    "astype": lambda a, b: a.astype(bool),
}


def assert_same(actual, expected):
    expected = scipy.sparse.csr_array(expected)
    assert isinstance(actual, tulle.SparseMatrix)
    assert (actual.dtype, actual.nnz) == (expected.dtype, expected.nnz)
    assert_close(actual.toarray(), expected.toarray())


@pytest.mark.sampled
@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_give_scipys_type_entries_and_values(target, name):
    spell = SPELLINGS[name]
    expected = spell(scipy.sparse.csr_array(A), scipy.sparse.csr_array(B))
    operands = [tulle.sparse(x, target=target) for x in (A, B)]
    assert_same(spell(*operands), expected)
    assert_same(tulle.jit(spell)(*operands), expected)


@pytest.mark.llvm
def test_equality_and_truth():
    a, again = tulle.sparse(A), tulle.sparse(A)
    np.testing.assert_array_equal(a == tulle.sparse(B), A == B, strict=True)
    np.testing.assert_array_equal(a == A.tolist(), np.ones(A.shape, bool), strict=True)
    assert (a != again).nnz == 0
    for matrix in (a, a > 100, a != again):
        with raises(ValueError, "truth of a SparseMatrix is ambiguous"):
            bool(matrix)
    assert [bool(tulle.sparse([[value]])) for value in (0, 3)] == [False, True]
    assert {a: 1, again: 2}[again] == 2
    assert operator.eq(a, scipy.sparse.csr_array(A)).all()
    with raises(ValueError, "n is 0"):
        a.power(0)


@pytest.mark.llvm
@pytest.mark.parametrize("logic", [operator.and_, operator.or_, operator.xor])
def test_logic_between_matrices(logic):
    assert_same(logic(tulle.sparse(A) > 2, tulle.sparse(B) > 2), logic(A > 2, B > 2))


@pytest.mark.products
def test_products_of_boolean_matrices(target):
    left, right = A != 0, B.T != 0
    a, b = (tulle.sparse(x, target=target) for x in (left, right))
    assert_same(a @ b, left @ right)
    for dense in (right, B.T, B.T.astype("float16"), B.T.astype("int64"), right[:, 0]):
        np.testing.assert_array_equal(a @ dense, left @ dense, strict=True)
    np.testing.assert_array_equal(
        tulle.jit(lambda x: ~(a @ x))(right), ~(left @ right), strict=True
    )
    with raises(TypeError, "must be 0 or 1"):
        ops.matmul(a, right, alpha=-1)


def test_boolean_matrices_convert_and_reduce(target):
    dense = A != 0
    matrix = tulle.sparse(dense, target=target)
    for form in (matrix.to_csc(), matrix.to_coo(), matrix.to_bsr((1, 1)), matrix.to_scipy()):
        assert_same(tulle.sparse(form, target=target), dense)
    assert_same(pickle.loads(pickle.dumps(matrix)), dense)
    np.testing.assert_array_equal(matrix.diagonal(1), dense.diagonal(1), strict=True)
    for name in ("sum", "max", "all", "argmax", "mean"):
        np.testing.assert_array_equal(
            getattr(matrix, name)(1), getattr(dense, name)(1), strict=True
        )


@pytest.mark.llvm
def test_dense_results_of_boolean_matrices():
    dense, mask = A != 0, B != 0
    for spell in (
        lambda a: ~a,
        lambda a: a + mask,
        lambda a: a | mask,
        lambda a: a.min(),
        np.ravel,
    ):
        found = tulle.jit(lambda spell=spell: spell(ops.positive(tulle.sparse(dense))))()
        np.testing.assert_array_equal(found, spell(dense), strict=True)
    assert ops.softmax(tulle.sparse(dense)).dtype == "float32"


@pytest.mark.llvm
def test_a_count_is_exact_beyond_float32():
    many = 2**24 + 1
    row = tulle.sparse((np.ones(many, "int8"), np.arange(many, dtype="int32"), [0, many]))
    assert (row > 0).sum() == many


@pytest.mark.llvm
def test_results_that_can_stay_sparse_do():
    a, row = tulle.sparse(A), np.array([[2, 0, np.inf, 0]])
    assert_same(a > a.mean(), A.mean() < A)
    assert_same(ops.where(B > 2, a, 0) != 0, np.where(B > 2, A, 0) != 0)
    assert_same(ops.where(a, B + 10, 0), np.where(A, B + 10, 0))
    assert_same((a > 0) & (B > 2), (A > 0) & (B > 2))
    assert_same(a / 0.0, np.where(A, A * np.inf, 0))
    assert_same(a.multiply(tulle.sparse(row)), [[0, 0, np.inf, 0], [0] * 4, [-2, 0, 0, 0]])


@pytest.mark.sampled
@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("name", ["argmax", "argmin", "prod"])
def test_positions_and_products_count_the_zeros_that_are_not_stored(target, rng, name, axis):
    for density, sign, special in [(0.3, 1, 0), (0.8, -1, np.nan), (0.8, 1, np.inf), (1, -1, 2)]:
        stored = rng.random((9, 6)) < density
        values = sign * rng.integers(0, 4, stored.shape).astype("float64") + (density == 1) / 2
        values[4, 3], stored[4, 3] = special, True
        matrix = tulle.sparse((values[stored], stored.nonzero()), stored.shape, target=target)
        expected = getattr(np.where(stored, values, 0), name)(axis)
        np.testing.assert_allclose(getattr(matrix, name)(axis), expected, rtol=1e-12, strict=True)


@pytest.mark.llvm
def test_a_huge_matrix_is_never_made_dense_unasked():
    size = 300_000
    eye = tulle.sparse(scipy.sparse.eye_array(size))
    np.testing.assert_array_equal(eye.argmax(0), np.arange(size))
    assert (eye.argmin(), eye.prod(), (eye**-2).nnz) == (1, 0, size)
    for call in (ops.cos, ops.ravel, ops.cumsum, lambda a: a + 1, lambda a: a == a):
        with raises(MemoryError, r"Call toarray\(\) first"):
            call(eye)


@pytest.mark.llvm
def test_entries_that_a_comparison_inside_jit_would_choose():
    a = tulle.sparse(A)
    assert_close(tulle.jit(lambda x: (a > 2) @ x)(B.T), (A > 2) @ B.T)
    for call in (lambda x: ops.matmul(a > 2, x, reduce="mean"), lambda x: ops.softmax(a * (a > 2))):
        with raises(ValueError, "Make that matrix outside the function"):
            tulle.jit(call)(B.T)


@pytest.mark.llvm
def test_values_are_kept_exactly_or_refused():
    assert tulle.sparse([[2**63 + 5, 7]]).data.tolist() == [2**63 + 5, 7]
    assert tulle.sparse(([2**64 - 1, 1], ([0, 1], [0, 0]))).data.tolist() == [2**64 - 1, 1]
    with raises(ValueError, "no integer type holds"):
        tulle.sparse([[2**63 + 5, -7]])
    for value, dtype in [(65520, "float16"), (-1e39, "float32"), (3.4e38, "bfloat16")]:
        with raises(ValueError, f"which {dtype} cannot hold"):
            tulle.sparse([[value]], dtype=dtype)
        with raises(ValueError, f"which {dtype} cannot hold"):
            tulle.sparse([[value]]).astype(dtype)
    with raises(ValueError, "have a sum that float64 cannot hold"):
        tulle.sparse(([1e308, 1e308], ([0, 0], [0, 0])))
    assert tulle.sparse([[65519.0, -np.inf]], dtype="float16").data.tolist() == [65504, -np.inf]


@pytest.mark.products
def test_integers_pass_through_a_pattern_exactly(target):
    graph, labels = tulle.from_edges([[0, 1], [1, 0]], 2, target=target), np.array([2**60 + 1, -3])
    for reduce in ("sum", "max"):
        found = ops.matmul(graph, labels, reduce=reduce)
        np.testing.assert_array_equal(found, labels[::-1], strict=True)


@pytest.mark.products
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_mean_does_not_overflow_where_its_sum_would(target, dtype):
    matrix = tulle.sparse(np.tri(5, dtype=dtype), target=target)
    x = np.full((5, 2), [np.finfo(dtype).max / 2, np.finfo(dtype).tiny * 8], dtype)
    given = tulle.jit(lambda v: ops.matmul(matrix.with_values(v).T, x, reduce="mean"))
    for result in (ops.matmul(matrix, x, reduce="mean"), given(matrix.data)):
        np.testing.assert_allclose(result, x, rtol=1e-6)


@pytest.mark.llvm
@pytest.mark.parametrize(("dtype", "tiny"), [("float16", 1e-8), ("float32", 1e-50)])
def test_a_number_that_rounds_to_zero_counts_as_zero(dtype, tiny):
    dense = np.array([[1, 0], [0, 2]], dtype)
    A = tulle.sparse(dense)
    np.testing.assert_array_equal(ops.greater_equal(A, tiny), dense >= tiny)
    np.testing.assert_array_equal(ops.equal(A, tiny), dense == tiny)
    assert (A + tiny).nnz == 2
