"""GPU arrays, memory, streams and the exchange with other libraries."""

import contextlib
import functools
import json
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import foreign_gpu
import tulle
from foreign_gpu import address
from support import DTYPES, plain_schedule, raises, random_array, run_python

pytestmark = pytest.mark.gpu

GPU = tulle.gpu()
N = 1000
LEGACY_STREAM = 1

# For the tests that need a process of their own.
PRELUDE = """
import os, threading, numpy as np, tulle
gpu = tulle.gpu()
X = tulle.placeholder((8,), "float32")
Y = tulle.compute((8,), lambda i: X[i] + 1)
s = tulle.create_schedule(Y.op)
s[Y].bind(Y.op.axis[0], tulle.thread_axis("threadIdx.x"))
f = tulle.build(s, [X, Y], "cuda")
x, y = tulle.nd.array(np.ones(8, "float32"), gpu), tulle.nd.empty(8, "float32", gpu)
f(x, y)
"""


def build(output, *inputs, target="cuda"):
    return tulle.build(plain_schedule(output, target), [*inputs, output], target, name="f")


@functools.cache
def add_two(target="cuda"):
    """Has a temporary, and no check."""
    X = tulle.placeholder((tulle.var("n"),), "uint8", "X")
    one = tulle.const(1, "uint8")
    T = tulle.compute(X.shape, lambda i: X[i] + one, "T")
    return build(tulle.compute(X.shape, lambda i: T[i] + one, "Y"), X, target=target)


@functools.cache
def gather():
    X = tulle.placeholder((N,), "uint8", "X")
    where = tulle.placeholder((N,), "int32", "where")
    return build(tulle.compute((N,), lambda i: X[where[i]], "Y"), X, where)


def full(value, dtype="uint8"):
    return tulle.nd.array(np.full(N, value, dtype), GPU)


def assert_all(array, value):
    np.testing.assert_array_equal(array, np.full(N, value))


def assert_gpu_works():
    y = full(0)
    add_two()(full(5), y)
    assert_all(y.asnumpy(), 7)


@pytest.fixture
def stream():
    assert_gpu_works()  # Loading code waits for the device, which would hide a missing wait.
    made = foreign_gpu.Stream()
    yield made
    made.close()


@pytest.fixture(params=["torch", "cupy"])
def their_stream(request, stream, monkeypatch):
    monkeypatch.setitem(sys.modules, request.param, foreign_gpu.as_library(stream))
    return stream


# The device


def test_the_gpu_describes_itself():
    assert float(GPU.compute_version) >= 5
    assert (GPU.warp_size, GPU.max_threads_per_block) == (32, 1024)
    assert GPU.max_thread_dimensions == [1024, 1024, 64]
    assert GPU.max_shared_memory_per_block >= 48 << 10
    assert GPU.device_name


def test_a_gpu_that_is_not_there():
    assert not tulle.gpu(999).exist
    with raises(ValueError, r"gpu\(999\) is not available: this process sees \d+ GPU"):
        tulle.nd.empty(1, "uint8", tulle.gpu(999))
    with raises(ValueError, r"expected a GPU, but got cpu\(0\)"):
        tulle.cpu().use_stream(LEGACY_STREAM)


def test_doctor_lists_the_gpu():
    report = json.loads(run_python("-m", "tulle", "doctor", "--json"))
    assert report["targets"]["cuda"]
    assert report["gpus"][0]["name"] == GPU.device_name
    assert "libcuda" in report["driver"]["path"]


def test_a_thread_is_left_without_a_context():
    def work():
        assert_gpu_works()
        return foreign_gpu.current_context()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() is None


# Arrays


@pytest.mark.parametrize("dtype", DTYPES)
def test_copies_keep_the_bits(rng, dtype):
    x = random_array(rng, (5, 7), dtype)
    on_gpu = tulle.nd.array(x, GPU)
    assert on_gpu.ctx == GPU
    assert on_gpu.copyto(GPU).asnumpy().tobytes() == x.tobytes()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)])
def test_scalars_and_empty_arrays(rng, shape):
    x = random_array(rng, shape)
    np.testing.assert_array_equal(tulle.nd.array(x, GPU).asnumpy(), x, strict=True)


@pytest.mark.parametrize(
    "view", [np.transpose, np.flip, lambda a: a[1::2, ::3], lambda a: a[:, 2]], ids=range(4)
)
def test_strided_host_arrays(rng, view):
    x = random_array(rng, (6, 9))
    on_gpu = tulle.nd.array(view(x), GPU)
    np.testing.assert_array_equal(on_gpu.asnumpy(), view(x))

    actual, expected = np.zeros_like(x), np.zeros_like(x)
    on_gpu.copyto(view(actual))
    view(expected)[...] = view(x)
    np.testing.assert_array_equal(actual, expected)


