"""The attributes and methods of a SparseMatrix, its pickles, and SciPy's solvers on it."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg as solvers

import tulle
from support import raises

DENSE = np.float32([[4, 2, 0], [1, 0, 3]])


def test_equality_is_by_element():
    matrix = tulle.sparse(DENSE)
    assert np.array_equal((matrix != 0).toarray(), DENSE != 0)
    assert np.array_equal((np.float32(2) == matrix).toarray(), DENSE == 2)
    assert np.array_equal(matrix == 0, DENSE == 0)
    assert np.array_equal(DENSE[0] != matrix, DENSE[0] != DENSE)
    assert [None, "text", matrix].index(matrix) == 2
    assert {matrix: 1}[matrix] == 1


def test_attributes():
    matrix = tulle.sparse(DENSE)
    assert (matrix.shape, matrix.ndim, matrix.nnz, matrix.dtype) == ((2, 3), 2, 4, np.float32)
    assert [matrix.data.tolist(), matrix.indices.tolist(), matrix.indptr.tolist()] == [
        [4, 2, 1, 3],
        [0, 1, 0, 2],
        [0, 2, 4],
    ]
    assert repr(matrix) == "<tulle.SparseMatrix shape=(2, 3), nnz=4, dtype=float32, target='llvm'>"
    assert matrix.T.data.tolist() == [4, 1, 2, 3]
    for view, dense in [(matrix, DENSE), (matrix.T, DENSE.T), (matrix.T.T, DENSE)]:
        np.testing.assert_array_equal(view.toarray(), dense, strict=True)
        np.testing.assert_array_equal(view.to_scipy().toarray(), dense, strict=True)
        np.testing.assert_array_equal(view.diagonal(), np.float32([4, 0]), strict=True)


def test_it_is_immutable():
    matrix = tulle.sparse(DENSE)
    for name in ("data", "indices", "indptr"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(matrix, name)[0] = 9
        with pytest.raises(ValueError, match="WRITEABLE"):
            getattr(matrix, name).setflags(write=True)
    for name in ("data", "shape", "T", "other"):
        with pytest.raises(AttributeError):
            setattr(matrix, name, 0)
    matrix.to_scipy().data[:] = 0
    matrix.toarray()[:] = 0
    np.testing.assert_array_equal(matrix.toarray(), DENSE)
    assert copy.copy(matrix) is copy.deepcopy(matrix) is matrix
    with raises(TypeError, "use tulle.sparse"):
        tulle.SparseMatrix(DENSE)


def test_its_arrays_outlive_it():
    data = tulle.sparse(np.full((300, 300), 7.0)).data
    tulle.sparse(np.ones((300, 300)))
    assert (data == 7).all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_scipy_gets_half_precision_widened(dtype):
    np.testing.assert_array_equal(
        tulle.sparse(DENSE).astype(dtype).to_scipy().toarray(), DENSE, strict=True
    )


@pytest.mark.products
def test_matrices_made_from_it_leave_it_alone(target):
    x = np.float32([1, 10, 100])
    matrix = tulle.sparse(DENSE).to(target)
    assert matrix.target == target
    assert (matrix @ x).tolist() == [24, 301]
    assert (matrix.with_values(np.float32([1, 2, 3, 4])) @ x).tolist() == [21, 403]
    assert (matrix.T.with_values(np.float32([1, 2, 3, 4])).T @ x).tolist() == [31, 402]
    assert (matrix @ x).tolist() == [24, 301]


def test_mistakes():
    matrix = tulle.sparse(DENSE * 100)
    with raises(ValueError, "with_values.*4"):
        matrix.with_values([1.0, 2.0])
    with raises(ValueError, "400"):
        matrix.astype("int8")
    with raises(TypeError, "astype: dtype must be one of"):
        matrix.astype(None)
    with raises(TypeError, "to: target must be"):
        matrix.to(None)
    with raises(ValueError, "no target for"):
        matrix.to(tulle.cl())
    with raises(ValueError, "side must be 'left' or 'right'"):
        matrix.explain(np.ones(3), side="up")


@pytest.mark.products
def test_explain_shows_the_choice_the_reason_and_the_loops(target):
    matrix = tulle.sparse(DENSE, target=target)
    compiled = tulle.stats()["kernels_compiled"]
    for found in (
        matrix.explain(np.ones((3, 8), "float32")),
        matrix.T.explain(np.ones((8, 3), "float32"), side="right"),
    ):
        for part in (found.format, found.reason, found.ir.strip().splitlines()[-1]):
            assert part
            assert part.split()[-1] in found
        assert repr(found) == str(found)
    assert tulle.stats()["kernels_compiled"] == compiled
    with raises(ValueError, "3"):
        matrix.explain(np.ones((4, 8), "float32"))


@pytest.mark.parametrize("protocol", [0, 2, pickle.HIGHEST_PROTOCOL])
@pytest.mark.parametrize("dtype", ["bool", "int8", "bfloat16", "float64"])
def test_pickles(dtype, protocol):
    first = tulle.sparse(DENSE.astype(dtype), prepare=dtype != "int8")
    for matrix in (first, first.T, tulle.sparse(np.zeros((0, 3), dtype))):
        again = pickle.loads(pickle.dumps(matrix, protocol))
        assert repr(again) == repr(matrix)
        np.testing.assert_array_equal(again.toarray(), matrix.toarray(), strict=True)


def test_a_pickle_keeps_its_target(target):
    again = pickle.loads(pickle.dumps(tulle.sparse(DENSE, target=target)))
    assert again.target == target
    assert (again @ np.float32([1, 10, 100])).tolist() == [24, 301]


def test_the_names_in_pickles_of_version_1_are_found():
    matrix = tulle.sparse(DENSE)
    for name, meant in {
        b"_matrix_formats\nCSR": type(matrix.to_csr()),
        b"_matrix_product\nExplanation": type(matrix.explain(np.ones(DENSE.shape[1]))),
        b"_sparse\nsparse": tulle.sparse,
        b"_edges\nfrom_edges": tulle.from_edges,
        b"_matrix_file\nread": tulle.read,
    }.items():
        found = pickle.loads(b"ctulle." + name + b"\n.")
        assert found is meant or found is meant.__wrapped__


def test_a_stored_pickle_of_version_1_opens():
    stored = Path(__file__).with_name("fixtures") / "matrix-version-1.pickle"
    np.testing.assert_array_equal(pickle.loads(stored.read_bytes()).toarray(), DENSE, strict=True)


def restored(**changes):
    matrix = tulle.SparseMatrix.__new__(tulle.SparseMatrix)
    matrix.__setstate__(tulle.sparse(DENSE).__getstate__() | changes)
    return matrix


@pytest.mark.parametrize("place", [{"target": "cuda", "device_id": 99}, {"target": "llvm -new"}])
def test_a_pickle_for_an_absent_target_opens_on_the_cpu(place):
    with pytest.warns(RuntimeWarning, match="now runs on 'llvm'"):
        matrix = restored(**place)
    assert matrix.target == "llvm"
    np.testing.assert_array_equal(matrix.toarray(), DENSE)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 3}, "format version 3.*up to version 2"),
        ({"shape": (2, 2)}, r"damaged.*indices\[3\] is 2"),
        ({"data": b"123"}, "damaged.*3 bytes"),
        ({"indptr": None}, "damaged"),
    ],
)
def test_a_bad_pickle_is_refused(changes, message):
    with raises(ValueError, message):
        restored(**changes)


@pytest.mark.sampled
@pytest.mark.products
def test_scipy_solves_with_it(target, rng):
    source = scipy.sparse.diags_array([-1.0, 4.0, -1.0], offsets=[-1, 0, 1], shape=(12, 12))
    matrix, b = tulle.sparse(source, target=target), rng.standard_normal(12)
    for solve in (solvers.cg, solvers.gmres):
        x, status = solve(matrix, b, rtol=1e-10)
        assert status == 0
        np.testing.assert_allclose(source @ x, b, atol=1e-8)


@pytest.mark.llvm
def test_scipy_finds_least_squares_and_spectra(rng):
    dense = rng.standard_normal((30, 12)) * (rng.random((30, 12)) < 0.4)
    matrix, b = tulle.sparse(dense), rng.standard_normal(30)
    x = solvers.lsqr(matrix, b, atol=1e-12, btol=1e-12)[0]
    np.testing.assert_allclose(x, np.linalg.lstsq(dense, b, rcond=None)[0], atol=1e-8)
    singular = np.linalg.svd(dense, compute_uv=False)[2::-1]
    np.testing.assert_allclose(np.sort(solvers.svds(matrix, 3, v0=np.ones(12))[1]), singular)
    gram = tulle.sparse(dense.T @ dense)
    np.testing.assert_allclose(np.sort(solvers.eigsh(gram, 3, v0=np.ones(12))[0]), singular**2)
    operator = solvers.aslinearoperator(matrix)
    np.testing.assert_allclose(operator @ np.eye(12), dense)
    np.testing.assert_allclose(operator.H @ np.eye(30), dense.T)
