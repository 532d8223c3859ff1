"""Graphs of many layers: what they compile, store and fuse."""

import importlib
import re

import numpy as np
import pytest

import tulle
from support import assert_close, call, raises, random_array, run_python
from tulle import ops


def pruned(rng, rows, columns, density=0.2):
    """A weight that keeps the scale of its operand, as a matrix and as an array."""
    dense = random_array(rng, (rows, columns)) * (rng.random((rows, columns)) < density)
    dense /= np.float32(np.sqrt(density * columns))
    return tulle.sparse(dense), dense.astype("float64")


def compiled_by(call):
    before = tulle.stats()["kernels_compiled"]
    return call(), tulle.stats()["kernels_compiled"] - before


def test_equal_layers_are_compiled_once(target, rng):
    x = random_array(rng, (40, 24))
    gains = [random_array(rng, 24) for _ in range(12)]

    def network(m, x):
        for gain in gains:
            x = m.cumsum(m.tanh(x * gain), axis=0) / 8
        return x

    layers = tulle.jit(lambda x: network(ops, x), target=target)
    found, count = compiled_by(lambda: layers(x))
    assert_close(found, network(np, x.astype("float64")))
    assert 0 < count <= len(layers.explain(x).kernels) / 4


@pytest.mark.llvm
def test_a_function_has_thousands_of_operators():
    def count(x):
        for _ in range(1500):
            x = x + 1
        return x

    np.testing.assert_array_equal(tulle.jit(count)(np.arange(50)), np.arange(50) + 1500)


@pytest.mark.llvm
def test_the_limit_on_loops_holds_for_each_nest_alone():
    X = Y = tulle.placeholder((2,) * 9)
    for _ in range(1900):
        Y = tulle.topi.negative(Y)
    assert str(tulle.lower(tulle.create_schedule(Y.op), [X, Y])).count("for ") == 9 * 1900


@pytest.mark.llvm
def test_too_many_temporaries_are_an_error():
    X = Y = tulle.placeholder((4,))
    for _ in range(2002):
        Y = tulle.topi.negative(Y)
    with raises(ValueError, "at most 2000 temporaries"):
        tulle.lower(tulle.create_schedule(Y.op), [X, Y])


def test_a_lookup_is_checked_beside_a_product_that_needs_no_check(target, rng):
    (W, w), table = pruned(rng, 64, 48), random_array(rng, (30, 48))
    layer = tulle.jit(lambda ids: ops.take(table, ids, axis=0) @ W.T, target=target)
    ids = rng.integers(0, 30, 40)
    assert_close(layer(ids), table[ids] @ w.T)
    checks = [
        line for line in layer.explain(ids).ir.splitlines() if line.lstrip().startswith("check ")
    ]
    assert checks
    assert not any("columns" in line or "indices" in line for line in checks)
    ids[17] = 30
    with raises(ValueError, "30"):
        layer(ids)


def normalised(m, x):
    centred = x - m.mean(x, axis=-1, keepdims=True)
    return centred / m.sqrt(m.mean(centred * centred, axis=-1, keepdims=True) + 1e-5)


def blocks(m, x, a, b, c, d):
    x = normalised(m, m.tanh(x @ a.T + 1) @ b.T + x)
    return normalised(m, m.tanh(x @ c.T + 1) @ d.T + x)


def gated(m, x, a, b, c, d):
    for down in (b, d):
        unit = x / m.sqrt(m.mean(x * x, axis=-1, keepdims=True) + 1)
        x = x + (m.tanh(unit @ a.T) * (unit @ c.T)) @ down.T
    return x


def shown(m, x, a, b, c, d):
    """What lies between the products is also a result, and is summed across tokens."""
    hidden = m.tanh(m.tanh(x @ a.T) @ b.T)
    scale = m.max(m.abs(hidden), axis=-1, keepdims=True)
    last = m.tanh((hidden / scale) @ c.T) @ d.T
    return last, hidden, scale, m.sum(hidden, axis=-2)


def in_groups(m, x, a, b, c, d):
    hidden = m.reshape(x @ a.T, (-1, 4, 22))
    hidden = m.reshape(normalised(m, hidden), (-1, 88))
    return m.concatenate([-hidden[:, 44:], hidden[:, :44]], axis=1) @ b.T


def weighted(m, x, a, b, c, d):
    """Arrays that no product made meet those that one did."""
    by_token = m.sum(x, axis=-1, keepdims=True)
    return ((m.maximum(x @ a.T, 0) * by_token) @ b.T * x + x[:1]) @ c.T


def by_columns(m, x, a, b, c, d):
    x = m.transpose(m.reshape(x, (-1, 72)))
    hidden = b @ m.tanh(a @ x) + x
    return c @ (hidden - m.mean(hidden, axis=0))


def turned(m, x, a, b, c, d):
    return m.transpose(b @ m.transpose(m.tanh(m.reshape(x, (-1, 72)) @ a.T))) @ c.T


NETWORKS = [blocks, gated, shown, in_groups, weighted, by_columns, turned]


def with_weights(rng, network, target="llvm"):
    """The network for Tulle and for NumPy. Its densities get tiles of different widths."""
    shapes = [(88, 72, 0.15), (72, 88, 0.6), (88, 72, 0.5), (72, 88, 0.15)]
    matrices, arrays = zip(*(pruned(rng, *shape) for shape in shapes), strict=True)
    return (
        tulle.jit(lambda x: network(ops, x, *matrices), target=target),
        lambda x: network(np, x.astype("float64"), *arrays),
    )


def assert_all_close(found, expected):
    for pair in zip(found, expected, strict=True) if type(found) is tuple else [(found, expected)]:
        assert_close(*pair)