def test_a_gpu_array_pickles_but_has_no_numpy_view():
    copy = pickle.loads(pickle.dumps(full(3)))
    assert copy.ctx == GPU
    assert_all(copy.asnumpy(), 3)
    with raises(ValueError, "asnumpy"):
        np.asarray(copy)


# Memory


def test_released_memory_is_used_again():
    GPU.empty_cache()
    first = tulle.nd.empty(12345, "uint8", GPU)
    place = address(first)
    other = tulle.nd.empty(12345, "uint8", GPU)
    assert address(other) != place
    del first
    assert address(tulle.nd.empty(12000, "uint8", GPU)) == place


def test_an_array_too_large_for_the_gpu():
    with raises(MemoryError, r"bytes on gpu\(0\)"):
        tulle.nd.empty(GPU.total_global_memory, "uint8", GPU)
    assert_gpu_works()


def test_a_temporary_too_large_for_the_gpu():
    n = tulle.var("n")
    T = tulle.compute((n,), lambda i: i.astype("float32"), "T")
    k = tulle.reduce_axis((0, n))
    f = build(tulle.compute((1,), lambda _: tulle.sum(T[k], axis=k)), n)
    with raises(MemoryError, r"on gpu\(0\) for the temporary T"):
        f(1 << 45, tulle.nd.empty(1, "float32", GPU))
    assert_gpu_works()


def test_the_cache_gives_way_to_a_large_array():
    if "emulator" not in GPU.device_name.lower():
        pytest.skip("it would fill a GPU that others may be using")
    script = """
        import tulle
        tulle.nd.empty(12 << 20, "uint8", tulle.gpu())
        print(tulle.nd.empty(60 << 20, "uint8", tulle.gpu()).size >> 20)
    """
    assert run_python("-c", script, env={**os.environ, "TULLE_EMULATOR_MEMORY_MB": "64"}) == "60"


def test_memory_in_use_on_another_stream_is_not_handed_out(stream):
    x, y = full(1), full(0)
    GPU.empty_cache()
    with GPU.use_stream(stream, ordered=False):
        stream.delay()
        add_two()(x, y)
    del x
    others = [full(9) for _ in range(3)]
    assert_all(stream.read(y), 3)
    for other in others:
        assert_all(other.asnumpy(), 9)


# Calls


def test_a_host_array_is_refused_by_name():
    with raises(ValueError, r"argument 1 \(X\) must be on gpu\(0\), but is on cpu\(0\)"):
        add_two()(np.zeros(N, "uint8"), full(0))
    with raises(ValueError, r"argument 2 \(Y\) must be on gpu\(0\), but is on cpu\(0\)"):
        add_two()(full(0), tulle.nd.empty(N, "uint8"))
    assert_gpu_works()


def test_empty_arrays_launch_nothing():
    f, before = add_two(), tulle.stats()["kernels_launched"]
    f(tulle.nd.empty(0, "uint8", GPU), tulle.nd.empty(0, "uint8", GPU))
    assert tulle.stats()["kernels_launched"] == before


def test_a_grid_is_cut_to_the_limit():
    rows = 70_000  # At most 65,535 blocks fit along y.
    Y = tulle.compute((rows,), lambda i: i.astype("int32"))
    s = tulle.create_schedule(Y.op)
    s[Y].bind(Y.op.axis[0], tulle.thread_axis("blockIdx.y"))
    y = tulle.nd.empty(rows, "int32", GPU)
    tulle.build(s, [Y], "cuda")(y)
    np.testing.assert_array_equal(y.asnumpy(), np.arange(rows))


def test_code_for_an_earlier_gpu_runs_from_its_ptx():
    if float(GPU.compute_version) < 8:
        pytest.skip("NVRTC may not know an earlier GPU")
    y = full(0)
    add_two("cuda -arch=sm_75")(full(1), y)
    assert_all(y.asnumpy(), 3)


def test_code_for_a_later_gpu_is_refused():
    if float(GPU.compute_version) >= 10:
        pytest.skip("NVRTC may not know a later GPU")
    arch = GPU.compute_version.replace(".", "")
    with raises(ValueError, f"built for sm_100.*-arch=sm_{arch}"):
        add_two("cuda -arch=sm_100")(full(1), full(0))
    assert_gpu_works()


def test_a_module_may_end_before_its_kernels():
    y = full(0)
    add_two.__wrapped__()(full(1), y)
    assert_all(y.asnumpy(), 3)


