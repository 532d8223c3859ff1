"""What `tulle.write` writes, as SciPy and Tulle read it back."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import tulle

NAMES = ["a.mtx", "a.mtx.gz", "a.npz"]


def awkward_values(dtype):
    if "int" in dtype:
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1], dtype)
    if dtype == "bfloat16":
        pytest.importorskip("ml_dtypes")
    size = np.dtype(dtype).itemsize
    # Every value of a 16-bit type, and of the others a sample that includes the least subnormal.
    bits = np.random.default_rng(0).integers(0, 256**size, 70_000, f"u{size}")
    bits[: 2**16] = np.arange(2**16)
    return np.concatenate([bits.view(dtype), np.array([np.nan, np.inf, -np.inf, -0.0, 0], dtype)])


def assert_same_values(found, expected):
    if expected.dtype.kind not in "iu":
        with np.errstate(invalid="ignore"):
            found, expected = found.astype("float64"), expected.astype("float64")
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(found[numbers]), np.signbit(expected[numbers]))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int8", "int64"])
def test_values_survive_exactly(tmp_path, name, dtype):
    path, values = tmp_path / name, awkward_values(dtype)
    count = len(values)
    indices, indptr = np.arange(count), [0, 0, 2, 2, count, count]
    tulle.write(path, tulle.sparse((values, indices, np.array(indptr)), (5, count + 1)))
    by_scipy = (scipy.sparse.load_npz if name == "a.npz" else scipy.io.mmread)(path).tocsr()
    for found in (by_scipy, tulle.read(path), tulle.read(path, dtype)):
        assert (found.shape, found.indptr.tolist()) == ((5, count + 1), indptr)
        np.testing.assert_array_equal(found.indices, indices)
        assert_same_values(found.data, values)
    assert tulle.read(path, None if name == "a.npz" else dtype).dtype == dtype


@pytest.mark.parametrize("name", NAMES)
def test_booleans_survive(tmp_path, name):
    tulle.write(tmp_path / name, scipy.sparse.csr_array(([True, False], [1, 0], [0, 1, 2])))
    found = tulle.read(tmp_path / name, None if name == "a.npz" else "bool")
    assert (found.dtype, found.toarray().tolist()) == (bool, [[False, True], [False, False]])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (0, 3), (2, 2)])
def test_writes_a_matrix_without_entries(tmp_path, name, shape):
    tulle.write(tmp_path / name, np.zeros(shape))
    found = tulle.read(tmp_path / name)
    assert (found.shape, found.nnz) == (shape, 0)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("edges", "values"), [("0 1\n1 0", [1, 1]), ("0 1\n0 1", [2])])
def test_keeps_a_pattern_and_the_count_of_a_repeated_edge(tmp_path, name, edges, values):
    (tmp_path / "edges").write_text(edges)
    tulle.write(tmp_path / name, tmp_path / "edges")
    found = tulle.read(tmp_path / name)
    assert found.data.tolist() == values
    assert found._is_pattern or values == [2]


@pytest.mark.parametrize("name", NAMES)
def test_equal_matrices_give_equal_files(tmp_path, name, monkeypatch):
    tulle.write(tmp_path / name, np.eye(3))
    monkeypatch.setattr("time.time", lambda: 2e9)
    tulle.write(tmp_path / f"other_{name}", scipy.sparse.eye(3))
    assert (tmp_path / name).read_bytes() == (tmp_path / f"other_{name}").read_bytes()


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.csv", r"\.mtx, \.mtx\.gz, \.npz"), ("absent/a.mtx", "No such file"), ("\0.mtx", "NUL")],
)
def test_names_what_is_wrong_with_a_path(tmp_path, name, message):
    with pytest.raises(tulle.Error, match=message):
        tulle.write(tmp_path / name, np.eye(2))
