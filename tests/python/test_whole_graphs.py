"""Graphs of many layers: what they compile, store and fuse."""

import numpy as np
import pytest

import tulle
from support import assert_close, raises, random_array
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