def test_a_call_without_checks_does_not_wait(stream):
    if "emulator" not in GPU.device_name.lower():
        pytest.skip("only the emulator is sure to leave work undone")
    y = full(0)
    add_two()(full(1), y)
    assert_all(stream.read(y), 0)
    GPU.sync()
    assert_all(stream.read(y), 3)


def test_each_thread_gets_the_verdict_of_its_own_call():
    f = gather()

    def work(number):
        x, y = full(number), full(0)
        good, bad = full(3, "int32"), full(N + number, "int32")
        for _ in range(5):
            with raises(ValueError, f"is {N + number}"):
                f(x, bad, y)
            f(x, good, y)
            assert_all(y.asnumpy(), number)

    for _ in range(2):  # Later threads inherit the state of those that have ended.
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(1, 5)))


def test_an_extern_function_gets_gpu_arrays_and_only_checked_ones():
    seen = []

    def copy(source, destination):
        seen.append(source.ctx)
        source.copyto(destination)

    tulle.register_func("test.gpu_copy", copy, override=True)
    X, where = tulle.placeholder((N,), "uint8"), tulle.placeholder((N,), "int32")
    T = tulle.compute((N,), lambda i: X[where[i]])
    Y = tulle.extern((N,), [T], lambda i, o: tulle.call_packed("test.gpu_copy", i[0], o[0]))
    f, y = build(Y, X, where), full(0)
    with raises(ValueError, "is -1"):
        f(full(4), full(-1, "int32"), y)
    assert not seen
    f(full(4), full(0, "int32"), y)
    assert seen == [GPU]
    assert_all(y.asnumpy(), 4)


def test_the_time_evaluator_waits_for_the_kernels(stream):
    y = full(0)
    timing = add_two().time_evaluator("f", GPU, number=2, repeat=3)(full(1), y)
    assert len(timing.results) == 3
    assert min(timing.results) > 0
    assert_all(stream.read(y), 3)


# Streams


def test_the_stream_belongs_to_the_thread_and_the_block(stream):
    with ThreadPoolExecutor(1) as pool, GPU.use_stream(stream):
        assert GPU.stream == stream.ptr
        assert pool.submit(lambda: GPU.stream).result() == LEGACY_STREAM
        with contextlib.suppress(KeyError), GPU.use_stream(0):
            assert GPU.stream == LEGACY_STREAM
            raise KeyError
        assert GPU.stream == stream.ptr
    assert GPU.stream == LEGACY_STREAM


def test_what_is_no_stream_is_refused():
    with raises(ValueError, "must be the handle of a CUDA stream, but is 7"):
        GPU.use_stream(7)
    with raises(TypeError, "use_stream: stream"):
        GPU.use_stream("default")
    with raises(ValueError, "must not be 0"):
        full(0).__dlpack__(stream=0)


def test_a_call_runs_on_the_chosen_stream(stream):
    x, y = full(0), full(0)
    with GPU.use_stream(stream.ptr, ordered=False):
        stream.fill(x, 4)
        add_two()(x, y)
    assert_all(stream.read(y), 6)


def test_a_block_is_ordered_with_the_work_around_it(stream):
    x, y, z = full(1), full(0), full(0)
    stream.delay(LEGACY_STREAM)
    add_two()(x, y)
    with GPU.use_stream(stream):
        add_two()(y, z)
    assert_all(z.asnumpy(), 5)


def test_the_receiver_of_an_array_waits_for_its_kernels(stream):
    x, y = full(1), full(0)
    stream.delay(LEGACY_STREAM)
    add_two()(x, y)
    y.__dlpack__(stream=stream.ptr)
    assert_all(stream.read(y), 3)


def test_an_unknown_library_is_told_the_stream_and_gets_finished_results(stream):
    x, y = foreign_gpu.Array(full(1)), foreign_gpu.Array(full(0))
    stream.delay(LEGACY_STREAM)
    add_two()(x, y)
    assert_all(stream.read(y.array), 3)
    with GPU.use_stream(stream):
        tulle.nd.from_dlpack(x)
    assert x.streams == [LEGACY_STREAM, stream.ptr]


@pytest.mark.parametrize("foreign", ["x", "y", "xy"])
def test_a_call_follows_the_current_stream_of_its_arrays(their_stream, foreign):
    x, y = full(0), full(0)
    their_stream.fill(x, 4)
    add_two()(
        foreign_gpu.Array(x) if "x" in foreign else x, foreign_gpu.Array(y) if "y" in foreign else y
    )
    assert_all(their_stream.read(y), 6)


