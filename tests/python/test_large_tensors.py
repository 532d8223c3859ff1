"""Tensors of more than 2³¹ elements, and a matrix with more than 2³¹ stored entries."""

import fcntl
import os
import re
from pathlib import Path

import numpy as np
import pytest

import tulle
from support import like, raises, run_python
from tulle import ops, topi

# The last two rows lie wholly beyond 2³¹ elements.
ROWS, COLUMNS = 1026, 2**21
SIZE = ROWS * COLUMNS


def available_bytes():
    """What the machine, and the control group if there is one, can still give."""
    free = 1024 * int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1])
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else "max"
    return free if text == "max" else min(free, int(text))


@pytest.fixture
def reserve(tmp_path_factory):
    """Keeps other workers' large tests waiting. Call it with the bytes that the test needs."""

    def skip_without(needed):
        if (free := available_bytes()) < needed + 2**29:
            pytest.skip(f"needs {needed / 1e9:.1f} GB of memory, but {free / 1e9:.1f} GB are free")

    with (tmp_path_factory.getbasetemp().parent / "large-tensors.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield skip_without


def marked():
    """Zeros, which take no memory until written, and a few other values on either side of 2³¹."""
    x = np.zeros((ROWS, COLUMNS), "int8")
    x[0, :3], x[-2, :3], x[-1, -3:] = (1, 2, 3), (4, 5, 6), (7, 9, 8)
    return x


def assert_ends_equal(actual, reference, x):
    """Of a result whose rows depend only on the nearest rows of `x`."""
    for near, end in ((slice(None, 6), slice(None, 3)), (slice(-6, None), slice(-3, None))):
        assert np.array_equal(actual[end], reference(x[near])[end])


@pytest.mark.llvm
def test_pad(reserve):
    reserve(SIZE)
    x = marked()
    y = tulle.jit(lambda x: ops.pad(x, 1, "reflect") + 1)(x)
    assert y.shape == (ROWS + 2, COLUMNS + 2)
    assert_ends_equal(y, lambda rows: np.pad(rows, 1, "reflect") + 1, x)
    assert np.count_nonzero(y) == y.size


@pytest.mark.llvm
def test_pad_backward(reserve):
    reserve(SIZE)
    dy = marked().ravel()
    dx = ops.pad_backward(dy, (2, 1), "edge")
    assert dx.size == SIZE - 3
    assert (dx[0], *dx[2**31 - 2 : 2**31 + 1], *dx[-2:]) == (1 + 2 + 3, 4, 5, 6, 7, 9 + 8)
    assert np.count_nonzero(dx) == 6


@pytest.mark.llvm
def test_elementwise(reserve):
    reserve(SIZE)
    x = marked()
    y = ops.add(x, 1)
    assert_ends_equal(y, lambda rows: rows + 1, x)
    assert np.count_nonzero(y) == SIZE


@pytest.mark.llvm
def test_reductions(reserve):
    reserve(0)
    x = marked()
    assert ops.sum(x) == 45
    assert ops.max(x, axis=1).tolist() == [3, *[0] * (ROWS - 3), 6, 9]
    assert ops.argmax(x) == SIZE - 2


@pytest.mark.llvm
def test_int32_positions_of_a_variable_length_raise(reserve):
    reserve(0)
    X = tulle.placeholder((tulle.var("n"),), "int8")
    position = topi.argmax(X)
    function = tulle.build(topi.generic.schedule_reduce(position), [X, position])
    with raises(ValueError, "needs_dtype_int64"):
        function(marked().ravel(), np.empty((), "int32"))


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    "define",
    [
        lambda x: topi.nn.mirror_pad(x, [1, 1], mode="REFLECT"),
        lambda x: topi.add(x, x),
        lambda x: topi.max(x, axis=1),
        lambda x: topi.argmax(x, dtype="int64"),
    ],
    ids=["pad", "add", "max", "argmax"],
)
def test_cuda_offsets_have_64_bits(define):
    X = tulle.placeholder((4 * ROWS, COLUMNS), "int8", "X")
    with tulle.target.create("cuda -arch=sm_80"):
        Y = define(X)
        module = tulle.build(topi.generic.schedule_injective(Y), [X, Y])
    source = module.imported_modules[0].get_source()
    kernels = source[source.index("__global__") :]
    array = re.search(r"signed char\*(?: __restrict__)? (\w+)", kernels)[1]
    offsets = re.findall(rf"\b{array}(?:\[| \+ )(\w+)", kernels)
    assert offsets
    # Nothing that an offset is computed from may be narrower, apart from a loop's own counter.
    for name in offsets:
        if not name[0].isdigit():
            declared = re.search(rf"(?:const |for \()([a-z ]+) {name}\b(?: = ([^;]*))?", kernels)
            assert declared[1] in ("long long", "bool"), declared[0]
            value = declared[2] or ""
            used = set(re.findall(r"\b[a-z]\w*\d\b", value)) - set(offsets)
            is_copy = re.fullmatch(r"\w+", value) and f"for (int {value} " in kernels
            offsets += [] if is_copy else sorted(used)


