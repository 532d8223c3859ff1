"""The primitive `tensor_cores`, and the formats that multiply zeros: `tiles` and `dense`."""

import numpy as np
import pytest
import scipy.sparse

import tulle
from gpu_views import GpuView
from support import assert_close, call, like, raises, random_array
from tulle import ops


def product(rows=32, columns=48, depth=64, dtype="float16", swapped=False):
    A = tulle.placeholder((rows, depth), dtype, "A")
    B = tulle.placeholder((depth, columns), dtype, "B")
    k = tulle.reduce_axis((0, depth), "k")

    def element(i, j):
        a, b = A[i, k].astype("float32"), B[k, j].astype("float32")
        return tulle.sum(b * a if swapped else a * b, k)

    return A, B, tulle.compute((rows, columns), element, name="C")


def in_tiles(C, height=16, width=24, terms=16):
    s = tulle.create_schedule(C.op)
    rows, columns, i, j = s[C].tile(*C.op.axis, height, width)
    step, k = s[C].split(C.op.reduce_axis[0], terms)
    s[C].reorder(step, i, j, k)
    s[C].bind(rows, tulle.thread_axis("blockIdx.x"))
    s[C].bind(columns, tulle.thread_axis("blockIdx.y"))
    return s, (i, j, k)


@pytest.mark.gpu
@pytest.mark.sanitizer
@pytest.mark.parametrize(("dtype", "swapped"), [("float16", False), ("bfloat16", True)])
def test_a_product_in_tiles_is_the_product(rng, dtype, swapped):
    A, B, C = product(dtype=dtype, swapped=swapped)
    s, loops = in_tiles(C)
    s[C].tensor_cores(*loops)
    function = tulle.build(s, [A, B, C], "cuda")
    a, b = random_array(rng, (32, 64), dtype), random_array(rng, (64, 48), dtype)
    (c,) = call(function, "cuda", [a, b], [((32, 48), "float32")])
    assert_close(c, a.astype(np.float64) @ b.astype(np.float64))


@pytest.mark.parametrize(
    ("definition", "tiles", "report"),
    [
        ({"dtype": "float32"}, {}, "two float16 or two bfloat16"),
        ({}, {"height": 8}, "must have 16 iterations, but has 8"),
        ({}, {"width": 12}, "a constant multiple of 8"),
        ({}, {"terms": 32}, "must have 16 iterations, but has 32"),
    ],
)
def test_what_is_no_tile_is_refused_and_changes_nothing(definition, tiles, report):
    A, B, C = product(**definition)
    s, loops = in_tiles(C, **tiles)
    before = str(tulle.lower(s, [A, B, C], target="cuda"))
    with raises(ValueError, report):
        s[C].tensor_cores(*loops)
    assert str(tulle.lower(s, [A, B, C], target="cuda")) == before


def test_both_factors_cannot_follow_the_columns():
    A, k = tulle.placeholder((16, 16, 16), "float16"), tulle.reduce_axis((0, 16))
    C = tulle.compute(
        (16, 16),
        lambda i, j: tulle.sum(A[i, j, k].astype("float32") * A[0, j, k].astype("float32"), k),
    )
    with raises(ValueError, "one factor must not depend on"):
        tulle.create_schedule(C.op)[C].tensor_cores(*C.op.axis, k)


@pytest.mark.parametrize(
    ("sizes", "gpu", "report"),
    [
        ({"rows": 40}, "cuda -arch=sm_80", "pad the definition to whole tiles"),
        ({"columns": 40}, "cuda -arch=sm_80", "pad the definition to whole tiles"),
        ({"depth": 40}, "cuda -arch=sm_80", "pad the definition to whole tiles"),
        ({}, "cuda -arch=sm_75", "needs sm_80 or later"),
    ],
)
def test_tails_and_old_gpus_are_refused(sizes, gpu, report):
    A, B, C = product(**sizes)
    s, loops = in_tiles(C)
    s[C].tensor_cores(*loops)
    with raises(ValueError, report):
        tulle.lower(s, [A, B, C], target=gpu)


