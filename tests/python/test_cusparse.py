"""The extern call of `cuda -libs=cusparse`, above all where cuSPARSE alone would not do."""

import contextlib
import ctypes
import itertools
import os
import threading
from pathlib import Path

import numpy as np
import pytest

import emulated_kernels
import foreign_gpu
import tulle
from gpu_views import GpuView
from support import Sparse, assert_close, call, like, like_sparse, raises, random_array, run_python
from tulle import topi
from tulle.contrib import cusparse
from tulle.contrib import sparse as contrib

TARGET = "cuda -libs=cusparse"
LAYOUTS = ["x @ w.T", "w @ x.T", "w @ x"]
needs_cusparse = pytest.mark.cusparse


def define(layout, X, W):
    if layout == "w @ x":
        return topi.sparse.spmm(*W, X)
    return topi.nn.sparse_dense(X, *W, sparse_lhs=layout == "w @ x.T")


def operand(rng, layout, w, width, dtype=None):
    shape = (w.shape[1], width) if layout == "w @ x" else (width, w.shape[1])
    return random_array(rng, shape, dtype or w.data.dtype.name)


def expected(layout, x, w):
    product = w.exact @ (x if layout == "w @ x" else x.T).astype(np.float64)
    return product.T if layout == "x @ w.T" else product


def build(layout, x, w, target=TARGET, strided=False):
    """One function for all sizes, with the types of these operands."""
    X = tulle.placeholder([tulle.var(f"n{axis}") for axis in range(x.ndim)], x.dtype, "X")
    W = like_sparse(w, symbolic=True)
    with tulle.target.create(target):
        Y = define(layout, X, W)
        binds = {
            T: tulle.decl_buffer(T.shape, T.dtype, strides=[tulle.var("s") for _ in T.shape])
            for T in ([X, *W, Y] if strided else [])
        }
        return tulle.build(topi.generic.schedule_spmm(Y), [X, *W, Y], binds=binds)


def sorted_rows(rng, lengths, columns):
    """Without duplicates, so that cuSPARSE takes them."""
    rows = [np.sort(rng.choice(columns, length, replace=False)) for length in lengths]
    indptr = np.cumsum([0, *lengths])
    indices = np.concatenate([[], *rows])
    return Sparse(random_array(rng, indptr[-1]), indices, indptr, (len(lengths), columns))


def extern_calls():
    return tulle.stats()["extern_calls"]


def check(f, layout, x, w, dtype="float32", calls=1):
    exact, before = expected(layout, x, w), extern_calls()
    assert_close(call(f, TARGET, [x, *w.arrays], [(exact.shape, dtype)])[0], exact)
    assert extern_calls() - before == calls


@needs_cusparse
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("block", [(), (16, 1), (3, 5), (4, 4)])
def test_every_shape_overwrites_an_output_of_nan(rng, layout, block):
    height, width = block or (1, 1)
    f = build(layout, np.ones((1, 1), "float32"), Sparse.random(rng, (0, 0), block=block))
    for rows, columns, density in [(7, 9, 0.3), (1, 5, 1), (5, 1, 1), (1, 1, 1), (4, 3, 0)]:
        w = Sparse.random(rng, (rows * height, columns * width), density, block=block)
        for batch in (1, 2, 37):
            check(f, layout, operand(rng, layout, w, batch), w)
    for rows, columns, batch in [(0, 3, 2), (3, 0, 2), (3, 0, 1), (3, 3, 0)]:
        w = Sparse.random(rng, (rows * height, columns * width), 0.5, block=block)
        check(f, layout, operand(rng, layout, w, batch), w, calls=int(rows * batch > 0))


@needs_cusparse
@pytest.mark.parametrize("layout", LAYOUTS)
def test_duplicates_add_even_with_more_entries_than_places(rng, layout):
    f = build(layout, np.ones((1, 1), "float32"), Sparse.of([[1]]))
    for lengths, columns in [([0, 9, 0, 30, 2], 20), ([0, 700, 3], 5), ([4], 1)]:
        w = Sparse.with_row_lengths(rng, lengths, columns)
        for batch in (1, 6):
            check(f, layout, operand(rng, layout, w, batch), w, calls=0)


