"""What each rank of test_mpi.py runs: `mpiexec -n N python mpi_cases.py TARGET CASE...`.

Rank 0 prints, as JSON, the failures of each case. Starting ranks is slow, so one launch runs many.
"""

import json
import signal
import sys
import traceback
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from mpi4py import MPI

import tulle
from tulle.linalg import bicgstab, cg, gmres, minres, solve

comm = MPI.COMM_WORLD
RANK, SIZE = comm.rank, comm.size
LAST = SIZE - 1
TARGET = sys.argv[1]
SIDE = 12


def scatter(a, root=0):
    return tulle.mpi.scatter(a if root == RANK else None, comm, root, target=TARGET)


def stack(a, bounds):
    return tulle.mpi.from_local_rows(a[bounds[RANK] : bounds[RANK + 1]], comm, target=TARGET)


def with_an_empty_rank(a):
    """On four ranks it is rank 1, and on two it is rank 0."""
    n = a.shape[0]
    return stack(a, {1: [0, n], 2: [0, 0, n], 4: [0, n // 4, n // 4, n // 2, n]}[SIZE])


def part(x, rows):
    return x[rows.start : rows.stop]


def whole(x):
    return np.concatenate(comm.allgather(x))


def poisson(skew=0.0):
    line = scipy.sparse.diags([-1 - skew, 2, skew - 1], [-1, 0, 1], shape=(SIDE, SIDE))
    return scipy.sparse.csr_array(scipy.sparse.kronsum(line, line))


def integers(*shape):
    return np.random.default_rng(shape).integers(-9, 10, shape)


def random(rows, columns, dtype="float64"):
    """Its products with `integers` are exact."""
    is_stored = np.random.default_rng(1).random((rows, columns)) < 0.1
    return scipy.sparse.csr_array((integers(rows, columns) * is_stored).astype(dtype))


def check_product(d, a, x):
    y, expected = d @ part(x, d.columns), tulle.sparse(a, target=TARGET) @ x
    assert (d.shape, d.nnz) == (a.shape, a.nnz)
    assert y.dtype == expected.dtype
    np.testing.assert_array_equal(y, part(expected, d.rows))
    np.testing.assert_array_equal(y, part(a @ x, d.rows))


def on_last(bad, good):
    return bad if RANK == LAST else good


def fails(kind, text):
    return pytest.raises(kind, match=f"rank {LAST}.*{text}")


def products():
    for rows, columns in [(60, 60), (45, 70), (70, 3)]:
        a = random(rows, columns)
        for d in (scatter(a, LAST), with_an_empty_rank(a)):
            assert [row for own in comm.allgather(d.rows) for row in own] == list(range(rows))
            for row_shape in [(), (5,), ()]:
                check_product(d, a, integers(columns, *row_shape).astype("float64"))


def odd_operands():
    a = random(60, 60)
    d = scatter(a)
    check_product(d, a, integers(120).astype("float64")[::2])
    check_product(d, a, integers(5, 60).astype("float64").T)
    check_product(d, a, np.empty((60, 0)))
    x = np.ones(60)
    x[[0, 59]] = np.nan, np.inf
    check_product(d, a, x)
    y = d @ tulle.nd.array(part(x, d.columns))
    np.testing.assert_array_equal(y.asnumpy(), part(a @ x, d.rows))
    for shape in [(0, 0), (3, 3)]:
        a = scipy.sparse.csr_array(shape)
        check_product(scatter(a), a, np.ones(shape[1]))
    a = random(60, 60, "int32")
    check_product(scatter(a), a, integers(60).astype("int32") * 1_000_003)
    a = random(60, 60) != 0
    check_product(scatter(a), a, integers(60) + 2.0**-30)


def balance_and_halo():
    a = scipy.sparse.csr_array(np.tril(np.ones((100, 100))))
    assert abs(part(a, scatter(a).rows).nnz - a.nnz / SIZE) <= 100
    neighbours = (RANK > 0) + (RANK < LAST)
    bounds = [rank * SIDE**2 // SIZE for rank in range(SIZE + 1)]
    assert stack(poisson(), bounds).rows_sent == neighbours * SIDE


def nothing_of_global_length():
    """An array of that length could not be allocated."""
    columns = 1 << 46
    rows = ([1.0, 2.0], [0, columns - 1], [0, 2])
    d = tulle.mpi.from_local_rows(rows, comm, shape=(1, columns), target=TARGET)
    assert (d.shape, d.rows) == ((SIZE, columns), range(RANK, RANK + 1))


class Narrow(MPI.Intracomm):
    """Stands for an MPI with counts of 32 bits, but refuses far shorter messages."""

    def __getattribute__(self, name):
        method = super().__getattribute__(name)
        if name not in ("Send", "Recv", "Isend", "Irecv", "Alltoallv"):
            return method

        def checked(buffer, *rest):
            array = buffer[0] if isinstance(buffer, tuple) else buffer
            Narrow.carried += array.nbytes
            assert array.nbytes <= 16 << 20, f"{name} of {array.nbytes} bytes"
            return method(buffer, *rest)

        return checked

    carried = 0


def long_messages():
    """The values, the list of ghosts and the ghosts themselves each take 17 MB."""
    half = 2_150_000
    data, indices = np.arange(2.0 * half) % 7 + 1, np.arange(2 * half)
    a = scipy.sparse.csr_array((data, np.roll(indices, half), [0, half, 2 * half]))
    d = tulle.mpi.scatter(a, Narrow(comm.Split()), target=TARGET)
    check_product(d, a, indices % 11.0)
    assert Narrow.carried > 5 * 8 * half


def own_messages_are_safe():
    inbox = np.zeros(1)
    request = comm.Irecv(inbox, MPI.ANY_SOURCE, MPI.ANY_TAG)
    check_product(scatter(poisson()), poisson(), np.ones(SIDE**2))
    comm.Send(np.array([7.0]), (RANK + 1) % SIZE)
    request.Wait()
    assert inbox == 7


def check_solve(method, a, d, **options):
    b = integers(a.shape[0]).astype("float64")
    found = method(d, part(b, d.rows), rtol=1e-10, **options)
    assert found.converged
    assert len(set(comm.allgather((found.iterations, found.residual)))) == 1
    np.testing.assert_allclose(whole(found.x), scipy.sparse.linalg.spsolve(a, b), atol=1e-7)
    return found, b


def solvers():
    for method, a in [
        (cg, poisson()),
        (bicgstab, poisson(0.3)),
        (gmres, poisson(0.3)),
        (minres, poisson()),
    ]:
        for d in (scatter(a), with_an_empty_rank(a)):
            found, b = check_solve(method, a, d, M="jacobi")
        alone = method(tulle.sparse(a, target=TARGET), b, rtol=1e-10, M="jacobi")
        np.testing.assert_allclose(found.history[:10], alone.history[:10], rtol=1e-8)


def hard_systems():
    a, drifting = poisson(), poisson(0.3)
    waves = (a - (1.5 + 0.3j) * scipy.sparse.eye_array(SIDE**2)).tocsr()
    for spread in (scatter, with_an_empty_rank):
        check_solve(cg, a, spread(a), M="ic")
        check_solve(gmres, drifting, spread(drifting), M="ilu")
        for matrix, method in [(a, "cg"), (drifting, "bicgstab"), (waves, "bicgstab")]:
            assert check_solve(solve, matrix, spread(matrix))[0].method == method
    d, b = scatter(a), integers(SIDE**2, 2)
    found = gmres(d, part(b, d.rows), rtol=1e-10, M="ilu")
    np.testing.assert_allclose(a @ whole(found.x), b, atol=1e-7)
    floating = scatter(a - scipy.sparse.diags_array(a.sum(1)))
    assert solve(floating, np.ones(len(floating.rows))).reason.startswith("singular")


def solver_options():
    a = poisson()
    d = scatter(a)
    check_solve(cg, a, d, M="block_jacobi", x0=np.ones(len(d.rows)))
    check_solve(cg, a, d, M=lambda r: r / 4, extended=True)
    check_solve(bicgstab, a, d, M=scatter(scipy.sparse.eye_array(SIDE**2) - a / 8))


def true_residual():
    """It is far below the rounding errors of either block's product."""
    for dtype in ("float64", "float32"):
        a = (poisson() / 3).astype(dtype)
        d, b = scatter(a), np.ones(SIDE**2, dtype)
        found = cg(d, part(b, d.rows), rtol=0)
        x = [Fraction(float(value)) for value in whole(found.x)]
        residual = [Fraction(1)] * len(b)
        for row, column, value in zip(*scipy.sparse.find(a), strict=True):
            residual[row] -= Fraction(float(value)) * x[column]
        expected = np.linalg.norm([float(value) for value in residual]) / SIDE
        assert found.reason.startswith("tolerance unreachable")
        np.testing.assert_allclose(found.residual, expected, rtol=1e-6)


def on_a_device():
    """Few kernels, since each takes long to compile."""
    a = poisson()
    d = scatter(a)
    x = integers(SIDE**2).astype("float64")
    y = d @ tulle.nd.array(part(x, d.columns), tulle.gpu())
    assert (y.ctx, d.target) == (tulle.gpu(), TARGET)
    np.testing.assert_array_equal(y.asnumpy(), part(a @ x, d.rows))
    check_product(d, a, x)
    check_solve(cg, a, d)


def manual():
    page = (Path(__file__).parents[2] / "docs/mpi.md").read_text("utf-8")
    exec(page.split("```py\n")[1].split("```")[0], {})


def bad_matrices():
    make, good = tulle.mpi.from_local_rows, scipy.sparse.eye_array(2, 8)
    with fails(tulle.error.ValueError, "9"):
        make(on_last(([1.0], [9], [0, 1, 1]), good), comm, shape=(2, 8))
    with fails(tulle.error.OSError, "absent.mtx"):
        scatter("absent.mtx", LAST)
    with fails(tulle.error.ValueError, "root must be"):
        tulle.mpi.scatter(good, comm, on_last(SIZE, 0))
    with fails(tulle.Error, "abacus"):
        tulle.mpi.scatter(good, comm, target=on_last("abacus", TARGET))
    with pytest.raises(tulle.error.TypeError, match="comm"):
        make(good, "world")
    if SIZE > 1:
        with pytest.raises(tulle.error.ValueError, match=r"rank 0 has 8 columns.*has 9 columns"):
            make(on_last(scipy.sparse.eye_array(2, 9), good), comm)
        with fails(tulle.error.ValueError, "float32"):
            make(on_last(good.astype("float32"), good), comm)
        with fails(tulle.error.ValueError, "root 1"):
            tulle.mpi.scatter(good, comm, on_last(1, 0))


def bad_operands():
    a = poisson()
    d = scatter(a)
    x = np.ones(len(d.rows))
    with fails(tulle.error.ValueError, "rows"):
        d @ on_last(x[1:], x)
    with fails(tulle.error.TypeError, "array"):
        d @ on_last(None, x)
    with fails(tulle.error.ValueError, "b must have shape"):
        cg(d, on_last(x[1:], x))
    with fails(tulle.error.ValueError, r"b\[0\] is NaN"):
        cg(d, on_last(x * np.nan, x))
    with fails(tulle.error.TypeError, "callback"):
        cg(d, x, callback=on_last(3, None))
    with pytest.raises(tulle.error.ValueError, match=r"square.*\(45, 70\)"):
        cg(scatter(random(45, 70)), x)
    if SIZE > 1:
        with fails(tulle.error.ValueError, r"\(2,\)"):
            d @ on_last(np.ones((len(x), 2)), x)
        with fails(tulle.error.ValueError, "float32"):
            d @ on_last(x.astype("float32"), x)
        with fails(tulle.error.ValueError, "maxiter=3"):
            cg(d, x, maxiter=on_last(3, None))
    check_solve(cg, a, d)


def exceptions():
    a = poisson()
    d = scatter(a)
    b = np.ones(len(d.rows))

    def at_third_call(action, then=lambda vector: vector):
        calls = []

        def function(vector):
            calls.append(None)
            if RANK == LAST and len(calls) == 3:
                action()
            return then(vector)

        return function

    for method in (cg, bicgstab):
        for name in ("callback", "M"):
            with fails(tulle.Error, "ZeroDivisionError"):
                method(d, b, **{name: at_third_call(lambda: 1 / 0)})
            with fails(KeyboardInterrupt, "interrupted"):
                method(d, b, **{name: at_third_call(lambda: signal.raise_signal(signal.SIGINT))})
            check_product(d, a, integers(SIDE**2).astype("float64"))
        with fails(tulle.Error, "ZeroDivisionError"):
            method(d, b, M=at_third_call(lambda: 1 / 0, lambda vector: d @ vector))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    check_solve(cg, a, d)


def cores_are_shared():
    scatter(poisson())
    assert tulle.get_num_threads() == max(THREADS_ALONE // SIZE, 1)
    tulle.set_num_threads(3)
    tulle.mpi.scatter(poisson(), comm.Split(), target=TARGET)
    assert tulle.get_num_threads() == 3
    tulle.set_num_threads(1)


def failures_of(case):
    try:
        case()
    except (Exception, pytest.fail.Exception):
        failure = f"rank {RANK}: {traceback.format_exc()}"
        print(failure, file=sys.stderr, flush=True)  # The others may never get to the report.
        return failure
    return None


THREADS_ALONE = tulle.get_num_threads()
signal.signal(signal.SIGINT, signal.default_int_handler)
report = {
    name: [failure for failure in comm.allgather(failures_of(globals()[name])) if failure]
    for name in sys.argv[2:]
}
if RANK == 0:
    print(json.dumps(report))
