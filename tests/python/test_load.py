"""What module.load does with files that are not right, and what it keeps of those that are."""

import gc
import os
import platform
import struct
from pathlib import Path

import pytest

import tulle
from sample_modules import Layer, build_scale, factor_of
from support import raises, run_python
from tulle.contrib import cc

MAGIC = b"TULETulle\0\0\0"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "module.so"


def test_files_that_cannot_be_read(path, tmp_path):
    with raises(OSError, "cannot load '.*module.so'.*No such file"):
        tulle.module.load(path)
    with raises(OSError, "is a directory"):
        tulle.module.load(tmp_path)
    os.mkfifo(path)
    with raises(OSError, "not a regular file"):
        tulle.module.load(path)
    with raises(ValueError, "NUL"):
        tulle.module.load("a\0b")
    with raises(TypeError, "path must be a string or a path"):
        tulle.module.load(None)
    with raises(ValueError, "fmt is 'ptx'"):
        tulle.module.load(path, "ptx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"hello\n" * 99, "not a Tulle module"),
        (b"\x7fELF", "truncated"),
        (b"\x7fELF\1\1" + bytes(99), "not a Tulle module"),
    ],
    ids=["empty", "text", "magic", "32 bits"],
)
def test_foreign_files(content, message, path):
    path.write_bytes(content)
    with raises(ValueError, message):
        tulle.module.load(path)


def test_a_foreign_library_is_not_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("-mark.c").write_text(
        '#include <stdio.h>\n__attribute__((constructor)) void f(void) { fopen("ran", "w"); }\n'
    )
    cc.create_shared(path, "-mark.c")
    with raises(ValueError, "a shared object without Tulle's header"):
        tulle.module.load(path)
    assert not Path("ran").exists()


@pytest.mark.llvm
def test_damage_anywhere_is_an_error(path, rng):
    layer = Layer(rng, "llvm")
    layer.module.bind(layer.weights).export_library(path)
    good = path.read_bytes()
    header = good.index(MAGIC)
    for position in [*range(64), *range(header, header + 44), *rng.integers(0, len(good), 1000)]:
        flipped = bytearray(good)
        flipped[position] ^= 1 << int(rng.integers(8))
        for content in (flipped, good[:position]):
            path.write_bytes(content)
            with raises(ValueError, "cannot load"):
                tulle.module.load(path)
    path.write_bytes(good[:-1])
    with raises(ValueError, f"truncated.* has {len(good) - 1} bytes, but was written with"):
        tulle.module.load(path)


@pytest.mark.llvm
def test_a_newer_version_is_named(path):
    build_scale().export_library(path)
    content = bytearray(path.read_bytes())
    header = content.index(MAGIC) + len(MAGIC)
    assert struct.unpack_from("<IIQ", content, header) == (1, 0, len(content))
    content[header] = 2
    path.write_bytes(content)
    with raises(ValueError, "format version 2, but this runtime reads versions up to 1"):
        tulle.module.load(path)


@pytest.mark.llvm
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 features")
@pytest.mark.parametrize("feature", ["avx2", "avx512f", "avx512vbmi", "bmi2", "gfni", "tbm", "xop"])
def test_cpu_features_are_judged_as_linux_does(feature, path):
    build_scale(target=f"llvm -mcpu=x86-64 -mattr=+{feature}").export_library(path)
    if feature in Path("/proc/cpuinfo").read_text().split():
        assert factor_of(tulle.module.load(path)) == 2
    else:
        with raises(ValueError, f"this machine lacks .*{feature}"):
            tulle.module.load(path)


@pytest.mark.nvrtc
def test_a_gpu_module_needs_a_gpu(path):
    build_scale(target="cuda -arch=sm_80").export_library(path)
    script = """
        import sys, tulle
        try:
            tulle.module.load(sys.argv[1])
        except tulle.Error as error:
            print(error)
    """
    hidden = {"CUDA_VISIBLE_DEVICES": "", "TULLE_EMULATOR_DEVICES": "0"}
    assert "needs an NVIDIA GPU" in run_python("-c", script, path, env=os.environ | hidden)


@pytest.mark.gpu
def test_a_gpu_that_is_too_old_is_named(path):
    module = build_scale(target="cuda -arch=sm_120")
    if float(tulle.gpu().compute_version) >= 12 or "sm_120" not in module.get_source("ptx"):
        pytest.skip("NVRTC knows no GPU that is newer than this one")
    module.export_library(path)
    with raises(ValueError, "built for sm_120, but this machine's GPU"):
        tulle.module.load(path)


@pytest.mark.llvm
def test_each_export_to_one_path_loads_as_itself_and_outlives_file_and_module(path):
    functions = []
    for factor in range(2, 6):
        build_scale(factor).export_library(path)
        functions.append(tulle.module.load(path)["scale"])
    os.truncate(path, 0)
    gc.collect()
    assert [factor_of(function) for function in functions] == [2, 3, 4, 5]


@pytest.mark.llvm
def test_nothing_is_left_open_or_mapped(path):
    def mappings():
        return Path("/proc/self/maps").read_text().count("tulle-module")

    build_scale().export_library(path)
    gc.collect()
    descriptors, before = len(os.listdir("/proc/self/fd")), mappings()
    modules = [tulle.module.load(path) for _ in range(20)]
    assert len(os.listdir("/proc/self/fd")) == descriptors
    assert mappings() >= before + 20
    modules.clear()
    assert mappings() == before
