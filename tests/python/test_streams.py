"""A stream of new shapes gives right results from the code of the first."""

import numpy as np
import pytest

import tulle
from support import assert_close, random_array
from tulle import ops

pytestmark = pytest.mark.llvm

# All of one class, with lengths that agree by chance in some.
SHAPES = [(60, 44), (64, 64), (90, 36), (48, 96), (72, 72)]

DENSE = {
    "slices": lambda x: x[1:, 2:] - x[:-1, :-2],
    "steps": lambda x: x[::-2, -5:],
    "a row": lambda x: x[len(x) // 2],
    "ravel": lambda x: x.ravel() * 2,
    "reshape": lambda x: x.reshape(4, -1),
    "split": lambda x: x.reshape(len(x) // 2, 2, -1).sum(1),
    "concatenate": lambda x: np.concatenate([x, 2 * x]) + np.concatenate([x[:2], x, x[2:]]),
    "broadcast": lambda x: np.broadcast_to(x[0], (len(x) + 1, x.shape[1])),
    "pad": lambda x: np.pad(x, ((1, 2), (3, 0))),
    "reflect": lambda x: np.pad(x, 2, "reflect"),
    "product": lambda x: x @ x.T,
}

SPARSE = {
    "on the right": lambda A, x: x[:16] @ A.T,
    "on the left": lambda A, x: A @ x.T,
    "entries": lambda A, x: A * x,
    "dense": lambda A, x: A + x,
    "sums": lambda A, x: A.sum(0) + A.max(0),
    "flattened": lambda A, x: np.ravel(x) + ops.ravel(A),
}


def builds():
    return tulle.stats()["kernels_compiled"] + tulle.stats()["cache_hits"]


def check_stream(function, reference, cases):
    for number, (operands, dense) in enumerate(cases):
        before, result = builds(), function(*operands)
        assert number == 0 or builds() == before, [x.shape for x in operands]
        actual = result.toarray() if isinstance(result, tulle.SparseMatrix) else result
        assert_close(actual, reference(*dense))


@pytest.mark.parametrize("name", DENSE)
def test_dense(rng, name):
    arrays = [[random_array(rng, shape)] for shape in SHAPES]
    check_stream(tulle.jit(DENSE[name]), DENSE[name], zip(arrays, arrays, strict=True))


@pytest.mark.parametrize("name", SPARSE)
def test_sparse(rng, name):
    cases = []
    for shape in SHAPES:
        a, x = random_array(rng, shape) * (rng.random(shape) < 0.15), random_array(rng, shape)
        cases.append(([tulle.sparse(a, prepare=False), x], [a, x]))
    check_stream(tulle.jit(SPARSE[name]), SPARSE[name], cases)


def test_the_gradient_of_take(rng):
    def reference(dy, indices, nodes):
        np.add.at(sums := np.zeros((len(nodes), 8), "float32"), indices, dy)
        return sums

    cases = [[random_array(rng, (n, 8)), rng.integers(0, m, n), np.empty(m)] for n, m in SHAPES]
    function = tulle.jit(lambda dy, indices, nodes: ops.take_backward(dy, indices, len(nodes)))
    check_stream(function, reference, zip(cases, cases, strict=True))


def test_random_chains_of_shapes():
    """Code that was made for one shape serves another, or is not used for it."""
    steps = [
        lambda x: x.T,
        lambda x: x[1:],
        lambda x: x[:, ::2],
        lambda x: x[::-1] + x,
        lambda x: x.reshape(x.shape[1], -1),
        lambda x: x.ravel()[: x.size // 2 * 2].reshape(2, -1),
        lambda x: np.concatenate([x, x[:3]]),
        lambda x: np.pad(x, ((0, 1), (40, 0))),
        lambda x: x - x.max(0, keepdims=True),
        lambda x: x[:, None].reshape(x.shape) * x[-1],
    ]
    rng = np.random.default_rng(0)
    for _ in range(12):
        chain = [steps[i] for i in rng.integers(len(steps), size=4)]

        def function(x, chain=chain):
            for step in chain:
                x = step(x)
            return x

        for shape in SHAPES[:3]:
            x = rng.integers(-9, 9, shape)
            np.testing.assert_array_equal(tulle.jit(function)(x), function(x))


def test_many_parts_are_joined_with_constant_lengths(rng):
    """Proofs about a sum of so many variables would take minutes."""
    parts = [random_array(rng, (40 + i, 4)) for i in range(300)]
    np.testing.assert_array_equal(ops.concatenate(parts), np.concatenate(parts))
