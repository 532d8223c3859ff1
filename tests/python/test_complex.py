"""Complex numbers in definitions, operators, products and files, against NumPy and SciPy."""

import pickle

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import tulle
from tulle import ops

TYPES = ["complex64", "complex128"]


def numbers(shape, dtype="complex128", seed=0):
    parts = np.random.default_rng(seed).uniform(-2, 2, (2, *np.atleast_1d(shape)))
    return (parts[0] + 1j * parts[1]).astype(dtype)


def matrix(rows, columns, density, dtype="complex128", seed=1):
    is_stored = np.random.default_rng(seed).random((rows, columns)) < density
    return scipy.sparse.csr_array(numbers((rows, columns), dtype, seed + 1) * is_stored)


def assert_close(found, expected):
    found = found.toarray() if isinstance(found, tulle.SparseMatrix) else found
    expected = expected.toarray() if scipy.sparse.issparse(expected) else expected
    assert found.dtype == expected.dtype
    room = 64 * np.finfo(expected.dtype).eps if expected.dtype.kind in "fc" else 0
    assert_allclose(found, expected, rtol=room, atol=room * np.abs(expected).max(initial=0))


FORMULAS = {
    "arithmetic": lambda m, a, b: (a * b - a) / b + (-a) * 2.5 + 1j,
    "parts": lambda m, a, b: m.real(a) * m.imag(b) + m.abs(m.conj(a) * b),
    "functions": lambda m, a, b: m.exp(a) + m.log(b) + m.sqrt(a) + m.square(b) + m.sign(a),
    "powers": lambda m, a, b: m.power(a, 2) + m.power(a, b) + m.power(b, 1j),
    "choice": lambda m, a, b: m.where((a != b) & m.isfinite(a), a, 0) + (a == a),
    "mixed": lambda m, a, b: m.real(a) * b + m.real(b) * (2 - 1j),
    "reductions": lambda m, a, b: m.sum(a, 0) + m.mean(b, 0) + m.prod(a[:3], 0) + m.sum(b),
    "shapes": lambda m, a, b: m.concatenate([m.transpose(a), m.transpose(m.tril(b, 1))], 1),
    "dense product": lambda m, a, b: m.matmul(a, m.transpose(b)),
}


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", FORMULAS)
def test_operators_follow_numpy(name, dtype, target):
    a, b = numbers((19, 37), dtype), numbers((19, 37), dtype, 1)
    compiled = tulle.jit(lambda a, b: FORMULAS[name](ops, a, b), target=target)
    assert_close(compiled(a, b), FORMULAS[name](np, a, b))


def test_no_square_overflows():
    a = np.array([1e300 + 1e300j, 1e-300 - 3e-300j, 0, complex(np.inf, np.nan), -4 - 0j])
    assert_allclose(ops.abs(a), np.abs(a), 1e-15)
    assert_allclose(ops.divide(a[:2], a[:2] * 1j), [-1j, -1j], 1e-15)
    roots = np.array([complex(-4, 0.0), complex(-4, -0.0), 0, 1e300j])
    assert_allclose(ops.sqrt(roots), np.sqrt(roots), 1e-15)


@pytest.mark.products
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(40, 30, 0.1), (200, 160, 0.3)])
def test_products(shape, dtype, target):
    S = matrix(*shape, dtype)
    A, rows, columns = tulle.sparse(S, target=target), *S.shape
    for tail in [(), (3,), (40,)]:
        x, y = numbers((columns, *tail), dtype), numbers((rows, *tail), dtype)
        assert_close(A @ x, S @ x)
        assert_close(A.rmatvec(y), S.conj().T @ y)
    assert_close(y.T.copy() @ A, y.T @ S)
    assert_close(A @ x.real.copy(), S @ x.real)
    assert_close(A.real @ x, S.real @ x)
    assert_close(ops.matmul(A, x, out=y.copy(), alpha=2.0, beta=-1.0), 2 * (S @ x) - y)
    assert_close(A @ A.H, S @ S.conj().T)


@pytest.mark.parametrize("dtype", TYPES)
def test_an_extended_product_keeps_what_cancels(dtype, target):
    large = 2.0 ** (np.finfo(dtype).nmant + 2)
    S = np.tile(np.array([large * 1j, 1 + 2j, -large * 1j], dtype), (300, 1))
    x = np.array([1 + 1j, 3j, 1 + 1j], dtype)
    found = ops.matmul(tulle.sparse(S, target=target), x, extended=True)
    assert_array_equal(found, np.full(300, -6 + 3j, dtype))


def test_sparse_algebra_stays_sparse(target):
    S, T, R = matrix(30, 30, 0.1), matrix(30, 30, 0.1, seed=5), matrix(30, 30, 0.1, seed=7).real
    A, B, C = (tulle.sparse(x, target=target) for x in (S, T, R))
    for formula in [
        lambda a, b, c: a + b - (2 + 1j) * c,
        lambda a, b, c: a * b + a.conj().T / 1j,
        lambda a, b, c: abs(a) + b.real - a.imag,
        lambda a, b, c: c.astype("complex64") + 0j * c,
        lambda a, b, c: a != b,
        lambda a, b, c: a[::2, [7, 3]],
    ]:
        found = formula(A, B, C)
        assert isinstance(found, tulle.SparseMatrix)
        assert_close(found, formula(S, T, R))
    for formula in [
        lambda a: a.sum(0),
        lambda a: a.mean(1),
        lambda a: a.sum(),
        lambda a: a.trace(),
    ]:
        assert_close(formula(A), formula(S))
    assert_close(A.diagonal(1), S.diagonal(1))
    assert_close(ops.einsum("ij,jk,ik->i", A, B, A, output="dense"), ((S @ T) * S).sum(1))


