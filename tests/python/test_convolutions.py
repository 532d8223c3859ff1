"""Convolutions with dense filters, and their gradients."""

import numpy as np
import pytest

import convolution_reference as reference
import tulle
from support import evaluate, like, raises
from tulle import ops, topi

# The shapes of x and w, the other arguments, and the type.
CASES = {
    "padded": ((2, 5, 9, 7), (7, 5, 3, 3), {"padding": 1}, "float32"),
    "everything": (
        (2, 6, 11, 10),
        (8, 3, 3, 2),
        {"stride": (2, 3), "padding": ((1, 2), (3, 0)), "dilation": (2, 1), "groups": 2},
        "float64",
    ),
    "depthwise": ((2, 3, 8, 11), (6, 1, 3, 3), {"padding": 1, "groups": 3}, "float16"),
    "strided depthwise": ((1, 4, 9, 21), (4, 1, 3, 3), {"stride": 2, "groups": 4}, "float32"),
    "pointwise": ((1, 9, 5, 5), (13, 9, 1, 1), {}, "float16"),
    "padding beyond the kernel": ((2, 3, 9), (5, 3, 2), {"padding": 4, "dilation": 2}, "float32"),
    "stride beyond the kernel": ((2, 3, 14), (5, 3, 2), {"stride": 5}, "float32"),
    "kernel like the image": ((1, 3, 7, 9), (4, 3, 3, 8), {}, "float32"),
    "long sums": ((3, 3, 45, 47), (4, 3, 2, 2), {"padding": 1}, "float32"),
    "no images": ((0, 3, 5), (4, 3, 2), {}, "float32"),
    "no channels": ((2, 0, 5), (4, 0, 2), {}, "float32"),
}
ON_GPU = ["padded", "everything", "depthwise", "strided depthwise", "no images"]


def normal(*shapes, dtype="float32"):
    rng = np.random.default_rng(len(shapes))
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def assert_sums(actual, function, operands, terms, **arguments):
    """Each of a sum's additions may round, and so may the result."""
    expected = function(*operands, **arguments)
    magnitude = function(*map(np.abs, operands), **arguments)
    working = np.finfo(np.promote_types(actual.dtype, "float32")).eps
    stored = np.finfo(actual.dtype)
    bound = 2 * np.sqrt(terms) * working * magnitude + stored.eps * np.abs(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, operands[0].dtype)
    assert np.all(np.abs(actual - expected) <= bound + stored.smallest_subnormal)


def passes(x, w, bias, dy, **arguments):
    name = f"conv{x.ndim - 2}d"
    return (
        getattr(ops, name)(x, w, bias, **arguments),
        getattr(ops, f"{name}_backward_data")(dy, w, x.shape, **arguments),
        getattr(ops, f"{name}_backward_filter")(x, dy, w.shape, **arguments),
    )


def operands_of(case):
    images, filters, arguments, dtype = CASES[case]
    result = reference.forward(np.zeros(images), np.zeros(filters), **arguments).shape
    return normal(images, filters, filters[:1], result, dtype=dtype), arguments


def check_passes(case, target):
    (x, w, bias, dy), arguments = operands_of(case)
    y, dx, dw = tulle.jit(passes, target=target)(x, w, bias, dy, **arguments)
    assert_sums(y, reference.forward, [x, w, bias], w[0].size + 1, **arguments)
    assert_sums(
        dx, reference.backward_data, [dy, w], w[:, :1].size, input_shape=x.shape, **arguments
    )
    assert_sums(
        dw, reference.backward_filter, [x, dy], dy[:, 0].size, filter_shape=w.shape, **arguments
    )


@pytest.mark.parametrize("case", ON_GPU)
def test_forward_and_backward(case, target):
    check_passes(case, target)


@pytest.mark.llvm
@pytest.mark.parametrize("case", [case for case in CASES if case not in ON_GPU])
def test_other_geometries(case, target):
    check_passes(case, target)


@pytest.mark.llvm
def test_gradients_match_finite_differences():
    (x, w, bias, dy), arguments = operands_of("everything")
    run = tulle.jit(passes, target="llvm")
    y, dx, dw = run(x, w, bias, dy, **arguments)
    u, v = normal(x.shape, w.shape, dtype="float64")
    for moved, slope in [((x + u / 64, w), np.vdot(dx, u)), ((x, w + v / 64), np.vdot(dw, v))]:
        change = run(*moved, bias, dy, **arguments)[0] - y
        assert np.vdot(change, dy) * 64 == pytest.approx(slope, rel=1e-10)


@pytest.mark.llvm
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_named_paddings_match_torch():
    torch = pytest.importorskip("torch")
    x, w = map(torch.from_numpy, normal((2, 3, 6, 9), (4, 3, 2, 4), dtype="float64"))
    for padding in ("same", "valid", (2, 1)):
        expected = torch.nn.functional.conv2d(x, w, padding=padding, dilation=(3, 1))
        torch.testing.assert_close(ops.conv2d(x, w, padding=padding, dilation=(3, 1)), expected)


@pytest.mark.llvm
def test_same_pads_more_behind():
    x, w = np.array([[[1.0, 2, 3]]]), np.array([[[1.0, 10]]])
    assert ops.conv1d(x, w, padding="same").tolist() == [[[21, 32, 3]]]


