"""Targets, lowering, modules and declared layouts."""

import platform

import numpy as np
import pytest

import tulle
from support import assert_close, call, plain_schedule, raises, random_array


@pytest.fixture
def doubling():
    A = tulle.placeholder((tulle.var("n"),), name="A")
    B = tulle.compute(A.shape, lambda i: A[i] * 2, name="B")
    return tulle.create_schedule(B.op), [A, B]


def scheduled(doubling, target):
    _, (A, B) = doubling
    return plain_schedule(B, target), [A, B]


def doubles(function, target="llvm"):
    (b,) = call(function, target, [np.arange(3, dtype="float32")], [((3,), "float32")])
    return b.tolist() == [0, 2, 4]


def test_lower_prints_the_loops(doubling):
    text = str(tulle.lower(*doubling, name="twice", simple_mode=True))
    for part in ("twice", "for i in range(n):", "B[i] = A[i] * 2.0"):
        assert part in text


@pytest.mark.llvm
def test_a_module_lists_those_imported_into_it(doubling):
    first, second = (tulle.build(*doubling, name=name) for name in ("one", "two"))
    first.import_module(second)
    del second
    assert [module.entry_name for module in first.imported_modules] == ["two"]
    assert doubles(first)
    assert doubles(first.imported_modules[0])
    with raises(TypeError, "import_module: module must be"):
        first.import_module("two.ptx")


def test_a_module_of_several_functions(doubling, target):
    doubling = scheduled(doubling, target)
    functions = [tulle.lower(*doubling, name=name, target=target) for name in ("one", "two")]
    module = tulle.build(functions, target=target)
    assert (module.entry_name, module.function_names) == ("one", ["one", "two"])
    assert doubles(module, target)
    second = module.get_function("two")
    with raises(ValueError, "three.*one, two"):
        module["three"]
    del module
    assert doubles(second, target)
    with raises(ValueError, "same"):
        tulle.build([tulle.lower(*doubling, name="same", target=target)] * 2, target=target)


@pytest.mark.llvm
def test_a_lowered_function_ignores_later_changes_to_its_schedule(doubling):
    s, (A, B) = doubling
    lowered = tulle.lower(s, [A, B])
    assert doubles(tulle.build(lowered, target="llvm -unchecked"))
    s[B].vectorize(B.op.axis[0])  # Lowering would now fail.
    assert doubles(tulle.build(lowered))
    with raises(ValueError, "its schedule has changed"):
        tulle.build(lowered, target="llvm -unchecked")


@pytest.mark.llvm
def test_the_enclosing_target_is_the_default(doubling):
    with tulle.target.create("llvm -unchecked") as outer:
        with tulle.target.create("llvm"):
            assert tulle.build(*doubling).target == "llvm"
        assert tulle.target.current_target() is outer
        assert tulle.build(*doubling).target == "llvm -unchecked"
    assert tulle.target.current_target() is None


@pytest.mark.llvm
def test_sources(doubling):
    f = tulle.build(*doubling)
    assert "define " in f.get_source("ll")
    assert f.get_source() == f.get_source("ll")
    assert "ret" in f.get_source("asm")
    with raises(ValueError, "ptx"):
        f.get_source("ptx")


@pytest.mark.nvrtc
def test_gpu_sources_need_no_gpu(doubling):
    target = "cuda -arch=sm_90"
    f = tulle.build(*scheduled(doubling, target), target, target_host="llvm")
    assert "__global__" in f.get_source("cu")
    assert f.imported_modules[0].get_source() == f.get_source("cu")
    assert ".target sm_90" in f.get_source("ptx")
    with raises(ValueError, "asm"):
        f.get_source("asm")


def test_a_target_knows_its_threads():
    gpu, cpu = tulle.target.cuda(options="-libs=cusparse"), tulle.target.create("llvm")
    assert gpu == tulle.target.create("cuda -libs=cusparse")
    assert (gpu.target_name, gpu.libs) == ("cuda", ["cusparse"])
    assert (gpu.max_num_threads, gpu.thread_warp_size) == (1024, 32)
    assert (cpu.max_num_threads, cpu.thread_warp_size) == (1, 1)


def test_the_host_must_be_a_cpu(doubling):
    with raises(ValueError, "target_host must be 'llvm'.*'cuda'"):
        tulle.build(*doubling, "llvm", target_host="cuda")


@pytest.mark.llvm
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(("cpu", "lanes"), [("x86-64", 4), ("haswell", 8), ("skylake-avx512", 16)])
def test_a_target_knows_its_vectors(cpu, lanes):
    assert tulle.target.create(f"llvm -mcpu={cpu}").vector_lanes("float32") == lanes


@pytest.mark.parametrize(
    ("text", "culprit"),
    [
        ("llvm -fast", "fast"),
        pytest.param("llvm -mcpu=abacus", "abacus", marks=pytest.mark.llvm),
        pytest.param("llvm -mattr=+magic", "magic", marks=pytest.mark.llvm),
        pytest.param("llvm -mtriple=nowhere", "nowhere", marks=pytest.mark.llvm),
        ("cuda -mcpu=znver3", "mcpu"),
        ("cuda -arch=hopper", "hopper"),
        ("opencl", "opencl"),
        ("", "target"),
    ],
)
def test_unknown_targets_and_options(text, culprit):
    with raises(ValueError, culprit):
        tulle.target.create(text)


