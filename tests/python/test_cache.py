"""The kernel cache and `tulle cache`."""

import json
import os
import resource
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import emulated_kernels
import tulle
from support import call, on_gpu, plain_schedule, raises, run_python
from tulle._cli.main import main

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TULLE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("TULLE_CACHE_SIZE", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def default_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("TULLE_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / ".cache" / "tulle"


def scaling(factor, target="llvm"):
    x = tulle.placeholder((4,), "float64", name="x")
    y = tulle.compute((4,), lambda i: x[i] * tulle.const(factor, "float64"), name="y")
    return tulle.build(plain_schedule([y], target), [x, y], target)


def is_hit(factor, target="llvm"):
    """Builds and runs a function, and tells whether it came from the cache."""
    before = tulle.stats()
    x = np.arange(4.0)
    (y,) = call(scaling(factor, target), target, [x], [((4,), "float64")])
    assert y.tobytes() == (x * factor).tobytes()
    hits, compiled = (
        tulle.stats()[name] - before[name] for name in ("cache_hits", "kernels_compiled")
    )
    assert hits + compiled == 1
    return hits == 1


def entries(folder):
    return sorted(folder.glob("kernels/*.kernel"))


def in_new_process(code, **environment):
    prelude = f"import sys; sys.path.insert(0, {str(HERE)!r}); from test_cache import *; "
    return run_python("-c", prelude + code, env={**os.environ, **environment})


def command(capsys, *options):
    assert main(["cache", *options]) == 0
    printed = capsys.readouterr().out
    return json.loads(printed) if "--json" in options else printed


def test_a_hit_gives_the_same_module(target, tmp_path, folder):
    cold = scaling(2, target)
    assert is_hit(2, target)
    warm = scaling(2, target)
    for kind in ["", "cu", "ptx"] if on_gpu(target) else ["", "ll", "asm"]:
        assert warm.get_source(kind) == cold.get_source(kind)
    with raises(ValueError, "no source format 'wasm'"):
        warm.get_source("wasm")
    cold.export_library(tmp_path / "cold.so")
    warm.export_library(tmp_path / "warm.so")
    assert (tmp_path / "cold.so").read_bytes() == (tmp_path / "warm.so").read_bytes()
    assert len(entries(folder)) == 1


@pytest.mark.products
def test_a_second_process_compiles_nothing_and_needs_no_c_compiler(target):
    code = (
        "m = np.tri(5, dtype='float32'); x = np.ones((5, 3), 'float32'); "
        f"x = tulle.nd.array(x, tulle.context({target!r}, 0)); "
        f"y = (tulle.sparse(m, target={target!r}) @ x).asnumpy(); "
        "print(y[:, 2], tulle.stats()['kernels_compiled'], tulle.stats()['cache_hits'] > 0)"
    )
    assert in_new_process(code).endswith("False")
    assert in_new_process(code, PATH="", CC="absent") == "[1. 2. 3. 4. 5.] 0 True"


@pytest.mark.llvm
def test_the_last_bit_of_a_constant_and_the_target_tell_entries_apart(folder):
    for factor in (0.1, np.nextafter(0.1, 1), 0.0, -0.0):
        assert not is_hit(float(factor))
    assert is_hit(0.1, "llvm -keys=cpu")
    scaling(0.1, "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a53")
    scaling(0.1, "llvm -mtriple=aarch64-linux-gnu -mcpu=neoverse-n1")
    assert len(entries(folder)) == 6


@pytest.mark.llvm
def test_functions_that_share_code_keep_their_own_checks():
    def first_two(length):
        x = tulle.placeholder((length,), name="x")
        y = tulle.compute((2,), lambda i: x[i] + 1, name="y")
        return tulle.build(tulle.create_schedule(y.op), [x, y], "llvm")

    first_two(3)
    with raises(ValueError, "x"):
        first_two(4)(np.ones(3, "float32"), np.ones(2, "float32"))


@pytest.mark.llvm
def test_another_build_of_the_compiler_has_its_own_entries(tmp_path):
    package = tmp_path / "site" / "tulle"
    unused = shutil.ignore_patterns("*.a", "__pycache__")
    shutil.copytree(Path(tulle.__file__).parent, package, ignore=unused)
    code = "print(is_hit(2))"
    assert in_new_process(code, PYTHONPATH=str(package.parent)) == "False"
    assert in_new_process(code, PYTHONPATH=str(package.parent)) == "True"
    (library,) = package.glob("lib/libtulle_compiler.so.*")
    with library.open("r+b") as file:
        note = b"\x03\0\0\0GNU\0"
        file.seek(file.read(4096).index(note) + len(note))
        file.write(b"rebuilt!")
    assert in_new_process(code, PYTHONPATH=str(package.parent)) == "False"


@pytest.mark.gpu
def test_the_emulator_shares_no_entry_with_the_real_nvrtc(folder):
    if not emulated_kernels.is_emulated():
        pytest.skip("needs the emulator")
    scaling(2, "cuda -arch=sm_90")
    in_new_process("scaling(2, 'cuda -arch=sm_90')", LD_LIBRARY_PATH="")
    assert len(entries(folder)) == 2


def test_a_damaged_entry_is_replaced(target, folder, rng):
    is_hit(2, target)
    (entry,) = entries(folder)
    good = entry.read_bytes()
    is_hit(3, target)
    (other,) = set(entries(folder)) - {entry}
    damaged = [b"", good[:20], good[:-1], good + b"\0", bytes(len(good)), other.read_bytes()]
    for position in [0, 8, 12, 16, 32, 48, *rng.integers(len(good), size=12)]:
        flipped = bytearray(good)
        flipped[position] ^= 1 << rng.integers(8)
        damaged.append(flipped)
    for contents in damaged:
        entry.write_bytes(contents)
        assert not is_hit(2, target)
        assert entry.read_bytes() == good


@pytest.mark.llvm
@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink(path, path)])
def test_an_entry_that_is_no_file_costs_only_time(folder, make):
    is_hit(2)
    (entry,) = entries(folder)
    entry.unlink()
    make(entry)
    assert not is_hit(2)
    assert os.listdir(entry.parent) == [entry.name]


