"""`tulle info`, and the pictures and progress bars that the commands share."""

import io
import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import tulle
from tulle._cli.info_structure import grid, histogram, symmetry
from tulle._cli.main import main
from tulle._progress import progress

pytestmark = pytest.mark.llvm


@pytest.fixture
def save(tmp_path):
    def save(matrix, name="a.mtx"):
        with open(tmp_path / name, "wb") as file:
            scipy.io.mmwrite(file, scipy.sparse.coo_array(matrix))
        return tmp_path / name

    return save


@pytest.fixture
def info(capsys):
    def info(*arguments):
        assert main(["info", *map(str, arguments)]) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return info


def test_json_agrees_with_numpy(save, info, rng):
    dense = rng.random((70, 90)) * (rng.random((70, 90)) < 0.2)
    dense[3] = 0
    lengths = np.count_nonzero(dense, axis=1)
    report = json.loads(info(save(dense), "--json", "--width=48"))
    assert (report["format"], report["dtype"]) == ("Matrix Market", "float64")
    assert (report["shape"], report["nnz"]) == ([70, 90], lengths.sum())
    assert report["density"] == pytest.approx(np.mean(dense != 0))
    del report["row_lengths"]["histogram"]
    assert report["row_lengths"] == pytest.approx(
        {
            "shortest": 0,
            "median": np.median(lengths),
            "mean": lengths.mean(),
            "longest": lengths.max(),
            "deviation": lengths.std(),
            "empty": 1,
        }
    )
    assert list(report["plans"]) == ["A @ x", "A @ B[K,48]", "X[48,K] @ A.T"]
    explained = tulle.sparse(dense).explain(np.ones((90, 48)))
    assert report["plans"]["A @ B[K,48]"]["reason"].split()[0] in str(explained)


def test_the_text_shows_each_entry_of_a_small_matrix(save, info):
    text = info(save([[1.0, 0, 2], [0, 0, 0], [0, 3, 0]]))
    assert "+------+\n|██  ██|\n|      |\n|  ██  |\n+------+\n" in text
    assert "Empty rows   1\n" in text
    assert text.endswith("".join(f"{length}  1 {'█' * 40}\n" for length in range(3)))


def test_a_terminal_without_unicode_gets_ascii(save, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert main(["info", str(save(np.eye(2)))]) == 0
    assert b"|##  |\n|  ##|" in sys.stdout.buffer.getvalue()


@pytest.mark.parametrize(
    ("dense", "dtype", "expected"),
    [
        ([[1, 2], [2, 0]], "float64", "symmetric"),
        ([[1, np.nan], [np.nan, 0]], "float32", "symmetric"),
        ([[0, 2], [-2, 0]], "int32", "skew-symmetric"),
        ([[1, 2], [-2, 0]], "float64", "pattern only"),
        ([[0, 1], [255, 0]], "uint8", "pattern only"),
        ([[0, 1, 0], [0, 0, 1], [1, 0, 0]], "float64", "none"),
        ([[1, 0]], "float64", "none"),
    ],
)
def test_symmetry(dense, dtype, expected):
    assert symmetry(tulle.sparse(np.array(dense, dtype))) == expected


def test_a_stored_zero_does_not_break_symmetry():
    assert symmetry(tulle.sparse((np.array([0.0, 5]), ([0, 1], [1, 1])), (2, 2))) == "symmetric"


@pytest.mark.parametrize("shape", [(1, 1), (25, 25), (1000, 37), (3, 5000), (23, 49)])
def test_the_grid_has_the_density_of_each_cell(shape, rng):
    kept = rng.random(shape) < 0.3
    densities, (height, width) = grid(tulle.sparse(kept), 24)
    assert max(densities.shape) <= 24
    expected = [
        [kept[i : i + height, j : j + width].mean() for j in range(0, shape[1], width)]
        for i in range(0, shape[0], height)
    ]
    np.testing.assert_allclose(densities, expected)


@pytest.mark.parametrize(
    "lengths", [[4], [0, 0, 0], [0, 12], [5, 17, 29, 30], [1, 1, 1, 64], [0, 0, 1, 2, 3, 255]]
)
def test_each_row_falls_into_one_bin(lengths):
    bins = histogram(tulle.sparse(np.arange(300) < np.array(lengths)[:, None]))
    assert len(bins) <= 12
    assert sum(entry.rows for entry in bins) == len(lengths)
    for least, most, rows in bins:
        assert rows == sum(least <= length <= most for length in lengths)


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (0, 3), (4, 4)])
def test_a_matrix_without_entries(shape, info, tmp_path):
    pytest.importorskip("matplotlib")
    path = tmp_path / "empty.mtx"
    path.write_text("%%MatrixMarket matrix coordinate real general\n{} {} 0\n".format(*shape))
    assert "Entries      0\n" in info(path, "--plot", tmp_path / "empty.png")
    assert (tmp_path / "empty.png").read_bytes().startswith(b"\x89PNG")
    report = json.loads(info(path, "--json"))
    assert (report["density"], report["row_lengths"]["empty"]) == (0, shape[0])


def test_a_file_name_stays_text(save, info, tmp_path):
    pytest.importorskip("matplotlib")
    text = info(save(np.eye(3), "$\\nosuch_{x$ <b>\x1b.mtx"), "--plot", tmp_path / "a.svg")
    shown = "$\\nosuch_{x$ <b>\\x1b.mtx"
    assert shown in text
    assert shown in ElementTree.parse(tmp_path / "a.svg").getroot().itertext()


@pytest.mark.parametrize("command", ["info", "bench"])
@pytest.mark.parametrize(
    ("plot", "message"),
    [(None, "pip install matplotlib"), ("a.doc", "must end in"), ("no/a.png", "no folder")],
)
def test_a_plot_that_cannot_be_made_fails_before_the_file_is_read(
    command, plot, message, capsys, monkeypatch, tmp_path
):
    if plot:
        pytest.importorskip("matplotlib")
    else:
        monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main([command, "missing.mtx", "--plot", str(tmp_path / (plot or "a.png"))]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize("width", ["0", "1.5", "9" * 30])
def test_the_width_is_a_count(width, capsys):
    with pytest.raises(SystemExit):
        main(["info", "a.mtx", f"--width={width}"])
    assert "expected a whole number from 1" in capsys.readouterr().err


def test_a_closed_pipe_ends_the_command_quietly(save):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "tulle", "info", save(np.eye(2))]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_sees_progress(is_terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    with progress("Working", 4) as bar:
        bar.advance()
        bar.describe("{a file}")
    if is_terminal:
        assert "Working  25%" in stream.getvalue()
        assert "{a file}" in stream.getvalue()
    else:
        assert not stream.getvalue()
