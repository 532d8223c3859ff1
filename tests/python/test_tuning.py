"""`tulle.tuning`. tests/cpp/topi/tuning_test.cc covers the search itself and the stored form."""

import math
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import tulle
from support import assert_close, raises, run_python
from tulle import _progress

RECORD = "tuning record"
AMPLE = 600


@pytest.fixture(autouse=True)
def folder(tmp_path, tmp_path_factory, monkeypatch):
    """No records, but the kernels of the tests before."""
    kernels = tmp_path_factory.getbasetemp() / "tuning-kernels"
    kernels.mkdir(exist_ok=True)
    (tmp_path / "kernels").symlink_to(kernels)
    monkeypatch.setenv("TULLE_CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.fixture
def matrix():
    return scipy.sparse.random_array((40, 30), density=0.2, dtype="float32", rng=0).tocsr()


@pytest.fixture
def x(rng):
    return rng.standard_normal(30).astype("float32")


def records(folder):
    return list(folder.glob("tuning/*.record"))


def launches(job):
    before = tulle.stats()["kernels_launched"]
    job()
    return tulle.stats()["kernels_launched"] - before


@pytest.mark.products
def test_the_sparse_operand_may_be_on_either_side(target, folder):
    ctx = tulle.context(target, 0)
    w = tulle.sparse(np.array([[0, 2, 0], [1, 0, 3]], "float32"), target=target)
    x = np.array([[1, 2], [3, 4], [5, 6]], "float32")
    operand, transposed = tulle.nd.array(x, ctx), tulle.nd.array(x.T.copy(), ctx)
    with tulle.tuning(seconds=AMPLE):
        assert (w @ operand).asnumpy().tolist() == [[6, 8], [16, 20]]
        assert (transposed @ w.T).asnumpy().tolist() == [[6, 16], [8, 20]]
    assert len(records(folder)) == 2
    assert RECORD in w.explain(operand)
    assert (operand.asnumpy() == x).all()


@pytest.mark.llvm
@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16", "int8", "uint8", "int64"])
def test_the_check_accepts_right_results_of_every_type(dtype, matrix, x, folder):
    dense = (matrix.toarray() * 100).astype(dtype)
    x = np.abs(x * 3).astype(dtype)
    with tulle.tuning(seconds=AMPLE):
        y = tulle.sparse(dense) @ x
    assert_close(y, dense.astype("float64") @ x.astype("float64"))
    assert len(records(folder)) == 1


@pytest.mark.llvm
def test_the_search_leaves_the_arrays_and_no_other_layout(matrix, x):
    a, out = tulle.sparse(matrix), np.ones(40, "float32")
    with tulle.tuning(seconds=AMPLE):
        tulle.ops.matmul(a, x, out=out, beta=2)
    assert_close(out, matrix.astype("float64") @ x + 2)
    assert len(a._native.memory()) == 1


@pytest.mark.llvm
def test_a_record_serves_every_matrix_of_the_pattern_whenever_it_planned(matrix, x):
    early, tuned = tulle.sparse(matrix), tulle.sparse(matrix)
    for a in (early, tuned):
        a @ x
        assert RECORD not in a.explain(x)
    with tulle.tuning(seconds=AMPLE):
        assert launches(lambda: tuned @ x) > 10
        assert launches(lambda: tuned @ x) < 10
    late = tulle.sparse(matrix)
    assert RECORD in tuned.explain(x)
    assert early.explain(x) == tuned.explain(x) == late.explain(x)
    assert (early @ x).tobytes() == (tuned @ x).tobytes() == (late @ x).tobytes()
    with tulle.tuning(seconds=AMPLE):
        assert launches(lambda: tulle.sparse(matrix * 2) @ x) < 10
    assert RECORD not in tulle.sparse(matrix[::-1]).explain(x)
    assert RECORD not in late.explain(np.ones((30, 8), "float32"))


TUNE_TRIANGLE = """
    import sys, numpy as np, tulle
    a, x = np.tri(9, dtype="float32"), np.ones(9, "float32")
    if sys.argv[1] == "tune":
        with tulle.tuning(seconds=600):
            tulle.sparse(a) @ x
    assert (tulle.sparse(a) @ x == np.arange(1, 10)).all()
    print("tuning record" in tulle.sparse(a).explain(x))
"""


@pytest.mark.llvm
def test_processes_tune_at_once_and_others_use_the_record(folder):
    with ThreadPoolExecutor(2) as pool:
        assert (
            list(pool.map(lambda _: run_python("-c", TUNE_TRIANGLE, "tune"), "ab")) == ["True"] * 2
        )
    assert len(os.listdir(folder / "tuning")) == 1
    assert run_python("-c", TUNE_TRIANGLE, "use") == "True"


@pytest.mark.llvm
def test_a_record_that_cannot_be_stored_lasts_for_the_process(folder):
    (folder / "tuning").write_text("in the way")
    assert run_python("-c", TUNE_TRIANGLE, "tune") == "True"
    assert run_python("-c", TUNE_TRIANGLE, "use") == "False"


@pytest.mark.llvm
def test_a_damaged_record_leaves_the_choice_to_the_planner_until_it_is_made_again(
    matrix, x, folder
):
    planned = tulle.sparse(matrix).explain(x)
    for _ in range(2):
        with tulle.tuning(seconds=AMPLE):
            tulle.sparse(matrix) @ x
        assert RECORD in tulle.sparse(matrix).explain(x)
        (record,) = records(folder)
        record.write_text(record.read_text().replace("tried ", "tried 1"))
        assert tulle.sparse(matrix).explain(x) == planned
        assert_close(tulle.sparse(matrix) @ x, matrix.astype("float64") @ x)


@pytest.mark.llvm
def test_without_time_or_work_the_product_is_right_and_nothing_is_recorded(matrix, x, folder):
    with tulle.tuning(seconds=1e-9):
        assert_close(tulle.sparse(matrix) @ x, matrix.astype("float64") @ x)
    with tulle.tuning(seconds=AMPLE):
        assert not (tulle.sparse(np.zeros((3, 30), "float32")) @ x).any()
        assert (tulle.sparse(matrix) @ np.ones((30, 0), "float32")).shape == (40, 0)
        tulle.sparse(matrix).explain(x)
    assert not records(folder)


@pytest.mark.llvm
def test_ctrl_c_stops_the_search(matrix, x, folder, monkeypatch):
    def reach(bar, done):
        if done > 0:
            signal.raise_signal(signal.SIGINT)

    a = tulle.sparse(matrix)
    monkeypatch.setattr(_progress.Progress, "reach", reach)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), tulle.tuning(seconds=AMPLE):
        a @ x
    signal.signal(signal.SIGINT, before)
    assert_close(a @ x, matrix.astype("float64") @ x)
    assert not records(folder)


@pytest.mark.llvm
@pytest.mark.parametrize("progress", [None, False, True])
def test_off_a_terminal_the_bar_shows_only_on_request(progress, matrix, x, capsys):
    with tulle.tuning(seconds=AMPLE, progress=progress):
        tulle.sparse(matrix) @ x
    printed = capsys.readouterr()
    assert not printed.out
    assert "Tuning 40 x 30, width 1 100%" in printed.err if progress else not printed.err


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        *(({"seconds": value}, ValueError) for value in (0, -1, math.nan, math.inf, -(10**400))),
        *(({"seconds": value}, TypeError) for value in ("5", None, True)),
        ({"progress": "no"}, TypeError),
    ],
)
def test_bad_options_are_named(options, kind):
    with raises(kind, f"tuning: {next(iter(options))} must be"), tulle.tuning(**options):
        pass
