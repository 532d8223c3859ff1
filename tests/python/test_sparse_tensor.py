"""Making a SparseTensor, from arrays of any library and from .tns files."""

import gzip
import itertools
import pickle
import re

import numpy as np
import pytest
import scipy.sparse

import tulle
from einsum_reference import random_operand
from support import raises


@pytest.mark.parametrize("order", [*itertools.permutations(range(3))])
def test_every_layout_holds_the_same_elements(rng, order):
    coords, data = rng.integers(0, [[4], [2], [5]], (3, 30)), rng.integers(1, 9, 30)
    expected = np.zeros((5, 2, 6), int)
    np.add.at(expected, tuple(coords), data)
    for levels in itertools.product(["dense", "compressed"], repeat=3):
        T = tulle.sparse((data, coords), expected.shape, order=order, levels=levels)
        assert (T.order, T.levels, T.shape, T.ndim) == (order, levels, expected.shape, 3)
        assert levels[-1] == "dense" or T.nnz == np.count_nonzero(expected)
        listed = list(zip(*(T.coords[axis] for axis in order), strict=True))
        assert listed == sorted(set(listed))
        for same in (T, tulle.sparse(T), pickle.loads(pickle.dumps(T))):
            np.testing.assert_array_equal(same.toarray(), expected, strict=True)


@pytest.mark.parametrize("shape", [(6,), (3, 4), (3, 4, 2), (2, 0, 3)])
@pytest.mark.parametrize("library", ["numpy", "scipy", "torch", "sparse"])
def test_sources(rng, shape, library):
    dense = random_operand(rng, shape, dtype="float32").values
    module = pytest.importorskip(library)
    convert = {
        "numpy": lambda: [dense, dense.tolist()][: 1 + bool(dense.size)],
        "scipy": lambda: [
            scipy.sparse.coo_array(dense),
            *[scipy.sparse.csr_array(dense.ravel()).reshape(shape)] * (dense.ndim == 1),
        ],
        "torch": lambda: [module.from_numpy(dense), module.from_numpy(dense).to_sparse()],
        "sparse": lambda: [module.COO.from_numpy(dense), module.GCXS.from_numpy(dense)],
    }
    for source in convert[library]():
        T = tulle.sparse(source, dtype="float32")
        assert isinstance(T, tulle.SparseMatrix if len(shape) == 2 else tulle.SparseTensor)
        assert T.nnz == np.count_nonzero(dense)
        np.testing.assert_array_equal(T.toarray(), dense, strict=True)


def test_a_tensor_shares_no_memory_with_its_user():
    data, index = np.array([1.0, 2.0]), np.array([0, 2])
    T = tulle.sparse((data, (index,)))
    other = T.with_values(data)
    data[:] = index[:] = T.coords[0][:] = 0
    assert T.toarray().tolist() == other.astype("int8").toarray().tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("source", "options", "kind", "message"),
    [
        (
            ([1], [[0], [3], [0]]),
            {"shape": (1, 3, 1)},
            ValueError,
            "coordinate 3 on axis 1, whose length is 3",
        ),
        (([1, 1], [[0, -1]]), {}, ValueError, "entry 1 has the coordinate -1 on axis 0"),
        (([1], [[0], [0], [0.5]]), {}, TypeError, "axis 2 must be integers"),
        (([1], [[0], [0, 1], [0]]), {}, ValueError, "axis 1 must have shape (1,)"),
        (([1, 2], [[0]]), {}, ValueError, "data must have shape (1,)"),
        (([1], [[0]]), {"shape": (2, 2, 2)}, ValueError, "shape has 3 axes"),
        (([100, 100], [[0, 0]]), {"dtype": "int8"}, ValueError, "int8"),
        (([1], [[0]] * 3), {"order": (0, 1, 1)}, ValueError, "each axis from 0 to 2 once"),
        (([1], [[0]] * 3), {"levels": ["dense"]}, ValueError, "each of 3 axes"),
        (([1], [[0]]), {"levels": ["hashed"]}, ValueError, "sparse: levels"),
        (([1], [[0]]), {"shape": (2**50,), "levels": ["dense"]}, MemoryError, ""),
        (np.eye(2), {"order": (1, 0)}, ValueError, "takes no order or levels"),
        (np.ones(2), {"shape": (3,)}, ValueError, "the source has shape (2,)"),
    ],
)
def test_bad_input(source, options, kind, message):
    with raises(kind, re.escape(message)):
        tulle.sparse(source, **options)


def test_a_later_or_damaged_pickle_is_refused():
    T = tulle.sparse([0.0, 1.0])
    for change, message in [({"version": 2}, "format version 2"), ({"shape": (1,)}, "damaged")]:
        with raises(ValueError, message):
            T.__setstate__(T.__getstate__() | change)


TEXT = "1 1 2 0.5\n2 3 1 -4\n1 1 2 1\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tns", TEXT.encode()),
        ("a.TNS.gz", gzip.compress(TEXT.encode(), mtime=0)),
        ("a.tns", f"# Größe\n\n{TEXT.strip()} # end".replace("\n", "\r\n").encode("latin-1")),
        ("a.tns", TEXT.replace(" ", "\t").encode("utf-8-sig")),
        ("a.tns", TEXT.encode("utf-16")),
        ("a.tns", f"# extended FROSTT format\n3 3\n2 3 2\n{TEXT}".encode()),
    ],
)
def test_tns_files(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    for T in (tulle.read(tmp_path / name), tulle.sparse(tmp_path / name)):
        assert (T.shape, T.data.tolist()) == ((2, 3, 2), [1.5, -4])
        assert np.transpose(T.coords).tolist() == [[0, 0, 1], [1, 2, 0]]


def test_tns_files_of_other_ranks_and_types(tmp_path):
    path = tmp_path / "a.tns"
    path.write_text(f"1 2 {2**60 + 1}\n")
    assert tulle.read(path, "int64").toarray().tolist() == [[0, 2**60 + 1]]
    path.write_text("2 2\n1 5\n3 1\n")
    assert tulle.sparse(path, (4,)).toarray().tolist() == [5, 2, 1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Nothing\n", "no entry"),
        (
            TEXT + "\n1 2 3\n",
            "line 5: expected 3 whole coordinates and a value of float64, but found '1 2 3'",
        ),
        ("1 1.5 2 1\n" + TEXT, "line 1: expected 3 whole"),
        (TEXT + "1 1 1 0,5\n", "line 4"),
        (TEXT + "0 1 1 5\n", "count from 1, but those of entry 4 are [0, 1, 1]"),
        (f"3 4\n2 3 2\n{TEXT}", "says 4 entries, but it has 3"),
        (f"3 3\n2 2 2\n{TEXT}", "on axis 1, whose length is 2"),
        (TEXT + "1 1 1 1e999\n", "entry 4 is outside the range"),
    ],
)
def test_bad_tns_files(tmp_path, text, message):
    (tmp_path / "a.tns").write_text(text)
    with raises(ValueError, re.escape(message)):
        tulle.read(tmp_path / "a.tns")
