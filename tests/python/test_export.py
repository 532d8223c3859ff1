"""export_library, save and constants."""

import concurrent.futures
import os
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tulle
from sample_modules import Layer, build_scale, factor_of
from support import assert_close, call, plain_schedule, raises, run_python
from tulle.contrib import cc

OTHER = "aarch64" if platform.machine() == "x86_64" else "x86_64"


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def round_trip(module, path="module.so", **keywords):
    module.export_library(path, **keywords)
    return tulle.module.load(path)


@pytest.mark.products
def test_a_loaded_module_has_every_function_and_its_checks(target, rng):
    layer = Layer(rng, target)
    loaded = round_trip(layer.module)
    assert (loaded.function_names, loaded.target) == (["layer", "triple"], layer.module.target)
    layer.check(loaded, *layer.w.arrays)
    assert factor_of(loaded["triple"], target) == 3
    with raises(ValueError, r"W_indices\[0\] is \d+"):
        layer.check(
            loaded,
            layer.w.data,
            layer.w.indices + 12 * (np.arange(len(layer.w.data)) == 0).astype("int32"),
            layer.w.indptr,
        )
    with raises(ValueError, "no function 'other' .valid: layer, triple"):
        loaded.get_function("other")


@pytest.mark.products
def test_constants_are_copied_stored_and_leave_the_signature(target, rng):
    layer = Layer(rng, target)
    weights = {name: array.copy() for name, array in layer.weights.items()}
    bound = layer.module.bind(weights)
    for array in weights.values():
        array.fill(0)
    for module in (bound, round_trip(bound)):
        layer.check(module)
        x, y = module.entry_func.signature
        assert (x, y.kind, y.shape) == (
            ("X", "input", "float32", ("m", "12")),
            "output",
            ("m", "9"),
        )
        assert module.entry_func.output_shapes(tulle.nd.array(layer.x, tulle.context(target))) == [
            (5, 9)
        ]
        assert factor_of(module["triple"], target) == 3
    layer.check(layer.module, *layer.w.arrays)
    with raises(TypeError, r"takes 2 arguments \(X, \w+\), but got 5"):
        layer.check(bound, *layer.w.arrays)


def test_constants_serve_many_threads_from_the_first_call(target, rng):
    layer = Layer(rng, target)
    bound = layer.module.bind(layer.weights)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(layer.check, [bound] * 16))


@pytest.mark.llvm
def test_constants_bind_in_steps_by_position_and_with_any_strides(rng):
    layer = Layer(rng, "llvm")
    first = round_trip(layer.module.bind({2: np.repeat(layer.w.indices, 2)[::2]}))
    layer.check(first, layer.w.data, layer.w.indptr)
    layer.check(round_trip(first.bind({2: layer.w.indptr, "W_data": layer.w.data})))


@pytest.mark.llvm
@pytest.mark.parametrize("length", [0, 3])
def test_a_constant_sets_a_size_variable(length, rng):
    x = np.arange(length, dtype="float32")
    triple = round_trip(Layer(rng, "llvm").module.bind({"x": x}, "triple"))["triple"]
    assert triple.output_shapes() == [(length,)]
    assert_close(call(triple, "llvm", [], [((length,), "float32")])[0], 3 * x)
    with raises(ValueError, rf"argument 1 \(y\) must have length n = {length}"):
        triple(np.empty(4, "float32"))


@pytest.mark.llvm
def test_binding_keeps_track_of_what_is_safe_in_place():
    a, b, c = (tulle.placeholder((2,), name=name) for name in "abc")
    y = tulle.compute((2,), lambda i: a[1 - i] + b[i] + c[1 - i])
    f = tulle.build(plain_schedule(y), [a, b, c, y], "llvm").bind({"a": np.float32([1, 2])})
    u, v = np.float32([10, 20]), np.float32([100, 200])
    f(u, v, u)
    assert u.tolist() == [212, 121]
    with raises(ValueError, r"overlaps argument 2 \(c\)"):
        f(u, v, v)