@pytest.mark.llvm
def test_a_folder_that_is_gone_or_cannot_be_made_costs_only_time(folder, capsys):
    is_hit(2)
    shutil.rmtree(folder)
    assert [is_hit(2), is_hit(2)] == [False, True]
    shutil.rmtree(folder)
    folder.write_text("a file")
    assert [is_hit(2), is_hit(2)] == [False, False]
    assert "Not a directory" in command(capsys)


@pytest.mark.llvm
def test_a_read_only_cache_is_still_read(folder):
    is_hit(2)
    (folder / "kernels").chmod(0o555)
    assert is_hit(2)
    assert not is_hit(3)
    (folder / "kernels").chmod(0o755)


@pytest.mark.llvm
def test_a_file_that_cannot_be_written_in_full_leaves_nothing(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        hits = [is_hit(2), is_hit(2)]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert hits == [False, False]
    assert not os.listdir(folder / "kernels")


@pytest.mark.llvm
def test_the_least_recently_used_kernels_go_and_nothing_else(folder, monkeypatch):
    for factor in (3, 5, 7):
        is_hit(factor)
    limit = sum(entry.stat().st_size for entry in entries(folder)) + 200
    monkeypatch.setenv("TULLE_CACHE_SIZE", str(limit))
    (folder / "tuning").mkdir()
    kept = [folder / "kernels/mine.kernel", folder / f"tuning/{'0' * 32}.record"]
    lost_draft = folder / f"kernels/{'0' * 32}.kernel-draft"
    for path in [*kept, lost_draft]:
        path.write_bytes(bytes(limit))
        os.utime(path, (0, 0))

    assert is_hit(3)
    assert not is_hit(9)
    assert [is_hit(factor) for factor in (3, 7, 9, 5)] == [True, True, True, False]
    assert sum(path.stat().st_size for path in set(entries(folder)) - set(kept)) <= limit
    assert all(path.exists() for path in kept)
    assert not lost_draft.exists()


@pytest.mark.llvm
def test_a_size_of_zero_turns_it_off(folder, monkeypatch):
    monkeypatch.setenv("TULLE_CACHE_SIZE", "0")
    assert [is_hit(2), is_hit(2)] == [False, False]
    assert not folder.exists()


@pytest.mark.parametrize(
    ("text", "size"), [("1500", 1500), ("2 kB", 2000), ("1.5G", 1_500_000_000), ("3mib", 3 << 20)]
)
def test_sizes_have_units(text, size, monkeypatch, capsys):
    monkeypatch.setenv("TULLE_CACHE_SIZE", text)
    assert command(capsys, "--json")["limit_bytes"] == size


@pytest.mark.llvm
@pytest.mark.parametrize("text", ["big", "-1", "1,5GB", "5 miles", "nan"])
def test_a_size_that_is_none_is_refused(text, monkeypatch):
    monkeypatch.setenv("TULLE_CACHE_SIZE", text)
    with raises(ValueError, f"TULLE_CACHE_SIZE.*'{text}'"):
        scaling(2)


@pytest.mark.llvm
@pytest.mark.parametrize("opened", [".", "kernels"])
def test_the_default_folder_is_private_or_unused(default_folder, opened, capsys, monkeypatch):
    assert [is_hit(2), is_hit(2)] == [False, True]
    assert stat.S_IMODE((default_folder / opened).stat().st_mode) == 0o700
    (default_folder / opened).chmod(0o770)
    assert not is_hit(2)
    assert "other users can write" in command(capsys)
    monkeypatch.setenv("TULLE_CACHE_DIR", str(default_folder))
    assert is_hit(2)


@pytest.mark.llvm
def test_code_that_another_user_could_have_written_is_not_run(folder):
    is_hit(2)
    (entry,) = entries(folder)
    entry.chmod(0o646)
    assert [is_hit(2), is_hit(2)] == [False, True]
    if os.geteuid() == 0:
        os.chown(entry, 12345, -1)
        assert [is_hit(2), is_hit(2)] == [False, True]


def test_the_default_folder_follows_absolute_paths_only(default_folder, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(default_folder))
    assert command(capsys, "--json")["folder"] == str(default_folder / "tulle")
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert command(capsys, "--json")["folder"] == str(default_folder)
    monkeypatch.delenv("HOME")
    assert command(capsys, "--json")["folder"] is None


def churn():
    with ThreadPoolExecutor(3) as pool:
        for factor, function in enumerate(pool.map(scaling, [2, 3, 4, 5, 6] * 6)):
            y = np.empty(4)
            function(np.ones(4), y)
            assert (y == 2 + factor % 5).all()


@pytest.mark.llvm
def test_processes_and_threads_share_a_cache_that_is_too_small(folder, monkeypatch):
    is_hit(2)
    limit = 3 * entries(folder)[0].stat().st_size
    monkeypatch.setenv("TULLE_CACHE_SIZE", str(limit))
    code = f"import sys; sys.path.insert(0, {str(HERE)!r}); import test_cache; test_cache.churn()"
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]
    assert [process.wait(timeout=120) for process in processes] == [0, 0, 0]
    assert 0 < sum(path.stat().st_size for path in (folder / "kernels").iterdir()) <= limit


@pytest.mark.llvm
def test_the_command_shows_and_clears_only_its_own_files(folder, capsys):
    assert command(capsys, "--clear", "all", "--json")["problem"] is None
    assert not folder.exists()
    is_hit(2)
    (folder / "tuning").mkdir()
    (folder / f"tuning/{'a' * 32}.record").write_text("12345")
    foreign = [folder / name for name in ("notes", "kernels/notes.kernel", "tuning/a.record")]
    kernels = {"files": 1, "bytes": entries(folder)[0].stat().st_size}
    for path in foreign:
        path.write_text("mine")

    report = command(capsys, "--json")
    assert (report["kernels"], report["records"]) == (kernels, {"files": 1, "bytes": 5})
    assert "Tuning records  1 file, 5 B" in command(capsys)
    report = command(capsys, "--clear", "--json")
    assert report["cleared"] == {"kernels": kernels}
    assert (report["kernels"]["files"], report["records"]["files"]) == (0, 1)
    assert command(capsys, "--clear", "records", "--json")["records"]["files"] == 0
    assert all(path.exists() for path in foreign)
