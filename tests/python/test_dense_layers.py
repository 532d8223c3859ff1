"""Dense attention, products of views, and the constant weights of a module, against NumPy."""

import numpy as np
import pytest
from scipy.special import softmax

import convolution_reference
import tulle
from support import assert_close, random_array
from tulle import ops

pytestmark = pytest.mark.usefixtures("inside_target")


def heads_of(x, count=2):
    return x.reshape(x.shape[0], x.shape[1], count, -1).transpose(0, 2, 1, 3)


def attention(q, k, v, mask, softmax=ops.softmax):
    weights = softmax(heads_of(q) @ heads_of(k).transpose(0, 1, 3, 2) * 0.25 + mask, axis=-1)
    return weights @ heads_of(v), weights


def attention_operands(rng, queries, keys, mask_rows=1):
    q, k, v = (random_array(rng, (3, length, 40)) for length in (queries, keys, keys))
    is_hidden = rng.random((3, 1, mask_rows, keys)) < 0.3
    is_hidden[..., 0] = False
    return q, k, v, np.where(is_hidden, -np.inf, 0).astype("float32")


def in_float64(arrays):
    return [array.astype(float) for array in arrays]


@pytest.mark.llvm
@pytest.mark.every_vector_width
def test_attention_is_one_pass_at_any_length(target, rng):
    layer = tulle.jit(lambda *operands: attention(*operands)[0])
    for queries, keys in [(66, 64), (71, 41), (173, 179)]:
        operands = attention_operands(rng, queries, keys, mask_rows=queries)
        assert_close(layer(*operands), attention(*in_float64(operands), softmax)[0])
    assert len(layer.explain(*operands).kernels) == 1


def test_the_weights_of_attention_may_be_a_result_too(target, rng):
    operands = attention_operands(rng, 7, 19)
    expected = attention(*in_float64(operands), softmax)
    for actual, wanted in zip(tulle.jit(attention)(*operands), expected, strict=True):
        assert_close(actual, wanted)


@pytest.mark.parametrize("queries", [1, 5])
def test_heads_that_share_their_keys(target, rng, queries):
    def grouped(q, k, v, library=ops, softmax=ops.softmax):
        def repeated(x):
            return library.broadcast_to(x[:, None], (2, 3, 45, 16)).reshape(1, 6, 45, 16)

        return softmax(q @ (repeated(k).transpose(0, 1, 3, 2) * 0.25), axis=-1) @ repeated(v)

    operands = [random_array(rng, shape) for shape in [(6, queries, 16), *[(2, 45, 16)] * 2]]
    layer = tulle.jit(grouped)
    assert_close(layer(*operands), grouped(*in_float64(operands), np, softmax))
    stored = {name for kernel in layer.explain(*operands).kernels for name in kernel.stores}
    assert stored.isdisjoint({"broadcast_to", "reshape", "transpose", "multiply"})


VIEWS = {
    "slices": lambda x: x[:, :, :6] @ x[:, 1:7, 6:],
    "steps": lambda x: x[:, ::-1, ::2] @ x[:, :6, ::3],
    "merged depth": lambda x: x.transpose(1, 0, 2).reshape(10, 48) @ x.reshape(48, 10),
    "merged columns": lambda x: x[0, :, :10] @ x.transpose(1, 0, 2).reshape(10, 48),
    "computed": lambda x: (x + 1).reshape(40, 12) @ -(x * x)[0].T,
}


def test_products_of_views(target, rng):
    x = random_array(rng, (4, 10, 12))
    actual = tulle.jit(lambda x: {name: view(x) for name, view in VIEWS.items()})(x)
    for name, view in VIEWS.items():
        assert_close(actual[name], view(x.astype(float)))


def exported(function, example, folder):
    tulle.jit(function).export(folder / "layer.so", example)
    return tulle.module.load(folder / "layer.so").entry_func


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("dtype", "columns", "lead"),
    [("float32", 64, ()), ("float32", 75, (1,)), ("float64", 41, (7,))],
)
def test_a_module_holds_dense_weights_in_any_order(target, rng, tmp_path, dtype, columns, lead):
    w, v = random_array(rng, (33, columns), dtype), random_array(rng, (70, columns), dtype)
    u = random_array(rng, (columns, 70), dtype).T

    def layers(x, transpose=ops.transpose):
        hidden = abs(x @ w)
        return (hidden @ transpose(v)) @ u

    function = exported(layers, random_array(rng, (5, *lead, 33), dtype), tmp_path)
    for rows in [0, 1, 8, 50]:
        x, y = random_array(rng, (rows, *lead, 33), dtype), np.empty((rows, *lead, columns), dtype)
        function(x, y)
        assert_close(y, layers(x.astype(float), np.transpose))


@pytest.mark.llvm
def test_a_head_may_share_the_table_of_embeddings(target, rng, tmp_path):
    table = random_array(rng, (75, 24))
    function = exported(
        lambda tokens: ops.take(table, tokens, axis=0) @ ops.transpose(table),
        np.arange(5),
        tmp_path,
    )
    tokens, y = np.array([74, 0, -1, 17]), np.empty((4, 75), "float32")
    function(tokens, y)
    assert_close(y, table[tokens].astype(float) @ table.T)
    with pytest.raises(tulle.Error, match="75"):
        function(np.array([0, 75, 0, 0]), y)


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("filters", "geometry"), [((14, 2, 4, 4), {"stride": 4, "groups": 2}), ((9, 4, 1, 1), {})]
)
def test_bias_and_residual_join_a_convolution(target, rng, filters, geometry):
    x, w, bias = (random_array(rng, shape) for shape in [(2, 4, 20, 28), filters, filters[0]])
    expected = convolution_reference.forward(x, w, bias, **geometry)
    residual = random_array(rng, expected.shape)
    layer = tulle.jit(lambda x: ops.relu(ops.conv2d(x, w, bias, **geometry) + residual))
    assert_close(layer(x), np.maximum(expected + residual, 0))
    assert len(layer.explain(x).kernels) == 1