@pytest.mark.parametrize(
    "subscripts",
    ["ijk,jr,kr->ir", "ijk,k->ij", "ijk,kr->ijr", "ij,ik,jk->ij", "ijk,ijk->", "ij,jk,kl->il"],
)
def test_index_notation(subscripts, target):
    shapes = [["ijklr".index(x) + 4 for x in part] for part in subscripts.split("->")[0].split(",")]
    first, *others = (numbers(shape, seed=seed) for seed, shape in enumerate(shapes))
    first *= first.real > 1
    found = ops.einsum(subscripts, tulle.sparse(first, target=target), *others, output="dense")
    assert_close(found, np.einsum(subscripts, first, *others))


def test_sources_add_duplicates_and_keep_imaginary_entries():
    A = tulle.sparse(([1j, 2, 3 - 1j], ([0, 1, 0], [1, 0, 1])))
    assert_array_equal(A.toarray(), [[0, 3], [2, 0]])
    assert tulle.sparse(np.array([[complex(-0.0, -0.0), 1j], [0, 1]])).nnz == 2
    assert_array_equal(tulle.sparse(np.array([[0, 1j]]), dtype="bool").toarray(), [[False, True]])


@pytest.mark.parametrize(
    "call",
    [
        lambda A, x: A.max(),
        lambda A, x: A < 1,
        lambda A, x: A.var(),
        lambda A, x: A.astype("float64"),
        lambda A, x: ops.maximum(A, A.T),
        lambda A, x: ops.less(A, A.T),
        lambda A, x: ops.relu(x),
        lambda A, x: ops.softmax(x),
        lambda A, x: ops.astype(x, "float32"),
        lambda A, x: ops.floor_divide(x.real, 1j),
        lambda A, x: ops.matmul(A, x, reduce="max"),
        lambda A, x: ops.matmul(A, x, semiring="min_plus"),
        lambda A, x: ops.matmul(A, x, out=np.zeros(9)),
        lambda A, x: tulle.linalg.dot(x, x),
    ],
)
def test_what_orders_numbers_or_would_lose_a_part_is_refused(call):
    with pytest.raises(tulle.error.TypeError, match="complex"):
        call(tulle.sparse(matrix(9, 9, 0.3)), numbers(9))


@pytest.mark.parametrize("dtype", TYPES)
def test_stored_forms_keep_both_parts(dtype, tmp_path):
    S, x = matrix(12, 9, 0.3, dtype), numbers(9, dtype)
    A = tulle.sparse(S)
    assert_close(pickle.loads(pickle.dumps(A)), S)
    for name, load in [("a.mtx", scipy.io.mmread), ("a.npz", scipy.sparse.load_npz)]:
        tulle.write(tmp_path / name, A)
        assert_array_equal(load(tmp_path / name).toarray(), S.toarray())
        assert_array_equal(tulle.read(tmp_path / name, dtype).toarray(), S.toarray())
    tulle.jit(lambda x: A @ x * 1j).export(tmp_path / "a.so", x)
    tulle.module.load(tmp_path / "a.so")(x, y := np.empty(12, dtype))
    assert_close(y, S @ x * 1j)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize(
    ("symmetry", "mirror"),
    [("hermitian", np.conj), ("symmetric", np.positive), ("skew-symmetric", np.negative)],
)
def test_matrix_market_symmetries(symmetry, mirror, form, tmp_path):
    half = matrix(6, 6, 0.5).toarray()
    whole = half + mirror(half.T)
    scipy.io.mmwrite(tmp_path / "a.mtx", form(whole), symmetry=symmetry)
    assert_allclose(tulle.read(tmp_path / "a.mtx").toarray(), whole, 1e-15)


def test_tensors_and_their_conjugated_views():
    torch = pytest.importorskip("torch")
    S, x = matrix(9, 9, 0.4), torch.from_numpy(numbers(9))
    A = tulle.sparse(S)
    assert_close((A @ x.conj()).numpy(), S @ x.numpy().conj())
    assert_close(ops.add(x.conj(), 1).numpy(), x.numpy().conj() + 1)
    for trained in (x.clone(), x.real.clone()):
        with pytest.raises(tulle.error.TypeError, match=r"complex.*no gradient"):
            (A @ trained.requires_grad_()).abs().sum().backward()


@pytest.mark.parametrize("dtype", TYPES)
def test_a_definition_with_a_schedule(dtype):
    n = tulle.var("n")
    a, b = (tulle.placeholder((n, 21), dtype, name) for name in "ab")
    k = tulle.reduce_axis((0, n), "k")
    c = tulle.compute((21,), lambda j: tulle.sum(tulle.conj(a[k, j]) * b[k, j] * 2j, axis=k))
    s = tulle.create_schedule(c.op)
    s[c].reorder(k, c.op.axis[0])
    s[c].vectorize(c.op.axis[0])
    x, y, out = numbers((5, 21), dtype), numbers((5, 21), dtype, 1), np.empty(21, dtype)
    tulle.build(s, [a, b, c], "llvm")(x, y, out)
    assert_close(out, (x.conj() * y * 2j).sum(0))
