"""`tulle.linalg.cg` and `bicgstab`, against SciPy and exact arithmetic."""

import math
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

import tulle
from support import raises
from tulle.linalg import bicgstab, cg
from tulle.linalg._solvers import Options
from tulle.linalg._solvers import run as run_method
from tulle.linalg._systems import LinearSystem

on_cpu = pytest.mark.llvm
both_methods = pytest.mark.parametrize("solver", [cg, bicgstab])
both_types = pytest.mark.parametrize("dtype", ["float32", "float64"])


def poisson(side, drift=0.0):
    """A grid's Laplacian, with a diagonal that varies. It is symmetric without `drift`."""
    line = scipy.sparse.diags([-1 - drift, 2.0, -1 + drift], [-1, 0, 1], (side, side))
    weights = scipy.sparse.diags(np.linspace(1, 4, side * side))
    return scipy.sparse.csr_array(weights @ scipy.sparse.kronsum(line, line) @ weights)


def system(solver, rng, dtype="float64", side=9):
    A = poisson(side, 0.0 if solver is cg else 0.3).astype(dtype)
    return A, rng.standard_normal(side * side).astype(dtype)


def exact_residual(A, b, x):
    A = scipy.sparse.coo_array(A)
    r = [Fraction(float(value)) for value in b]
    squares = sum(value**2 for value in r)
    for i, j, value in zip(A.row, A.col, A.data, strict=True):
        r[i] -= Fraction(float(value)) * Fraction(float(x[j]))
    return math.sqrt(sum(value**2 for value in r) / squares)


def check(result, A, b, reason="converged"):
    assert result.reason.startswith(reason)
    assert result.converged == (reason == "converged")
    assert np.isfinite(result.x).all()
    assert result.residual == pytest.approx(exact_residual(A, b, result.x), rel=1e-5, abs=0)
    assert len(result.history) == result.iterations + 1
    assert result.residual <= result.history[0]


@pytest.mark.products
@both_methods
@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 1e-4), ("float64", 1e-11)])
def test_solves_in_as_many_iterations_as_scipy(target, solver, dtype, rtol, rng):
    A, b = system(solver, rng, dtype)
    result = solver(tulle.sparse(A, target=target), b, rtol=rtol, M="jacobi")
    check(result, A, b)
    assert result.residual <= rtol
    assert result.x.dtype == dtype
    steps = []
    getattr(scipy.sparse.linalg, solver.__name__)(
        A, b, rtol=rtol, M=scipy.sparse.diags(1 / A.diagonal()), callback=steps.append
    )
    assert abs(result.iterations - len(steps)) <= 2


@on_cpu
@both_methods
def test_vectors_that_threads_share(solver, rng, set_threads):
    set_threads(3)
    A, b = system(solver, rng, side=131)
    result = solver(A, b, rtol=1e-8, M="jacobi")
    assert result.converged
    assert np.linalg.norm(b - A @ result.x) <= 1.001e-8 * np.linalg.norm(b)
    assert solver(A, b, rtol=1e-8, M="jacobi").x.tobytes() == result.x.tobytes()


@both_methods
def test_iterations_queued_past_the_end_leave_x_alone(target, solver, rng):
    A, b = system(solver, rng)
    matrix, seen = tulle.sparse(A, target=target), []
    watched = solver(matrix, b, M="jacobi", callback=seen.append)
    result = solver(matrix, b, M="jacobi")
    np.testing.assert_array_equal(result.x, watched.x)
    np.testing.assert_array_equal(result.history, watched.history)
    np.testing.assert_array_equal(seen[-1], result.x)
    truth = [np.linalg.norm(b - A @ x) / np.linalg.norm(b) for x in [0 * b, *seen]]
    np.testing.assert_allclose(result.history, truth, rtol=1e-6)


@both_methods
def test_maxiter_gives_the_best_iterate(target, solver, rng):
    A, b = system(solver, rng)
    b = b + 3
    matrix = tulle.sparse(A, target=target)
    history = solver(matrix, b, M="jacobi").history
    worse = next(i for i in range(2, len(history)) if 1 > min(history[:i]) < history[i] or i == 19)
    result = solver(matrix, b, M="jacobi", maxiter=worse)
    check(result, A, b, "maxiter")
    assert result.iterations == worse
    assert result.residual == pytest.approx(history[: worse + 1].min())


