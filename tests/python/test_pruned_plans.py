"""The CPU's plans for pruned layers, against dense products."""

import numpy as np
import pytest

import tulle
from tulle import ops

pytestmark = pytest.mark.llvm


def pruned(rng, shape, density, block=(1, 1)):
    """With small whole values, so that every order of a sum gives the same result."""
    counts = [-(-length // side) for length, side in zip(shape, block, strict=True)]
    stored = np.kron(rng.random(counts) < density, np.ones(block))[: shape[0], : shape[1]]
    return (stored * rng.choice([-2, -1, 1, 3], shape)).astype("float32")


def operand(rng, *shape):
    return rng.integers(-4, 5, shape).astype("float32")


def check_linear(weight, matrix, x):
    """X·Wᵀ, also with an infinity and a NaN, which only stored entries may meet."""
    np.testing.assert_array_equal(x @ matrix.T, x @ weight.T)
    x[..., 0], x[..., -1] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = np.where(weight != 0, weight * x[..., None, :], 0).sum(-1)
    assert np.isfinite(expected).any()
    np.testing.assert_array_equal(x @ matrix.T, expected)


@pytest.mark.parametrize(("block", "height"), [((4, 1), 4), ((16, 4), 4), ((2, 2), 2)], ids=str)
def test_the_rows_of_a_block_share_their_loads(rng, block, height):
    weight = pruned(rng, (270, 600), 0.05, block)
    weight[rng.random(weight.shape) < 0.01] = 0
    matrix, x = tulle.sparse(weight), operand(rng, 32, 600)
    plan = matrix.T.explain(x, side="right")
    assert (plan.format, plan.parameters["height"]) == ("panels", height)
    check_linear(weight, matrix, x)


def test_uneven_rows_of_several_windows_feed_a_second_product(rng):
    first, second = pruned(rng, (603, 300), 0.2), pruned(rng, (70, 603), 0.1)
    first[rng.random(603) < 0.3, 128:] = 0
    first[256:400] = 0
    a, b = tulle.sparse(first), tulle.sparse(second)
    x, bias = operand(rng, 128, 300), operand(rng, 603)
    layers = tulle.jit(lambda x: ops.maximum(x @ a.T + bias, 0) @ b.T)
    np.testing.assert_array_equal(layers(x), np.maximum(x @ first.T + bias, 0) @ second.T)
    np.testing.assert_array_equal(a @ x.T.copy(), first @ x.T)