def test_a_view_comes_after_its_owners_work_and_is_kept_for_ours(their_stream):
    x, y = full(0), full(0)
    their_stream.fill(x, 4)
    add_two()(tulle.nd.from_dlpack(foreign_gpu.Array(x)), y)
    their_stream.fill(x, 50)  # The owner has put the memory to another use.
    their_stream.read(x)
    assert_all(y.asnumpy(), 6)


def test_a_tensor_of_a_device_that_is_not_current(stream, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", foreign_gpu.as_library(stream))
    monkeypatch.setattr(foreign_gpu.Array, "current_device", 1)
    assert_all(tulle.nd.from_dlpack(foreign_gpu.Array(full(3))).asnumpy(), 3)
    assert foreign_gpu.Array.current_device == 1


# PyTorch and CuPy themselves


@pytest.fixture
def torch():
    module = pytest.importorskip("torch") if "emulator" not in GPU.device_name.lower() else None
    if module is None or not module.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    assert_gpu_works()
    return module


@pytest.fixture
def cupy():
    if "emulator" in GPU.device_name.lower():
        pytest.skip("CuPy does not run on the emulator")
    assert_gpu_works()
    return pytest.importorskip("cupy")


def late_tensor(torch, value):
    """Its value arrives on the current stream, long after this returns."""
    tensor = torch.zeros(N, dtype=torch.uint8, device="cuda")
    torch.cuda._sleep(20_000_000)
    return tensor.fill_(value)


@pytest.mark.parametrize("side_stream", [False, True])
def test_torch_tensors_as_arguments(torch, side_stream):
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        for value in range(1, 4):  # Each library's first use of a kernel waits for the device.
            y = torch.zeros(N, dtype=torch.uint8, device="cuda")
            add_two()(late_tensor(torch, value), y)
            assert_all(y.cpu().numpy(), value + 2)


def test_torch_tensors_beside_tulle_arrays(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in range(1, 4):
            y, z = full(0), torch.zeros(N, dtype=torch.uint8, device="cuda")
            add_two()(late_tensor(torch, value), y)
            add_two()(y, z)
            assert_all(z.cpu().numpy(), value + 4)


def test_views_to_and_from_torch(torch):
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        for value in range(1, 4):
            y, tensor = full(0), late_tensor(torch, value)
            x = tulle.nd.from_dlpack(tensor)
            assert address(x) == tensor.data_ptr()
            add_two()(x, y)
            assert_all(torch.from_dlpack(y).cpu().numpy(), value + 2)
    with GPU.use_stream(side):
        assert GPU.stream == side.cuda_stream


def test_strided_torch_tensors(torch, rng):
    x = random_array(rng, (6, 9))
    tensor = torch.from_numpy(x).cuda()
    np.testing.assert_array_equal(tulle.nd.array(tensor.T[1::2], GPU).asnumpy(), x.T[1::2])
    tulle.nd.array(np.ones((6, 3), "float32"), GPU).copyto(tensor[:, ::3])
    x[:, ::3] = 1
    np.testing.assert_array_equal(tensor.cpu().numpy(), x)


def test_cupy_arrays_on_their_own_stream(cupy):
    with cupy.cuda.Stream(non_blocking=True):
        ballast = cupy.empty(1 << 28, "uint8")
        for value in range(1, 4):
            x, y, z = cupy.zeros(N, "uint8"), cupy.zeros(N, "uint8"), full(0)
            for _ in range(50):
                ballast.fill(0)
            x.fill(value)
            add_two()(x, y)
            add_two()(tulle.nd.from_dlpack(y), z)
            assert_all(cupy.from_dlpack(z).get(), value + 4)


# The process


def test_a_forked_child_gets_an_error_and_the_parent_goes_on():
    script = """
if os.fork() == 0:
    try:
        f(x, y)
    except tulle.Error as error:
        print(gpu.exist, error, flush=True)
    del x, y, f
    os._exit(0)
assert os.wait()[1] == 0
f(y, x)
print(x.asnumpy()[0])
"""
    child, parent = run_python("-c", PRELUDE + script).splitlines()
    assert child.startswith("False")
    assert "after a fork" in child
    assert parent == "3.0"


def test_the_interpreter_exits_with_work_and_arrays_left():
    script = """
cycle = [x, y, f, y.__dlpack__(), tulle.nd.from_dlpack(x.__dlpack__())]
cycle.append(cycle)
started = threading.Event()
def work():
    while True:
        f(x, tulle.nd.empty(8, "float32", gpu))
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
print("done")
"""
    assert run_python("-c", PRELUDE + script) == "done"
