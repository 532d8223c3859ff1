"""Temporaries whose lifetimes do not overlap share memory."""

import os

import numpy as np
import pytest

import emulated_kernels
import tulle
from support import evaluate, raises, run_python

# Twenty stored stages of different lengths and types. Prints the growth of the process in bytes.
CHAIN = """
    import re, sys, numpy, tulle
    target, length = sys.argv[1], int(sys.argv[2])
    n = tulle.var("n")
    X = Y = tulle.placeholder((n,))
    for k in range(21):
        dtype = "int32" if k % 3 == 0 else "float32"
        Y = tulle.compute((n + k % 4,), lambda i: Y[tulle.min(i, n - 1)].astype(dtype) + 1)
    s = tulle.create_schedule(Y.op)
    for stage in s.stages[1:] if target == "cuda" else []:
        block, thread = stage.split(stage.op.axis[0], 256)
        stage.bind(block, tulle.thread_axis("blockIdx.x"))
        stage.bind(thread, tulle.thread_axis("threadIdx.x"))
    f = tulle.build(s, [X, Y], target)
    values = numpy.arange(length, dtype="float32")
    x, y = (tulle.nd.array(values, tulle.context(target)) for _ in range(2))
    peak = lambda: int(re.search(r"VmHWM:(.*)kB", open("/proc/self/status").read())[1]) * 1024
    before = peak()
    f(x, y)
    print(peak() - before)
    assert (y.asnumpy() == values + 21).all()
"""


@pytest.mark.llvm
def test_a_chain_takes_two_buffers_on_the_cpu():
    length = 1 << 22
    assert int(run_python("-c", CHAIN, "llvm", length)) < 3 * 4 * length


@pytest.mark.gpu
def test_a_chain_fits_a_small_gpu():
    """It has room for the two arguments and three more such arrays."""
    if not emulated_kernels.is_emulated():
        pytest.skip("only the emulator's memory can be limited")
    run_python("-c", CHAIN, "cuda", 50_000, env={**os.environ, "TULLE_EMULATOR_MEMORY_MB": "1"})


def test_a_block_holds_each_of_its_temporaries_until_its_last_reader(target):
    n = tulle.var("n")
    X = tulle.placeholder((n,))

    def step(source, length, dtype):
        return tulle.compute((length,), lambda i: source[i % n].astype(dtype) + 1)

    first = Y = step(X, n, "int16")
    for length, dtype in [(n, "int16"), (n, "int16"), (n + 7, "float64"), (3 * n, "int32")]:
        Y = step(Y, length, dtype)
    Z = tulle.compute((n,), lambda i: (Y[3 * n - 1 - i] - first[i]).astype("float32"))
    x = np.arange(20_000, dtype="float32")
    np.testing.assert_array_equal(evaluate(Z, {X: x}, target, shape=x.shape), x[::-1] - x + 4)


def test_a_shared_block_that_is_too_large_is_an_error(target):
    n = tulle.var("n")
    X = tulle.placeholder((n,))
    shape = (n, n, n, n)
    A = tulle.compute(shape, lambda *at: X[at[0]])
    B = tulle.compute(shape, lambda *at: A[at] + 1)
    C = tulle.compute(shape, lambda *at: B[at].astype("float64"))
    Y = tulle.compute((n,), lambda i: C[i, i, i, i])
    x = np.zeros(1 << 16, "float32")
    with raises(MemoryError, "and those that share its memory"):
        evaluate(Y, {X: x}, target, shape=x.shape)
