"""Convolutions with a sparse filter, and topi's sparse_conv2d and sparse_to_dense."""

import math

import numpy as np
import pytest

import convolution_reference as reference
import tulle
from support import Sparse, assert_close, evaluate, like, like_sparse, raises, random_array
from tulle import ops, topi

pytestmark = [pytest.mark.products, pytest.mark.usefixtures("inside_target")]

# The shapes of the images and the filters, and the geometry.
CASES = {
    "panels and partial tiles": ((2, 71, 9, 11), (5, 71, 3, 3), {"padding": 1}),
    "blocks": ((1, 130, 3, 7), (259, 130, 1, 1), {}),
    "large images": ((1, 3, 45, 50), (4, 3, 1, 1), {}),
    "stride": ((2, 3, 17, 20), (4, 3, 3, 2), {"stride": (2, 3), "padding": ((2, 0), (1, 4))}),
    "skipped rows": ((2, 4, 11, 9), (3, 4, 1, 1), {"stride": 3}),
    "groups": ((2, 140, 9, 6), (6, 70, 2, 3), {"groups": 2, "dilation": (3, 2), "padding": 2}),
    "depthwise": ((2, 4, 5, 5), (4, 1, 3, 3), {"groups": 4, "padding": 1}),
    "line": ((3, 4, 150), (6, 2, 11), {"groups": 2, "stride": 2, "dilation": 2, "padding": 5}),
}


def pruned(rng, shape, density=0.3, dtype="float32"):
    w = random_array(rng, shape, dtype) * (rng.random(shape) < density).astype(dtype)
    return w, tulle.sparse(w.reshape(shape[0], math.prod(shape[1:])))


def both_directions(x, matrix, dy, kernel, **geometry):
    name, arguments = f"conv{len(kernel)}d", {"kernel_size": kernel, **geometry}
    forward, backward = getattr(ops, name), getattr(ops, f"{name}_backward_data")
    return tulle.jit(
        lambda x, dy: (forward(x, matrix, **arguments), backward(dy, matrix, x.shape, **arguments))
    )(x, dy)


def check(rng, images, filters, geometry, density=0.3, dtype="float32"):
    x, (w, matrix) = random_array(rng, images, dtype), pruned(rng, filters, density, dtype)
    expected = reference.forward(x, w, **geometry)
    dy = random_array(rng, expected.shape, dtype)
    y, dx = both_directions(x, matrix, dy, filters[2:], **geometry)
    assert y.dtype == dx.dtype == dtype
    assert_close(y, expected)
    assert_close(dx, reference.backward_data(dy, w, images, **geometry))


@pytest.mark.products(cusparse=False)
@pytest.mark.parametrize("case", CASES)
def test_geometries(target, rng, case):
    check(rng, *CASES[case])


@pytest.mark.products(cusparse=False)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int32"])
def test_types(target, rng, dtype):
    check(rng, *CASES["depthwise"], dtype=dtype)


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("images", "filters", "density"),
    [
        ((2, 3, 4, 4), (2, 3, 2, 2), 0),
        ((2, 3, 4, 4), (2, 3, 2, 2), 1),
        ((0, 3, 4, 4), (2, 3, 2, 2), 1),
        ((2, 0, 4, 4), (2, 0, 2, 2), 1),
        ((2, 3, 4, 4), (0, 3, 2, 2), 1),
    ],
)
def test_empty_and_full(target, rng, images, filters, density):
    check(rng, images, filters, {}, density)


@pytest.mark.every_vector_width
@pytest.mark.parametrize("rank", [1, 2])
def test_bias_and_activation_are_fused(target, rng, rank):
    x, bias = random_array(rng, (2, 71, 9, 11)[: rank + 2]), random_array(rng, 5)
    (w, matrix), conv = pruned(rng, (5, 71, *[3] * rank)), getattr(ops, f"conv{rank}d")
    layer = tulle.jit(lambda x: ops.relu(conv(x, matrix, bias, padding=1, kernel_size=3)))
    assert_close(layer(x), np.maximum(reference.forward(x, w, bias, padding=1), 0))
    assert len(layer.explain(x).kernels) == 1


def test_an_entry_that_is_not_stored_takes_no_part(target):
    x = np.array([[[1, 2, 3], [np.inf, np.nan, np.inf]]], "float32")
    matrix = tulle.sparse(np.array([[1, 10, 0, 0], [0, 0, 0, 0]], "float32"))
    y, dx = both_directions(x, matrix, x[..., :2].copy(), (2,))
    np.testing.assert_array_equal(y, [[[21, 32], [0, 0]]])
    np.testing.assert_array_equal(dx, [[[1, 12, 20], [0, 0, 0]]])


