"""Products of a SparseMatrix, against SciPy and NumPy.

Most operands hold small integers. Every order of summation then gives the same sum, so results
must be equal.
"""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import tulle
from support import assert_close, on_gpu
from tulle import ops

pytestmark = pytest.mark.products


def whole(rng, shape, dtype="float32"):
    return np.asarray(rng.integers(0 if "uint" in dtype else -4, 5, shape)).astype(dtype)


def pattern(rng, kind, size):
    rows, columns = size, size + 24
    if kind == "banded":
        return abs(np.arange(rows)[:, None] - np.arange(columns)) < 4
    if kind == "blocks":
        return np.kron(rng.random((rows // 4, columns // 4)) < 0.1, np.ones((4, 4), bool))
    if kind == "power-law":
        return rng.random((rows, columns)) < rng.permutation(1 / np.arange(1, rows + 1))[:, None]
    if kind == "uneven":
        return rng.random((16 * size, 96)) < rng.choice([0.03, 0.03, 0.03, 0.9], (16 * size, 1))
    if kind == "giant row":
        stored = rng.random((40, 72 * size)) < 0.1 / size
        stored[17] = True
        return stored
    return rng.random((rows, columns)) < 0.15


def make(rng, kind="pruned", size=20):
    source = scipy.sparse.csr_array(pattern(rng, kind, size), dtype=np.float32)
    source.data[:] = rng.choice([-2, -1, 1, 3], source.nnz)
    return source


def both_sides(matrix, dense):
    """A·B, computed as that and as (Bᵀ·Aᵀ)ᵀ from a compact Bᵀ."""
    return [matrix @ dense, (np.ascontiguousarray(dense.T) @ matrix.T).T]


KINDS = ["pruned", "banded", "blocks", "power-law", "uneven", "giant row"]


@pytest.mark.parametrize(
    ("name", "size", "formats"),
    [
        pytest.param("llvm", 512, {"csr", "panels", "sliced", "segments"}, marks=pytest.mark.llvm),
        ("cuda -arch=sm_80", 128, {"csr", "bsr", "sorted", "segments"}),
    ],
)
def test_the_kinds_meet_every_format(rng, name, size, formats):
    met = set()
    for kind in KINDS:
        matrix = tulle.sparse(make(rng, kind, size), target=name)
        met |= {matrix.explain(np.empty((matrix.shape[1], n), "f4")).format for n in (1, 7, 64)}
    assert met >= formats


@pytest.mark.parametrize("width", [1, 7, 64])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.sampled
def test_kinds_of_matrix(target, rng, kind, width):
    source = make(rng, kind, 128 if on_gpu(target) else 512)
    matrix = tulle.sparse(source, target=target)
    dense = whole(rng, (source.shape[1], width))
    for result in both_sides(matrix, dense):
        np.testing.assert_array_equal(result, source @ dense, strict=True)

    # Padding inside a layout must not let these reach other rows. Column 0 is where it points.
    dense[[0, 5, -1], 0] = [np.inf, np.nan, -np.inf]
    for result in both_sides(matrix, dense):
        np.testing.assert_array_equal(result, source @ dense)

    source.data[:] = whole(rng, source.nnz)
    for result in both_sides(matrix.with_values(source.data), dense):
        np.testing.assert_array_equal(result, source @ dense)


@pytest.mark.llvm
@pytest.mark.parametrize("prepare", [True, False])
def test_every_width_shares_a_few_kernels(target, rng, prepare):
    source = make(rng, size=64)
    matrix = tulle.sparse(source, target=target, prepare=prepare)
    widths = [*range(1, 140), 192, 255, 256, 257, 511, 512, 513, 1025]
    before = tulle.stats()
    for width in widths:
        dense = whole(rng, (source.shape[1], width))
        for result in both_sides(matrix, dense):
            np.testing.assert_array_equal(result, source @ dense, f"width {width}")
    after = tulle.stats()
    assert sum(after[n] - before[n] for n in ("kernels_compiled", "cache_hits")) < len(widths) / 2


@pytest.mark.gpu
@pytest.mark.parametrize("width", [2, 16, 33, 128])
def test_widths_on_a_gpu(target, rng, width):
    source = make(rng)
    dense = whole(rng, (source.shape[1], width))
    result = tulle.sparse(source, target=target) @ tulle.nd.array(dense, tulle.gpu())
    assert result.ctx == tulle.gpu()
    np.testing.assert_array_equal(result.asnumpy(), source @ dense)


@pytest.mark.parametrize(
    ("matrix_type", "dense_type", "result_type"),
    [
        ("float64", "float32", "float64"),
        ("float16", "float16", "float16"),
        ("bfloat16", "bfloat16", "bfloat16"),
        ("int8", "int8", "int32"),
        ("int64", "int16", "int64"),
        ("int32", "float32", "float64"),
        ("bool", "float16", "float16"),
    ],
)
def test_types(target, rng, matrix_type, dense_type, result_type):
    source = make(rng).toarray().astype(matrix_type)
    dense = whole(rng, (source.shape[1], 5), dense_type)
    result = tulle.sparse(source, target=target) @ dense
    assert result.dtype == result_type
    np.testing.assert_array_equal(result.astype(float), source.astype(float) @ dense.astype(float))


def test_types_promote_as_in_numpy():
    names = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64", "f2", "f4", "f8"]
    for first in names:
        matrix = tulle.sparse(np.ones((0, 1), first))
        for second in ["bool", *names]:
            expected = np.result_type(first, second)
            if expected.kind in "iu" and expected.itemsize < 4:
                expected = np.int32
            assert (matrix @ np.ones(1, second)).dtype == expected, (first, second)


@pytest.mark.parametrize(
    ("dtype", "row", "expected"),
    [
        ("float64", [1, 2**-40], 1 + 2**-40),
        ("int8", [100, 100], 200),
        ("int64", [2**60, 1], 2**60 + 1),
        ("float16", [2048] + [1] * 100, 2148),
        ("bfloat16", [256] + [1] * 100, 356),
    ],
)
def test_sums_are_wide_enough(target, dtype, row, expected):
    matrix = tulle.sparse(np.array([row], dtype), target=target)
    assert (matrix @ np.ones(len(row), dtype)).tolist() == [expected]


def views(rng, shape):
    """Arrays of that shape in many layouts."""
    flip = (slice(None, None, -1),) * len(shape)
    return [
        whole(rng, shape),
        whole(rng, shape[::-1]).T,
        whole(rng, shape)[flip],
        whole(rng, [2 * n + 1 for n in shape])[(slice(1, None, 2),) * len(shape)],
        whole(rng, (*shape[:-1], shape[-1] + 3))[..., 1:-2],
    ]


@pytest.mark.parametrize("batch", [None, (), (3,), (2, 1, 3), (1, 2, 1, 1, 2)])
@pytest.mark.parametrize("side", ["A·B", "X·Aᵀ", "X·A"])
@pytest.mark.sampled
def test_strides_and_batch_axes(target, rng, side, batch):
    source = make(rng).toarray()
    matrix = tulle.sparse(source, target=target)
    if side == "X·Aᵀ":
        source, matrix = source.T, matrix.T
    order = 1 if side == "A·B" else -1
    inner = source.shape[1] if side == "A·B" else source.shape[0]
    shape = (inner,) if batch is None else (*batch, *(inner, 5)[::order])
    for dense in [*views(rng, shape), np.broadcast_to(whole(rng, shape[-1]), shape)]:
        expected = np.matmul(*(source, dense)[::order])
        result = ops.matmul(*(matrix, dense)[::order])
        np.testing.assert_array_equal(result, expected, strict=True)
        assert result.flags.c_contiguous
        assert result.ctypes.data % 64 == 0
    for out in views(rng, expected.shape):
        wanted = 2 * expected - 3 * out
        assert ops.matmul(*(matrix, dense)[::order], out=out, alpha=2, beta=-3) is out
        np.testing.assert_array_equal(out, wanted)


@pytest.mark.parametrize("shape", [(3, 4), (0, 4), (3, 0), (0, 0)])
def test_nothing_to_add(target, shape):
    matrix = tulle.sparse(np.zeros(shape, "float32"), target=target)
    for lead, tail in [((), ()), ((), (5,)), ((), (0,)), ((0,), (5,)), ((2,), (5,))]:
        left = matrix @ np.full((*lead, shape[1], *tail), np.nan, "float32")
        np.testing.assert_array_equal(left, np.zeros((*lead, shape[0], *tail), "f4"), strict=True)
        right = np.full((*lead, *tail, shape[0]), np.nan, "float32") @ matrix
        np.testing.assert_array_equal(right, np.zeros((*lead, *tail, shape[1]), "f4"), strict=True)
    out = np.ones(shape[0], "float32")
    assert (ops.matmul(matrix, np.ones(shape[1], "float32"), out=out, beta=2) == 2).all()


def test_with_beta_0_the_output_is_not_read(target):
    matrix = tulle.sparse(np.float32([[2, 0], [0, 0]]), target=target)
    for alpha in (1, 0.5):
        out = np.float32([np.nan, np.nan])
        ops.matmul(matrix, np.float32([3, 4]), out=out, alpha=alpha, beta=0.0)
        assert out.tolist() == [6 * alpha, 0]


def test_consecutive_and_trailing_empty_rows(target):
    matrix = tulle.sparse((None, ([0, 3, 0], [0, 0, 3])), (6, 6), target=target)
    assert matrix.indptr.tolist() == [0, 2, 2, 2, 3, 3, 3]
    assert (matrix @ np.arange(1, 7, dtype="float32")).tolist() == [5, 0, 0, 1, 0, 0]


@pytest.mark.products(cusparse=False)
def test_bits_do_not_depend_on_earlier_calls(target, rng):
    source = make(rng, size=64)
    source.data[:] = rng.standard_normal(source.nnz)
    dense = rng.standard_normal((source.shape[1], 64), "float32")
    fresh, used = (tulle.sparse(source, target=target) for _ in range(2))
    for width in (1, 7):
        both_sides(used, dense[:, :width])
    expected = both_sides(fresh, dense)
    assert_close(expected[0], source.astype(float) @ dense)
    for matrix in (fresh, used, used):
        assert [r.tobytes() for r in both_sides(matrix, dense)] == [r.tobytes() for r in expected]


@pytest.mark.llvm
@pytest.mark.parametrize("kind", ["pruned", "giant row"])
def test_the_number_of_threads_may_change(target, rng, set_threads, kind):
    source = make(rng, kind, 512)
    matrix = tulle.sparse(source, target=target)
    for threads in (1, 5, 2):
        set_threads(threads)
        for width in (1, 64):
            dense = whole(rng, (source.shape[1], width))
            for result in both_sides(matrix, dense):
                np.testing.assert_array_equal(result, source @ dense)


def test_threads_share_a_new_matrix(target, rng):
    source = make(rng, size=64)
    matrix = tulle.sparse(source, target=target)
    operands = [whole(rng, (source.shape[1], width)) for width in (1, 7, 64) * 4]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda dense: both_sides(matrix, dense), operands))
    for dense, pair in zip(operands, results, strict=True):
        np.testing.assert_array_equal(pair, [source @ dense] * 2)


@pytest.mark.llvm
def test_a_forked_child_multiplies_and_prepares(target, rng, set_threads):
    set_threads(2)
    source = make(rng, size=512)
    matrix, dense = tulle.sparse(source, target=target), whole(rng, (source.shape[1], 64))
    matrix @ dense
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # About the threads.
        child = os.fork()
    if child == 0:
        status = 1
        try:
            status = int(not all((r == source @ dense).all() for r in both_sides(matrix, dense)))
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.llvm
@pytest.mark.parametrize(
    "name",
    [
        "graphs/cora",
        "graphs/wiki-Vote",
        "pruned/transformer_mag_90_en3_ffn_conv1",
        "pruned/transformer_mag_98_en5_ffn_conv1",
        "science/add32",
        "science/s1rmq4m1",
    ],
)
def test_real_matrices(target, rng, data_folder, name):
    path = data_folder / f"{name}.mtx.gz"
    source = scipy.sparse.csr_array(scipy.io.mmread(path), dtype=float)
    matrix = tulle.sparse(path, dtype="float32", target=target)
    for width in (1, 7, 64):
        dense = rng.standard_normal((source.shape[1], width), "float32")
        for result in both_sides(matrix, dense):
            assert (abs(result - source @ dense) <= 1e-5 * (abs(source) @ abs(dense))).all()


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("batch", "prepare", "expected"),
    [(3, True, "sliced"), (19, True, "panels"), (19, False, "csr")],
)
def test_threads_do_not_each_pack_a_very_long_operand(rng, batch, prepare, expected):
    shape = (900, 600_007)
    at = [rng.integers(0, length, 60_000) for length in shape]
    source = scipy.sparse.csr_array((whole(rng, 60_000), at), shape)
    matrix = tulle.sparse(source, prepare=prepare)
    x = whole(rng, (batch, shape[1]))
    plan = matrix.T.explain(x, side="right")
    assert plan.format == expected
    assert plan.choices.get("shared") == (None if expected == "sliced" else 1)
    np.testing.assert_array_equal(x @ matrix.T, x @ source.T)


