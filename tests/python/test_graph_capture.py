"""Calls inside the capture of a CUDA graph, and on other libraries' streams, by the bare driver."""

import ctypes
import gc
import os
import shutil
import sys

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import emulated_kernels
import foreign_gpu
import tulle
from support import raises, run_python
from tulle import ops

pytestmark = pytest.mark.gpu

GPU = tulle.gpu()


def on_gpu(array):
    return tulle.nd.array(np.asarray(array, "float32"), GPU)


def pruned(rng, shape=(40, 30)):
    return (rng.integers(1, 5, shape) * (rng.random(shape) < 0.3)).astype("float32")


@pytest.fixture(params=["torch", "cupy", "use_stream"])
def stream(request, monkeypatch):
    """The current one of a library, or else Tulle's."""
    made = foreign_gpu.Stream()
    if request.param == "use_stream":
        with GPU.use_stream(made):
            yield made
    else:
        monkeypatch.setitem(sys.modules, request.param, foreign_gpu.as_library(made))
        yield made
        monkeypatch.undo()
    made.close()


def captured(stream, function):
    """The graph, and the result that it writes."""
    function()
    GPU.sync()
    with foreign_gpu.Graph(stream) as graph:
        result = function()
    return graph, result


@pytest.mark.products
def test_a_replay_sees_new_operands_and_spoils_no_later_array(rng, stream, target):
    w, x = pruned(rng), on_gpu(np.zeros((24, 30)))
    A = tulle.sparse(w, target=target)
    layers = tulle.jit(lambda x: ops.relu(x @ A.T) @ A + x)
    graph, y = captured(stream, lambda: layers(layers(x)))
    # These would get the memory of the temporaries and of the first result.
    others = [on_gpu(np.full(shape, 7)) for shape in [(24, 30), (24, 40)] * 4]
    for _ in range(2):
        x.copyfrom(new := rng.integers(-1, 2, x.shape).astype("float32"))
        graph.replay()
        for _ in range(2):
            new = np.maximum(new @ w.T, 0) @ w + new
        assert_allclose(y.asnumpy(), new, 1e-6)
    assert all((other.asnumpy() == 7).all() for other in others)
    graph.close()


def test_a_chain_of_sparse_results(rng, stream):
    w = pruned(rng)
    A = tulle.sparse(w, target="cuda")
    q, k, v = (on_gpu(np.zeros((rows, 8))) for rows in (40, 30, 30))
    graph, y = captured(stream, lambda: ops.softmax(ops.sddmm(A, q, k)) @ v)
    new = [rng.standard_normal(x.shape, "float32") / 4 for x in (q, k, v)]
    for array, values in zip((q, k, v), new, strict=True):
        array.copyfrom(values)
    graph.replay()
    scores = np.where(w != 0, w * (new[0] @ new[1].T), -np.inf)
    assert_allclose(y.asnumpy(), scipy.special.softmax(scores, 1) @ new[2], atol=1e-5)
    graph.close()


def test_a_graph_keeps_what_it_uses_until_it_ends(rng, stream):
    w, x = pruned(rng), on_gpu(np.ones(30))
    held = [tulle.sparse(w, target="cuda")]
    graph, y = captured(stream, lambda: held[0] @ x)
    place, entries = foreign_gpu.address(y), held.pop().nnz
    gc.collect()
    GPU.empty_cache()
    others = [on_gpu(np.full(entries, np.nan)) for _ in range(4)]
    graph.replay()
    assert_array_equal(y.asnumpy(), w.sum(1))
    del y, others
    GPU.empty_cache()
    taken = on_gpu(np.zeros(40))
    assert foreign_gpu.address(taken) != place
    graph.close()
    if emulated_kernels.is_emulated():  # A real driver says so a little later.
        assert foreign_gpu.address(tulle.nd.empty(40, "float32", GPU)) == place


