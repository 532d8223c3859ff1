"""What `tulle.sparse` takes, and what it refuses."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import tulle
from support import FLOATS, INTEGERS, raises

DENSE = np.array(
    [[0, 2, 0, 0, 0, 7], [0, 0, 0, 0, 0, 0], [1, 0, 3, 0, 0, 0], [0, 0, 0, 4, 5, 0]], np.float64
)
FORMATS = ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]


def assert_holds(matrix, dense, dtype=None):
    """Reads the CSR arrays, which must be sorted and unique, rather than trust toarray."""
    assert matrix.shape == dense.shape
    assert matrix.dtype == (dtype or dense.dtype)
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    assert (np.diff(rows * matrix.shape[1] + matrix.indices) > 0).all()
    found = np.zeros(matrix.shape)
    found[rows, matrix.indices] = matrix.data
    np.testing.assert_array_equal(found, dense.astype(np.float64))


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("dtype", ["float32", "int16", "bool"])
def test_every_scipy_format(form, kind, dtype):
    dense = DENSE.astype(dtype)
    source = getattr(scipy.sparse, f"{form}_{kind}")(dense)
    assert_holds(tulle.sparse(source), dense, dtype)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("shape", [(3, 4), (0, 4), (3, 0), (0, 0)])
def test_scipy_matrices_without_entries(form, shape):
    assert_holds(tulle.sparse(scipy.sparse.csr_array(shape).asformat(form)), np.zeros(shape))


@pytest.mark.parametrize("block", [(2, 3), (4, 1), (1, 2)])
def test_blocks_keep_their_zeros(block):
    source = scipy.sparse.bsr_array(DENSE, blocksize=block)
    matrix = tulle.sparse(source)
    assert_holds(matrix, DENSE)
    assert matrix.nnz == source.data.size


@pytest.mark.parametrize("length", [2, 5, 9])
def test_diagonals_that_overhang(rng, length):
    data = rng.integers(1, 9, (5, length)).astype(float)
    source = scipy.sparse.dia_array((data, [-7, -2, 0, 3, 8]), shape=(4, 5))
    assert_holds(tulle.sparse(source), source.toarray())


def test_spare_room_after_the_last_entry_is_left_out():
    source = scipy.sparse.csr_array(DENSE)
    source.data, source.indices = np.append(source.data, 9), np.append(source.indices, 99)
    assert_holds(tulle.sparse(source), DENSE)


def changed(name, position, value):
    def damage(source):
        array = getattr(source, name).astype(np.int64)
        array[position] = value
        if name in ("row", "col"):  # Their setters would cast it back.
            source.coords = (array, source.col) if name == "row" else (source.row, array)
        else:
            setattr(source, name, array)

    return damage


def shortened(name):
    return lambda source: setattr(source, name, getattr(source, name)[:-1])


COMPRESSED_DAMAGE = [
    *(changed("indices", 1, value) for value in (-1, 6, 10**9, 2**32 + 2, 2**62, -(2**63))),
    *(changed("indptr", *change) for change in [(0, 1), (0, -1), (1, 99), (-1, 99), (-1, -1)]),
    changed("indptr", -1, 1),
    *map(shortened, ["data", "indices", "indptr"]),
]
DAMAGE = [
    *((form, damage) for form in ("csr", "csc", "bsr") for damage in COMPRESSED_DAMAGE),
    *(("coo", changed(name, 0, v)) for name in ("row", "col") for v in (-1, 6, 2**32 + 2)),
    ("coo", shortened("data")),
    ("bsr", lambda source: setattr(source, "data", np.ones((len(source.indices), 3, 3)))),
    ("dia", shortened("offsets")),
    ("lil", lambda source: source.rows[0].append(3)),
    ("lil", lambda source: source.rows[0].__setitem__(0, 6)),
    ("lil", lambda source: source.data[0].__setitem__(0, "text")),
    ("lil", shortened("rows")),
]


@pytest.mark.parametrize(("form", "damage"), DAMAGE)
def test_a_malformed_scipy_matrix_is_refused(form, damage):
    source = scipy.sparse.csr_array(DENSE)
    source = source.tobsr((2, 2)) if form == "bsr" else source.asformat(form)
    damage(source)
    with raises(ValueError, "^sparse: "):
        tulle.sparse(source)


def test_scipy_accepts_a_column_outside_the_shape():
    source = scipy.sparse.csr_array(([7.0], [2], [0, 1]), shape=(1, 2))
    with raises(ValueError, r"indices\[0\] is 2"):
        tulle.sparse(source)


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS])
def test_dense_arrays_keep_their_type(dtype):
    dense = DENSE.astype(dtype)
    for source in (dense, np.asfortranarray(dense), tulle.nd.array(dense)):
        matrix = tulle.sparse(source)
        assert_holds(matrix, dense)
        assert matrix.nnz == 6


def test_other_dense_sources():
    for source in (
        DENSE.tolist(),
        DENSE.astype(">f8"),
        np.ma.array(DENSE),
        DENSE[::-1].copy()[::-1],
    ):
        assert_holds(tulle.sparse(source), DENSE)


@pytest.mark.parametrize("index_dtype", INTEGERS)
def test_tuples_are_sorted_and_their_duplicates_add(index_dtype):
    data = np.float32([3, 1, -2, 5])
    row, col, indptr = (
        np.array(a, index_dtype) for a in ([0, 0, 0, 2], [2, 0, 2, 1], [0, 3, 3, 4])
    )
    expected = np.float32([[1, 0, 1], [0, 0, 0], [0, 5, 0]])
    for source in ((data, col, indptr), (data, (row, col)), (data, np.stack([row, col]))):
        assert_holds(tulle.sparse(source), expected)
        assert_holds(tulle.sparse(source, (3, 5)), np.pad(expected, [(0, 0), (0, 2)]))
    assert col.tolist() == [2, 0, 2, 1]


def test_tuples_of_lists():
    assert_holds(tulle.sparse(([1.5], ([1], [0]))), np.array([[0], [1.5]]))
    assert_holds(tulle.sparse(([], ([], [])), shape=(2, 3)), np.zeros((2, 3)))
    assert_holds(tulle.sparse((None, [1], [0, 1])), np.float32([[0, 1]]))


def test_the_source_is_copied():
    source = scipy.sparse.csr_array(DENSE)
    matrix = tulle.sparse(source)
    source.data[:], source.indices[:], source.indptr[:] = 0, 99, 99
    assert_holds(matrix, DENSE)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", np.int8, np.dtype("f4"), float, "double"])
def test_dtype_converts(dtype):
    for source in (DENSE, scipy.sparse.coo_array(DENSE), tulle.sparse(DENSE)):
        assert_holds(tulle.sparse(source, dtype=dtype), DENSE, np.dtype(dtype))


def test_another_matrix_keeps_its_target():
    first = tulle.sparse((None, DENSE.nonzero()), DENSE.shape, target="cuda -arch=sm_80")
    for prepare in (True, False):
        second = tulle.sparse(first.T, prepare=prepare)
        assert_holds(second, DENSE.T != 0, "float32")
        assert second.target == "cuda -arch=sm_80"
        assert "a pattern" in repr(second)
        assert ("not prepared" in repr(second)) != prepare


def test_paths(tmp_path):
    path = tmp_path / "a.mtx"
    scipy.io.mmwrite(path, scipy.sparse.coo_array(DENSE))
    for source in (path, str(path), bytes(path)):
        assert_holds(tulle.sparse(source), DENSE)
    larger = tulle.sparse(path, shape=(6, 7), dtype="float32", prepare=False)
    assert_holds(larger, np.pad(DENSE, [(0, 2), (0, 1)]), "float32")
    with raises(ValueError, r"shape is \(3, 6\), but the source has shape \(4, 6\)"):
        tulle.sparse(path, shape=(3, 6))
    with raises(OSError, "absent.mtx"):
        tulle.sparse(tmp_path / "absent.mtx")


@pytest.mark.gpu
def test_the_target_follows_the_source():
    assert tulle.sparse(DENSE).target == "llvm"
    on_gpu = tulle.nd.array(DENSE, tulle.gpu())
    assert tulle.sparse(on_gpu).target == "cuda"
    assert tulle.sparse(on_gpu, target="llvm").target == "llvm"
    assert_holds(tulle.sparse(on_gpu), DENSE)


@pytest.mark.parametrize(
    ("source", "options", "builtin", "message"),
    [
        (None, {}, TypeError, "source must be an array, but got None"),
        ({}, {}, TypeError, "source must be an array, but got dict"),
        (np.ones(()), {}, ValueError, "rank"),
        ([[1, 2], [3]], {}, ValueError, "source cannot be made into an array"),
        (DENSE * 1j, {"dtype": "float64"}, TypeError, "complex128.*imaginary part"),
        (DENSE.astype("clongdouble"), {}, TypeError, "at most double precision"),
        (np.ma.masked_equal(DENSE, 2), {}, ValueError, "masked"),
        (([1], 0), {}, ValueError, r"must be \(data, indices, indptr\) or"),
        (([1], [0.5], [0, 1]), {}, TypeError, "indices"),
        (([1], ([0], [-1])), {}, ValueError, "-1"),
        (([1], ([0], [3])), {"shape": (1, 3)}, ValueError, "is 3"),
        (DENSE, {"shape": (6, 4)}, ValueError, r"shape is \(6, 4\), but the source has"),
        (DENSE, {"shape": (-1, 4)}, ValueError, "must not be negative"),
        (DENSE, {"shape": (4,)}, ValueError, "must be a pair"),
        (DENSE, {"shape": (4.0, 6)}, TypeError, r"shape\[0\] must be an integer"),
        (DENSE, {"dtype": "complex32"}, TypeError, "dtype must be one of"),
        (DENSE, {"target": "tpu"}, ValueError, "tpu"),
        (DENSE, {"target": 3}, TypeError, "target must be a target"),
        (DENSE, {"prepare": "no"}, TypeError, "prepare must be True or False"),
    ],
)
def test_mistakes(source, options, builtin, message):
    with raises(builtin, message):
        tulle.sparse(source, **options)


@pytest.mark.parametrize("threads", [1, 3])
def test_many_unsorted_entries_in_rows_of_every_length(rng, set_threads, threads):
    set_threads(threads)
    lengths = rng.integers(0, 100, 3000)
    rows = rng.permutation(np.repeat(np.arange(3000), lengths))
    columns, data = rng.integers(0, 200, len(rows)), rng.integers(1, 9, len(rows))
    expected = np.zeros((3000, 200), "int64")
    np.add.at(expected, (rows, columns), data)
    matrix = tulle.sparse((data, (rows, columns)), expected.shape)
    np.testing.assert_array_equal(matrix.toarray(), expected)
    np.testing.assert_array_equal(matrix.indices, expected.nonzero()[1])
    np.testing.assert_array_equal(matrix.T.diagonal(), expected.diagonal())
