"""Chains that repeat their operands, which must compile however large they are as trees."""

import numpy as np
import pytest

import tulle
from tulle import ops


def repeated(step, x, count):
    for _ in range(count):
        x = step(x)
    return x


def choices(m, x, y, z):
    return repeated(lambda t: m.where(t > 0, y, z), x, 20)


def bent(m, x, count):
    return repeated(lambda t: m.where(t > 0, t - 1, t + 2), x, count)


CHAINS = {
    "conditions": choices,
    "within an arm": lambda m, x, y, z: m.where(y > 0, bent(m, x, 5), z),
    "within some rows": lambda m, x, y, z: m.concatenate([y, choices(m, x, y, z), z]),
    "argmin": lambda m, x, y, z: bent(m, x, 9).argmin(0),
    "argmax of remainders": lambda m, x, y, z: repeated(lambda t: t % 7 - 2, x, 4).argmax(1),
    "before a sum": lambda m, x, y, z: bent(m, x, 14).sum(0),
    "long before a sum": lambda m, x, y, z: repeated(lambda t: -t + y, x, 300).sum(1),
    "indices": lambda m, x, y, z: m.take(y, bent(m, x.astype("int32"), 6)),
}


@pytest.mark.llvm
@pytest.mark.parametrize("name", CHAINS)
def test_nested_choices(name, target, rng):
    arrays = rng.integers(-3, 4, (3, 40, 70)).astype("float32")
    actual = tulle.jit(CHAINS[name], target=target)(ops, *arrays)
    np.testing.assert_array_equal(actual, CHAINS[name](np, *arrays))
