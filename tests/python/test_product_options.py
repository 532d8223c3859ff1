"""`ops.matmul` with `extended` and `schedule`, against exact arithmetic."""

import numpy as np
import pytest
import scipy.sparse

import tulle
from exact import assert_within_one_ulp, exact_product
from support import assert_close, raises
from tulle import ops

SCHEDULES = [None, "vector", "adaptive"]
each_schedule = pytest.mark.parametrize("schedule", SCHEDULES)
each_float = pytest.mark.parametrize("dtype", ["float32", "float64"])


def uneven(rng, dtype, giant=1500):
    """Empty, short and medium rows, a band, and one row of `giant` entries."""
    lengths = [0, 3, 40, giant, 1, 9, 0, 130, *rng.integers(0, 20, 12)]
    rows = np.zeros((len(lengths) + 40, giant + 50))
    for row, length in zip(rows, lengths, strict=False):
        row[rng.choice(len(row), length, replace=False)] = 1
    rows[len(lengths) :] = sum(np.eye(40, giant + 50, k) for k in range(30))
    return scipy.sparse.csr_array((rows * rng.standard_normal(rows.shape)).astype(dtype))


def check_residual(rng, a, target, form, **options):
    """The old `out` takes away all but a thousandth of the scaled product."""
    x = rng.standard_normal((a.shape[1], *FORMS[form][0])).astype(a.dtype)
    out = (0.1 / 0.3 * 0.999 * (a @ x)).astype(a.dtype)
    exact = exact_product(a, x, 0.1, -0.3, out)
    A = tulle.sparse(a.T, target=target).T
    if FORMS[form][1]:
        given = out.T.copy()
        out = ops.matmul(x.T.copy(), A.T, out=given, alpha=0.1, beta=-0.3, **options).T
    else:
        ops.matmul(A, x, out=out, alpha=0.1, beta=-0.3, **options)
    return out, exact


# The operand's other axis, and whether the matrix is the right factor.
FORMS = {"vector": ((), False), "narrow": ((3,), False), "wide": ((19,), False)}
FORMS["right"] = ((19,), True)


@pytest.mark.sampled
@pytest.mark.products
@pytest.mark.parametrize("form", FORMS)
@each_schedule
@each_float
def test_extended_rounds_a_residual_once(rng, target, dtype, schedule, form):
    a = uneven(rng, dtype)
    assert_within_one_ulp(*check_residual(rng, a, target, form, extended=True, schedule=schedule))


@pytest.mark.llvm
@pytest.mark.parametrize("form", ["vector", "narrow"])
@pytest.mark.parametrize(("schedule", "layout"), [(None, "segments"), ("adaptive", "binned")])
def test_extended_holds_across_the_segments_of_a_giant_row(rng, schedule, layout, form):
    a = uneven(rng, "float64", giant=33000)
    options = {"extended": True, "schedule": schedule}
    assert tulle.sparse(a).explain(np.ones(a.shape[1]), **options).format == layout
    assert_within_one_ulp(*check_residual(rng, a, "llvm", form, **options))


@pytest.mark.gpu
def test_extended_holds_in_padded_blocks(rng, target):
    stored = np.kron(rng.random((12, 30)) < 0.4, np.ones((4, 4))) * (rng.random((48, 120)) < 0.9)
    a = scipy.sparse.csr_array(stored * rng.standard_normal(stored.shape))
    assert tulle.sparse(a, target=target).explain(np.ones(120), extended=True).format == "bsr"
    assert_within_one_ulp(*check_residual(rng, a, target, "vector", extended=True))


@pytest.mark.products
def test_cancellation_in_a_row(target):
    A = tulle.sparse(np.array([[1e8, *[1] * 62, -1e8]], "float32"), target=target)
    calls = tulle.stats()["extern_calls"]
    assert ops.matmul(A, np.ones(64, "float32"), extended=True) == 62
    assert tulle.stats()["extern_calls"] == calls


@pytest.mark.sampled
@pytest.mark.products(cusparse=False)
@pytest.mark.parametrize("shape", [(), (2,), (70,)])
@pytest.mark.parametrize("schedule", SCHEDULES[1:])
def test_named_schedules_give_the_product(rng, target, schedule, shape):
    for a in (uneven(rng, "float32"), scipy.sparse.csr_array((3, 4), dtype="float32")):
        x = rng.standard_normal((a.shape[1], *shape)).astype("float32")
        result = ops.matmul(tulle.sparse(a, target=target), x, alpha=2, schedule=schedule)
        assert_close(result, 2 * (a.astype("float64") @ x))


