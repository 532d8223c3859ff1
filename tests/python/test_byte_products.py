"""Products of matrices of 8-bit integers, against NumPy in int64."""

import numpy as np
import pytest

import tulle
from support import call, raises
from test_dot_products import BYTES, X86, extremes
from tulle import ops, topi
from tulle.topi.sparse import formats


def weights(rng, dtype="int8", density=0.3, shape=(45, 531)):
    """With an empty row, and rows whose neighbouring values would all saturate 16 bits."""
    w = extremes(rng, shape, dtype)
    w[1], w[2], w[3] = 0, np.iinfo(dtype).max, np.iinfo(dtype).min
    return w * (rng.random(shape) < density)


def host(array):
    return array.asnumpy() if hasattr(array, "asnumpy") else array


def assert_exact(found, w, b):
    found = host(found)
    assert found.dtype == np.int32
    np.testing.assert_array_equal(found, w.astype(np.int64) @ b.astype(np.int64))


def placed(array, target):
    return tulle.nd.array(np.ascontiguousarray(array), tulle.context(target, 0))


@pytest.mark.products
@pytest.mark.parametrize("types", [("int8", "uint8"), ("int8", "int8")], ids="-".join)
def test_every_target_gives_exact_sums(rng, target, types):
    w = weights(rng, types[0])
    b = extremes(rng, (w.shape[1], 32), types[1])
    assert_exact(tulle.sparse(w, target=target) @ placed(b, target), w, b)


@pytest.mark.llvm
@pytest.mark.parametrize("types", BYTES, ids="-".join)
@pytest.mark.parametrize(("density", "width"), [(0.3, 71), (1, 19), (0.5, 1)], ids=str)
def test_products_are_exact_for_the_extreme_values(rng, target, types, density, width):
    w = weights(rng, types[0], 2 if density == 1 else density)
    if density == 1:
        w[w == 0] = 1
    b = extremes(rng, (w.shape[1], width), types[1])
    b[:, 0] = np.iinfo(types[1]).max if types[1] == "uint8" else -128
    A = tulle.sparse(w, target=target)
    if types[0] == types[1]:
        assert_exact(A @ placed(b, target), w, b)
    else:
        assert_exact(placed(b.T, target) @ A.T, b.T, w.T)


@pytest.mark.llvm
@pytest.mark.every_vector_width
@pytest.mark.parametrize(("density", "width"), [(0.05, 130), (0.2, 9), (0.9, 3)], ids=str)
def test_both_sides_on_all_threads(rng, set_threads, target, density, width):
    set_threads(3)
    w = weights(rng, density=density, shape=(203, 700))
    b = extremes(rng, (700, width), "uint8")
    A = tulle.sparse(w, target=target)
    assert_exact(A @ b, w, b)
    assert_exact(np.ascontiguousarray(b.T) @ A.T, b.T, w.T)


@pytest.mark.llvm
@pytest.mark.parametrize("types", [("int8", "uint8"), ("uint8", "uint8")], ids="-".join)
@pytest.mark.parametrize("density", [0.3, 1])
def test_small_values_are_exact_among_a_few_large_ones(rng, target, types, density):
    w = weights(rng, types[0], density, shape=(150, 700))
    w = np.where(rng.random(w.shape) < 0.02, w, w // 16 | (density == 1))
    b = extremes(rng, (700, 71), types[1])
    b[:, 0], b[:, 1] = 0, 255
    assert_exact(tulle.sparse(w, target=target) @ b, w, b)


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("cpu", "density", "width", "expected"),
    [
        ("haswell", 0.5, 64, "quads(fitted=1, paired=2"),
        ("haswell", 1.0, 64, "filled(depth=4, fitted=1, height=16, paired=1"),
        ("haswell", 0.5, 1, "filled(depth=4, fitted=1, height=16, paired=1"),
        ("haswell", 0.01, 1, "sliced"),
        ("cascadelake", 0.1, 64, "quads(fitted=1, paired=0"),
        ("cascadelake", 0.5, 64, "filled(depth=4"),
    ],
)
def test_the_planner_weighs_density_width_and_instructions(rng, cpu, density, width, expected):
    A = tulle.sparse(np.int8(rng.random((128, 512)) < density), target=X86 + cpu)
    assert expected in str(A.explain(np.zeros((512, width), "uint8")))


@pytest.mark.llvm
def test_new_values_are_paired_anew(rng):
    w = weights(rng)
    b = extremes(rng, (w.shape[1], 71), "uint8")
    ones = tulle.sparse(np.int8(w != 0))
    assert_exact(ones @ b, w != 0, b)
    assert_exact(ones.with_values(w[w != 0]) @ b, w, b)
    assert_exact(tulle.jit(lambda v, b: ones.with_values(v) @ b)(w[w != 0], b), w, b)


@pytest.mark.llvm
@pytest.mark.parametrize("density", [0.3, 0.95])
def test_a_quantised_layer_stores_no_sums_and_is_exported(rng, tmp_path, density):
    w = weights(rng, density=density, shape=(40, 96))
    w[w == 0] = density > 0.5
    A, scales = tulle.sparse(w), np.float32(2.0 ** rng.integers(-3, 3, 40))

    @tulle.jit
    def layer(x):
        return ops.relu((x.astype("uint8") @ A.T).astype("float32") * scales)

    def expected(x):
        return np.maximum((x.astype(np.int64) @ w.T).astype(np.float32) * scales, 0)

    x = np.float32(rng.integers(0, 256, (3, 20, 96)))
    np.testing.assert_array_equal(layer(x), expected(x))
    assert {"product", "relu"} <= set(layer.explain(x).kernels[-1].computes)
    layer.export(tmp_path / "layer.so", x)
    x, y = np.concatenate([x, x[:2]]), np.empty((5, 20, 40), "float32")
    tulle.module.load(tmp_path / "layer.so")(x, y)
    np.testing.assert_array_equal(y, expected(x))


@pytest.mark.llvm
def test_two_layers_hand_their_bytes_on_in_tiles(rng):
    first, second = weights(rng, shape=(96, 80)), weights(rng, shape=(40, 96))
    A, B, x = tulle.sparse(first), tulle.sparse(second), extremes(rng, (70, 80), "int8")
    network = tulle.jit(lambda x: ((x @ A.T) // 512).astype("int8") @ B.T)
    assert_exact(network(x), ((x.astype(np.int64) @ first.T) // 512).astype("int8"), second.T)
    assert len(network.explain(x).kernels) == 2


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("quads", {"panel": 100, "paired": 1, "fitted": 1}), ("filled", {"height": 5})],
    ids=["quads", "filled"],
)
def test_a_layout_made_by_hand_serves_any_values(rng, target, name, parameters):
    w = weights(rng)
    b = extremes(rng, (w.shape[1], 7), "int8")
    inspection = formats.inspect(np.int8(w != 0), name, **parameters).with_values(w[w != 0])
    assert inspection.parameters["fitted"] == 0
    W, B = inspection.declare(), tulle.placeholder(b.shape, "int8")
    with tulle.target.create(target):
        Y = W.product(B)
        function = tulle.build(topi.generic.schedule_spmm(Y), [*W.tensors, B, Y])
    arrays = [array.asnumpy() for array in inspection.arrays()]
    assert_exact(call(function, target, [*arrays, b], [((45, 7), "int32")])[0], w, b)


def test_other_types_are_refused():
    W = formats.inspect(np.eye(3, dtype="float32"), "quads").declare()
    with raises(TypeError, "quads multiplies int8 and uint8, but got float32 and int8"):
        W.product(tulle.placeholder((3, 2), "int8"))
