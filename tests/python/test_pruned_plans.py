"""The CPU's plans for pruned layers, against dense products."""

import re

import numpy as np
import pytest

import tulle
from tulle import ops, topi
from tulle.topi.sparse import formats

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


@pytest.mark.parametrize("block", [(16, 1), (4, 4), (1, 8), (4, 1), (1, 4)], ids=str)
def test_one_row_meets_whole_blocks(rng, block):
    weight = pruned(rng, (80, 296), 0.2, block)
    matrix, x = tulle.sparse(weight), operand(rng, 1, 296)
    plan = matrix.T.explain(x, side="right")
    assert plan.format == "bsr"
    assert (plan.parameters["height"], plan.parameters["width"]) == (min(block[0], 8), block[1])
    check_linear(weight, matrix, x)


def two_of_four(rng, shape):
    kept = rng.permuted(np.tile([1, 1, 0, 0], (shape[0], shape[1] // 4, 1)), axis=-1)
    return pruned(rng, shape, 1) * kept.reshape(shape).astype("float32")


@pytest.mark.parametrize("kind", ["30%", "uneven", "2:4", "many columns"])
def test_one_row_meets_a_dense_layer(rng, kind):
    shape = (19, 66_001) if kind == "many columns" else (603, 300)
    weight = two_of_four(rng, shape) if kind == "2:4" else pruned(rng, shape, 0.3)
    if kind == "uneven":
        weight[rng.random(shape) > rng.random((603, 1)) * 2 - 0.3] = 0
    check_linear(weight, tulle.sparse(weight), operand(rng, 1, shape[1]))


def test_a_few_rows_meet_a_half_dense_layer(rng):
    weight = two_of_four(rng, (75, 100))
    matrix, x = tulle.sparse(weight), operand(rng, 3, 100)
    np.testing.assert_array_equal(matrix @ x.T.copy(), weight @ x.T)
    check_linear(weight, matrix, x)


def test_one_row_passes_through_fused_layers(rng):
    up, down = pruned(rng, (150, 70), 0.4), pruned(rng, (70, 150), 0.4)
    a, b, x = tulle.sparse(up), tulle.sparse(down), operand(rng, 1, 70)
    block = tulle.jit(lambda x: ops.maximum(2 * x @ a.T, 0) @ b.T + x)
    np.testing.assert_array_equal(block(x), np.maximum(2 * x @ up.T, 0) @ down.T + x)
    with_new_values = tulle.jit(lambda values, x: x @ a.with_values(values).T)
    np.testing.assert_array_equal(with_new_values(2 * a.data, x), 2 * x @ up.T)


@pytest.mark.parametrize(
    ("processor", "lanes"), [("sandybridge", None), ("haswell", 8), ("skylake-avx512", 16)]
)
def test_spans_are_planned_where_they_compile_to_shuffles(rng, processor, lanes):
    target = f"llvm -mtriple=x86_64-linux-gnu -mcpu={processor}"
    matrix = tulle.sparse(pruned(rng, (64, 200), 0.3), target=target)
    plan = matrix.explain(operand(rng, 200))
    assert plan.format == ("spans" if lanes else "sliced")
    if lanes:
        W, x = formats.inspect(matrix, "spans", lanes=lanes).declare(), tulle.placeholder((200,))
        with tulle.target.create(target):
            y = W.product(x)
            module = tulle.build(topi.generic.schedule_spmm(y), [*W.tensors, x, y])
        assert re.search(r"vperm(ps|d)\b", module.get_source("asm"))


@pytest.mark.parametrize("lanes", [4, 16])
def test_spans_of_other_lengths_than_a_vector(rng, lanes):
    weight, v = pruned(rng, (45, 90), 0.3), operand(rng, 90)
    inspection = formats.inspect(weight, "spans", lanes=lanes)
    W, x = inspection.declare(), tulle.placeholder((90,))
    y, result = W.product(x), np.empty(45, "float32")
    tulle.build(topi.generic.schedule_spmm(y), [*W.tensors, x, y])(*inspection.arrays(), v, result)
    np.testing.assert_array_equal(result, weight @ v)
