"""Results that `tulle.reuse` keeps: when they are found, and that they are never wrong."""

import contextvars
import gc
import os
import threading
import weakref

import numpy as np
import pytest
import scipy.sparse

import tulle
from support import assert_close, raises, random_array, run_python
from tulle import _core, ops
from tulle._reuse import block, budget

N, WIDTH = 48, 8
RESULT_BYTES = N * WIDTH * 4 + 512


class Counts:
    """The counts of `tulle.stats()` since it was made."""

    def __init__(self):
        self._before = tulle.stats()

    def __getattr__(self, name):
        name = {"hits": "reuse_hits", "evictions": "reuse_evictions"}.get(name, name)
        return tulle.stats()[name] - self._before[name]


def source(seed=0):
    rng = np.random.default_rng(seed)
    return scipy.sparse.csr_array(random_array(rng, (N, N)) * (rng.random((N, N)) < 0.3))


def bits(array):
    array = array.asnumpy() if isinstance(array, tulle.nd.NDArray) else np.asarray(array)
    return array.dtype, array.shape, array.tobytes()


def fingerprint(array):
    return _core.fingerprint(tulle.nd.from_dlpack(array))


@pytest.fixture
def A():
    return tulle.sparse(source())


@pytest.fixture
def x(rng):
    return random_array(rng, (N, WIDTH))


@tulle.jit
def layer(A, x, scale):
    return ops.relu(A @ x) * scale


# Fingerprints


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_a_fingerprint_depends_on_the_elements_alone(dtype, rng, set_threads):
    array = random_array(rng, (7, 301, 523), dtype)
    for view in [
        array.T,
        array[::-1, 1::2],
        array[:, :, 5],
        np.broadcast_to(array[0, 0], (999, 523)),
    ]:
        set_threads(1)
        expected = fingerprint(view.copy())
        set_threads(3)
        assert fingerprint(view) == fingerprint(view.copy()) == expected


def test_every_part_of_an_array_reaches_its_fingerprint():
    array = np.zeros((1 << 20) + 1, np.uint8)
    seen = {fingerprint(array), fingerprint(array[1:]), fingerprint(array[:0])}
    places = [0, (1 << 18) - 1, 1 << 18, 1 << 19, 1 << 20]
    for place in places:
        array[place] = 1
        seen.add(fingerprint(array))
        array[place] = 0
    assert len(seen) == 3 + len(places)


def test_a_fingerprint_is_xxh3_128():
    assert fingerprint(np.zeros(0)).hex() == "99aa06d3014798d86001c324468d497f"  # Of no bytes.


# Hits and misses


@pytest.mark.products
def test_equal_work_is_done_once(target, x):
    A = tulle.sparse(source(), target=target)
    x = tulle.nd.array(x, tulle.context(target))
    expected = [A @ x, layer(A, x, 2.0)]
    assert_close(expected[0].asnumpy(), source().astype(np.float64) @ x.asnumpy())
    with tulle.reuse():
        first = [A @ x, layer(A, x, 2.0)]
        counts = Counts()
        equal_A, equal_x = tulle.sparse(source(), target=target), x.copyto(x.ctx)
        again = [equal_A @ equal_x, layer(equal_A, equal_x, 2.0)]
        assert (counts.hits, counts.kernels_launched, counts.extern_calls) == (2, 0, 0)
    assert [*map(bits, first)] == [*map(bits, again)] == [*map(bits, expected)]
    assert [result.ctx for result in again] == [x.ctx] * 2


@pytest.mark.llvm
def test_reuse_is_off_by_default_and_after_the_block(A, x):
    counts = Counts()
    A @ x
    with tulle.reuse():
        cache = block.current().cache
        A @ x
        assert cache.held_bytes == RESULT_BYTES
    A @ x
    assert (counts.hits, counts.evictions, cache.held_bytes) == (0, 0, 0)