@on_cpu
@both_methods
def test_every_limit_gives_the_best_iterate(solver, rng):
    A, b = system(solver, rng)
    history = solver(A, b).history
    assert (np.diff(history) > 0).any()
    for limit in range(len(history) - 1):
        assert solver(A, b, maxiter=limit).residual == pytest.approx(history[: limit + 1].min())


@both_methods
def test_an_exact_solution_ends_the_solve(target, solver):
    result = solver(tulle.sparse(2 * np.eye(2), target=target), [2.0, 6.0], rtol=0, maxiter=5)
    assert (result.converged, result.iterations, result.residual) == (True, 1, 0)
    assert result.x.tolist() == [1, 3]


@both_methods
@pytest.mark.parametrize("rows", [0, 3])
def test_zero_b_gives_zero_x(target, solver, rows):
    A = tulle.sparse(np.eye(rows), target=target)
    result = solver(A, np.zeros(rows), x0=np.ones(rows), M="jacobi")
    assert (result.converged, result.iterations, result.residual) == (True, 0, 0)
    assert result.x.tolist() == [0] * rows


@pytest.mark.parametrize(
    ("solver", "A", "b", "M", "reason"),
    [
        (cg, np.diag([1.0, 2, -0.5]), [1, 1, 0.1], None, "not positive definite: p'Ap"),
        (cg, np.diag([1.0, 0]), [1, 1], None, "not positive definite: p'Ap"),
        (cg, np.diag([1.0, -1]), [1, 2], "jacobi", "not positive definite: r'Mr"),
        (bicgstab, [[0.0, 1], [1, 0]], [1, 0], None, "breakdown"),
        (bicgstab, [[0.0, 0.3], [-0.3, 0]], [0.1, 0.7], None, "breakdown"),
        (bicgstab, np.diag([1.0, 0]), [1, 1], None, "singular"),
        (cg, np.eye(2), [1, 1], lambda r: r * np.nan, "non-finite"),
        (bicgstab, np.eye(2), [1, 1], lambda r: r * np.inf, "non-finite"),
        (cg, 1e-200 * np.eye(2), [1e200, 1], None, "non-finite"),
    ],
)
def test_failures_are_named(target, solver, A, b, M, reason):
    result = solver(tulle.sparse(np.array(A), target=target), b, M=M, maxiter=1000)
    check(result, A, b, reason)
    assert result.iterations < 10


@on_cpu
@both_methods
def test_nan_in_the_matrix(solver):
    result = solver(np.array([[1, np.nan], [0, 1]]), np.ones(2))
    assert result.reason.startswith("non-finite")
    assert (result.converged, result.x.tolist()) == (False, [0, 0])


@on_cpu
def test_bicgstab_recovers_from_a_late_breakdown():
    A = np.array([[1.0, 0, 0], [1, 2, 1], [0, 1, 3]])  # The second residual is orthogonal to b.
    check(bicgstab(A, [1.0, 0, 0], rtol=1e-12), A, [1, 0, 0])


@on_cpu
@both_methods
@both_types
@pytest.mark.parametrize("rtol", [0, 1e-18])
def test_an_unreachable_tolerance_ends_promptly(solver, dtype, rtol, rng):
    A, b = system(solver, rng, dtype)
    result = solver(A, b, rtol=rtol, M="jacobi", maxiter=10**9)
    check(result, A, b, "tolerance unreachable")
    assert result.iterations < 100
    rounded = np.linalg.solve(A.toarray().astype("float64"), b).astype(dtype)
    assert result.residual < 1.5 * exact_residual(A, b, rounded)


@on_cpu
@both_methods
def test_the_solve_goes_on_when_the_recurrence_claims_too_much(solver, rng):
    A, b = system(solver, rng, "float32", side=24)
    b = b + 1
    rounded = scipy.sparse.linalg.spsolve(A.astype("float64"), b).astype("float32")
    rtol = 1.5 * exact_residual(A, b, rounded)
    x, failure = getattr(scipy.sparse.linalg, solver.__name__)(A, b, rtol=rtol)
    assert not failure
    assert exact_residual(A, b, x) > rtol
    result = solver(A, b, rtol=rtol)
    check(result, A, b)
    assert result.residual <= rtol


