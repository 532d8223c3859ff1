"""pad and pad_backward, against NumPy."""

import math

import numpy as np
import pytest

import tulle
from pad_reference import pad_backward
from support import evaluate, like, raises
from tulle import ops, topi

pytestmark = pytest.mark.usefixtures("inside_target")

MODES = ["constant", "edge", "reflect"]
IMAGE = ((0, 0), (0, 0), (1, 2), (3, 4))


@pytest.mark.sampled
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("shape", "widths", "dtype"),
    [
        ((2, 3, 3, 5), IMAGE, "float32"),
        ((2, 3, 3, 5, 4), (*IMAGE, (3, 1)), "float64"),
        ((3, 9001), ((2, 0), (40, 1)), "int16"),
        ((40, 70), ((1, 1), (0, 0)), "float16"),
        ((2, 2, 2, 2, 2), 1, "uint8"),
    ],
)
def test_forward_and_backward(target, rng, mode, shape, widths, dtype):
    x = rng.integers(0, 100, shape).astype(dtype)
    y = ops.pad(x, widths, mode)
    np.testing.assert_array_equal(y, np.pad(x, widths, mode), strict=True)
    # Small integers add up exactly in every type.
    dy = rng.integers(0, 8, y.shape).astype(dtype)
    expected = pad_backward(dy, widths, mode).astype(dtype)
    np.testing.assert_array_equal(ops.pad_backward(dy, widths, mode), expected, strict=True)


@pytest.mark.llvm
@pytest.mark.parametrize("mode", MODES)
def test_gradient_against_finite_differences(target, rng, mode):
    x, dy = rng.standard_normal((3, 4)), rng.standard_normal((6, 7))
    steps = np.eye(x.size).reshape(-1, *x.shape)
    slopes = [np.vdot(ops.pad(x + s, (1, 2), mode) - ops.pad(x, (1, 2), mode), dy) for s in steps]
    np.testing.assert_allclose(ops.pad_backward(dy, (1, 2), mode).ravel(), slopes, atol=1e-13)


def test_gradient_goes_to_the_original_cells(target):
    dy = np.float32([10, 20, 30, 40, 50, 60])
    assert ops.pad_backward(dy, (1, 2)).tolist() == [20, 30, 40]


def test_wide_edges_are_summed_accurately(target):
    dy = np.full((3, 1_000_002), 0.1, "float32")
    widths = ((1, 1), (1_000_000, 0))
    expected = pad_backward(dy, widths, "edge")
    np.testing.assert_allclose(ops.pad_backward(dy, widths, "edge"), expected, rtol=2**-22)


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("widths", "values"),
    [
        (2, 7.9),
        ((1,), (4, 5)),
        (np.array([[1, 0]]), np.uint8(3)),
        ([[1], [2]], ((1, 2), (3, 4))),
        (0, 1),
    ],
)
def test_forms_of_widths_and_values(target, widths, values):
    x = np.arange(6, dtype="int32").reshape(2, 3)
    expected = np.pad(x, widths, constant_values=values)
    np.testing.assert_array_equal(ops.pad(x, widths, constant_values=values), expected, strict=True)


@pytest.mark.llvm
def test_odd_operands(target):
    assert ops.pad(np.array([False]), 1, constant_values=True).tolist() == [True, False, True]
    assert ops.pad(np.ones((0, 1)), (1, 0), constant_values=-math.inf).tolist() == [[-math.inf] * 2]
    assert ops.pad(np.ones((0, 2)), ((0, 0), (1, 1)), "reflect").shape == (0, 4)
    assert ops.pad(np.array(3.0), 2) == 3
    assert ops.pad_backward(np.ones(2), 1).shape == (0,)
    assert ops.pad_backward(np.ones(6), (2, 3), "edge").tolist() == [6]


@pytest.mark.parametrize("mode", MODES)
def test_fuses_into_one_kernel(target, rng, mode):
    x = rng.standard_normal((2, 3, 9, 40), "float32")
    forward = tulle.jit(lambda x: ops.relu(ops.pad(x * 2, IMAGE, mode)))
    np.testing.assert_array_equal(forward(x), np.maximum(np.pad(x * 2, IMAGE, mode), 0))
    backward = tulle.jit(lambda dy: ops.pad_backward(dy, IMAGE, mode) * 2)
    assert len(forward.explain(x).kernels) == len(backward.explain(x).kernels) == 1


