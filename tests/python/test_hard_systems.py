"""Triangular solves, preconditioners, GMRES, MINRES and `solve`, against NumPy and SciPy."""

import concurrent.futures

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import tulle
from tulle import linalg

METHODS = ["cg", "bicgstab", "gmres", "minres"]


def poisson(side, wind=0.0):
    line = scipy.sparse.diags([-1.0 - wind, 2.0, -1.0 + wind], [-1, 0, 1], shape=(side, side))
    return scipy.sparse.csr_array(scipy.sparse.kronsum(line, line))


def shifted(A, shift):
    return scipy.sparse.csr_array(A + shift * scipy.sparse.eye_array(A.shape[0]))


def hermitian(side):
    phases = scipy.sparse.diags_array(np.exp(1j * np.arange(side * side)))
    return scipy.sparse.csr_array(phases @ poisson(side) @ phases.conj())


def floating(side):
    """Nothing holds it in place, so the constants are its null space."""
    A = poisson(side)
    return scipy.sparse.csr_array(A - scipy.sparse.diags_array(A.sum(1)))


def vector(rows, *tail, dtype="float64"):
    parts = np.random.default_rng(0).standard_normal((2, rows, *tail))
    return (parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]).astype(dtype)


def assert_solves(result, A, b, rtol):
    assert result.converged, result.reason
    residuals = np.linalg.norm(b - A @ result.x, axis=0) / np.linalg.norm(b, axis=0)
    assert result.residual <= rtol
    assert_allclose(result.residual, residuals.max(), rtol=1e-2, atol=1e-13)
    assert len(result.history) == result.iterations + 1


# Triangular solves.


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize(("lower", "unit"), [(True, False), (False, False), (False, True)])
def test_substitution(lower, unit, dtype, target):
    full = vector(90, 90, dtype=dtype) * (np.random.default_rng(1).random((90, 90)) < 0.03)
    T = (np.tril if lower else np.triu)(full + 3 * np.eye(90, dtype=dtype))
    A = tulle.sparse(T, target=target)
    for b in (vector(90, dtype=dtype), vector(90, 19, dtype=dtype)[:, ::2]):
        expected = scipy.linalg.solve_triangular(T, b, lower=lower, unit_diagonal=unit)
        found = linalg.solve_triangular(A, b, lower, unit)
        assert_allclose(found, expected, atol=500 * np.finfo(dtype).eps, strict=True)


