"""LSTM against NumPy in float64, finite differences and PyTorch."""

import numpy as np
import pytest

import lstm_reference
import tulle
from operator_list.recurrent import backward, forward
from support import raises, random_array
from tulle import ops
from tulle._jit.trees import leaves


def problem(rng, samples, steps, inputs, hidden, dtype="float32", density=1.0):
    """x, w_ih, w_hh, bias, h and c, and then dy, dh and dc."""
    state = (samples, hidden)
    shapes = [(samples, steps, inputs), (4 * hidden, inputs), (4 * hidden, hidden), (4 * hidden,)]
    shapes += [state, state, (samples, steps, hidden), state, state]
    arrays = [random_array(rng, shape, dtype) for shape in shapes]
    for weight in arrays[1:3]:
        weight *= (rng.random(weight.shape) < density) / np.sqrt(max(weight.shape[1], 1))
    return arrays


def assert_near(actual, expected, dtype):
    """Each of the few steps adds a few roundings of the largest value."""
    for found, wanted in zip(leaves(actual), leaves(expected), strict=True):
        if isinstance(found, tulle.SparseMatrix):
            found = found.toarray()
        assert (found.dtype, found.shape) == (dtype, wanted.shape)
        tolerance = 16 * np.finfo(dtype).eps * np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance)


def check(target, arrays, sparse="", reverse=False):
    """`sparse` names the weights to pass as matrices; a capital, as a traced transpose."""
    wide = [x.astype(np.float64) for x in arrays]
    dx, *of_weights, dbias, of_state = lstm_reference.lstm_backward(*wide, reverse=reverse)
    operands = list(arrays)
    for position, letter in enumerate("ih", 1):
        if letter in sparse.lower():
            weight = arrays[position]
            operands[position] = tulle.sparse(weight if letter in sparse else weight.T)
            of_weights[position - 1] *= weight != 0

    @tulle.jit(target=target)
    def both(x, w_ih, w_hh, bias, h, c, dy, dh, dc):
        w_ih, w_hh = (ops.transpose(w) if k in sparse else w for k, w in [("I", w_ih), ("H", w_hh)])
        given = (x, w_ih, w_hh, bias, (h, c), reverse)
        return ops.lstm(*given), ops.lstm_backward(*given, dy=dy, dh=dh, dc=dc)

    results = both(*operands)
    expected = lstm_reference.lstm(*wide[:6], reverse), (dx, *of_weights, dbias, of_state)
    assert_near(results, expected, arrays[0].dtype)
    for weight, gradient in zip(operands[1:3], results[1][1:3], strict=True):
        assert type(gradient) is type(weight)
        assert getattr(gradient, "nnz", 0) == getattr(weight, "nnz", 0)


@pytest.mark.parametrize(
    ("sizes", "dtype", "sparse", "reverse"),
    [((35, 3, 9, 21), "float32", "", True), ((1, 5, 6, 37), "float64", "iH", True)],
)
def test_both_directions_on_each_target(rng, target, sizes, dtype, sparse, reverse):
    check(target, problem(rng, *sizes, dtype, 0.3), sparse, reverse)


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("sizes", "dtype", "sparse"),
    [
        ((1, 40, 7, 33), "float32", "I"),
        ((7, 2, 3, 16), "float64", ""),
        ((45, 3, 9, 19), "float32", "h"),
        ((40, 2, 3, 48), "float32", "H"),
        ((3, 1, 1, 1), "float32", "ih"),
        ((2, 3, 0, 5), "float32", "i"),
    ],
)
def test_tiles_and_mixed_weights(rng, set_threads, sizes, dtype, sparse):
    set_threads(3)
    check("llvm", problem(rng, *sizes, dtype, 0.5), sparse)


@pytest.mark.parametrize("sparse", ["", "ih"])
@pytest.mark.parametrize("sizes", [(2, 0, 3, 5), (0, 2, 3, 5), (2, 3, 5, 0)])
@pytest.mark.sampled
def test_empty_axes(rng, target, sizes, sparse):
    check(target, problem(rng, *sizes), sparse)


@pytest.mark.llvm
def test_gradients_match_finite_differences(rng):
    *operands, dy, dh, dc = problem(rng, 2, 3, 2, 3, "float64")

    def loss():
        return sum(map(np.vdot, leaves(forward(*operands)), (dy, dh, dc)))

    for operand, gradient in zip(operands, leaves(backward(*operands, dy, dh, dc)), strict=True):
        for index in np.ndindex(operand.shape):
            middle, losses = operand[index], []
            for step in (1e-6, -1e-6):
                operand[index] = middle + step
                losses.append(loss())
            operand[index] = middle
            assert gradient[index] == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=1e-8)