@needs_cusparse
def test_a_matrix_is_preprocessed_once_for_each_kind_of_product(rng):
    if not emulated_kernels.is_emulated():
        pytest.skip("only the emulator counts")
    count = ctypes.CDLL("libcusparse.so.12").emulator_preprocessings
    for _ in range(2):  # The second matrix gets the memory of the first.
        w = rng.permutation(np.arange(600) % 3).reshape(30, 20).astype("float32")
        A, before = tulle.sparse(w, target=TARGET), count()
        for scale in (1, 2, 3):
            for x in (random_array(rng, (20,)), random_array(rng, (20, 5))):
                assert_close(A.with_values(scale * A.data) @ x, scale * w @ x)
        assert count() - before == 2
        del A


@needs_cusparse
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_huge_batch(rng, layout):
    w = Sparse.of([[1, 0, 2], [0, 0, 0], [0, 3, 0]])
    f = build(layout, np.ones((1, 1), "float32"), w)
    for batch in (65537, 100_003):
        check(f, layout, operand(rng, layout, w, batch), w)


@needs_cusparse
@pytest.mark.parametrize(
    ("indices", "indptr"),
    [("int64", "int64"), ("int32", "int64"), ("int64", "int32"), ("uint8", "int16")],
)
def test_index_types(rng, indices, indptr):
    w, x = Sparse.random(rng, (19, 200)), random_array(rng, 200)
    w.indices, w.indptr = w.indices.astype(indices), w.indptr.astype(indptr)
    check(build("w @ x", x, w), "w @ x", x, w)


@needs_cusparse
@pytest.mark.parametrize(
    ("sparse", "dense", "result", "calls"),
    [
        ("float64", "float64", "float64", 1),
        ("float16", "float16", "float16", 1),
        ("bfloat16", "bfloat16", "bfloat16", 1),
        ("float32", "float64", "float64", 1),
        ("int8", "float32", "float32", 1),
        ("int8", "int8", "int32", 0),
    ],
)
def test_floating_products_call_it_and_others_are_generated(rng, sparse, dense, result, calls):
    w = sorted_rows(rng, [0, 3, 900, 1], 900)
    w.data = random_array(rng, w.data.shape, sparse)
    f = build("x @ w.T", operand(rng, "x @ w.T", w, 1, dense), w)
    for batch in (1, 5):
        check(f, "x @ w.T", operand(rng, "x @ w.T", w, batch, dense), w, result, calls)


def arranged(array, arrangement):
    """An equal view of a flat array that holds -7 everywhere else."""
    start, strides = {
        "unaligned": (1, [array.shape[-1], 1]),
        "padded rows": (0, [array.shape[-1] + 3, 1]),
        "by columns": (0, [1, len(array) + 1] if array.ndim == 2 else [1]),
        "every other": (4, [2 * array.shape[-1], 2]),
        "reversed": (array.size, [-array.shape[-1], -1]),
    }[arrangement]
    flat = np.full(8 * array.size + 8, -7, array.dtype)
    strides = [stride * array.itemsize for stride in strides[-array.ndim :]]
    view = np.ndarray(array.shape, array.dtype, flat, start * array.itemsize, strides)
    view[...] = array
    return view


