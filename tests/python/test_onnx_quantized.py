"""Quantised ONNX models, against NumPy in int64 and against ONNX Runtime."""

import importlib.util
import os

import numpy as np
import pytest

import tulle
from support import raises

if importlib.util.find_spec("onnx") is None:
    pytest.skip("needs onnx", allow_module_level=True)

import onnx
from onnx.helper import make_node

pytestmark = pytest.mark.llvm


def model_of(nodes, x, result_type, rank, **constants):
    """From the input "x", whose first axis is free, to the output "y"."""
    helper = onnx.helper
    ends = (
        [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)]
        for name, t, shape in [
            ("x", x.dtype, ["n", *x.shape[1:]]),
            ("y", result_type, [None] * rank),
        ]
    )
    arrays = [onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in constants.items()]
    graph = helper.make_graph(nodes, "model", *ends, arrays)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def pruned(rng, *shape):
    return np.float32(rng.standard_normal(shape) * (rng.random(shape) < 0.3) / shape[-1] ** 0.5)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_an_integer_product_is_exact_for_any_zero_point(rng, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    zeros = rng.choice([low, low + 120, high], 24).astype(dtype)
    w = np.where(rng.random((200, 24)) < 0.3, rng.choice([low, high], (200, 24)), zeros)
    x = rng.choice([low, 7, high], (40, 200)).astype(dtype)
    node = make_node("MatMulInteger", ["x", "w", "x_zero", "zeros"], ["y"])
    constants = {"w": w.astype(dtype), "x_zero": np.array(high, dtype), "zeros": zeros}
    model = tulle.onnx.load(model_of([node], x, "int32", 2, **constants))
    np.testing.assert_array_equal(model(x), (x.astype(np.int64) - high) @ (w - zeros.astype(int)))
    [layer] = model.layers(x)
    assert (layer.weight, layer.density) == ("w", np.mean(w != zeros))


def test_an_integer_convolution_is_exact_beyond_the_digits_of_float32(rng):
    x = rng.integers(250, 256, (1, 128, 4, 4)).astype("uint8")
    w = rng.integers(120, 128, (2, 128, 3, 3)).astype("int8")
    model = model_of([make_node("ConvInteger", ["x", "w"], ["y"])], x, "int32", 4, w=w)
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.int64), (3, 3), (2, 3))
    expected = np.einsum("nchwrs,fcrs->nfhw", windows, w)
    assert expected.min() > 2**24
    np.testing.assert_array_equal(tulle.onnx.load(model)(x), expected)


@pytest.mark.parametrize(("axis", "in_integers"), [(0, True), (1, False)])
def test_a_dequantised_weight_is_multiplied_in_integers_if_its_scales_go_by_outputs(
    rng, axis, in_integers
):
    w = np.int8(rng.integers(-128, 128, (48, 48)) * (rng.random((48, 48)) < 0.3))
    x, scales = rng.integers(-128, 128, (40, 48)).astype("int8"), np.float32(rng.random(48))
    nodes = [
        make_node("DequantizeLinear", ["x", "scale", "zero"], ["a"]),
        make_node("DequantizeLinear", ["w", "scales"], ["turned"], axis=axis),
        make_node("Transpose", ["turned"], ["b"]),
        make_node("MatMul", ["a", "b"], ["y"]),
    ]
    constants = {"scale": np.float32(0.5), "zero": np.int8(-3), "w": w, "scales": scales}
    model = tulle.onnx.load(model_of(nodes, x, "float32", 2, **constants))
    expected = 0.5 * (x + 3.0) @ (w * np.expand_dims(scales, 1 - axis).astype(float)).T
    np.testing.assert_allclose(model(x), expected, atol=1e-6 * np.abs(expected).max())
    assert (model.layers(x)[0].format in ("quads", "filled")) == in_integers