@pytest.mark.llvm
def test_cheap_operators_bypass_the_cache(x):
    with tulle.reuse():
        counts = Counts()
        results = [ops.add(x, x), ops.add(x, x), ops.sum(x), ops.sum(x)]
        assert (counts.hits, block.current().cache.held_bytes) == (0, 0)
        assert all(len(tulle.lineage(result).inputs) == 1 for result in results)
        ops.matmul(x, x.T), ops.matmul(x, x.T)
        assert counts.hits == 1


@pytest.mark.llvm
def test_whatever_changes_the_bits_is_in_the_key(A, x, set_threads):
    set_threads(1)
    other_nan = np.uint64(0x7FFC << 48).view(np.float64).item()
    calls = [
        lambda: A @ x,
        lambda: A.T @ x,
        lambda: A @ x.view("int32"),
        lambda: A @ x.reshape(2, N, WIDTH // 2),
        lambda: x.reshape(WIDTH, N) @ A,
        lambda: A.with_values(-A.data) @ x,
        lambda: tulle.sparse(source(), prepare=False) @ x,
        lambda: ops.matmul(A, x, alpha=0.0),
        lambda: ops.matmul(A, x, alpha=-0.0),
        lambda: ops.matmul(A, x, out=np.empty(x.shape)),
        *(lambda s=s: layer(A, x, s) for s in [0.0, -0.0, np.nan, other_nan]),
    ]
    expected = [bits(call()) for call in calls]
    with tulle.reuse():
        counts = Counts()
        for hits in [0, len(calls)]:
            assert [bits(call()) for call in calls] == expected
            assert counts.hits == hits
        set_threads(2)
        A @ x
        with tulle.tuning(0.001, progress=False):
            A @ x
        assert counts.hits == len(calls)


@pytest.mark.gpu
def test_targets_do_not_share_results(x):
    with tulle.reuse():
        counts = Counts()
        for target in ["cuda", "cuda -unchecked"]:
            tulle.sparse(source(), target=target) @ x
        assert counts.hits == 0


@pytest.mark.llvm
def test_a_hit_is_of_the_callers_library(A, x):
    torch = pytest.importorskip("torch")
    with tulle.reuse():
        expected, counts = A @ x, Counts()
        for operand in [torch.from_numpy(x), tulle.nd.array(x)]:
            result = A @ operand
            assert type(result) is type(operand)
            assert bits(result) == bits(expected)
            assert tulle.lineage(result) == tulle.lineage(expected)
        assert counts.hits == 2


# Changes in place


@pytest.mark.parametrize("place", ["host", "device"])
def test_changes_in_place_never_give_a_stale_result(target, place, x):
    A = tulle.sparse(source(), target=target)
    y, expected = x + 1, bits(A @ x)
    changed = bits(A @ y)
    operand = x.copy() if place == "host" else tulle.nd.array(x, tulle.context(target))
    with tulle.reuse():
        for _ in range(2):  # The result of a miss, and then that of a hit.
            result = A @ operand
            assert bits(result) == expected
            A @ result
            result[:] = y
            assert bits(A @ result) == changed
        operand[:] = y
        assert bits(A @ operand) == changed


@pytest.mark.llvm
def test_closed_over_arrays_are_read_at_each_call(A, x):
    bias = np.zeros(WIDTH, "float32")
    f = tulle.jit(lambda x: A @ x + bias)
    with tulle.reuse():
        before = f(x)
        bias += 1
        np.testing.assert_array_equal(f(x), before + 1)


@pytest.mark.llvm
def test_an_operand_that_changes_during_a_call_is_not_kept(A, x, monkeypatch):
    expected, original, execute = bits(A @ x), x.copy(), block.run.execute

    def interrupted(*arguments):
        x[:] = 0
        return execute(*arguments)

    with tulle.reuse():
        with monkeypatch.context() as patch:
            patch.setattr(block.run, "execute", interrupted)
            A @ x
        assert bits(A @ original) == expected


@pytest.mark.llvm
def test_products_into_out(A, x):
    def sweep():
        out = np.ones((N, 2 * WIDTH), "float32")
        for beta in [0.5, 0.5, 0]:
            view = out[:, ::2]
            assert ops.matmul(A, x, out=view, alpha=2, beta=beta) is view
            yield bits(out)

    expected = list(sweep())
    with tulle.reuse():
        counts = Counts()
        assert list(sweep()) == list(sweep()) == expected
        assert counts.hits == 3


@pytest.mark.llvm
def test_a_hit_refuses_what_the_product_would(A, x):
    frozen = np.empty_like(x)
    frozen.flags.writeable = False
    with tulle.reuse():
        ops.matmul(A, x, out=np.empty_like(x))
        for out, message in [(x, "overlap"), (frozen, "read-only"), (x[1:].copy(), "shape")]:
            with raises(ValueError, f"out.*{message}"):
                ops.matmul(A, x, out=out)


# Budgets


@pytest.mark.products
@pytest.mark.parametrize("results", [0, 3, 1000])
def test_reuse_on_and_off_give_the_same_bits(target, results):
    matrices = [tulle.sparse(source(seed), target=target) for seed in range(2)]

    def program(check):
        rng, ctx = np.random.default_rng(1), tulle.context(target)
        values = [tulle.nd.array(random_array(rng, (N, WIDTH)), ctx) for _ in range(3)]
        for _ in range(40):
            A, x = matrices[rng.integers(2)], values[rng.integers(3)]
            result = A @ x if rng.random() < 0.5 else layer(A, x, 0.5)
            yield bits(result)
            check()
            if rng.random() < 0.15:
                values[rng.integers(3)] = result
            if rng.random() < 0.15:
                (result if rng.random() < 0.5 else x)[:] = random_array(rng, (N, WIDTH))

    def within_budget():
        assert block.current().cache.held_bytes <= results * RESULT_BYTES

    expected, counts = list(program(lambda: None)), Counts()
    with tulle.reuse(budget=results * RESULT_BYTES):
        assert list(program(within_budget)) == expected
    assert (counts.hits > 0, counts.evictions > 0) == (results > 0, results == 3)


def test_eviction_weighs_time_against_bytes_and_age():
    def keep(key, kilobytes, seconds):
        return cache.keep(key, [tulle.nd.empty(kilobytes * 1024 - 512, "uint8")], "", seconds)

    cache = _core.ResultCache(6 * 1024)
    assert all([keep(b"slow", 2, 10), keep(b"small", 1, 1), keep(b"large", 3, 1.5)])
    assert keep(b"new", 2, 2)
    assert [key for key in [b"slow", b"small", b"large"] if cache.find(key)] == [b"slow", b"small"]
    assert not keep(b"worthless", 6, 0.01)
    assert not keep(b"too large", 7, 1000)
    for number in range(20):
        assert keep(b"%d" % number, 2, 2)
    assert cache.find(b"slow") is None


@pytest.mark.parametrize(
    ("given", "expected"),
    [("2GB", 2 * 10**9), ("1.5 MiB", 3 << 19), ("64kb", 64000), ("10", 10), (1e3, 1000), (0, 0)],
)
def test_budgets(given, expected):
    assert budget.to_bytes(given) == expected


def test_bad_budgets():
    for given in ["", "lots", "-1GB", "2 GBs", "1,5GB", -1, float("nan")]:
        with raises(ValueError, "reuse: budget must be"):
            tulle.reuse(given)
    for given in [None, True, [1]]:
        with raises(TypeError, "reuse: budget must be"):
            tulle.reuse(given)


@pytest.mark.gpu
def test_kept_results_give_way_on_a_full_gpu():
    if "emulator" not in tulle.gpu().device_name.lower():
        pytest.skip("only the emulator's memory can be made small")
    script = """
        import tulle
        gpu, cache = tulle.gpu(), tulle._core.ResultCache(1 << 40)
        result = tulle.nd.empty(2 << 20, "uint8", gpu)
        kept = [cache.keep(b"%d" % i, [result], "", 10 - i) for i in range(5)]
        large = tulle.nd.empty(5 << 20, "uint8", gpu)
        print(all(kept), bool(cache.find(b"0")), bool(cache.find(b"4")))
    """
    environment = {**os.environ, "TULLE_EMULATOR_MEMORY_MB": "16"}
    assert run_python("-c", script, env=environment) == "True True False"


def test_kept_results_give_way_on_a_full_host():
    script = """
        import resource, tulle
        tulle.set_num_threads(1)
        cache = tulle._core.ResultCache(1 << 40)
        cache.keep(b"key", [tulle.nd.empty(64 << 20, "uint8")], "", 1)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (32 << 20),) * 2)
        tulle.nd.empty(64 << 20, "uint8")
        print(cache.held_bytes, tulle.stats()["reuse_evictions"])
    """
    assert run_python("-c", script) == "0 1"


@pytest.mark.llvm
def test_kept_results_give_way_to_another_librarys_allocation(A, x, monkeypatch):
    expected, run_graph = bits(A @ x), tulle._core.run_graph

    def scarce(*arguments):
        if block.current().cache.held_bytes:
            raise MemoryError
        return run_graph(*arguments)

    monkeypatch.setattr(tulle._core, "run_graph", scarce)
    with tulle.reuse():
        counts = Counts()
        A @ -x
        assert (bits(A @ x), counts.evictions) == (expected, 1)


# Blocks, threads and processes


@pytest.mark.llvm
def test_an_inner_block_sees_the_outer_ones_results_and_frees_its_own(A, x):
    with tulle.reuse():
        A @ x
        counts = Counts()
        with pytest.raises(KeyError), tulle.reuse():
            A @ x, A.T @ x, A.T @ x, {}["absent"]
        assert counts.hits == 2
        A @ x, A.T @ x
        assert counts.hits == 3


@pytest.mark.llvm
def test_blocks_that_are_left_out_of_turn(A, x):
    def generator():
        with tulle.reuse():
            yield

    suspended = generator()
    next(suspended)
    with tulle.reuse():
        A @ x
        outliving = contextvars.copy_context()
        suspended.close()
        counts = Counts()
        A @ x
    outliving.run(lambda: A @ x)
    assert (counts.hits, block.current()) == (1, None)


@pytest.mark.llvm
def test_threads_share_a_block_only_through_its_context(A, x):
    operands = [x + i for i in range(5)]
    expected, found = [bits(A @ operand) for operand in operands], []

    def work():
        found.extend([bits(A @ operand) for operand in operands] for _ in range(20))

    def run_all(functions):
        threads = [threading.Thread(target=f, args=[work]) for f in functions]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))

    with tulle.reuse(budget=4 * RESULT_BYTES):
        counts = Counts()
        run_all([contextvars.Context().run])
        assert (counts.hits, counts.evictions) == (0, 0)
        run_all([contextvars.copy_context().run for _ in range(3)])
        assert counts.evictions > 0
        assert block.current().cache.held_bytes <= 4 * RESULT_BYTES
    assert found == [expected] * 80


@pytest.mark.llvm
def test_a_child_of_fork_has_the_results_and_can_leave_the_block():
    script = """
        import os, numpy as np, tulle
        A, x = tulle.sparse(np.ones((9, 9))), np.ones((9, 4))
        with tulle.reuse():
            A @ x
            if tulle.gpu().exist:
                A.to("cuda") @ tulle.nd.array(x, tulle.gpu())
            child = os.fork()
            result = A @ x
        if child == 0:
            print(result[0, 0], tulle.stats()["reuse_hits"], flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python("-c", script) == "9.0 1"


@pytest.mark.llvm
def test_nothing_keeps_an_operand_or_a_result_alive(x):
    with tulle.reuse():
        A, operand = tulle.sparse(source()), x.copy()
        between = A.T @ operand
        last = layer(A, between, 1.0)
        references = [weakref.ref(value) for value in (A, operand, between)]
        del A, operand, between
        gc.collect()
        assert [reference() for reference in references] == [None] * 3
        assert len(tulle.lineage(last).inputs) == 2
