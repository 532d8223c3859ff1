"""tulle.scipy, against SciPy's own classes."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import tulle

pytestmark = pytest.mark.llvm

FORMS = ["csr", "csc"]


def pair(form, dtype="float64", shape=(700, 500), density=0.12):
    plain = scipy.sparse.random_array(shape, density=density, format=form, rng=0).astype(dtype)
    return getattr(tulle.scipy, f"{form}_array")(plain, copy=True), plain


def launches(call):
    before = tulle.stats()["kernels_launched"]
    return call(), tulle.stats()["kernels_launched"] - before


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("float32", "float32"),
        ("float32", "int64"),
        ("float64", "complex64"),
        ("complex128", "bool"),
    ],
)
def test_products_are_scipys_and_run_on_tulle(form, own, other):
    ours, plain = pair(form, own)
    rng = np.random.default_rng(0)
    for tail in [(), (1,), (3,), (37,)]:
        x = rng.integers(-3, 4, (1000, *tail)).astype(other)[::2]
        found, count = launches(lambda x=x: ours @ x)
        assert count > 0
        assert_allclose(found, plain @ x, rtol=1e-4, atol=1e-4, strict=True)
    y = rng.random((5, 700))
    assert_allclose(y @ ours, y @ plain, rtol=1e-5, strict=True)


@pytest.mark.parametrize("form", FORMS)
def test_every_change_counts_at_once(form):
    ours, plain = pair(form)
    x = np.random.default_rng(0).random(500)

    def replace_arrays(A):
        A.indices, A.indptr = A.indices.astype("int64"), A.indptr.astype("int64")
        A.data = np.repeat(A.data, 2)[::2] * 3

    for change in [
        lambda A: None,
        lambda A: A.data.__imul__(2),
        lambda A: A.indices.__setitem__(slice(0, 40), 3),  # Unsorted, and with duplicates.
        lambda A: A.indptr.__setitem__(5, A.indptr[6]),
        lambda A: A.indptr.__setitem__(-1, A.indptr[-2]),
        replace_arrays,
        lambda A: A.resize(650, 500),
    ]:
        change(ours), change(plain)
        assert_allclose(ours @ x, plain @ x, rtol=1e-12)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("tail", [(), (9,)])
@pytest.mark.parametrize(
    ("name", "value"), [("indices", -1), ("indices", 10**6), ("indptr", -5), ("indptr", 10**8)]
)
def test_damaged_arrays_raise(form, tail, name, value):
    ours, _ = pair(form)
    getattr(ours, name)[77] = value
    with pytest.raises(tulle.Error, match=name):
        ours @ np.ones((500, *tail))


def test_results_keep_the_class_and_scipys_stay_as_they_are():
    ours, plain = pair("csr")
    kinds = (tulle.scipy.csr_array, tulle.scipy.csc_array)
    for result in (ours.T, ours.tocsc(), ours[3:9], 2 * ours, ours @ ours.T, ours.astype("f4")):
        assert type(result) in kinds
    assert type(pickle.loads(pickle.dumps(ours))) is type(tulle.sparse(plain).tocsr()) is kinds[0]
    assert launches(lambda: plain @ np.ones(500))[1] == 0
    assert type(plain.T) is scipy.sparse.csc_array


def test_scikit_learn_takes_them():
    decomposition = pytest.importorskip("sklearn.decomposition")
    ours, plain = pair("csr")
    fit = decomposition.TruncatedSVD(4, random_state=0).fit_transform
    found, count = launches(lambda: fit(ours))
    assert count > 0
    assert_allclose(found, fit(plain), atol=1e-9)
