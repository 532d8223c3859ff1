"""Parts of a SparseMatrix, and its other methods under SciPy's names, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import tulle
from tulle import ops

RNG = np.random.default_rng(0)
DENSE = RNG.integers(1, 9, (23, 17)) * (RNG.random((23, 17)) < 0.3)
DENSE[4] = 0
S = scipy.sparse.csr_array(DENSE)


def assert_same(found, expected):
    assert isinstance(found, (tulle.SparseMatrix, tulle.SparseTensor))
    assert found.dtype == expected.dtype
    assert found.nnz == np.count_nonzero(expected)
    assert_array_equal(found.toarray(), expected, strict=True)
    if found.ndim == 2:
        assert found.to_scipy().has_canonical_format


def selector(rng, length):
    bounds = [None, *range(-length - 2, length + 3)]
    return [
        slice(None),
        slice(rng.choice(bounds), rng.choice(bounds)),
        slice(rng.choice(bounds), rng.choice(bounds), rng.choice([2, 5, -1, -3])),
        rng.integers(-length, length, rng.integers(2 * length)),
        np.flatnonzero(rng.random(length) < 0.5).astype("uint8"),
        rng.random(length) < 0.5,
        [],
    ][rng.integers(7)]


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_rows_and_columns(form, target):
    A, rng = tulle.sparse(S.asformat(form), target=target), np.random.default_rng(1)
    for _ in range(80):
        rows, columns = selector(rng, 23), selector(rng, 17)
        expected = DENSE[rows][:, columns]
        assert_same(A[rows][:, columns], expected)
        both = rows, columns
        if not isinstance(rows, slice) and not isinstance(columns, slice):
            both = np.ix_(np.arange(23)[rows], np.arange(17)[columns])
        assert_same(A[both], expected)
        assert A[both].target == target


def test_elements_lines_and_masks(target):
    A = tulle.sparse(S, target=target)
    assert [A[i, -j] for i in range(23) for j in (1, 9)] == DENSE[:, [-1, -9]].ravel().tolist()
    assert type(A[0, 0]) is np.int64
    for key in [([3, -1, 3], [0, 5, 0]), (2, [1, 0]), ([[1, 2], [3, 4]], [5, 6]), DENSE < 3]:
        assert_array_equal(A[key], DENSE[key], strict=True)
    assert_array_equal(A[A > 4], DENSE[DENSE > 4])
    for key in [5, 4, (..., 3), (slice(2, 20, 3), -1), (7, slice(None, None, -1)), ..., (2, ...)]:
        assert_same(A[key], DENSE[key])


def test_few_columns_of_very_many(target):
    A = tulle.sparse(([1.0, 2.0, 3.0], ([0, 0, 1], [5, 2**40, 2**40])), target=target)
    assert_same(A[:, [2**40, 6, 5]], np.array([[2.0, 0, 1], [3, 0, 0]]))


@pytest.mark.parametrize(
    ("key", "kind", "message"),
    [
        ((23, 0), IndexError, "23 is outside a matrix of 23 rows"),
        ((slice(None), [0, -18]), IndexError, "-18 is outside a matrix of 17 columns"),
        (2**70, IndexError, "outside"),
        (np.ones(5, bool), IndexError, r"mask of shape \(5,\)"),
        (np.ones((5, 5), bool), IndexError, r"mask of shape \(5, 5\)"),
        (([1, 2], [1, 2, 3]), IndexError, "do not broadcast"),
        ((0, 0, 0), IndexError, "too many"),
        (slice(0, 5, 0), ValueError, "step"),
        (1.5, TypeError, "1.5"),
        ([0.5], TypeError, "integers"),
        (slice("a", None), TypeError, "bound"),
    ],
)
def test_a_bad_subscript_is_named(key, kind, message):
    with pytest.raises(kind, match=message) as caught:
        tulle.sparse(S)[key]
    assert isinstance(caught.value, tulle.Error)


@pytest.mark.parametrize("k", [0, 3, -2, 40, -(2**63)])
@pytest.mark.host_too
def test_triangles_and_diagonals(k, target):
    A, near = tulle.sparse(S, target=target), max(k, -99)
    for name in ("tril", "triu"):
        expected = getattr(np, name)(DENSE, near)
        assert_same(getattr(ops, name)(A, k), expected)
        assert_array_equal(getattr(ops, name)(DENSE, k), expected)
    assert A.trace(k) == np.trace(DENSE, near)
    is_on = np.eye(23, 17, near, bool)
    for values in (7, np.arange(1, is_on.sum() + 1)):
        expected = DENSE.copy()
        expected[is_on] = values
        assert_same(A.with_diagonal(values, k), expected)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_stacking(axis, target):
    parts = [DENSE, DENSE[::-1] * np.float32(0.5), DENSE > 3]
    matrices = [tulle.sparse(x, target=target) for x in parts[:2]] + [
        scipy.sparse.coo_array(parts[2])
    ]
    assert_same(ops.concatenate(matrices, axis), np.concatenate(parts, axis))
    with pytest.raises(tulle.error.ValueError, match="but one has"):
        ops.concatenate([matrices[0], matrices[0].T], axis)


def test_other_names_of_scipy():
    A = tulle.sparse(S).with_values(S.data * (S.data > 2))
    kept = DENSE * (DENSE > 2)
    assert_same(A.without_zeros(), kept)
    assert A.count_nonzero() == np.count_nonzero(kept) < A.nnz
    assert_array_equal(A.count_nonzero(1), np.count_nonzero(kept, 1))
    assert_array_equal(A.nonzero(), kept.nonzero())
    assert_array_equal(A.copy().todense(), kept)
    for form in ("csr", "csc", "coo"):
        converted = getattr(A, f"to{form}")()
        assert converted.format == form
        assert_array_equal(converted.toarray(), kept)
    assert A.with_diagonal(0.5)[3, 3] == 0.5
    assert round(A.mean(), 2) == round(kept.mean(), 2)
    with pytest.raises(tulle.error.TypeError, match="cannot be changed"):
        A[0, 0] = 1


@pytest.mark.host_too
def test_scipys_arrays_are_operands(target):
    A = tulle.sparse(S, target=target)
    assert_same(A + S.tocoo(), 2 * DENSE)
    assert_same(A * scipy.sparse.csc_matrix(S), DENSE * DENSE)
    assert_same(A @ S.T, DENSE @ DENSE.T)
    assert_same(ops.matmul(S.T, A), DENSE.T @ DENSE)
    assert_same(ops.square(S), DENSE * DENSE)
    assert_array_equal(ops.matmul(S, np.ones(17)), DENSE.sum(1))


def test_an_operator_multiplies_a_block_in_one_call():
    A, X = tulle.sparse(S * 1j), RNG.random((17, 8))
    operator = tulle.linalg.aslinearoperator(A)
    assert_allclose(operator @ X, 1j * DENSE @ X)
    assert_allclose(operator.H @ (DENSE @ X), -1j * DENSE.T @ DENSE @ X)
    with pytest.MonkeyPatch.context() as patch:
        shapes = []
        plain = tulle.SparseMatrix._multiply
        patch.setattr(
            tulle.SparseMatrix, "_multiply", lambda *x: shapes.append(x[2].shape) or plain(*x)
        )
        operator.matmat(X)
    assert shapes == [(17, 8)]


def test_gradients_follow_the_entries():
    torch = pytest.importorskip("torch")
    values = torch.tensor(S.data, dtype=torch.float64, requires_grad=True)
    diagonal = torch.ones(17, dtype=torch.float64, requires_grad=True)
    A = tulle.sparse(S).with_values(values)
    dense = torch.zeros(23, 17, dtype=torch.float64).index_put(
        tuple(map(torch.tensor, S.nonzero())), values
    )
    x = torch.arange(34.0, dtype=torch.float64)
    parts = [ops.tril(A)[[3, 9, 9]], A.with_diagonal(diagonal).without_zeros()[2:5, ::-1]]
    found = (ops.concatenate(parts, 1) @ x).square().sum() + A[[0, 1], [2, 3]].sum()
    parts = [dense.tril()[[3, 9, 9]], dense.diagonal_scatter(diagonal)[2:5].flip(1)]
    expected = (torch.cat(parts, 1) @ x).square().sum() + dense[[0, 1], [2, 3]].sum()
    for ours, theirs in zip(
        *(torch.autograd.grad(loss, (values, diagonal)) for loss in (found, expected)), strict=True
    ):
        assert_allclose(ours, theirs)


def test_a_pattern_that_comes_back_is_recognised(target):
    line = scipy.sparse.diags([1.0, 2.0], [-1, 1], shape=(300, 300))
    K, M = (tulle.sparse(x, target=target) for x in (line, scipy.sparse.eye(300)))
    full = M + K
    assert (M + 0.5 * full)._native.shares_pattern(full._native)
    steps = [(M + dt * K)[10:, 10:] for dt in range(1, 6)]
    assert steps[-1]._native.shares_pattern(steps[-2]._native)
    for dt, step in enumerate(steps, 1):
        assert_allclose(step @ np.ones(290), (np.eye(300) + dt * line)[10:, 10:].sum(1).A1)
    # Patterns that differ in one place alone are told apart.
    for row in (151, 151, 151, 152):
        other = tulle.sparse(([1.0], ([row], [7])), (300, 300), target=target)
        assert_array_equal((K + other).toarray(), line.toarray() + other.toarray())