@on_cpu
@both_methods
@pytest.mark.parametrize(
    ("dtype", "power"), [("float64", 1015), ("float64", -990), ("float32", 120), ("float32", -110)]
)
def test_the_scale_of_b_does_not_matter(solver, dtype, power, rng):
    A, b = system(solver, rng, dtype)
    plain = solver(A, b, M="jacobi")
    scaled = solver(A, np.ldexp(b, power), M="jacobi")
    check(scaled, A, np.ldexp(b, power))
    np.testing.assert_array_equal(scaled.x, np.ldexp(plain.x, power))


@on_cpu
@both_methods
@pytest.mark.parametrize(("dtype", "size"), [("float64", 1e-320), ("float32", 1e-43)])
def test_an_x_that_underflows_is_not_called_converged(solver, dtype, size, rng):
    A, b = system(solver, rng, dtype)
    b = (b * size).astype(dtype)
    check(solver(A, b), A, b, "tolerance unreachable")


@on_cpu
@both_methods
def test_first_guess_and_absolute_tolerance(solver, rng):
    A, b = system(solver, rng)
    x0 = scipy.sparse.linalg.spsolve(A, b)
    result = solver(A, b, x0)
    assert (result.converged, result.iterations) == (True, 0)
    assert not np.shares_memory(result.x, x0)
    for size in (1, 1e12, 1e300):
        guess = size * np.ones_like(b)
        check(solver(A, b, guess, rtol=1e-10), A, b)
        assert (guess == size).all()
    loose = solver(A, 1e6 * b, rtol=0, atol=10)
    assert loose.converged
    assert 1 < np.linalg.norm(1e6 * b - A @ loose.x) <= 10


@both_methods
def test_block_jacobi_inverts_the_blocks(target, solver, rng):
    factors = [rng.standard_normal((size, size)) for size in (4, 4, 3)]
    A = scipy.sparse.block_diag([f @ f.T + np.eye(len(f)) for f in factors])
    b = rng.standard_normal(11)
    result = solver(tulle.sparse(A, target=target), b, rtol=1e-12, M="block_jacobi", block_size=4)
    check(result, A, b)
    assert result.iterations == 1


@on_cpu
def test_block_jacobi_exchanges_rows():
    assert bicgstab([[0.0, 2], [4, 0]], [2.0, 0], M="block_jacobi").x.tolist() == [0, 1]


@on_cpu
@both_methods
def test_preconditioners_of_the_caller(solver, rng):
    A, b = system(solver, rng)
    weights = 1 / A.diagonal()
    expected = solver(A, b, M="jacobi")
    for M in (
        lambda r: r.__imul__(weights),
        lambda r: (weights * r).tolist(),
        scipy.sparse.linalg.LinearOperator(A.shape, lambda r: weights * r),
        scipy.sparse.diags(weights),
        tulle.sparse(np.diag(weights)),
    ):
        np.testing.assert_allclose(solver(A, b, M=M).x, expected.x, rtol=1e-7)
    assert solver(A.astype("float32"), b.astype("float32"), M=lambda r: weights * r).converged


@on_cpu
@both_types
def test_extended_products_survive_cancellation(dtype):
    big = 4 / np.finfo(dtype).eps
    A = np.array([[big, 1, -big], [0, 1, 0], [0, 0, 1]], dtype)
    result = bicgstab(A, np.ones(3, dtype), rtol=0, extended=True)
    assert (result.converged, result.iterations, result.x.tolist()) == (True, 1, [1, 1, 1])


@on_cpu
@pytest.mark.parametrize(
    ("matrix_type", "b_type", "result_type"),
    [
        ("float32", "float64", "float64"),
        ("float64", "float32", "float64"),
        ("float16", "float16", "float32"),
        ("int64", "int64", "float64"),
    ],
)
def test_types_and_strides(matrix_type, b_type, result_type):
    b = np.array([5, 0, 4], b_type)[::-2]
    x = cg(np.array([[2, 1], [1, 2]], matrix_type), b).x
    assert x.dtype == result_type
    np.testing.assert_allclose(x, [1, 2], rtol=1e-5)


