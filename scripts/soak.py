"""Compiles, calls and drops ever new kernels and matrices from several threads.

Exits with 0 if the process's memory, code, mappings, descriptors and threads level off, and with 1
if not. The jit's caches must fill in the first half of the run, which takes about 1,600 jobs.
"""

import argparse
import ctypes
import gc
import itertools
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import scipy.sparse

import tulle
from tulle import ops, topi

# How much each median may grow from the third quarter of the samples to the fourth.
ALLOWED = {
    "resident kB": 8192,
    "heap kB": 2048,
    "objects": 10000,
    "code kB": 256,
    "mappings": 64,
    "descriptors": 0,
    "threads": 0,
}
SAMPLES = 40


def check(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def random_matrix(rng, rows, columns, dtype="float32"):
    """Scattered entries or blocks, so that the planner picks different formats."""
    block = int(rng.choice([1, 1, 4]))
    stored = rng.random((rows, columns)) < rng.choice([0.02, 0.1, 0.4])
    stored = stored.repeat(block, 0).repeat(block, 1)[:rows, :columns]
    return scipy.sparse.csr_array((stored * rng.standard_normal(stored.shape)).astype(dtype))


def sparse_dense(rng):
    """A module for fixed random sizes, and a function that checks it or a copy of it."""
    w = random_matrix(rng, *rng.integers(8, 100, 2))
    x = rng.standard_normal((1, w.shape[1]), "float32")
    arrays = [x, w.data, w.indices, w.indptr]
    inputs = [tulle.placeholder(array.shape, array.dtype) for array in arrays]
    with tulle.target.create("llvm"):
        Y = topi.nn.sparse_dense(*inputs)
        module = tulle.build(topi.generic.schedule_sparse_dense([Y]), [*inputs, Y])

    def call(function):
        y = np.empty((1, w.shape[0]), "float32")
        function(*arrays, y)
        check(y, x @ w.T)

    return module, call


def build(rng, folder):
    module, call = sparse_dense(rng)
    call(module)
    return module


def export(rng, folder):
    module, call = sparse_dense(rng)
    path = folder / f"{rng.integers(2**62)}.so"
    module.export_library(path)
    loaded = tulle.module.load(path)
    path.unlink()
    call(loaded)
    return loaded


# Each step, and the same in NumPy.
STEPS = [
    (ops.relu, lambda x: np.maximum(x, 0)),
    (ops.abs, np.abs),
    (ops.negative, np.negative),
    (lambda x: x + x, lambda x: x + x),
    (lambda x: x - 1, lambda x: x - 1),
    (lambda x: x * 0.5, lambda x: x * 0.5),
    (lambda x: ops.minimum(x, 2), lambda x: np.minimum(x, 2)),
    (lambda x: ops.maximum(x, -2), lambda x: np.maximum(x, -2)),
]


def check_chain(rng, columns, start, reference):
    """Traces `start` and one of 8⁶ chains of steps after it, for two shapes."""
    steps = [STEPS[i] for i in rng.integers(len(STEPS), size=6)]

    def chain(x, side):
        for step in steps:
            x = step[side](x)
        return x

    function = tulle.jit(lambda x: chain(start(x), 0))
    for rows in rng.integers(40, 64, 2):
        x = rng.standard_normal((rows, columns), "float32")
        check(function(x), chain(reference(x), 1))
    return function


def jit(rng, folder):
    return check_chain(rng, rng.integers(8, 100), lambda x: x, lambda x: x)


def fuse(rng, folder):
    # Always one pattern: a kernel's size depends on the format, and a changing mixture of formats
    # in the jit's caches would move the heap by more than a slow leak does.
    w = random_matrix(np.random.default_rng(0), 48, 64)
    w.data[:] = rng.standard_normal(w.nnz)
    W = tulle.sparse(w)
    return check_chain(rng, w.shape[1], lambda x: x @ W.T, lambda x: x @ w.T)


def multiply(rng, folder):
    a = random_matrix(rng, *rng.integers(8, 300, 2))
    A = tulle.sparse(a)
    x = rng.standard_normal((a.shape[1], *[(), (16,)][rng.integers(2)]), "float32")
    y = rng.standard_normal(a.shape[0], "float32")
    check(A @ x, a @ x)
    check(A.T @ y, a.T @ y)
    check((A @ A.T).toarray(), (a @ a.T).toarray())
    return A


def solve(rng, folder):
    size = int(rng.integers(8, 300))
    a = random_matrix(rng, size, size, "float64")
    a = (a @ a.T + size * scipy.sparse.identity(size)).tocsr()
    A, b = tulle.sparse(a), rng.standard_normal(size)
    solver = (tulle.linalg.cg, tulle.linalg.bicgstab)[rng.integers(2)]
    check(a @ solver(A, b, rtol=1e-9, M=(None, "jacobi")[rng.integers(2)]).x, b)
    return A


# Each job returns what it made. The number is its share of the turns.
JOBS = {build: 2, export: 1, jit: 20, fuse: 1, multiply: 3, solve: 3}


class HeapInfo(ctypes.Structure):
    """glibc's struct mallinfo2. Bytes in use are `mapped` if large, and else `allocated`."""

    _fields_ = (
        ("arenas", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("fast_bins", ctypes.c_size_t * 2),
        ("allocated", ctypes.c_size_t),
        ("free", ctypes.c_size_t * 2),
    )


def sample():
    gc.collect()
    libc = ctypes.CDLL(None)
    libc.mallinfo2.restype = HeapInfo
    heap = libc.mallinfo2()
    maps = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    code = [fields[0].split("-") for fields in maps if "x" in fields[1]]
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "resident kB": pages * os.sysconf("SC_PAGE_SIZE") // 1024,
        "heap kB": (heap.allocated + heap.mapped) // 1024,
        "objects": sys.getallocatedblocks(),
        "code kB": sum(int(end, 16) - int(start, 16) for start, end in code) // 1024,
        "mappings": len(maps),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
    }


def print_row(label, cells):
    print(f"{label:>14}", *(f"{cell:>12}" for cell in cells), flush=True)


def soak(options, folder):
    """Samples that are taken while nothing runs. New threads do the work between any two."""
    turns = [job for job in JOBS if job.__name__ in options.jobs for _ in range(JOBS[job])]
    numbers, leaked, samples = itertools.count(), [], []

    def work(until):
        while time.monotonic() < until:
            number = next(numbers)
            made = turns[number % len(turns)](np.random.default_rng(number), folder)
            if options.leak:
                leaked.append(made)

    print_row("kernels", ALLOWED)
    start = time.monotonic()
    for step in range(1, SAMPLES + 1):
        until = start + 60 * options.minutes * step / SAMPLES
        with ThreadPoolExecutor(options.threads) as pool:
            list(pool.map(work, [until] * options.threads))
        samples.append(sample())
        print_row(tulle.stats()["kernels_compiled"], samples[-1].values())
    print(f"{next(numbers)} jobs ran")
    return samples


def still_growing(samples):
    third, fourth = (
        {name: statistics.median_low(row[name] for row in rows) for name in ALLOWED}
        for rows in (samples[SAMPLES // 2 : -SAMPLES // 4], samples[-SAMPLES // 4 :])
    )
    print_row("third quarter", third.values())
    print_row("fourth quarter", fourth.values())
    print_row("growth allowed", ALLOWED.values())
    return [name for name in ALLOWED if fourth[name] - third[name] > ALLOWED[name]]


def main():
    names = [job.__name__ for job in JOBS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--jobs", nargs="+", choices=names, default=names)
    parser.add_argument(
        "--leak", action="store_true", help="keep all that is made, which must fail"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TULLE_CACHE_DIR"] = folder
        growing = still_growing(soak(options, Path(folder)))
    print(f"Still growing: {', '.join(growing)}" if growing else "Everything levelled off")
    return 1 if growing else 0


if __name__ == "__main__":
    sys.exit(main())