def test_factors_at_the_ends_of_their_range(target):
    matrix = tulle.sparse(np.uint32([[1]]), target=target)
    assert ops.matmul(matrix, np.uint32([1]), alpha=2**31) == [2**31]
    out = np.float32([np.nan])
    ops.matmul(matrix.astype("float32"), np.float32([3]), out=out, beta=1e-60)
    assert out == [3]


@pytest.mark.llvm
def test_numpy_is_told_how_to_get_an_array():
    with pytest.raises(tulle.Error, match="toarray"):
        np.dot(tulle.sparse(np.eye(2)), np.ones(2))


@pytest.mark.llvm
def test_diagonals_need_masked_loads_of_the_operands_type():
    band = abs(np.arange(256)[:, None] - np.arange(256)) < 3
    matrix = tulle.sparse(
        band.astype("float32"), target="llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"
    )
    plans = [matrix.explain(np.ones(256, dtype)) for dtype in ("float32", "float16", "int8")]
    assert [plan.parameters["diagonal"] > 0 for plan in plans] == [True, False, False]


@pytest.mark.llvm
@pytest.mark.parametrize("bands", [0, 7])
def test_threads_share_the_inspection_of_a_large_matrix(rng, set_threads, bands):
    n = 30_001
    a = scipy.sparse.csr_array((np.ones(5 * n), rng.integers(0, n, (2, 5 * n))), (n, n))
    a = sum((scipy.sparse.eye_array(n, k=3 * k) for k in range(bands)), a).astype("float32")
    x, results = rng.random(n, "float32"), []
    for threads in (1, 4):
        set_threads(threads)
        results.append(tulle.sparse(a) @ x)
    np.testing.assert_allclose(results[0], a @ x.astype("float64"), rtol=1e-5)
    np.testing.assert_array_equal(*results)