def test_results_stay_on_the_device(target, rng):
    A, b = system(cg, rng)
    context = tulle.context(target)
    x = cg(tulle.sparse(A, target=target), tulle.nd.array(b, context), rtol=1e-10, M="jacobi").x
    assert x.ctx == context
    np.testing.assert_allclose(A @ x.asnumpy(), b, atol=1e-8)


@on_cpu
def test_pytorch_in_and_out(rng):
    torch = pytest.importorskip("torch")
    A, b = system(cg, rng)
    seen = []
    result = cg(A, torch.from_numpy(b), M=torch.clone, callback=seen.append)
    assert torch.equal(result.x, seen[-1])
    np.testing.assert_array_equal(result.x.numpy(), cg(A, b, M=np.copy).x)


@on_cpu
@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"A": np.ones((2, 3))}, ValueError, r"cg: A must be square, but has shape \(2, 3\)"),
        ({"b": [1, np.nan]}, ValueError, r"b\[1\] is NaN"),
        ({"b": [-np.inf, 1]}, ValueError, r"b\[0\] is infinite"),
        ({"b": [1, 2, 3]}, ValueError, r"b must have shape \(2,\)"),
        ({"b": np.ones((3, 2))}, ValueError, r"but has shape \(3, 2\)"),
        ({"b": ["1", "2"]}, TypeError, "b"),
        ({"x0": [np.nan, 1]}, ValueError, r"x0\[0\] is NaN"),
        ({"x0": [1]}, ValueError, "x0 must have shape"),
        ({"A": np.diag([1.0, 0]), "M": "jacobi"}, ValueError, r"A\[1, 1\] is zero"),
        ({"A": np.diag([1.0, np.nan]), "M": "jacobi"}, ValueError, r"A\[1, 1\] is nan"),
        ({"A": np.ones((2, 2)), "M": "block_jacobi"}, ValueError, "rows 0 to 1 is singular"),
        ({"M": "sor"}, ValueError, "M must be .*'jacobi'"),
        ({"M": 3}, TypeError, "M must be"),
        ({"M": np.eye(3)}, ValueError, r"M must have shape \(2, 2\)"),
        ({"M": lambda r: r[:1]}, ValueError, "M must return a vector of shape"),
        ({"M": lambda r: None}, TypeError, "M: its result must be an array"),
        ({"rtol": -1}, ValueError, "rtol must be finite and not negative"),
        ({"atol": math.nan}, ValueError, "atol must be finite"),
        ({"rtol": "1e-5"}, TypeError, "rtol must be a real number"),
        ({"maxiter": -1}, ValueError, "maxiter must not be negative"),
        ({"maxiter": 2.5}, TypeError, "maxiter must be an integer"),
        ({"block_size": 0}, ValueError, "block_size must be from 1"),
        ({"callback": 1}, TypeError, "callback must be callable"),
    ],
)
def test_mistakes(changes, kind, message):
    with raises(kind, message):
        cg(**{"A": np.eye(2), "b": np.ones(2), **changes})