@pytest.mark.llvm
def test_mistakes_in_binding(rng):
    layer = Layer(rng, "llvm")
    data = layer.w.data
    for constants, kind, message in [
        ({"V": data}, ValueError, "no parameter named 'V' .its parameters: X, W_data"),
        ({5: data}, ValueError, "no parameter at position 5"),
        ({-1: data}, ValueError, "no parameter at position -1"),
        ({4: data}, ValueError, "is not an input array"),
        ({1: data, "W_data": data}, ValueError, "given twice"),
        ({1: data.astype("float64")}, TypeError, "must have dtype float32, but has float64"),
        ({1: data[1:]}, ValueError, f"must have length {len(data)} on axis 0"),
        ({0: data}, ValueError, "must have rank 2"),
        ({1.5: data}, TypeError, "a key that is no name"),
        ([data], TypeError, "must map names or positions to arrays"),
    ]:
        with raises(kind, message):
            layer.module.bind(constants)


@pytest.mark.llvm
def test_ambiguous_names_are_refused():
    a, b = tulle.placeholder((1,)), tulle.placeholder((1,))
    y = tulle.compute((1,), lambda i: a[i] - b[i])
    f = tulle.build(plain_schedule(y), [a, b, y], "llvm")
    with raises(ValueError, "several named 'placeholder'"):
        f.bind({"placeholder": np.float32([1])})


@pytest.mark.llvm
def test_kernels_find_the_math_library():
    x = tulle.placeholder((3,), "float64")
    y = tulle.compute((3,), lambda i: tulle.sin(x[i]) + tulle.fmod(x[i], 2.0))
    f, values = round_trip(tulle.build(plain_schedule(y), [x, y], "llvm")), np.float64([1, 2, 5])
    assert_close(call(f, "llvm", [values], [((3,), "float64")])[0], np.sin(values) + values % 2)


def test_the_same_input_gives_the_same_bytes(target, tmp_path):
    script = """
        import sys, numpy, sample_modules
        layer = sample_modules.Layer(numpy.random.default_rng(0), sys.argv[1])
        layer.module.bind(layer.weights).export_library("far away/other.so")
    """
    (tmp_path / "far away").mkdir()
    folders = [Path(__file__).parent, Path(tulle.__file__).parents[1]]
    env = {"PYTHONPATH": os.pathsep.join(map(str, folders)), "TMPDIR": str(tmp_path / "far away")}
    run_python("-c", script, target, env=os.environ | env)
    layer = Layer(np.random.default_rng(0), target)
    round_trip(layer.module.bind(layer.weights), "first.so").export_library("again.so")
    assert len({Path(p).read_bytes() for p in ["first.so", "again.so", "far away/other.so"]}) == 1


@pytest.mark.llvm
@pytest.mark.parametrize("name", ["a b.so", "-o.so", "'\"$(x);.so", "@x", "é\udcff", "x" * 255])
def test_any_file_name_works(name):
    assert factor_of(round_trip(build_scale(), name)) == 2
    assert os.listdir() == [name]


@pytest.mark.llvm
def test_a_failed_export_leaves_the_old_file():
    build_scale(2).export_library("module.so")
    with raises(OSError, "(?s)the C compiler '.*' failed.*--no-such-option"):
        build_scale(3).export_library("module.so", options=["--no-such-option"])
    assert (os.listdir(), factor_of(tulle.module.load("module.so"))) == (["module.so"], 2)


@pytest.mark.llvm
def test_an_export_replaces_the_file_behind_a_link_without_touching_its_readers():
    Path("real.so").write_text("old")
    Path("link.so").symlink_to("real.so")
    with Path("real.so").open() as reader:
        build_scale().export_library("link.so")
        assert reader.read() == "old"
    assert factor_of(tulle.module.load("real.so")) == 2