@pytest.mark.llvm
def test_exports_with_a_free_batch(target, rng, tmp_path):
    @tulle.jit
    def border(x):
        return ops.pad(x, IMAGE, "reflect")

    border.export(tmp_path / "border.so", np.ones((2, 3, 4, 5), "float32"))
    x, y = rng.random((7, 3, 4, 5), "float32"), np.empty((7, 3, 7, 12), "float32")
    tulle.module.load(tmp_path / "border.so")["border"](x, y)
    np.testing.assert_array_equal(y, np.pad(x, IMAGE, "reflect"))


@pytest.mark.parametrize("mode", ["constant", "symmetric", "reflect"])
def test_topi_with_variable_lengths(target, rng, mode):
    x = rng.random((3, 21), "float32")
    X = tulle.placeholder((tulle.var("m"), tulle.var("n")))
    if mode == "constant":
        Y, extra = topi.nn.pad(X, [1, 3], [2, 9], pad_value=1.5), {"constant_values": 1.5}
    else:
        Y, extra = topi.nn.mirror_pad(X, [1, 3], [2, 9], mode.upper()), {}
    y = evaluate(Y, {X: x}, target, topi.generic.schedule_injective, shape=(6, 33))
    np.testing.assert_array_equal(y, np.pad(x, ((1, 2), (3, 9)), mode, **extra))


def test_a_variable_length_too_short_to_reflect_raises(target):
    X = tulle.placeholder((tulle.var("n"),), name="X")
    Y = topi.nn.mirror_pad(X, [3], mode="REFLECT")
    with pytest.raises(tulle.Error, match="X"):
        evaluate(Y, {X: np.ones(3, "float32")}, target, topi.generic.schedule_injective, (9,))


@pytest.mark.llvm
def test_the_interior_of_a_row_needs_no_masks_or_gathers(target):
    X = tulle.placeholder((4, 1000))
    for Y in (topi.nn.pad(X, [1, 1]), topi.nn.mirror_pad(X, [1, 1], mode="REFLECT")):
        code = tulle.build(topi.generic.schedule_injective(Y), [X, Y]).get_source("ll")
        assert "load <" in code
        assert "llvm.masked" not in code


X23 = np.ones((2, 3), "int8")


@pytest.mark.parametrize(
    ("mistake", "builtin", "message"),
    [
        (lambda: ops.pad(X23, (0, 2), "reflect"), ValueError, r"pad_width is \(0, 2\) on axis 0"),
        (lambda: ops.pad_backward(X23, (1, 0), "reflect"), ValueError, "pad_width .* below"),
        (lambda: ops.pad_backward(X23, (1, 2)), ValueError, "pad_width .* only length 2"),
        (lambda: ops.pad(X23[:0], 1, "edge"), ValueError, "pad_width .* no element"),
        (lambda: ops.pad(X23, -1), ValueError, "pad_width .* negative"),
        (lambda: ops.pad(X23, 2**63), ValueError, "pad_width"),
        (lambda: ops.pad(X23, 1.5), TypeError, "pad_width must be an integer"),
        (lambda: ops.pad(X23, (1, 2, 3)), ValueError, "pad_width must be a number, a pair"),
        (lambda: ops.pad(X23, [(1, 1)] * 3), ValueError, "each of the 2 axes"),
        (lambda: ops.pad(X23, 1, "wrap"), ValueError, "mode must be"),
        (lambda: ops.pad(X23, 1, "edge", 2), ValueError, "constant_values has no meaning"),
        (lambda: ops.pad(X23, 1, constant_values=300), ValueError, "constant_values is 300"),
        (lambda: ops.pad(X23, 1, constant_values=math.nan), ValueError, "constant_values is nan"),
        (lambda: ops.pad(X23, 1, constant_values="0"), TypeError, "constant_values must be"),
        (lambda: topi.nn.pad(like(X23), [1]), ValueError, "pad_before must have a width for each"),
        (lambda: topi.nn.mirror_pad(like(X23), [3, 0]), ValueError, "must not exceed"),
    ],
)
def test_mistakes(mistake, builtin, message):
    with raises(builtin, message):
        mistake()