@pytest.mark.llvm
def test_a_bidirectional_layer_matches_pytorch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer = torch.nn.LSTM(3, 5, batch_first=True, bidirectional=True).double()
    x, dy = torch.randn(2, 4, 3).double().requires_grad_(), torch.randn(2, 4, 10).double()
    y, (h, c) = layer(x)
    y.backward(dy)
    dx = 0
    for side, weights in enumerate(layer.all_weights):
        w_ih, w_hh, *biases = (weight.detach() for weight in weights)
        operands = (x.detach(), w_ih, w_hh, sum(biases), None, bool(side))
        half = slice(5 * side, 5 * side + 5)
        torch.testing.assert_close(ops.lstm(*operands), (y[..., half], (h[side], c[side])))
        own_dx, *gradients, _ = ops.lstm_backward(*operands, dy=dy[..., half])
        torch.testing.assert_close(gradients, [weight.grad for weight in weights[:3]])
        dx += own_dx
    torch.testing.assert_close(dx, x.grad)


@pytest.mark.llvm
def test_lengths_of_sequences_share_their_code(rng):
    x, w_ih, w_hh, _, h, c = problem(rng, 2, 20, 3, 4, density=0.5)[:6]
    weights = w_ih, tulle.sparse(w_hh)
    ops.lstm(x, *weights)
    before = tulle.stats()
    for steps in (5, 11, 19):
        part = x[:, :steps].copy()
        expected = lstm_reference.lstm(part.astype("float64"), w_ih, w_hh, 0, 0 * h, 0 * c)
        assert_near(ops.lstm(part, *weights), expected, "float32")
    assert all(tulle.stats()[name] == before[name] for name in ("kernels_compiled", "cache_hits"))


def test_a_step_is_two_kernels_without_the_input_product(rng, target):
    kernels = tulle.jit(forward, target=target).explain(*problem(rng, 64, 4, 33, 256)[:6]).kernels
    steps = [k.computes for k in kernels if {"lstm.gates", "lstm.cell"} & set(k.computes)]
    assert steps == [("lstm.gates.sums", "lstm.gates"), ("lstm.cell",)]


@pytest.mark.llvm
def test_an_exported_layer_takes_any_batch(rng, tmp_path):
    x, w_ih, w_hh, bias, h, c = problem(rng, 11, 5, 3, 4, density=0.5)[:6]
    weights = tulle.sparse(w_ih), tulle.sparse(w_hh)

    @tulle.jit
    def layer(x):
        return ops.relu(ops.lstm(x, *weights, bias)[0])

    layer.export(tmp_path / "layer.so", x[:2])
    expected = lstm_reference.lstm(x.astype("float64"), w_ih, w_hh, bias, 0 * h, 0 * c)[0].clip(0)
    for samples in (11, 1, 0):
        y = np.full((samples, 5, 4), np.nan, "float32")
        tulle.module.load(tmp_path / "layer.so")["layer"](x[:samples], y)
        assert_near(y, expected[:samples], "float32")


@pytest.mark.llvm
def test_types_promote(rng):
    x, w_ih, w_hh, bias, h, c = problem(rng, 2, 3, 3, 4, "float16")[:6]
    wide = [array.astype("float64") for array in (x, w_ih, w_hh, bias, h, c)]
    expected = lstm_reference.lstm(*wide)
    assert_near(forward(x, w_ih, w_hh, bias, h, c), expected, "float16")
    assert_near(forward(wide[0], tulle.sparse(w_ih), w_hh, bias, h, c), expected, "float64")


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"x": np.ones((4, 3))}, ValueError, "x must have rank 3"),
        ({"w_hh": np.ones(8)}, ValueError, "w_hh must have rank 2"),
        ({"w_hh": np.ones((2, 8))}, ValueError, r"w_hh must have shape \[4H, H\]"),
        ({"w_ih": np.ones((8, 4))}, ValueError, r"w_ih .* = \[8, 3\], but has shape \[8, 4\]"),
        ({"bias": np.ones(2)}, ValueError, r"bias must have shape \[4H\] = \[8\]"),
        ({"state": np.ones((2, 2))}, TypeError, r"state must be a pair \(h, c\)"),
        ({"state": (None, np.ones((1, 2)))}, ValueError, r"c must have shape \[N, H\]"),
        ({"dy": np.ones((4, 5, 2))}, ValueError, r"dy must have shape \[N, T, H\]"),
        ({"reverse": "yes"}, TypeError, "reverse"),
    ],
)
def test_mistakes(changes, kind, message):
    operands = {"x": np.ones((5, 4, 3)), "w_ih": np.ones((8, 3)), "w_hh": np.ones((8, 2))}
    with raises(kind, f"lstm_backward: {message}"):
        ops.lstm_backward(**operands | changes)
