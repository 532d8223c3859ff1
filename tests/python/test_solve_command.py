"""`tulle solve`, and the files that it reads b from."""

import gzip
import io
import json

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from support import raises
from tulle._cli.main import main
from tulle._files.vectors import read_vector

pytestmark = pytest.mark.llvm

DEFINITE = [[4.0, 1, 0], [1, 3, 1], [0, 1, 2]]
MARKET = b"%%MatrixMarket matrix array real general\n3 1\n1.5\n0\n-200\n"


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.fixture
def solve(tmp_path, capsys):
    def solve(matrix, *arguments):
        scipy.io.mmwrite(tmp_path / "a.mtx", scipy.sparse.coo_array(np.array(matrix)))
        status = main(["solve", str(tmp_path / "a.mtx"), *map(str, arguments)])
        return status, *capsys.readouterr()

    return solve


@pytest.mark.parametrize(
    ("matrix", "method", "preconditioner"),
    [
        (DEFINITE, "cg", "jacobi"),
        ([[4.0, 1, 0], [2, 3, 1], [0, 1, 2]], "bicgstab", "jacobi"),
        ([[1.0, 5, 0], [5, 2, 1], [0, 1, 2]], "gmres", "spilu"),
        ([[0.0, 1, 0], [2, 3, 1], [0, 1, 2]], "gmres", "splu"),
    ],
)
def test_it_chooses_a_solver(solve, tmp_path, matrix, method, preconditioner):
    status, out, _ = solve(matrix, "--json", "--rtol", "1e-12", "-o", tmp_path / "x.npy")
    report = json.loads(out)
    assert (status, report["method"], report["preconditioner"]) == (0, method, preconditioner)
    assert report["converged"]
    assert len(report["history"]) == report["iterations"] + 1
    np.testing.assert_allclose(matrix @ np.load(tmp_path / "x.npy"), np.ones(3), rtol=1e-11)


@pytest.mark.parametrize(("name", "load"), [("x.mtx", scipy.io.mmread), ("x.txt", np.loadtxt)])
def test_b_and_x_in_files(solve, tmp_path, name, load):
    (tmp_path / "b").write_bytes(MARKET)
    options = ["--dtype", "float32", "--preconditioner", "block_jacobi", "--extended"]
    status, out, _ = solve(DEFINITE, "--rhs", tmp_path / "b", "-o", tmp_path / name, *options)
    assert status == 0
    assert "CG in float32, preconditioner: block_jacobi" in out
    expected = np.linalg.solve(DEFINITE, [1.5, 0, -200])
    np.testing.assert_allclose(load(tmp_path / name).ravel(), expected, rtol=1e-5)


def test_without_convergence_it_reports_draws_and_fails(solve, tmp_path):
    pytest.importorskip("matplotlib")
    status, out, err = solve(DEFINITE, "--maxiter", 1, "--plot", tmp_path / "r.svg")
    assert status == 1
    assert "Converged   no" in out
    assert "tulle solve: no convergence: maxiter" in err
    picture = (tmp_path / "r.svg").read_text()
    assert ">0.001<" in picture
    assert "mathdefault" not in picture


def test_mistakes(solve, tmp_path):
    for matrix, arguments, message in [
        (np.ones((2, 3)), [], "must be square, but is 2 x 3"),
        (np.diag([1.0, 0]), ["--preconditioner", "jacobi"], "A[1, 1] is zero"),
        (DEFINITE, ["--rhs", tmp_path / "absent"], "No such file"),
        (DEFINITE, ["-o", tmp_path / "x.csv"], "must end in"),
        (DEFINITE, ["-o", tmp_path / "a.mtx"], "would overwrite"),
    ]:
        status, out, err = solve(matrix, *arguments)
        assert (status, out) == (1, "")
        assert message in err


@pytest.mark.parametrize(
    "content",
    [
        MARKET,
        gzip.compress(MARKET, mtime=0),
        b"%%MatrixMarket matrix coordinate real general\n1 3 2\n1 1 1.5\n1 3 -200\n",
        npy(np.array([[1.5], [0], [-200]], ">f4")),
        b"1.5\n0\n-200",
        b"1.5, 0, -2e2\n",
        gzip.compress(b"1.5 0 -2e2 # all\n", mtime=0),
        b"Loads, case 2\n\nForce (kN)\n1.5\n0\n%\n-200\n",
        b'\xef\xbb\xbf"load"\r\n# kN\r\n1.5;\r\n\r\n+.0\r\n-2D+02 % last\r\n',
        "1.5\r\n0\r\n-200\r\n".encode("utf-16"),
    ],
)
def test_vector_formats(tmp_path, content):
    (tmp_path / "b").write_bytes(content)
    assert read_vector(tmp_path / "b", 3).tolist() == [1.5, 0, -200]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1\n1,5\n2\n", "line 2: expected one number, but found 2"),
        (b"1\n\n2x\n3\n", "line 3: expected a finite number, but found '2x'"),
        (b"nan\n1\n2\n3\n", "line 1: expected a finite number"),
        (b"1,,3\n", "line 1: expected a finite number, but found ''"),
        (b"1\n2\n1e999\n", "line 3: 1e999 is outside the range"),
        (b"50%\n25%\n1\n", "line 1: '50%' has a percent sign"),
        (b"1\n25 %\n1\n", "line 2: '25 %' has a percent sign"),
        (b"1\n1.#INF\n1\n", "line 2: expected a finite number, but found '1.#INF'"),
        (b"1\n#DIV/0!\n2\n3\n", "line 2: expected a finite number"),
        (b"1 000 2\n", "line 1: '1 000' could be one number or two"),
        (b"1,5; 2\n", "line 1: expected a finite number, but found '1,5'"),
        (b"1\n2\n", "expected a vector of 3 values, but found 2"),
        (b"", "but found 0"),
        (MARKET.replace(b"\n0\n", b"\nx\n"), "line 4"),
        (npy(np.ones((3, 3))), r"shape \(3, 3\)"),
        (npy(np.ones(3))[:-1], "cannot be read"),
        (npy(np.array([1, None, 2])), "cannot be read"),
    ],
)
def test_bad_vector_files(tmp_path, content, message):
    (tmp_path / "b").write_bytes(content)
    with raises(ValueError, message):
        read_vector(tmp_path / "b", 3)
