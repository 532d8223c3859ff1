"""Parallel loops on PyTorch's threads. Each test has a process of its own."""

import importlib.util
import os

import pytest

from support import run_python

pytestmark = [
    pytest.mark.llvm,
    pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch"),
]

PRELUDE = """
import os, signal
import numpy as np

signal.alarm(55)
rng = np.random.default_rng(0)
w = rng.standard_normal((512, 512), "float32") * (rng.random((512, 512)) < 0.2)
x = rng.standard_normal((512, 64), "float32")

def threads():
    return set(os.listdir("/proc/self/task"))

def product():
    import tulle
    y = tulle.sparse(w) @ x
    np.testing.assert_allclose(y, np.einsum("ik,kj", w, x), atol=1e-3)
    return y

def in_child(action):
    if (child := os.fork()) == 0:
        signal.alarm(30)
        action()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""

SHARING = """
import tulle
from concurrent.futures import ThreadPoolExecutor

def on_own_pool():
    np.save(FILE, product())

tulle.ops.sum(x[:1, :2])
in_child(on_own_pool)
expected = np.load(FILE)

import torch
before = threads()
tulle.ops.exp(np.ones(1 << 20, "float32"))
assert len(threads() - before) == 1
torch.ones(1 << 20).exp()
assert len(threads() - before) == 1
A = tulle.sparse(w)

# A child can use PyTorch's threads, though Tulle had started them, and Tulle has its own there.
def both():
    assert torch.ones(1 << 20).exp().min() > 2 and np.array_equal(product(), expected)
in_child(both)

# The two libraries keep one team between them.
A @ x
tasks = threads()
for _ in range(20):
    torch.ones(1 << 18).exp()
    assert np.array_equal(A @ x, expected)
assert threads() >= tasks

# The caller's floating-point mode holds on the other thread, and only during the loop.
tiny = np.full(1 << 21, 1e-30, "float32")
if torch.set_flush_denormal(True):
    flushed = tulle.ops.multiply(tiny, 1e-10)
    torch.set_flush_denormal(False)
    assert not flushed.any() and (torch.from_numpy(tiny) * 1e-10).all()

indices = np.zeros(1 << 20, "int32")
indices[-5] = 77
try:
    tulle.ops.take(x[0], indices)
except tulle.Error as cause:
    assert "77" in str(cause)
else:
    raise AssertionError("an index out of range was accepted")

with ThreadPoolExecutor(3) as pool:
    assert all(pool.map(lambda _: np.array_equal(A @ x, expected), range(60)))

tulle.set_num_threads(3)  # More than PyTorch has.
before = threads()
product()
assert threads() - before
"""

IMPORTED_AFTER_FORK = """
import torch
torch.ones(1 << 20).exp()
in_child(product)

os.environ["TULLE_SHARE_THREADS"] = "0"
before = threads()
product()
assert threads() - before
"""


def run(script):
    threads = {"OMP_NUM_THREADS": "2", "MKL_DYNAMIC": "false", "TULLE_NUM_THREADS": "2"}
    run_python("-c", PRELUDE + script, env={**os.environ, **threads})


def test_loops_run_on_the_threads_of_pytorch(tmp_path):
    run(f"FILE = {str(tmp_path / 'y.npy')!r}" + SHARING)


def test_own_pool_after_a_fork_or_on_request():
    run(IMPORTED_AFTER_FORK)