@needs_cusparse
@pytest.mark.parametrize("layout", LAYOUTS)
def test_unaligned_and_strided_arrays(rng, layout):
    f = build(layout, np.ones((1, 1), "float32"), Sparse.of([[1]]), strided=True)
    arrangements = ["unaligned", "padded rows", "by columns", "every other", "reversed"]
    for shape, density, batch in [
        ((9, 7), 0.5, 5),
        ((9, 7), 0.5, 1),
        ((1, 1), 1, 3),
        ((3, 2), 0, 2),
    ]:
        w = Sparse.random(rng, shape, density)
        x = operand(rng, layout, w, batch)
        exact = expected(layout, x, w)
        for inputs, output in itertools.product(arrangements, repeat=2):
            y = GpuView(arranged(np.full(exact.shape, np.nan, "float32"), output))
            views = [
                GpuView(arranged(a, inputs)) if a.size else tulle.nd.array(a, tulle.gpu())
                for a in (x, *w.arrays)
            ]
            f(*views, y)
            y.view.base[:] = y.memory.asnumpy()
            assert_close(y.view, exact)
            assert np.count_nonzero(y.view.base != -7) == exact.size


@needs_cusparse
def test_csrmv_csrmm_and_dense_with_a_bias(rng):
    w = Sparse.random(rng, (9, 14), 0.4)
    A, x, bias = contrib.placeholder(w.shape), random_array(rng, (14, 9)), random_array(rng, 9)
    exact = w.exact @ x
    for operator, dense, result in [
        (lambda X, B: topi.sparse.csrmv(A, X, B), x[:, :1].copy(), exact[:, :1] + bias[:, None]),
        (lambda X, B: topi.sparse.csrmm(A, X, B), x, exact + bias[:, None]),
        (lambda X, B: topi.sparse.dense(A, X, B), x.T.copy(), exact + bias),
        (lambda X, B: topi.sparse.dense(X, A, B), x.T.copy(), exact.T + bias),
    ]:
        X, B, before = like(dense), like(bias), extern_calls()
        with tulle.target.create(TARGET):
            Y = operator(X, B)
            f = tulle.build(topi.generic.schedule_spmm(Y), [X, B, A.data, A.indices, A.indptr, Y])
        (y,) = call(f, TARGET, [dense, bias, *w.arrays], [(result.shape, "float32")])
        assert_close(y, result)
        assert extern_calls() == before + 1


@needs_cusparse
@pytest.mark.parametrize("batch", [1, 5])
def test_another_pattern_at_the_same_addresses(rng, batch):
    lengths, ctx = [3000, *[1] * 999], tulle.gpu()
    first, x = sorted_rows(rng, lengths, 3000), random_array(rng, (batch, 3000))
    f = build("x @ w.T", x, first)
    arrays = [tulle.nd.array(a, ctx) for a in (x, *first.arrays, np.zeros((batch, 1000), "f"))]
    for w in (first, sorted_rows(rng, lengths[::-1], 3000)):
        for array, contents in zip(arrays[1:4], w.arrays, strict=True):
            array.copyfrom(contents)
        f(*arrays)
        assert_close(arrays[4].asnumpy(), x @ w.exact.T)


@needs_cusparse
def test_it_runs_on_the_stream_of_the_call(rng):
    w, x = Sparse.random(rng, (30, 20)), random_array(rng, (3, 20))
    f, ctx = build("x @ w.T", x, w, f"{TARGET} -unchecked"), tulle.gpu()
    arrays = [tulle.nd.array(a, ctx) for a in (x, *w.arrays, np.zeros((3, 30), "float32"))]
    with contextlib.closing(foreign_gpu.Stream()) as stream:
        # On any other stream, the product would be overwritten, or read too early.
        stream.fill(arrays[-1], 0x7F)
        with ctx.use_stream(stream.ptr, ordered=False):
            f(*arrays)
        assert_close(stream.read(arrays[-1]), x @ w.exact.T)
    check(f, "x @ w.T", x, w)


@needs_cusparse
def test_threads_call_it_at_once(rng):
    w = Sparse.random(rng, (30, 20))
    batches = [random_array(rng, (batch, 20)) for batch in (1, 2, 3, 4)]
    f, results = build("x @ w.T", batches[0], w), {}

    def work(x):
        for _ in range(5):
            (results[len(x)],) = call(f, TARGET, [x, *w.arrays], [((len(x), 30), "float32")])

    for pair in (batches[:2], batches[2:]):  # The second pair inherits the handles of the first.
        threads = [threading.Thread(target=work, args=(x,)) for x in pair]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    for x in batches:
        assert_close(results[len(x)], x @ w.exact.T)