@on_cpu
@pytest.mark.parametrize("name", ["M", "callback"])
def test_exceptions_of_the_caller_pass_through(name):
    with pytest.raises(ZeroDivisionError):
        cg(np.eye(2), np.ones(2), **{name: lambda _: 1 // 0})


@on_cpu
def test_ctrl_c_stops_a_solve_that_shows_progress(capsys):
    rows = 300_000  # CG needs as many iterations, which would take many minutes.
    A = tulle.sparse(scipy.sparse.diags([-1.0, 2, -1], [-1, 0, 1], (rows, rows)))
    cg(A, np.ones(rows), maxiter=1)
    shown, over = [], threading.Event()

    def interrupt():
        while not over.wait(0.01):
            shown.append(capsys.readouterr().err)
            if "residual" in shown[-1]:
                return signal.raise_signal(signal.SIGINT)
        return None

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    watcher = threading.Thread(target=interrupt)
    watcher.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            cg(A, np.ones(rows), progress=True, maxiter=20_000)
    finally:
        over.set()
        watcher.join()
        signal.signal(signal.SIGINT, before)
    assert "iteration" in shown[-1]


def solve_in_parts(method, A, b, cuts, **options):
    """Each thread stands for a process with some of the rows. Gives a future for each."""
    barrier, posted = threading.Barrier(len(cuts) - 1, timeout=60), [None] * (len(cuts) - 1)

    def run(part):
        own = slice(cuts[part], cuts[part + 1])
        rows = tulle.sparse(A[own])

        def gather(value):
            posted[part] = np.array(value)
            barrier.wait()
            everything = list(posted)
            barrier.wait()
            return everything

        def product(**how):
            return lambda x, out: tulle.ops.matmul(
                rows, np.concatenate(gather(x)), out=np.asarray(out), **how
            )

        subtract = product(alpha=-1, beta=1, extended=True)
        block = tulle.sparse(A[own, own])
        parts = LinearSystem(block, product(), subtract, lambda sums: sum(gather(sums)))
        return run_method(method, parts, b[own], Options(**options))

    with ThreadPoolExecutor(len(posted)) as pool:
        return [pool.submit(run, part) for part in range(len(posted))]


@on_cpu
@both_methods
@pytest.mark.parametrize("M", ["jacobi", "block_jacobi"])
def test_rows_spread_over_processes(solver, M, rng):
    A, b = system(solver, rng)
    whole = solver(A, b, M=M)
    parts = [p.result() for p in solve_in_parts(solver.__name__, A, b, [0, 30, 30, 81], M=M)]
    assert {(part.converged, part.iterations) for part in parts} == {(True, whole.iterations)}
    np.testing.assert_allclose(np.concatenate([part.x for part in parts]), whole.x, rtol=1e-6)


@on_cpu
@pytest.mark.parametrize(("diagonal", "b"), [([1.0, 0], [1.0, 1]), ([1.0, 1], [1, np.nan])])
def test_bad_input_in_one_process_raises_in_all(diagonal, b):
    A = scipy.sparse.csr_array(np.diag(diagonal))
    first, second = solve_in_parts("cg", A, np.array(b), [0, 1, 2], M="jacobi")
    with raises(ValueError, "another process"):
        first.result()
    with raises(ValueError, r"is zero|is NaN"):
        second.result()


@pytest.mark.products
@both_methods
def test_columns_are_taken_as_scipy_takes_them(target, solver, rng):
    A, _ = system(solver, rng, side=3)
    both = rng.standard_normal((9, 2))
    b, x0 = both[:, :1], both[:, 1:]
    matrix = tulle.sparse(A, target=target)
    expected, _ = getattr(scipy.sparse.linalg, solver.__name__)(A, b, x0, rtol=1e-12)
    np.testing.assert_allclose(solver(matrix, b, x0, 1e-12).x, expected, 1e-9, strict=True)
    assert solver(matrix, b.tolist(), expected[:, None]).iterations == 0


@pytest.mark.gpu
@pytest.mark.parametrize("M", [None, "jacobi"])
def test_an_iteration_of_cg_takes_four_launches(M):
    a = scipy.sparse.diags([-1.0, 2.5, -1.0], [-1, 0, 1], shape=(300, 300))
    A, b = tulle.sparse(a, target="cuda"), np.arange(300.0)

    def launches(iterations):
        before = tulle.stats()["kernels_launched"]
        assert cg(A, b, M=M, rtol=0, maxiter=iterations).iterations == iterations
        return tulle.stats()["kernels_launched"] - before

    launches(2)
    assert launches(15) - launches(5) == 4 * 10


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_cg_follows_scipys_iterates_at_any_scale(target, scale):
    a = scipy.sparse.diags([-1.0, 2.1, -1.0], [-1, 0, 1], shape=(200, 200))
    b, iterates = np.cos(np.arange(200.0) ** 2), []
    scipy.sparse.linalg.cg(a, b, rtol=0, maxiter=30, callback=lambda x: iterates.append(x.copy()))
    result = cg(tulle.sparse(a * scale, target=target), b, rtol=0, maxiter=30)
    residuals = [np.linalg.norm(b - a @ x) / np.linalg.norm(b) for x in iterates]
    np.testing.assert_allclose(result.history[1:], residuals, rtol=1e-8)