def test_traced_values_and_a_transposed_matrix(target, rng):
    x, (w, _) = random_array(rng, (2, 3, 5, 5)), pruned(rng, (4, 3, 2, 2))
    turned = tulle.sparse(w.reshape(4, -1).T.copy())
    layer = tulle.jit(lambda x, v: ops.conv2d(x, turned.with_values(v).T, kernel_size=2))
    assert_close(layer(x, turned.data * 2), reference.forward(x, w * 2))
    assert_close(ops.conv2d(x, turned.T, kernel_size=2), reference.forward(x, w))


@pytest.mark.llvm
def test_gradient_against_finite_differences(target, rng):
    x, (_, matrix) = rng.standard_normal((1, 2, 4, 5)), pruned(rng, (3, 2, 3, 2), 0.5, "float64")
    geometry = {"stride": 2, "padding": 1, "kernel_size": (3, 2)}
    y = ops.conv2d(x, matrix, **geometry)
    dy, steps = rng.standard_normal(y.shape), np.eye(x.size).reshape(-1, *x.shape[1:])
    slopes = ((ops.conv2d(x + steps, matrix, **geometry) - y) * dy).sum((1, 2, 3))
    assert_close(ops.conv2d_backward_data(dy, matrix, x.shape, **geometry).ravel(), slopes)


@pytest.mark.llvm
def test_export_has_a_free_batch_size(target, rng, tmp_path):
    x, (w, matrix) = random_array(rng, (5, 3, 6, 6)), pruned(rng, (4, 3, 3, 3))

    @tulle.jit
    def layer(x):
        return ops.conv2d(x, matrix, kernel_size=3)

    layer.export(tmp_path / "layer.so", x[:2])
    y = np.empty((5, 4, 4, 4), "float32")
    tulle.module.load(tmp_path / "layer.so")["layer"](x, y)
    assert_close(y, reference.forward(x, w))


@pytest.mark.parametrize(("layout", "block"), [("NHWC", (2, 3)), ("NCHW", (4,)), ("NCHW", ())])
def test_sparse_conv2d(target, rng, layout, block):
    weight = Sparse.random(rng, (8, 6), 0.5, block=(*block, 1)[:2] if block else ())
    x = random_array(rng, (2, 3, 5, 6) if layout == "NHWC" else (2, 6, 3, 5))
    arrays = [x, weight.data.reshape(-1, *block), weight.indices, weight.indptr]
    inputs = {like(array): array for array in arrays}
    y = topi.nn.sparse_conv2d(*inputs, layout=layout)
    expected = np.einsum(f"{layout},FC->{layout.replace('C', 'F')}", x, weight.exact.toarray())
    assert_close(evaluate(y, inputs, target, topi.generic.schedule_sparse_conv2d), expected)


def test_sparse_conv2d_refuses_other_kernels(rng):
    operands = [tulle.placeholder((1, 2, 2, 4)), *like_sparse(Sparse.random(rng, (4, 4)))]
    with raises(ValueError, "kernel_size must be 1"):
        topi.nn.sparse_conv2d(*operands, kernel_size=3)
    with raises(ValueError, "layout"):
        topi.nn.sparse_conv2d(*operands, layout="CHWN")


def to_dense(target, indices, shape, values):
    arrays = np.array(indices, "int32"), np.array(values, "float32")
    inputs = {like(array): array for array in arrays}
    first, second = inputs
    dense = topi.sparse_to_dense(first, shape, second, -1)
    return evaluate(dense, inputs, target, topi.generic.schedule_injective)


@pytest.mark.products(cusparse=False)
@pytest.mark.parametrize(
    ("indices", "values", "expected"),
    [
        (1, 5, [-1, 5, -1]),
        ([2, 0], 5, [5, -1, 5]),
        ([[1, 2], [0, 0], [1, 2]], [3, 4, 5], [[4, -1, -1], [-1, -1, 5]]),
    ],
)
def test_sparse_to_dense(target, indices, values, expected):
    np.testing.assert_array_equal(to_dense(target, indices, np.shape(expected), values), expected)


@pytest.mark.products(cusparse=False)
def test_sparse_to_dense_checks_its_operands(target):
    for wrong in (3, -1, 1 << 30):
        with raises(Exception, f"is {wrong} along axis 1"):
            to_dense(target, [[1, 2], [0, 0], [0, wrong]], (2, 3), [3, 4, 5])
    with raises(ValueError, "the rank of output_shape"):
        to_dense(target, [0, 1], (2, 3), 1)
    with raises(ValueError, "the length of sparse_values"):
        to_dense(target, [0, 1], (2,), [1, 2, 3])