@pytest.mark.llvm
def test_wide_levels_and_long_chains():
    rng, rows = np.random.default_rng(0), 120_000
    later = np.repeat(np.arange(30_000, rows), 3)
    wide = scipy.sparse.coo_array(
        (rng.random(len(later)), (later, rng.integers(0, later // 30_000 * 30_000))), (rows, rows)
    )
    chain = scipy.sparse.diags_array([1.0], offsets=[-1], shape=(rows, rows))
    for below in (wide, chain):
        L, x = shifted(below, 2), vector(rows)
        assert_allclose(linalg.solve_triangular(L, L @ x), x, atol=1e-12)
        assert_allclose(linalg.solve_triangular(L.T, L.T @ x, lower=False), x, atol=1e-12)
        assert linalg.gmres(L, x, M="ilu", rtol=1e-12).iterations == 1


def test_a_triangle_is_checked(target):
    A = tulle.sparse(np.array([[1.0, 0, 0], [2, 1, 5], [0, 3, 1]]), target=target)
    with pytest.raises(tulle.error.ValueError, match=r"not lower triangular: A\[1, 2\]"):
        linalg.solve_triangular(A, np.ones(3))
    stores_a_zero = A.with_values([1.0, 2, 1, 0, 3, 1])
    assert_allclose(linalg.solve_triangular(stores_a_zero, [1, 3, 4]), 1)
    with pytest.raises(tulle.error.ValueError, match="pivot of row 2"):
        linalg.solve_triangular(A.with_values([1.0, 2, 1, 0, 3, 0]), np.ones(3))
    with pytest.raises(tulle.error.ValueError, match=r"b must have shape \(3,\)"):
        linalg.solve_triangular(stores_a_zero, np.ones(4))
    with pytest.raises(tulle.error.ValueError, match="square"):
        linalg.solve_triangular(A[:, :2], np.ones(3))


# Preconditioners.


def plain_ilu(A):
    """The product of the factors."""
    F, is_stored = A.copy(), A != 0
    for i, k in zip(*np.nonzero(np.tril(is_stored, -1)), strict=True):
        F[i, k] /= F[k, k]
        F[i, k + 1 :] -= F[i, k] * F[k, k + 1 :] * is_stored[i, k + 1 :]
    return (np.tril(F, -1) + np.eye(len(A))) @ np.triu(F)


def arrow(rows):
    A = poisson(int(rows**0.5)).toarray() + 20 * np.eye(rows)
    A[0, 1:] = A[1:, 0] = A[-1, :-1] = A[:-1, -1] = 0.1
    return scipy.sparse.csr_array(A)


@pytest.mark.parametrize(
    ("name", "S"), [("ilu", poisson(9, 0.4)), ("ic", hermitian(9)), ("ic", arrow(144))]
)
def test_incomplete_factors_are_the_textbooks(name, S, target):
    b = vector(S.shape[0], dtype=S.dtype.name)
    step = linalg.gmres(tulle.sparse(S, target=target), b, M=name, maxiter=1, rtol=0).x
    direction = np.linalg.solve(plain_ilu(S.toarray()), b)
    image = S @ direction
    assert_allclose(step, direction * np.vdot(image, b) / np.vdot(image, image), atol=1e-12)


def test_a_failed_pivot_is_shifted(target):
    kershaw = np.array([[3.0, -2, 0, 2], [-2, 3, -2, 0], [0, -2, 3, -2], [2, 0, -2, 3]])
    assert np.linalg.eigvalsh(plain_ilu(kershaw)).min() < 0 < np.linalg.eigvalsh(kershaw).min()
    b = np.arange(4.0)
    assert_solves(linalg.cg(tulle.sparse(kershaw, target=target), b, M="ic"), kershaw, b, 1e-5)
    exchange = np.eye(4)[::-1]
    assert_solves(
        linalg.gmres(tulle.sparse(exchange, target=target), b, M="ilu"), exchange, b, 1e-5
    )


@pytest.mark.parametrize(
    ("name", "diagonal", "message"),
    [
        ("ilu", [1, 0, 1], "zero pivot in row 1"),
        ("ic", [1, 1, -1], "positive pivot in row 2"),
        ("ilu", [np.nan, 1, 1], "row 0"),
        ("splu", [1, 0, 1], "singular"),
    ],
)
def test_a_pivot_beyond_repair_is_named(name, diagonal, message):
    with pytest.raises(tulle.error.ValueError, match=message):
        linalg.gmres(np.diag(np.array(diagonal, float)), np.ones(3), M=name)


@pytest.mark.parametrize("shift", [0, -0.5 + 0.1j])
def test_factors_of_scipy(shift, target):
    S = shifted(poisson(12, 0.3), shift)[np.random.default_rng(0).permutation(144)]
    A, b = tulle.sparse(S, target=target), vector(144)
    assert linalg.gmres(A, b, M=scipy.sparse.linalg.splu(S.tocsc()), rtol=1e-10).iterations == 1
    for M in (scipy.sparse.linalg.spilu(S.tocsc(), 1e-3), "spilu"):
        assert_solves(linalg.bicgstab(A, b, M=M, maxiter=9), S, b, 1e-5)


@pytest.mark.host_too
def test_multigrid_needs_few_iterations(target):
    pyamg = pytest.importorskip("pyamg")
    S, b = poisson(40), vector(1600)
    A = tulle.sparse(S, target=target)
    for M in ("amg", pyamg.ruge_stuben_solver(S), pyamg.smoothed_aggregation_solver(S)):
        assert_solves(linalg.cg(A, b, M=M, rtol=1e-9, maxiter=20), S, b, 1e-9)


@pytest.mark.llvm
def test_multigrid_on_other_kinds():
    pyamg = pytest.importorskip("pyamg")
    elastic = scipy.sparse.csr_array(pyamg.gallery.linear_elasticity((40, 40))[0])
    for method, S in [
        ("cg", elastic),
        ("cg", hermitian(9)),
        ("cg", floating(40)),
        ("cg", shifted(poisson(40), 1e6)),
        ("gmres", poisson(60, 0.3)),
    ]:
        b = S @ vector(S.shape[0])
        assert_solves(getattr(linalg, method)(S, b, M="amg", rtol=1e-8, maxiter=40), S, b, 1e-8)


@pytest.mark.llvm
def test_threads_share_a_preconditioner():
    S, b = poisson(50), vector(2500, 8)
    A = tulle.sparse(S)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda column: linalg.solve(A, column), b.T))
    for result, column in zip(results, b.T, strict=True):
        assert_solves(result, S, column, 1e-8)


# Methods.


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("M", [None, "jacobi", "block_jacobi", "ic"])
@pytest.mark.sampled
def test_hermitian_systems(method, M, target):
    S, b = hermitian(8), vector(64, dtype="complex128")
    result = getattr(linalg, method)(tulle.sparse(S, target=target), b, M=M, rtol=1e-10)
    assert_solves(result, S, b, 1e-10)
    assert (result.method, result.preconditioner) == (method, M or "none")


@pytest.mark.parametrize("shift", [0.3, 0.3 + 0.4j])
def test_each_step_of_gmres_is_the_least_residual(shift, target):
    S, b = shifted(poisson(6, 0.5), shift), vector(36)
    iterates = []
    result = linalg.gmres(
        tulle.sparse(S, target=target), b, rtol=0, maxiter=11, restart=4, callback=iterates.append
    )
    start = np.zeros(36)
    for step, found in enumerate(iterates):
        r = b - S @ start
        basis = np.stack(
            [np.linalg.matrix_power(S.toarray(), k) @ r for k in range(step % 4 + 1)], 1
        )
        x = start + basis @ np.linalg.lstsq(S @ basis, r)[0]
        assert_allclose(found, x, atol=1e-11)
        assert_allclose(result.history[step + 1], np.linalg.norm(b - S @ x) / np.linalg.norm(b))
        start = x if step % 4 == 3 else start
    assert len(iterates) == 11


def test_minres_takes_scipys_steps_on_an_indefinite_matrix(target):
    S, b = shifted(poisson(8), -1.7), vector(64)
    M = scipy.sparse.diags_array(1 + np.arange(64) / 64)
    ours, theirs = [], []
    A = tulle.sparse(S, target=target)
    result = linalg.minres(A, b, M=M, rtol=1e-11, callback=ours.append)
    scipy.sparse.linalg.minres(S, b, M=M, maxiter=15, rtol=0, callback=theirs.append)
    assert_allclose(ours[:15], theirs, atol=1e-9)
    truth = np.linalg.norm(b - np.array(ours[:15]) @ S.T, axis=1) / np.linalg.norm(b)
    assert_allclose(result.history[1:16], truth)
    assert_solves(result, S, b, 1e-11)
    assert linalg.minres(A, b, M=-M).reason.startswith("not positive definite")


@pytest.mark.parametrize("method", [*METHODS, "solve"])
def test_several_right_hand_sides(method, target):
    S, b = poisson(6), vector(36, 3) * [1, 1e-9, 1e9]
    A, solve = tulle.sparse(S, target=target), getattr(linalg, method)
    result = solve(A, b, rtol=1e-9)
    assert_solves(result, S, b, 1e-9)
    assert solve(A, b, result.x, rtol=1e-9).iterations == 0
    b[5, 2] = np.nan
    with pytest.raises(tulle.error.ValueError, match=r"b\[5, 2\] is NaN"):
        solve(A, b)


@pytest.mark.llvm
@pytest.mark.parametrize("method", [*METHODS, "solve"])
@pytest.mark.parametrize("S", [poisson(9), hermitian(9)])
def test_an_operator_as_the_matrix(method, S):
    b, operator = vector(81), scipy.sparse.linalg.aslinearoperator(S)
    assert_solves(getattr(linalg, method)(operator, b, rtol=1e-9), S, b, 1e-9)
    with pytest.raises(tulle.error.ValueError, match="needs the entries"):
        linalg.cg(operator, b, M="jacobi")


@pytest.mark.llvm
@pytest.mark.parametrize("method", [*METHODS, "solve"])
@pytest.mark.parametrize("S", [floating(5), floating(30), np.diag([1.0, 2, 0]), np.ones((4, 4))])
def test_a_singular_system_says_so(method, S):
    b, solve = 1 + vector(S.shape[0]), getattr(linalg, method)
    result = solve(S, b)
    assert not result.converged
    assert result.reason.startswith("singular"), result
    assert np.isfinite(result.x).all()
    assert_solves(solve(S, S @ b, rtol=1e-8), S, S @ b, 1e-8)


@pytest.mark.llvm
def test_gmres_that_stalls_stops():
    result = linalg.gmres(np.roll(np.eye(50), 1, 0), np.eye(50)[0], restart=5)
    assert result.reason.startswith("stalled")
    assert result.iterations == 5


# The choice.


def saddle_point(side):
    B = scipy.sparse.eye_array(side * side).tocsr()[::7]
    return scipy.sparse.block_array([[poisson(side), B.T], [B, None]], format="csr")


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("S", "methods"),
    [
        (shifted(poisson(30), 1), ["cg"]),
        (poisson(150), ["cg"]),
        (-poisson(60), ["bicgstab"]),
        (poisson(60, 0.8), ["bicgstab"]),
        (shifted(poisson(60), -0.4), ["gmres"]),
        (shifted(poisson(60), -0.4 + 0.004j), ["gmres", "bicgstab"]),
        (saddle_point(30), ["gmres"]),
    ],
)
def test_solve_finds_a_way(S, methods):
    A, b = tulle.sparse(S), vector(S.shape[0])
    result = linalg.solve(A, b)
    assert_solves(result, S, b, 1e-8)
    assert result.method in methods
    again = linalg.solve(A, -b)
    assert (again.preconditioner, again.abandoned) == (result.preconditioner, ())


@pytest.mark.llvm
def test_solve_tells_what_it_gave_up_and_keeps_to_its_limit():
    S, b = poisson(150), np.ones(22_500)
    result = linalg.solve(S, b)
    assert result.abandoned[0].startswith("cg with jacobi: stalled")
    assert result.preconditioner in ("amg", "ic")
    limited = linalg.solve(S, b, maxiter=result.iterations - 2)
    assert limited.iterations == result.iterations - 2
    assert limited.reason.startswith("maxiter")


@pytest.mark.llvm
@pytest.mark.parametrize("S", [poisson(70), shifted(poisson(20), -0.4), poisson(40, 0.9)])
def test_solve_needs_no_other_library(S, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    result = linalg.solve(S, b := np.ones(S.shape[0]))
    assert_solves(result, S, b, 1e-8)
    assert result.preconditioner in ("none", "jacobi", "ic", "ilu")