@pytest.mark.llvm
@pytest.mark.parametrize("shape", [(128, 72), (3, 37, 72)])
@pytest.mark.parametrize("network", NETWORKS)
def test_what_lies_between_products_is_right(rng, network, shape):
    layers, reference = with_weights(rng, network)
    x = random_array(rng, shape)
    assert_all_close(layers(x), reference(x))


@pytest.mark.products
@pytest.mark.every_vector_width
def test_blocks_are_right_on_every_target(rng, target):
    layers, reference = with_weights(rng, blocks, target)
    x = random_array(rng, (2, 35, 72))
    assert_close(layers(x), reference(x))


@pytest.mark.llvm
def test_an_infinity_stays_with_its_token(rng):
    layers, reference = with_weights(rng, gated)
    x = random_array(rng, (3, 37, 72))
    expected = reference(x)
    x[2, 36, 5] = np.inf
    found = layers(x)
    assert np.isnan(found[2, 36]).all()
    assert_close(found.reshape(-1, 72)[:-1], expected.reshape(-1, 72)[:-1])


@pytest.mark.llvm
def test_layers_are_packed_once_and_unpacked_once(rng):
    weights = [pruned(rng, 96, 96)[0] for _ in range(6)]
    bias = random_array(rng, 96)

    @tulle.jit
    def encoder(x):
        for first, second in zip(weights[::2], weights[1::2], strict=True):
            x = normalised(ops, ops.gelu(x @ first.T + bias) @ second.T + bias + x)
        return x

    explanation = encoder.explain(random_array(rng, (2, 64, 96)))
    first, *between, last = explanation.kernels
    assert first.computes[-1] == "packed"
    assert last.computes == ("unpacked",)
    assert ["product" in kernel.computes for kernel in between] == [True, True, False] * 3
    assert not any("packed" in kernel.computes for kernel in between)


@pytest.mark.llvm
def test_products_share_the_packing_of_their_operand(rng):
    weights, arrays = zip(*(pruned(rng, 96, 96) for _ in range(3)), strict=True)
    heads = tulle.jit(lambda x: tuple(x @ weight.T + 1 for weight in weights))
    x = random_array(rng, (2, 45, 96))
    assert_all_close(heads(x), [x @ w.T + 1 for w in arrays])
    assert ["packed" in k.computes for k in heads.explain(x).kernels] == [True] + [False] * 3


def residual_model(rng, layers, width):
    """Residual layers over [batch, tokens, width] as an ONNX model, and their weights."""
    onnx = pytest.importorskip("onnx")
    weights = [pruned(rng, width, width, 0.1)[1].astype("float32") for _ in range(layers + 1)]
    layer = "p{0} = MatMul(x{0}, w{0}) t{0} = Tanh(p{0}) x{1} = Add(x{0}, t{0})"
    shape = f"float[batch, tokens, {width}]"
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> residual ({shape} x0) => ({shape} y) {{'
        + " ".join(layer.format(i, i + 1) for i in range(layers))
        + f" p = MatMul(x{layers}, w{layers}) y = Relu(p) }}"
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(weight, f"w{i}") for i, weight in enumerate(weights)
    )
    return importlib.import_module("tulle.onnx").load(model), weights


@pytest.mark.products
def test_epilogues_are_fused_when_batch_and_tokens_are_free(rng, target, tmp_path):
    model, weights = residual_model(rng, 2, 96)
    example = random_array(rng, (2, 50, 96))
    model.export(tmp_path / "model.so", example, target=target)
    function = tulle.module.load(tmp_path / "model.so").entry_func
    for batch, tokens in [(1, 1), (3, 43), (70, 2), (2, 64), (0, 5), (4, 0)]:
        x = expected = random_array(rng, (batch, tokens, 96))
        for weight in weights[:-1]:
            expected = expected + np.tanh(expected @ weight.astype("float64"))
        (found,) = call(function, target, [x], [(x.shape, "float32")])
        assert_close(found, np.maximum(expected @ weights[-1], 0))
    for x in (example, example[:1]) if target == "llvm" else ():
        explanation = model.explain(x)
        products = [k.computes for k in explanation.kernels if "product" in k.computes]
        assert [computes[-1] for computes in products] == ["add", "add", "relu"]
        # Each task sums one tile.
        assert re.findall(r"allocate sums\w*: float32\[(.*?),", explanation.ir) == ["1"] * 3


# Prints how many arrays of the input's size the process grows by in a call.
GROWTH = """
    import re, sys, numpy, tulle
    function = tulle.module.load(sys.argv[1]).entry_func
    x, y = (numpy.ones((50, 999, 96), "float32") for _ in range(2))
    peak = lambda: int(re.search(r"VmHWM:(.*)kB", open("/proc/self/status").read())[1]) * 1024
    before = peak()
    function(x, y)
    print((peak() - before) / x.nbytes)
"""


@pytest.mark.llvm
def test_a_deep_model_with_free_lengths_takes_two_buffers(rng, tmp_path):
    model, _ = residual_model(rng, 12, 96)
    model.export(tmp_path / "model.so", random_array(rng, (2, 50, 96)))
    assert 1 < float(run_python("-c", GROWTH, tmp_path / "model.so")) < 2.5


@pytest.mark.llvm
def test_an_export_is_kept_for_its_own_numbers_alone(rng, tmp_path):
    x = random_array(rng, (20, 7))
    for scale, is_new in [(0.125, True), (0.375, True), (0.125, False)]:
        function = tulle.jit(lambda x, scale=scale: ops.cosh(x) * scale)
        _, count = compiled_by(lambda f=function: f.export(tmp_path / "scaled.so", x))
        assert (count > 0) == is_new
        loaded = tulle.module.load(tmp_path / "scaled.so").entry_func
        assert_close(call(loaded, "llvm", [x], [(x.shape, "float32")])[0], np.cosh(x) * scale)
