"""The CUDA emulator catches planted mistakes, and passes the same code without them."""

import ctypes
import os
import re
import signal
import subprocess
import sys
from ctypes import byref, c_float, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest

from emulated_kernels import (
    CudaError,
    compile_cubin,
    driver,
    is_emulated,
    kernel,
    launch,
    make,
    primary_context,
    run,
    to_device,
    to_host,
)

NUMBERS = np.arange(64, dtype="int32")
ORDERS = ["forward", "reverse", "7"]
QUAD = "struct alignas(16) Quad { int lane[4]; };"


@pytest.fixture(autouse=True)
def context():
    if not is_emulated():
        pytest.skip("needs the CUDA emulator: use scripts/test --emulate")
    driver("cuCtxPushCurrent_v2", primary_context())
    yield
    driver("cuCtxPopCurrent_v2", None)


@pytest.fixture(params=ORDERS)
def order(request, monkeypatch):
    monkeypatch.setenv("TULLE_EMULATOR_ORDER", request.param)


def in_new_process(code, **environment):
    start = "from emulated_kernels import *; driver('cuCtxSetCurrent', primary_context())\n"
    return subprocess.run(
        [sys.executable, "-c", start + code],
        cwd=Path(__file__).parent,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


# A correct body, its result, the edit that plants a mistake, and the report of that.
MISTAKES = {
    "write past the end": (
        "x[t] = 1;",
        np.ones(64),
        ("x[t]", "x[t + 1]"),
        r"thread \(63, 0, 0\) .* writes 4 bytes out of bounds, at offset 256 of the 256 bytes",
    ),
    "read before the start": (
        "x[t] = 2 * x[t];",
        2 * NUMBERS,
        ("* x[t]", "* x[t - 1]"),
        r"thread \(0, 0, 0\) .* reads 4 bytes out of bounds, at offset -4 ",
    ),
    "shared overrun": (
        "s[t] = 3; x[t] = s[t];",
        np.full(64, 3),
        ("s[t]", "s[t + 1]"),
        "offset 256 of the 256 bytes of shared memory",
    ),
    "local overrun": (
        "int a[2] = {5, 6}; x[t] = a[t % 2];",
        5 + NUMBERS % 2,
        ("% 2", "% 3"),
        "indexes a local array out of bounds, with 2",
    ),
    "misaligned vector load": (
        QUAD + "if (t == 0) { Quad q = *(Quad*)(x + 4); *(Quad*)x = q; }",
        np.r_[4:8, 4:64],
        ("x + 4", "x + 2"),
        "reads 16 bytes misaligned, at offset 8 ",
    ),
    "misaligned vector store": (
        QUAD + "if (t == 0) { Quad q = *(Quad*)x; *(Quad*)(x + 4) = q; }",
        np.r_[0:4, 0:4, 8:64],
        ("x + 4", "x + 2"),
        "writes 16 bytes misaligned, at offset 8 ",
    ),
    "no barrier after a write": (
        "if (t == 0) s[0] = 9; __syncthreads(); x[t] = s[0];",
        np.full(64, 9),
        ("__syncthreads();", ""),
        "shared memory at byte 0, .* with no barrier between",
    ),
    "no barrier before an overwrite": (
        "s[t] = t; __syncthreads(); x[t] = s[63 - t]; __syncthreads(); s[t] = 0;",
        NUMBERS[::-1],
        ("__syncthreads(); s[t] = 0", "s[t] = 0"),
        "with no barrier between",
    ),
    "a shuffle for a barrier": (
        "s[t] = t; __syncwarp(); x[t] = s[t ^ 1];",
        NUMBERS ^ 1,
        ("__syncwarp()", "__shfl_xor_sync(~0u, t, 1)"),
        "with no barrier between",
    ),
    "a warp's barrier for a block's": (
        "s[t] = t; __syncthreads(); x[t] = s[t ^ 32];",
        NUMBERS ^ 32,
        ("__syncthreads", "__syncwarp"),
        "with no barrier between",
    ),
    "an exit before a barrier": (
        "x[t] = __syncthreads_or(t == 40);",
        np.ones(64),
        ("x[t]", "if (t != 5) x[t]"),
        r"__syncthreads that thread \(5, 0, 0\) does not reach: it has ended",
    ),
    "two different barriers": (
        "__syncthreads();",
        NUMBERS,
        ("__syncthreads();", "if (t < 32) __syncthreads(); else __syncthreads();"),
        "it waits at another __syncthreads",
    ),
    "too wide a mask": (
        "for (int k = 0; k < t / 8; ++k) x[t] += __shfl_xor_sync(0xffu << (t & 24), t, 4);",
        NUMBERS + NUMBERS // 8 * (NUMBERS ^ 4),
        ("0xffu << (t & 24)", "~0u"),
        "waits at a __shfl_xor_sync that thread .* does not reach",
    ),
    "another group's mask": (
        "x[t] = __any_sync(0xfu << (t & 28), t == 6);",
        NUMBERS // 4 == 1,
        ("0xfu << (t & 28)", "0xfu"),
        "is not in the mask 0xf of its own __any_sync",
    ),
}


@pytest.mark.usefixtures("order")
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_planted_mistake_is_reported(mistake, capfd):
    body, expected, edit, report = MISTAKES[mistake]
    with pytest.raises(CudaError):
        run(body.replace(*edit))
    assert re.search("in kernel planted, .*" + report, capfd.readouterr().err)
    np.testing.assert_array_equal(run(body), expected)


def test_a_host_read_of_device_memory_ends_the_process():
    result = in_new_process("ctypes.string_at(to_device(np.zeros(4)), 8)")
    assert result.returncode == -signal.SIGSEGV
    assert "the host accessed device memory" in result.stderr


def test_a_kernel_reaches_host_memory_only_if_it_is_mapped(capfd):
    fill = kernel("x[t] = 7;")
    pageable = NUMBERS.copy()
    launch(fill, c_void_p(pageable.ctypes.data))
    with pytest.raises(CudaError, match="ILLEGAL_ADDRESS"):
        driver("cuCtxSynchronize")
    assert "host memory" in capfd.readouterr().err

    mapped = make("cuMemHostAlloc", c_size_t(256), 2)
    launch(fill, make("cuMemHostGetDevicePointer_v2", mapped, 0))
    first = ctypes.c_int.from_address(mapped.value)
    assert first.value == -1, "nothing runs until the host waits"
    driver("cuCtxSynchronize")
    assert first.value == 7


def test_freed_memory_is_out_of_bounds(capfd):
    x = to_device(NUMBERS)
    driver("cuMemFree_v2", x)
    launch(kernel("x[t] = 7;"), x)
    with pytest.raises(CudaError, match="ILLEGAL_ADDRESS"):
        driver("cuCtxSynchronize")
    assert "freed device memory" in capfd.readouterr().err


def test_fresh_memory_is_poisoned():
    assert np.isnan(to_host(make("cuMemAlloc_v2", c_size_t(40)), 10, "float32")).all()
    every_block_reads_first = "x[blockIdx.x] = s[0]; s[0] = 1;"
    assert (run(every_block_reads_first, grid=(64, 1, 1), block=(1, 1, 1)) == -1).all()


@pytest.mark.parametrize(
    "shape", [{"grid": (63, 1, 1), "block": (1, 1, 1)}, {"block": (63, 1, 1)}], ids=str
)
def test_blocks_and_threads_run_in_the_order_asked_for(shape, monkeypatch):
    visits = {}
    for name in ORDERS:
        monkeypatch.setenv("TULLE_EMULATOR_ORDER", name)
        visits[name] = list(run("x[++x[0]] = blockIdx.x + t;", **shape)[1:])
    assert visits["forward"] == visits["reverse"][::-1] == sorted(visits["7"]) == list(range(63))
    assert visits["7"] not in (visits["forward"], visits["reverse"])


def test_launches_take_turns_with_the_orders(monkeypatch):
    monkeypatch.delenv("TULLE_EMULATOR_ORDER", raising=False)
    last_thread_wins, x = kernel("x[0] = t;"), to_device(NUMBERS)
    winners = set()
    for _ in ORDERS:
        launch(last_thread_wins, x)
        winners.add(to_host(x, 1)[0])
    assert winners >= {0, 63}


def test_a_stream_does_not_see_work_that_it_has_not_waited_for():
    x, other = to_device(NUMBERS), make("cuStreamCreate", 1)
    driver("cuCtxSynchronize")
    launch(kernel("x[t] = 7;"), x, stream=other)
    assert to_host(x, 1) == 0
    event = make("cuEventCreate", 0)
    driver("cuEventRecord", event, other)
    driver("cuStreamWaitEvent", None, event, 0)
    assert to_host(x, 1) == 7


@pytest.mark.parametrize(
    "shape",
    [
        {"grid": (0, 1, 1)},
        {"grid": (1, 65536, 1)},
        {"block": (33, 32, 1)},
        {"block": (1, 1, 65)},
        {"shared_bytes": 48 * 1024 + 1},
    ],
    ids=str,
)
def test_launch_limits_are_enforced(shape):
    with pytest.raises(CudaError, match="INVALID_VALUE"):
        run("", **shape)


def test_the_environment_lowers_the_limits():
    result = in_new_process("run('', grid=(4, 1, 1))", TULLE_EMULATOR_MAX_GRID="3")
    assert "gridDim.x is 4, and must be from 1 to 3" in result.stderr
    result = in_new_process("to_device(np.zeros(1 << 18))", TULLE_EMULATOR_MEMORY_MB="1")
    assert "OUT_OF_MEMORY" in result.stderr


def test_an_array_can_have_more_than_two_billion_elements():
    x = make("cuMemAlloc_v2", c_size_t(4 * (2**31 + 64)))
    launch(kernel("x[(1ll << 31) + t] = t;"), x)
    np.testing.assert_array_equal(to_host(c_void_p(x.value + 2**33), 64), NUMBERS)
    driver("cuMemFree_v2", x)


def test_work_needs_a_current_context():
    result = in_new_process("driver('cuCtxPopCurrent_v2', None); to_device(np.zeros(4))")
    assert "no context is current" in result.stderr


def test_real_nvrtc_compiles_every_kernel():
    host_only = 'int f() { return 1; } extern "C" __global__ void k(int* x) { *x = f(); }'
    with pytest.raises(CudaError, match="host function"):
        compile_cubin(host_only)


def multiply(
    offsets=(0, 1, 3), coordinates=(1, 0, 1), columns=2, x_shift=0, workspace_short_by=0, old=0
):
    """SpMV of the values 1, 2, 3 with the vector (10, 100)."""
    library = ctypes.CDLL("libcusparse.so.12")

    def call(function, *arguments):
        if getattr(library, function)(*arguments):
            raise CudaError(function)

    handle, a, x, y, size = c_void_p(), c_void_p(), c_void_p(), c_void_p(), c_size_t()
    arrays = np.int32(offsets), np.int32(coordinates), np.float32([1, 2, 3])
    x_values = c_void_p(to_device(np.float32([10, 100, 0])).value + x_shift)
    y_values = to_device(np.float32([old, 0]))
    int32, zero_based, float32 = 2, 0, 0
    call("cusparseCreate", byref(handle))
    sizes = map(c_int64, (2, columns, 3))
    types = int32, int32, zero_based, float32
    call("cusparseCreateCsr", byref(a), *sizes, *map(to_device, arrays), *types)
    call("cusparseCreateDnVec", byref(x), c_int64(2), x_values, float32)
    call("cusparseCreateDnVec", byref(y), c_int64(2), y_values, float32)
    product = handle, 0, byref(c_float(1)), a, x, byref(c_float(0)), y, float32, 0
    call("cusparseSpMV_bufferSize", *product, byref(size))
    call("cusparseSpMV", *product, make("cuMemAlloc_v2", c_size_t(size.value - workspace_short_by)))
    return list(to_host(y_values, 2, "float32"))


@pytest.mark.parametrize(
    ("mistake", "report"),
    [
        ({"x_shift": 4}, "not aligned to 16 bytes"),
        ({"workspace_short_by": 1}, "overrun an allocation"),
        ({"offsets": (1, 1, 3)}, "offsets from 1 to 3"),
        ({"coordinates": (1, 0, 2)}, "coordinate 2 for 2 columns"),
        ({"coordinates": (1, 0, 0)}, "a coordinate twice in row 1"),
        ({"columns": 3}, "cannot multiply 2 × 3 by 2 × 1"),
        # The real library's own complaint: three entries do not fit in 2 × 1.
        ({"columns": 1}, r"On entry to cusparseCreateCsr\(\)"),
    ],
    ids=str,
)
def test_cusparse_refuses_what_breaks_its_contract(mistake, report, capfd):
    with pytest.raises(CudaError):
        multiply(**mistake)
    ctypes.CDLL(None).fflush(None)
    assert re.search(report, "".join(capfd.readouterr()))
    assert multiply() == [100, 320]


def test_a_beta_of_zero_does_not_hide_a_nan_from_cusparse():
    assert np.isnan(multiply(old=np.nan)).tolist() == [True, False]
