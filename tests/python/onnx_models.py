"""Small ONNX models, written in ONNX's own text syntax."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")


def parsed(text, opset=20, **constants):
    header = f'<ir_version: 9, opset_import: ["": {opset}, "other": 1]>'
    model = onnx.parser.parse_model(f"{header} model {text}")
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def pruned(rng, shape, density=0.2):
    return (rng.standard_normal(shape) * (rng.random(shape) < density)).astype("float32")


def encoder(rng):
    """Tokens and up to 12 positions, a pruned and a dense layer, and the same in NumPy."""
    weights = {
        "words": pruned(rng, (50, 32), 1),
        "positions": pruned(rng, (12, 32), 1),
        "thin": pruned(rng, (32, 48)),
        "full": pruned(rng, (5, 48), 1),
    }
    model = parsed(
        """(int64[batch, tokens] ids, float[batch, tokens] mask) => (float[batch, 5] scores) {
            count = Shape<start = 1>(ids)
            used = Slice(positions, zero, count)
            embedded = Gather(words, ids)
            x = Add(embedded, used)
            [first] product = MatMul(x, thin)
            hidden = Relu(product)
            column = Unsqueeze(mask, last)
            kept = Mul(hidden, column)
            pooled = ReduceSum<keepdims = 0>(kept, one)
            [second] scores = Gemm<transB = 1>(pooled, full)
        }""",
        zero=[0],
        one=[1],
        last=[-1],
        **weights,
    )
    words, positions, thin, full = (x.astype("float64") for x in weights.values())

    def reference(ids, mask):
        hidden = np.maximum((words[ids] + positions[: ids.shape[1]]) @ thin, 0)
        return (hidden * mask[..., None]).sum(1) @ full.T

    return model, reference


def sentences(rng, batch, tokens):
    return rng.integers(0, 50, (batch, tokens)), rng.random((batch, tokens), "float32")