def test_a_factor_that_is_not_quantised_is_refused():
    x = np.ones((2, 2), "float32")
    node = make_node("MatMulInteger", ["x", "w"], ["y"], name="first")
    model = tulle.onnx.load(model_of([node], x, "int32", 2, w=np.eye(2, dtype="int8")))
    with raises(ValueError, "node 'first'.* must be int8 or uint8, but is float32"):
        model(x)


def encoder(rng):
    x = np.float32(rng.standard_normal((3, 14, 48)))
    nodes = [
        make_node("MatMul", ["x", "w"], ["product"]),
        make_node("Add", ["product", "bias"], ["queries"]),
        make_node("Transpose", ["x"], ["keys"], perm=[0, 2, 1]),
        make_node("MatMul", ["queries", "keys"], ["scores"]),
        make_node("Softmax", ["scores"], ["shares"]),
        make_node("MatMul", ["shares", "x"], ["mixed"]),
        make_node("Sigmoid", ["mixed"], ["gate"]),
        make_node("Mul", ["gate", "queries"], ["gated"]),
        make_node("Where", ["is_kept", "gated", "x"], ["chosen"]),
        make_node("LeakyRelu", ["chosen"], ["bent"], alpha=0.3),
        make_node("Concat", ["bent", "x"], ["y"], axis=2),
    ]
    constants = {"w": pruned(rng, 48, 48), "bias": pruned(rng, 48), "is_kept": rng.random(48) < 0.8}
    return model_of(nodes, x, "float32", 3, **constants), x


def classifier(rng):
    x = np.float32(rng.standard_normal((5, 8, 12, 12)))
    nodes = [
        make_node("Conv", ["x", "filter", "bias"], ["sums"], pads=[1] * 4),
        make_node("Relu", ["sums"], ["features"]),
        make_node("MaxPool", ["features"], ["largest"], kernel_shape=[2, 2], strides=[2, 2]),
        make_node("AveragePool", ["largest"], ["means"], kernel_shape=[3, 3]),
        make_node("GlobalAveragePool", ["means"], ["mean"]),
        make_node("Flatten", ["mean"], ["flat"]),
        make_node("Gemm", ["flat", "w", "last"], ["y"], transB=1),
    ]
    shapes = {"filter": (32, 8, 3, 3), "bias": (32,), "w": (40, 32), "last": (40,)}
    constants = {name: pruned(rng, *shape) for name, shape in shapes.items()}
    return model_of(nodes, x, "float32", 2, **constants), x


@pytest.mark.parametrize("network", [encoder, classifier])
@pytest.mark.parametrize(
    ("kind", "weights", "per_channel"),
    [("dynamic", "QUInt8", True), ("QDQ", "QInt8", True), ("QOperator", "QUInt8", False)],
)
def test_a_model_gives_what_onnx_runtime_gives(rng, tmp_path, network, kind, weights, per_channel):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    runtime = pytest.importorskip("onnxruntime")
    from onnxruntime import quantization

    class Examples(quantization.CalibrationDataReader):
        def get_next(self):
            return next(examples, None)

    plain, x = network(rng)
    examples, path = iter([{"x": x}]), tmp_path / "model.onnx"
    options = {"weight_type": quantization.QuantType[weights], "per_channel": per_channel}
    if kind == "dynamic":
        quantization.quantize_dynamic(plain, path, **options)
    else:
        options |= {"activation_type": options["weight_type"]}
        options |= {"extra_options": {"ForceQuantizeNoInputCheck": True}}  # For Where.
        quantization.quantize_static(
            plain, path, Examples(), quantization.QuantFormat[kind], **options
        )
    # Its optimiser would choose kernels whose sums can saturate.
    settings = runtime.SessionOptions()
    settings.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    [expected] = runtime.InferenceSession(path, settings).run(None, {"x": x})

    model = tulle.onnx.load(path)
    # Where a value is all but halfway between two steps, it may be rounded to either.
    errors = np.abs(model(x) - expected) / (np.ptp(expected) / 255)
    assert errors.max() < 3
    assert errors.mean() < 0.05
    assert model.layers(x)[-1].format in ("quads", "filled")