def test_what_cannot_be_captured_is_refused_and_the_capture_goes_on(rng, stream):
    w, x = pruned(rng), on_gpu(np.ones(30))
    A, fresh = (tulle.sparse(w, target="cuda") for _ in range(2))
    positions, tall = tulle.nd.array(np.int32([1, 2]), GPU), on_gpu(np.ones(40))
    values = on_gpu(A.data)
    B = A.with_values(values)
    refused = {
        "copy to the GPU": lambda: fresh @ x,
        "copy from the GPU": x.asnumpy,
        "check indices": lambda: ops.take(x, positions),
        "prepare a matrix": lambda: B.T @ tall,
        "wait for the GPU": GPU.sync,
        "": lambda: A @ A.T,
    }
    for warm in (lambda: A @ x, lambda: A.with_values(values).T @ tall, refused["check indices"]):
        warm()
    GPU.sync()
    with foreign_gpu.Graph(stream) as graph:
        for action, call in refused.items():
            with raises(ValueError, f"cannot {action}.* while a CUDA graph is captured"):
                call()
        C = A.with_values(values)
        y = C @ x
    with raises(ValueError, "serves only inside that capture"):
        C @ x
    values.copyfrom(2 * A.data)
    graph.replay()
    assert_array_equal(y.asnumpy(), 2 * w.sum(1))
    assert_array_equal((B.T @ tall).asnumpy(), w.sum(0))
    graph.close()


@pytest.mark.products
def test_prepared_calls_leave_their_work_undone(rng, stream, target):
    if not emulated_kernels.is_emulated():
        pytest.skip("only the emulator is sure to leave work undone")
    A = tulle.sparse(pruned(rng), target=target)
    q, k, values = on_gpu(np.ones((40, 8))), on_gpu(np.ones((30, 8))), on_gpu(A.data)
    sign, watcher = tulle.nd.array(np.zeros(1, "uint8"), GPU), foreign_gpu.Stream()
    for turn in (1, 2):
        GPU.sync()
        stream.fill(sign, turn)
        before = tulle.stats()
        ops.softmax(ops.sddmm(A, q, k)) @ k
        A.with_values(values).T @ q
    assert watcher.read(sign) == 1
    assert all(tulle.stats()[name] == before[name] for name in ("bytes_to_gpu", "bytes_from_gpu"))
    watcher.close()


def test_values_that_one_stream_computes_reach_another(rng):
    w, x = pruned(rng), on_gpu(np.ones(30))
    A, first, second = tulle.sparse(w, target="cuda"), foreign_gpu.Stream(), foreign_gpu.Stream()
    for factor in (2, 3):
        GPU.sync()
        with GPU.use_stream(first, ordered=False):
            first.delay()
            B = factor * A
        with GPU.use_stream(second, ordered=False):
            assert_array_equal((B @ x).asnumpy(), factor * w.sum(1))
    first.close()
    second.close()


def test_the_emulator_has_the_rules_of_capture():
    if not emulated_kernels.is_emulated():
        pytest.skip("a spoilt capture can leave a real context in any state")
    stream, x = foreign_gpu.Stream(), on_gpu([1])
    event, memory = ctypes.c_void_p(), ctypes.c_void_p()
    foreign_gpu.call("cuEventCreate", ctypes.byref(event), 0)
    foreign_gpu.call("cuEventRecord", event, 0)
    for mistake in [
        ("cuStreamSynchronize", stream.ptr),
        ("cuCtxSynchronize",),
        ("cuMemAlloc_v2", ctypes.byref(memory), 8),
        ("cuStreamWaitEvent", stream.ptr, event, 0),
    ]:
        graph = foreign_gpu.Graph(stream).__enter__()
        with pytest.raises(AssertionError, match=mistake[0]):
            foreign_gpu.call(*mistake)
        with pytest.raises(AssertionError, match="cuStreamEndCapture"):
            graph.__exit__(None, None, None)
    assert x.asnumpy() == 1
    stream.close()


def test_nvrtc_is_that_of_the_drivers_version(tmp_path):
    if not emulated_kernels.is_emulated():
        pytest.skip("the driver's version is fixed")
    script = """
        import numpy, tulle
        print(tulle._core.inspect_cuda()[1][0].decode())
        try:
            tulle.sparse(numpy.eye(2), target="cuda") @ numpy.ones(2)
        except tulle.Error as error:
            print(error)
    """
    path = run_python("-c", script)
    older = {**os.environ, "TULLE_EMULATOR_DRIVER": "12080"}
    assert "the driver is older than the NVRTC" in run_python("-c", script, env=older)
    (tmp_path / "lib").mkdir()
    shutil.copy(path, tmp_path / "lib/libnvrtc.so.12")
    assert run_python("-c", script, env={**os.environ, "CUDA_HOME": str(tmp_path)}) == path
    chosen = run_python("-c", script, env={**older, "CUDA_HOME": str(tmp_path)})
    assert chosen.startswith(str(tmp_path))
