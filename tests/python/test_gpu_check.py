"""The parts of scripts/gpu-check."""

import io
import os
import sys
import time
from types import SimpleNamespace

import pytest
import scipy.io
import scipy.sparse

from gpu_check import __main__ as gpu_check
from gpu_check import pack, process, recorder, steps
from gpu_check.steps import FAILED, PASSED, Verdict

SUITE = """
import os, pytest

def test_passes(): pass

@pytest.mark.parametrize("n", [1, 2])
def test_fails(n): raise ValueError(f"row {n} is wrong")

def test_skips(): pytest.skip("no such device")

def test_crashes(): os._exit(1)
"""


def run_suite(folder, share="0/1"):
    (folder / "test_it.py").write_text(SUITE)
    check = steps.Check(folder, io.StringIO(), folder, None, False, [], [], None)
    record = folder / f"record{share[0]}"
    steps._pytest(check, [], ["--rootdir", folder, folder], record, time.monotonic() + 600, share)
    return recorder.read(record)


def test_results_survive_a_crash_and_like_failures_are_told_once(tmp_path):
    assert steps.describe_tests(run_suite(tmp_path)).splitlines() == [
        "1 passed, 2 failed, 1 skipped, 1 unfinished",
        "2 failed, first test_it.py::test_fails[1]: ValueError: row 1 is wrong",
        "1 unfinished, first test_it.py::test_crashes: "
        "it crashed, or was running when time ran out",
        "1 skipped: Skipped: no such device",
    ]


def test_shares_run_each_test_once(tmp_path):
    first, second = (run_suite(tmp_path, share).keys() for share in ("0/2", "1/2"))
    assert (len(first), len(second), len(first | second)) == (3, 2, 5)


def test_a_command_ends_at_its_deadline():
    log = io.StringIO()
    assert process.run(["sleep", 600], os.environ, time.monotonic(), log).status is None
    assert "out of time" in log.getvalue()


def test_a_missing_program_is_a_failed_command():
    finished = process.run(["/no/such/program"], os.environ, time.monotonic(), io.StringIO())
    assert finished.status
    assert "/no/such/program: No such file" in finished.errors


def test_a_step_that_breaks_does_not_stop_the_rest(tmp_path, monkeypatch, capsys):
    class Driver:
        description, is_emulator = "a test", False

    table = {
        "tests": (lambda *_: Verdict(PASSED, "long " * 9000), 600),
        "race": (lambda *_: 1 / 0, 600),
        "sweep": (lambda *_: Verdict(PASSED, "swept"), 600),
    }
    monkeypatch.setattr(gpu_check, "STEPS", table)
    monkeypatch.setattr(gpu_check, "Driver", Driver)
    monkeypatch.setattr(steps.Check, "is_built", True)
    (tmp_path / "race.json").write_text("from an earlier run")
    assert gpu_check.run_check(gpu_check._parser().parse_args([str(tmp_path)])) == 1
    summary = capsys.readouterr().out
    assert len(summary) < 10_000
    assert summary.index(f"== race: {FAILED}") < summary.index("== tests")
    assert "ZeroDivisionError" in summary
    assert "swept" in summary
    assert sorted(path.name for path in tmp_path.iterdir()) == ["gpu-check.log", "summary.json"]


def test_the_steps_fit_ten_minutes_and_pass_on_what_they_leave(tmp_path, monkeypatch):
    assert sum(seconds for _, seconds in steps.STEPS.values()) < 570
    left = []

    def step(_, deadline):
        left.append(deadline - time.monotonic())
        return Verdict(PASSED)

    monkeypatch.setattr(gpu_check, "STEPS", {"race": (step, 1000), "sweep": (step, 2000)})
    driver = SimpleNamespace(description="a test", is_emulator=False)
    monkeypatch.setattr(gpu_check, "Driver", lambda: driver)
    monkeypatch.setattr(steps.Check, "is_built", True)
    assert gpu_check.run_check(gpu_check._parser().parse_args([str(tmp_path)])) == 0
    assert [round(seconds, -3) for seconds in left] == [1000, 3000]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out", "--steps", "races"], "unknown step 'races'"),
        (["out", "--limit", "race"], "as in race=60"),
        (["out", "--from", "."], "was not made by --pack"),
        (["out", "--pack", "."], "not allowed with"),
    ],
)
def test_wrong_options_are_refused(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["gpu-check", *arguments])
    with pytest.raises(SystemExit):
        gpu_check.main()
    assert message in capsys.readouterr().err


def test_a_pack_takes_the_matrices_that_fit(tmp_path):
    for suite, size in (("pruned", 10), ("graphs", 300), ("science", 10)):
        (tmp_path / suite).mkdir()
        matrix = scipy.sparse.random(size, size, 0.2, random_state=0)
        scipy.io.mmwrite(tmp_path / suite / "m.mtx", matrix)
    lines = pack.pack_matrices(tmp_path, tmp_path / "pack", room=5000)
    assert [line.split()[1] for line in lines] == ["1", "0", "1"]
    assert len(list(tmp_path.glob("pack/*/m.npz"))) == 2


def test_a_pack_is_not_mixed_into_another_folder(tmp_path):
    pytest.importorskip("pybind11")
    (tmp_path / "notes.txt").touch()
    with pytest.raises(FileExistsError, match="not an earlier pack"):
        pack.pack(tmp_path)