@needs_cusparse
@pytest.mark.parametrize(
    ("indices", "indptr", "match"),
    [
        (
            [0, 4, 1],
            [0, 2, 3],
            r"W_indices\[1\] is 4, but axis 1 of X has length 4 \(valid: 0..3\)",
        ),
        ([0, 1, -1], [0, 2, 3], r"W_indices\[2\] is -1"),
        ([0, 1, 2], [0, 2, 1, 3], r"W_indptr\[2\] is 1, but offsets must not decrease"),
        ([0, 1, 2], [0, 2, 4], r"W_indptr\[2\] is 4"),
        ([0, 1, 2], [1, 2, 3], r"W_indptr\[0\] is 1, but cuSPARSE needs the first offset to be 0"),
        ([0, 1, 9], [0, 2, 2], r"W_indptr\[2\] is 2, but cuSPARSE needs the last offset"),
    ],
)
def test_bad_indices_never_reach_it(rng, indices, indptr, match):
    good, x = Sparse.random(rng, (3, 4), 0.5), random_array(rng, (2, 4))
    bad = Sparse(np.ones(3, "float32"), indices, indptr, (len(indptr) - 1, 4))
    f, before = build("x @ w.T", x, good), extern_calls()
    with raises(ValueError, match):
        call(f, TARGET, [x, *bad.arrays], [((2, bad.shape[0]), "float32")])
    assert extern_calls() == before
    check(f, "x @ w.T", x, good)


@needs_cusparse
def test_unchecked_is_the_call_alone(rng):
    w, x = Sparse.random(rng, (30, 20)), random_array(rng, (3, 20))
    for target, kernels in [(TARGET, 4), (f"{TARGET} -unchecked", 0)]:
        f, before = build("x @ w.T", x, w, target), tulle.stats()["kernels_launched"]
        check(f, "x @ w.T", x, w)
        assert tulle.stats()["kernels_launched"] - before == kernels


@pytest.mark.gpu
def test_without_the_library_it_raises_and_does_not_fall_back(tmp_path):
    # The real one cannot be hidden, but a library without its functions can take its name.
    (tmp_path / "libcusparse.so.12").symlink_to(np.random.mtrand.__file__)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("LD_LIBRARY_PATH")]))
    script = """
        import sys

        sys.path.append(sys.argv[1])
        import availability

        print(availability.cusparse())
    """
    env = os.environ | {"LD_LIBRARY_PATH": path}
    assert "cusparseGetErrorString" in run_python("-c", script, Path(__file__).parent, env=env)


@needs_cusparse
def test_contrib_matmul_needs_neither_the_option_nor_a_schedule(rng):
    w, x = Sparse.random(rng, (100, 128), 0.1), random_array(rng, (3, 128))
    X, W = like(x), like_sparse(w)
    Y = cusparse.matmul(X, *W)
    check(tulle.build(tulle.create_schedule(Y.op), [X, *W, Y], "cuda"), "x @ w.T", x, w)


def test_contrib_matmul_refuses_what_it_cannot_do():
    X = tulle.placeholder((1, 1))
    with raises(ValueError, "transb must be False"):
        cusparse.matmul(X, *like_sparse(Sparse.of([[1]])), transb=True)
    with raises(TypeError, "rhs_data must be floating, but is int32"):
        cusparse.matmul(X, *like_sparse(Sparse.of([[1]], "int32")))


@pytest.mark.llvm
def test_contrib_matmul_raises_on_the_cpu():
    w, x = Sparse.of([[1]]), np.ones((1, 1), "float32")
    X, W = like(x), like_sparse(w)
    Y = cusparse.matmul(X, *W)
    f = tulle.build(tulle.create_schedule(Y.op), [X, *W, Y], "llvm")
    with pytest.raises(tulle.Error, match="cuSPARSE"):
        call(f, "llvm", [x, *w.arrays], [((1, 1), "float32")])