def layer(rng, density, dtype, block=1, shape=(75, 150)):
    """The matrix on a GPU, and in float64. No size is a multiple of a tile's."""
    stored = rng.random([-(-length // block) for length in shape]) < density
    stored = np.kron(stored, np.ones((block, block), bool))[: shape[0], : shape[1]]
    pattern = scipy.sparse.csr_array(stored)
    data = random_array(rng, pattern.nnz, dtype)
    structure = pattern.indices, pattern.indptr
    exact = scipy.sparse.csr_array((data.astype(np.float64), *structure), shape)
    return tulle.sparse((data, *structure), shape, target="cuda"), exact


def on_gpu(array):
    return tulle.nd.array(array, tulle.gpu())


# The matrix, the width, and what the planner says.
PLANS = {
    "pruned, one row": ((0.15, "float16"), 1, "expanded from a bitmap"),
    "pruned, few rows": ((0.15, "bfloat16"), 13, "expanded from a bitmap"),
    "pruned, 64 rows": ((0.15, "float16"), 64, "expanded from a bitmap"),
    "blocks": ((0.1, "float16", 16, (150, 300)), 70, "stored whole"),
    "pruned, many rows": ((0.4, "float16"), 70, "cuBLAS"),
    "float32": ((0.4, "float32"), 20, "cuBLAS"),
    "float64": ((0.4, "float64"), 20, "cuBLAS"),
}


@pytest.mark.gpu
@pytest.mark.sanitizer
@pytest.mark.parametrize("on_right", [False, True], ids=["A @ x", "x @ A.T"])
@pytest.mark.parametrize("plan", PLANS)
def test_zeros_are_multiplied_but_never_meet_an_infinity(rng, plan, on_right):
    matrix, width, reason = PLANS[plan]
    A, exact = layer(rng, *matrix)
    x = random_array(rng, (A.shape[1], width), matrix[1])

    def multiply():
        return (on_gpu(x.T.copy()) @ A.T).asnumpy().T if on_right else (A @ on_gpu(x)).asnumpy()

    assert reason in A.explain(on_gpu(x))
    assert_close(multiply(), exact @ x.astype(np.float64))
    x[exact.indices[0], 0], x[exact.indices[-1], -1] = np.inf, np.nan
    expected = exact @ x.astype(np.float64)
    assert 0 < np.isfinite(expected[:, 0]).sum() < len(expected)
    assert_close(multiply(), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("plan", ["pruned, few rows", "pruned, many rows", "float32"])
def test_a_jit_function_fuses_them_and_takes_any_operand(rng, plan):
    matrix, width, _ = PLANS[plan]
    A, exact = layer(rng, *matrix)
    x = random_array(rng, (A.shape[1], 2, width // 2), matrix[1])
    function = tulle.jit(lambda x: tulle.ops.relu(x.transpose(1, 2, 0) @ A.T))
    expected = np.maximum(x.astype(np.float64).transpose(1, 2, 0) @ exact.toarray().T, 0)
    assert_close(function(on_gpu(x)).asnumpy(), expected)


@pytest.mark.gpu
@pytest.mark.parametrize(("density", "dtype"), [(0.4, "float16"), (0.6, "float32")])
def test_an_exported_module_needs_no_cublas(rng, tmp_path, density, dtype):
    A, exact = layer(rng, density, dtype)
    x = random_array(rng, (70, A.shape[1]), dtype)
    function = tulle.jit(lambda x: x @ A.T)
    before = tulle.stats()["extern_calls"]
    function(on_gpu(x))
    assert tulle.stats()["extern_calls"] == before + 1
    function.export(tmp_path / "layer.so", on_gpu(x))
    y = on_gpu(np.empty((70, A.shape[0]), dtype))
    tulle.module.load(tmp_path / "layer.so")(on_gpu(x), y)
    assert tulle.stats()["extern_calls"] == before + 1
    assert_close(y.asnumpy(), x.astype(np.float64) @ exact.toarray().T)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(40, 37), (20, 9)], ids=str)
def test_tiles_can_be_built_by_hand_with_checks(rng, shape):
    w = random_array(rng, shape, "float16") * (rng.random(shape) < 0.3)
    tiles = tulle.topi.sparse.formats.inspect(tulle.sparse(w), "tiles")
    x = random_array(rng, (shape[1], 5), "float16")
    W, X = tiles.declare(), like(x)
    with tulle.target.create("cuda"):
        Y = W.product(X)
        function = tulle.build(tulle.topi.generic.schedule_spmm(Y), [*W.tensors, X, Y])
    assert "mma.sync" in function.get_source("ptx")
    arrays = [array.asnumpy() for array in tiles.arrays()]
    (y,) = call(function, "cuda", [*arrays, x], [((shape[0], 5), Y.dtype)])
    assert_close(y, w.astype(np.float64) @ x)
    arrays[2][0] = 99
    with raises(ValueError, r"tile_columns\[0\] is 99"):
        call(function, "cuda", [*arrays, x], [((shape[0], 5), Y.dtype)])


@pytest.mark.gpu
@pytest.mark.parametrize("plan", ["pruned, few rows", "pruned, many rows"])
def test_values_that_a_function_is_given_stay_halves(rng, plan):
    matrix, width, _ = PLANS[plan]
    A, exact = layer(rng, *matrix)
    x = random_array(rng, (width, A.shape[1]), matrix[1])
    function = tulle.jit(lambda x, values: x @ A.with_values(values).T)
    operands = on_gpu(x), on_gpu(-A.data)
    assert_close(function(*operands).asnumpy(), x.astype(np.float64) @ -exact.toarray().T)
    assert ("tiles" if "few" in plan else "cublas") in str(function.explain(*operands))


@pytest.mark.gpu
@pytest.mark.parametrize("plan", ["pruned, few rows", "pruned, many rows"])
def test_strided_and_misaligned_operands(rng, plan):
    matrix, width, _ = PLANS[plan]
    A, exact = layer(rng, *matrix)
    flat = random_array(rng, 2 * width * A.shape[1] + 1, "float16")
    A = A.astype("float16")
    for x in (flat[1::2], flat[1 : 1 + width * A.shape[1]]):
        x = x.reshape(width, -1)
        for multiply in (lambda x: ops.matmul(x, A.T), tulle.jit(lambda x: x @ A.T)):
            expected = x.astype(np.float64) @ exact.toarray().astype("float16").T
            assert_close(multiply(GpuView(x)).asnumpy(), expected)


@pytest.mark.gpu
def test_tuning_races_tiles_against_rows(rng):
    A, exact = layer(rng, 0.15, "float16")
    x = random_array(rng, (A.shape[1], 8), "float16")
    with tulle.tuning(seconds=600, progress=False):
        assert_close((A @ on_gpu(x)).asnumpy(), exact @ x.astype(np.float64))
    assert "tun" in A.explain(on_gpu(x)).lower()