@pytest.mark.products
def test_explain_shows_different_nests(rng, target):
    a = uneven(rng, "float32", giant=9000)
    A, x = tulle.sparse(a, target=target), np.ones(a.shape[1], "float32")
    vector, adaptive = (A.explain(x, schedule=name) for name in SCHEDULES[1:])
    lengths = np.diff(a.indptr)
    counts = f"{sum(lengths <= 8)} short, {sum(lengths > 8) - 1} medium and 1 giant"
    assert (vector.format, adaptive.format) == ("csr", "binned")
    assert "'vector'" in vector.reason
    assert counts in adaptive.reason
    assert "segments" in adaptive.ir
    assert "segments" not in vector.ir
    diagonal = tulle.sparse(np.eye(5, len(x), dtype="float32"), target=target)
    assert diagonal.explain(x, schedule="vector").choices["ways"] == 2 < vector.choices["ways"]


@pytest.mark.llvm
@each_schedule
def test_entries_that_are_not_stored_make_no_nan(rng, schedule):
    a = uneven(rng, "float64")
    x = np.ones(a.shape[1])
    x[[5, 900]] = np.inf, np.nan
    assert_close(ops.matmul(tulle.sparse(a), x, extended=True, schedule=schedule), a @ x)


@pytest.mark.llvm
def test_other_types_and_batches(rng):
    counts = tulle.sparse(np.array([[100, 100]], "int8"))
    assert ops.matmul(counts, np.ones(2, "int8"), alpha=2, extended=True) == 400
    halves = tulle.sparse(np.array([[2048, 1, 2.0**-14]], "float16"))
    assert ops.matmul(halves, np.ones(3, "float16"), extended=True) == 2050
    a, x = uneven(rng, "float32"), rng.standard_normal((2, 3, 1550)).astype("float32")
    A, exact = tulle.sparse(a), exact_product(a, x.reshape(6, -1).T).T.reshape(2, 3, -1)
    assert_within_one_ulp(ops.matmul(x, A.T, out=np.empty(exact.shape), extended=True), exact)
    assert_within_one_ulp(tulle.jit(lambda x: -ops.matmul(x, A.T, extended=True))(x), -exact)


@pytest.mark.sampled
@pytest.mark.products
@each_schedule
def test_jit_rounds_each_product_once(rng, target, schedule):
    a, x = uneven(rng, "float64"), rng.standard_normal(1550)
    A = tulle.sparse(a, target=target)

    @tulle.jit
    def twice(x, alpha):
        y = ops.matmul(A, x, alpha=alpha, extended=True, schedule=schedule)
        return ops.matmul(y, A, extended=True)

    np.testing.assert_equal(twice(x, 0.1), exact_product(a.T.tocsr(), exact_product(a, x, 0.1)))


@pytest.mark.llvm
@pytest.mark.parametrize("alpha", [1, 3.0])
def test_reuse_and_replay_tell_the_options_apart(alpha):
    a = np.tile(np.array([1e8, *[1] * 62, -1e8], "float32"), (64, 1))
    A, x = tulle.sparse(a), np.ones(64, "float32")
    with tulle.reuse():
        plain = ops.matmul(A, x, alpha=alpha)
        results = [ops.matmul(A, x, alpha=alpha, extended=True) for _ in range(2)]
        trace = tulle.lineage(results[1])
    assert (plain != 62 * alpha).all()
    np.testing.assert_array_equal([*results, tulle.replay(trace, [A, x])], 62 * alpha)


def test_refusals():
    A, x = tulle.sparse(np.eye(2)), np.ones(2)
    with raises(ValueError, "schedule must be 'vector' or 'adaptive', but is 'stream'"):
        ops.matmul(A, x, schedule="stream")
    with raises(ValueError, "explain: schedule must be"):
        A.explain(x, schedule="")
    with raises(TypeError, "matmul: extended"):
        ops.matmul(A, x, extended="yes")
    for factors, out in [((A, A), None), ((x, x), None), ((np.eye(2), x), np.ones(2))]:
        with raises(ValueError, "one sparse and one dense factor"):
            ops.matmul(*factors, out=out, extended=True)