# Prints the peak memory beyond that of the interpreter, the input and the output.
EDGE_PAD = """
import re, sys
from pathlib import Path
import numpy as np
from tulle import ops

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

columns, widths = int(sys.argv[1]), ((0, 0), (0, 0), (1, 1), (1, 1))
ops.pad(np.ones((1, 1, 48, 98), "float32"), widths, "edge")
before = peak()
x = np.empty((1, 1, 48, columns - 2), "float32")
x[0, 0] = np.arange(48, dtype="float32")[:, None]
y = ops.pad(x, widths, "edge")
assert y.shape == (1, 1, 50, columns)
for row, value in zip(y[0, 0], [0, *range(48), 47], strict=True):
    assert row.min() == row.max() == value
print(peak() - before - x.nbytes - y.nbytes)
"""

ON_REQUEST = pytest.mark.skipif(
    not os.environ.get("TULLE_HUGE_TENSORS"), reason="takes up to 19.6 GB; set TULLE_HUGE_TENSORS=1"
)


@pytest.mark.llvm
@pytest.mark.parametrize("columns", [500_000, pytest.param(50_000_000, marks=ON_REQUEST)])
def test_edge_pad_needs_only_its_input_and_output(reserve, columns):
    reserve(4 * (48 + 50) * columns)
    assert int(run_python("-c", EDGE_PAD, str(columns))) < 32 * 2**20


class Periodic:
    """A CSR matrix whose entries repeat, so that running sums over one period give any row's sum.

    The period is prime: a position that wraps around in 32 bits finds another entry.
    """

    PERIOD, COLUMNS = 1_000_003, 1000

    def __init__(self, rng, entries):
        self.data, self.indices = np.empty(entries, "int8"), np.empty(entries, "int32")
        for array, low, high in ((self.data, -9, 10), (self.indices, 0, self.COLUMNS)):
            period = rng.integers(low, high, self.PERIOD, array.dtype)
            for start in range(0, entries, self.PERIOD):
                array[start : start + self.PERIOD] = period[: entries - start]
        # Long rows anywhere, then short and empty ones at the end.
        cuts = [rng.integers(0, entries, 20_000), rng.integers(entries - 500, entries, 500)]
        self.indptr = np.sort(np.concatenate([[0, entries], *cuts]))

    def times(self, b):
        terms = self.data[: self.PERIOD, None] * b[self.indices[: self.PERIOD]].astype("int64")
        running = np.concatenate([np.zeros_like(terms[:1]), terms.cumsum(0)])
        periods, rest = np.divmod(self.indptr, self.PERIOD)
        return np.diff(periods[:, None] * running[-1] + running[rest], axis=0)


def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@pytest.mark.llvm
@pytest.mark.parametrize("entries", [3_000_000, pytest.param(2**31 + 2**25, marks=ON_REQUEST)])
def test_products_with_many_entries(reserve, entries):
    reserve(5 * entries)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak of earlier tests.
    rng = np.random.default_rng(0)
    A = Periodic(rng, entries)
    arrays = [A.data, A.indices, A.indptr]
    b = rng.integers(-9, 10, (A.COLUMNS, 8), "int8")
    exact = A.times(b)
    products = [
        (topi.sparse.spmm, topi.generic.schedule_spmm, b[:, 0].copy(), exact[:, 0]),
        (topi.sparse.spmm, topi.generic.schedule_spmm, b, exact),
        (
            lambda *operands: topi.nn.sparse_dense(operands[3], *operands[:3]),
            topi.generic.schedule_sparse_dense,
            b.T.copy(),
            exact.T,
        ),
    ]
    for define, schedule, dense, expected in products:
        for length in (entries, tulle.var("entries")):
            inputs = [tulle.placeholder((length,), array.dtype) for array in arrays[:2]]
            inputs += [like(A.indptr), like(dense)]
            with tulle.target.create("llvm"):
                Y = define(*inputs)
                function = tulle.build(schedule([Y]), [*inputs, Y])
            y = np.full(expected.shape, -1, "int32")
            function(*arrays, dense, y)
            np.testing.assert_array_equal(y, expected)
    A.indices[-1] = A.COLUMNS
    with pytest.raises(tulle.Error, match=rf"\b{entries - 1}\b"):
        function(*arrays, dense, y)
    assert peak_bytes() < 16e9