@pytest.mark.llvm
def test_mistakes_in_exporting():
    f = build_scale()
    os.mkfifo("pipe")
    for path, keywords, kind, message in [
        ("absent/f.so", {}, OSError, "cannot write 'absent/f.so': No such file"),
        (".", {}, OSError, "is a directory"),
        ("pipe", {}, OSError, "not a regular file"),
        ("", {}, ValueError, "is empty"),
        ("a\0b", {}, ValueError, "NUL"),
        (3, {}, TypeError, "file_name must be a string or a path"),
        ("f.so", {"option": []}, TypeError, "no keyword 'option'"),
        ("f.so", {"options": "-s"}, TypeError, "must be a list"),
        ("f.so", {"cc": "no such cc"}, OSError, "cannot run the C compiler 'no such cc'"),
        ("f.so", {"fcompile": "gcc"}, TypeError, "fcompile must be a function"),
        ("f.so", {"fcompile": lambda *_: None}, OSError, "did not write its output"),
        ("f.so", {"fcompile": lambda o, i: cc.create_shared(o, i[1:])}, OSError, "all the files"),
    ]:
        with raises(kind, message):
            f.export_library(path, **keywords)
    assert os.listdir() == ["pipe"]


@pytest.mark.llvm
def test_the_compiler_can_be_chosen(monkeypatch, tmp_path):
    wrapper = tmp_path / "my cc"
    wrapper.write_text('#!/bin/sh\necho >> uses\nexec cc "$@"\n')
    wrapper.chmod(0o755)
    f = build_scale()
    assert factor_of(round_trip(f, cc=wrapper)) == 2
    assert factor_of(round_trip(f, fcompile=cc.create_shared, cc=wrapper)) == 2
    assert factor_of(round_trip(f, fcompile=cc.cross_compiler(wrapper, ["-s"]))) == 2
    monkeypatch.setenv("CC", str(wrapper))
    assert factor_of(round_trip(f)) == 2
    assert Path("uses").read_text() == "\n" * 4
    monkeypatch.setenv("CC", "cc -Wl,--gc-sections")
    assert factor_of(round_trip(f)) == 2


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("name", "package"),
    [("llvm", "gcc "), (f"llvm -mtriple={OTHER}-linux-gnu", "gcc-.*-linux-gnu")],
)
def test_a_missing_compiler_names_its_package(name, package, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with raises(OSError, f"no C compiler.*apt install {package}"):
        build_scale(target=name).export_library("module.so")


@pytest.mark.llvm
@pytest.mark.skipif(not shutil.which(f"{OTHER}-linux-gnu-gcc"), reason="no cross compiler")
def test_another_architecture_exports_but_does_not_load(monkeypatch):
    monkeypatch.setenv("CC", "cc")
    with raises(ValueError, f"built for {OTHER}.*, but this machine is {platform.machine()}"):
        round_trip(build_scale(target=f"llvm -mtriple={OTHER}-linux-gnu"))


@pytest.mark.llvm
def test_save_for_the_cpu():
    f = build_scale()
    for name in ["f.o", "f.s", "f.ll"]:
        f.save(name)
    assert Path("f.ll").read_text() == f.get_source("ll")
    assert Path("f.s").read_text() == f.get_source("asm")
    assert " T tulle0_" in subprocess.check_output(["nm", "f.o"], text=True)
    loaded = round_trip(f)
    loaded.save("code", "o")
    assert Path("code").read_bytes() == Path("f.o").read_bytes()
    with raises(ValueError, "keeps only its machine code"):
        loaded.save("f.s")
    with raises(ValueError, "no format 'so' .valid: o, s, ll.*export_library"):
        f.save("f.so")


@pytest.mark.nvrtc
def test_save_for_a_gpu():
    f = build_scale(target="cuda -arch=sm_80")
    for name in ["f.cu", "f.ptx", "f.cubin"]:
        f.save(name)
    assert "__global__" in Path("f.cu").read_text()
    assert ".target sm_80" in Path("f.ptx").read_text()
    assert Path("f.cubin").read_bytes().startswith(b"\x7fELF")
