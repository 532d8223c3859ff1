"""Harwell-Boeing and Rutherford-Boeing files."""

import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

import tulle

pytest.importorskip("fortranformat")

# Its fields touch, its exponents have a D or no letter, and a right-hand side follows.
SYMMETRIC = f"""\
{"A title":72}KEY
             5             1             1             2             1
RSA                        3             3             4             0
(4I1)           (4I1)           (1P,3D9.2)          (3F4.1)
F                          1             0
1345
1323
-1.50D+00-2.00D-01 3.00+100
 4.00E+00
 1.0 2.0 3.0
"""
DENSE = np.array([[-1.5, 0, -0.2], [0, 3e100, 0], [-0.2, 0, 4]])


def read(tmp_path, text, name="a.rb"):
    content = text.encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    return tulle.read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.rsa", "a.txt", "a.rb.gz"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_fortrans_fields_and_symmetry(name, end, tmp_path):
    assert_array_equal(read(tmp_path, SYMMETRIC.replace("\n", end), name).toarray(), DENSE)


def test_the_other_types(tmp_path):
    skew = read(tmp_path, SYMMETRIC.replace("RSA", "rza")).toarray()
    assert_array_equal(skew, np.tril(DENSE) - np.triu(DENSE, 1))
    assert_array_equal(
        read(tmp_path, SYMMETRIC.replace("RSA", "PUA")).toarray(), np.tril(DENSE) != 0
    )
    text = "t\n 3 1 1 1\ncha 2 2 2 0\n(3I2) (2I2) (4F4.1)\n 1 3 3\n 1 2\n 1.0 0.0 2.0 3.0\n"
    assert_array_equal(read(tmp_path, text).toarray(), [[1, 2 - 3j], [2 + 3j, 0]])


def test_what_scipy_writes(tmp_path):
    S = scipy.sparse.random_array((40, 30), density=0.2, format="csc", rng=0)
    scipy.io.hb_write(tmp_path / "a.hb", S)
    assert_array_equal(tulle.read(tmp_path / "a.hb").toarray(), S.toarray())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("RSA", "RSE", "line 3: it lists finite elements"),
        ("1345", "1435", "line 6: the offsets"),
        ("1323", "1393", "is 8"),
        ("1323", "1313", "only one triangle"),
        ("-2.00D-01", "-2.00X-01", "line 8"),
        (" 4.00E+00\n 1.0 2.0 3.0\n", " 4.0", "line 9"),
        (" 4.00E+00\n 1.0 2.0 3.0\n", "", "ends too early"),
        ("(1P,3D9.2)          (3F4.1)", "", "line 4"),
    ],
)
def test_a_damaged_file_is_refused(old, new, message, tmp_path):
    with pytest.raises(tulle.error.ValueError, match=message):
        read(tmp_path, SYMMETRIC.replace(old, new))