@pytest.mark.llvm
@pytest.mark.parametrize("filters", [1, 4])
def test_a_strided_gradient_keeps_infinity_to_its_taps(filters):
    w, dy = np.ones((filters, 2, 3)), np.ones((1, filters, 4))
    w[0, 0, 1] = np.inf
    expected = reference.backward_data(dy, w, (1, 2, 10), stride=2)
    assert not np.isnan(expected).any()
    np.testing.assert_array_equal(ops.conv1d_backward_data(dy, w, (1, 2, 10), stride=2), expected)


@pytest.mark.llvm
def test_bias_and_activation_add_no_kernel():
    (x, w, bias, _), _ = operands_of("padded")
    w, filters = w.reshape(7, 45), w
    plain = tulle.jit(lambda x: ops.conv2d(x, w, kernel_size=3))
    layer = tulle.jit(lambda x: ops.relu(ops.conv2d(x, w, bias, kernel_size=3)))
    assert len(layer.explain(x).kernels) == len(plain.explain(x).kernels)
    expected = np.maximum(reference.forward(x, filters, bias), 0)
    np.testing.assert_allclose(layer(x), expected, atol=1e-4)


@pytest.mark.llvm
def test_an_export_takes_any_batch(tmp_path):
    x, w = normal((11, 3, 6, 5), (4, 3, 3, 3), dtype="float64")

    @tulle.jit
    def step(x):
        y = ops.conv2d(x, w, stride=2)
        dx = ops.conv2d_backward_data(y, w, x.shape, stride=2)
        return dx, ops.conv2d_backward_filter(x, y, w.shape, stride=2)

    step.export(tmp_path / "step.so", x)
    x, dx, dw = x[:2], np.empty((2, 3, 6, 5)), np.empty(w.shape)
    tulle.module.load(tmp_path / "step.so")["step"](x, dx, dw)
    y = reference.forward(x, w, stride=2)
    np.testing.assert_allclose(dx, reference.backward_data(y, w, x.shape, stride=2), atol=1e-11)
    np.testing.assert_allclose(dw, reference.backward_filter(x, y, w.shape, stride=2), atol=1e-11)


@pytest.mark.parametrize(
    ("name", "images", "filters"),
    [
        ("conv2d_nchw", "NCHW", "OIHW"),
        ("conv2d_nhwc", "NHWC", "HWIO"),
        ("conv2d_hwcn", "HWCN", "HWIO"),
        ("group_conv2d_nchw", "NCHW", "OIHW"),
        ("depthwise_conv2d_nchw", "NCHW", "OIHW"),
        ("depthwise_conv2d_nhwc", "NHWC", "HWOI"),
    ],
)
def test_topi_layouts(name, images, filters, target):
    groups = {"conv2d": 1, "group": 2, "depthwise": 4}[name.split("_")[0]]
    x, w = normal((2, 4, 7, 6), (8, 4 // groups, 3, 2))
    expected = topi.testing.conv2d_nchw_python(x, w, (2, 1), "SAME", groups)
    order = ["NCHW".index(axis) for axis in images]
    w = w.reshape(4, 2, 3, 2) if groups == 4 else w
    x, w = x.transpose(order).copy(), w.transpose(["OIHW".index(a) for a in filters]).copy()
    X, W = like(x), like(w)
    if groups == 1 and images != "NCHW":
        Y = topi.nn.conv2d(X, W, (2, 1), "SAME", 1, images)
    else:
        Y = getattr(topi.nn, name)(X, W, (2, 1), "SAME", 1, *[2] * (groups == 2))
    y = evaluate(Y, {X: x, W: w}, target, getattr(topi.generic, f"schedule_{name}"))
    np.testing.assert_allclose(y, expected.transpose(order), atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": 3}, "groups is 3, which does not divide the 4 channels"),
        ({"groups": 4}, "groups is 4, which does not divide the 6 filters"),
        ({"groups": 2}, "the filter has 4 channels, but the input has 4 and groups is 2"),
        ({"groups": 0}, "groups must be from 1"),
        ({"dilation": 3}, "kernel of 3 with dilation 3 is larger than the padded input"),
        ({"stride": (1, 0)}, "stride must be positive"),
        ({"stride": (1, 1, 1)}, "stride must be one value or one for each of 2 axes"),
        ({"padding": -1}, "padding must be from 0"),
        ({"padding": "full"}, "padding must be 'same' or 'valid'"),
        ({"padding": "same", "stride": 2}, "padding 'same' needs stride 1"),
        ({"bias": np.ones(5)}, r"bias must have shape \(6,\)"),
        ({"kernel_size": 2}, r"kernel_size is \(2, 2\), which does not fit w"),
        ({"x": np.ones((4, 5, 5))}, "x must have 4 axes"),
        ({"w": np.ones((6, 4, 0, 3))}, "kernel is empty"),
    ],
)
def test_bad_arguments(arguments, message):
    with raises(ValueError, f"conv2d: .*{message}"):
        ops.conv2d(**{"x": np.ones((1, 4, 5, 5)), "w": np.ones((6, 4, 3, 3)), **arguments})


def test_bad_gradients():
    x, w, dy = np.ones((1, 4, 5)), np.ones((6, 4, 3)), np.ones((1, 6, 4))
    with raises(ValueError, r"dy must have the result's shape \(1, 6, 3\)"):
        ops.conv1d_backward_data(dy, w, x.shape)
    with raises(ValueError, "filter_shape must be 3 lengths"):
        ops.conv1d_backward_filter(x, dy, (6, 4))
    with raises(ValueError, "kernel_size is needed when w is sparse"):
        ops.conv1d(x, tulle.sparse(w.reshape(6, 12)))