def test_scripts_can_probe_for_targets():
    for name in ("opencl", "metal", "rocm", "vulkan", "nvptx -mcpu=sm_70", "stackvm", "c"):
        assert not tulle.module.enabled(name)
        assert not tulle.context(name, 0).exist
    assert not tulle.cl().exist
    assert not tulle.gpu(999).exist
    assert tulle.module.enabled("llvm") or tulle.module.enabled("cuda")
    assert tulle.context("llvm -device=arm_cpu") == tulle.cpu(0)
    assert tulle.target.create("llvm -device=arm_cpu").target_name == "llvm"


@pytest.mark.parametrize("name", ["", "1st", "two words", "a.b", "naïve", "nul\0"])
def test_a_name_must_be_a_symbol(doubling, name):
    with raises(ValueError, "name"):
        tulle.lower(*doubling, name=name)


@pytest.mark.parametrize("name", ["expf", "memset", "main"])
def test_a_name_may_be_that_of_a_c_function(target, name):
    A = tulle.placeholder((3,))
    B = tulle.compute((3,), lambda i: tulle.exp(A[i]))
    f = tulle.build(plain_schedule(B, target), [A, B], target, name=name)
    a = np.arange(3, dtype="float32")
    assert_close(call(f, target, [a], [((3,), "float32")])[0], np.exp([0, 1, 2]))


def test_arguments_must_cover_the_definition(doubling):
    s, (A, B) = doubling
    for arguments, culprit in [([B], "A"), ([A], "B"), ([A, A, B], "A")]:
        with raises(ValueError, rf"\b{culprit}\b"):
            tulle.lower(s, arguments)
    C = tulle.compute((2,), lambda i: i + tulle.var("loose"))
    with raises(ValueError, "loose"):
        tulle.lower(tulle.create_schedule(C.op), [C])


def test_time_evaluator(doubling, target):
    ctx = tulle.context(target)
    f = tulle.build(*scheduled(doubling, target), target)
    a, b = tulle.nd.array(np.ones(9, "float32"), ctx), tulle.nd.empty((9,), ctx=ctx)
    launched = tulle.stats()["kernels_launched"]
    timing = f.time_evaluator(f.entry_name, ctx, number=4, repeat=3)(a, b)
    assert tulle.stats()["kernels_launched"] == launched + 1 + 4 * 3
    assert len(timing.results) == 3
    assert timing.mean == pytest.approx(np.mean(timing.results))
    with raises(ValueError, "number"):
        f.time_evaluator(f.entry_name, ctx, number=0)


@pytest.mark.llvm
def test_stats_count_compiled_kernels(doubling, monkeypatch):
    monkeypatch.setenv("TULLE_CACHE_SIZE", "0")
    before = tulle.stats()
    tulle.build(*doubling)
    assert tulle.stats()["kernels_compiled"] == before["kernels_compiled"] + 1
    assert {"cache_hits", "reuse_hits", "reuse_evictions"} < before.keys()


@pytest.mark.llvm
def test_declared_strides_take_views(rng):
    shape = (tulle.var("m"), tulle.var("n"))
    A = tulle.placeholder(shape)
    B = tulle.compute(shape, lambda i, j: A[i, j] + 1)
    s = tulle.create_schedule(B.op)
    s[B].vectorize(s[B].split(B.op.axis[1], 4)[1])
    binds = {
        tensor: tulle.decl_buffer(
            shape, strides=[tulle.var(), tulle.var()], elem_offset=tulle.var()
        )
        for tensor in (A, B)
    }
    f = tulle.build(s, [binds[A], B], binds=binds)
    base = random_array(rng, (12, 12))
    for a in (base[1:7, 2:9], base[:7, :6].T, base[::-2, :7], np.broadcast_to(base[0, :7], (6, 7))):
        b = np.zeros((6, 14), "float32")
        f(a, b[:, ::2])
        assert_close(b[:, ::2], a + 1.0)
        assert not b[:, 1::2].any()


def test_auto_broadcast(rng, target):
    A, B = (tulle.placeholder((tulle.var(), tulle.var()), name=name) for name in "AB")
    C = tulle.compute((tulle.var(), tulle.var()), lambda i, j: A[i, j] + B[i, j])
    binds = {t: tulle.decl_buffer(t.shape, buffer_type="auto_broadcast") for t in (A, B)}
    f = tulle.build(plain_schedule(C, target), [A, B, C], target, binds=binds)
    a, b = random_array(rng, (3, 1)), random_array(rng, (1, 5))
    assert_close(call(f, target, [a, b], [((3, 5), "float32")])[0], a + b)
    with raises(ValueError, "axis 0 of A has length 2"):
        call(f, target, [a[:2], b], [((3, 5), "float32")])


@pytest.mark.llvm
def test_declared_alignment_is_checked(doubling):
    s, (A, B) = doubling
    f = tulle.build(s, [A, B], binds={A: tulle.decl_buffer(A.shape, data_alignment=64)})
    a = np.asarray(tulle.nd.array(np.ones(5, "float32")))
    f(a, np.zeros(5, "float32"))
    with raises(ValueError, r"\(A\) must be aligned to 64"):
        f(a[1:], np.zeros(4, "float32"))


def test_a_buffer_must_describe_its_tensor(doubling):
    s, (A, B) = doubling
    with raises(TypeError, r"binds\[A\] is int8, but A is float32"):
        tulle.build(s, [A, B], binds={A: tulle.decl_buffer(A.shape, "int8")})
    with raises(ValueError, r"binds\[A\] has shape \(3, 1\)"):
        tulle.build(s, [A, B], binds={A: tulle.decl_buffer((3, 1))})
