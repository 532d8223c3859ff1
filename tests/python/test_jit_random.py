"""Random expression graphs: fused, one operator at a time, and in NumPy."""

import os

import numpy as np
import pytest

import tulle
from tulle import ops

SEEDS = int(os.environ.get("TULLE_GRAPH_SEEDS", "24"))
LENGTHS = [1, 2, 7, 33, 70]
DENSITIES = [0, 0.05, 0.5, 1]

# Each takes the library and one or two values. All are continuous, so that roundings stay small.
STEPS = {
    "add": lambda lib, a, b: lib.add(a, b),
    "subtract": lambda lib, a, b: lib.subtract(a, b),
    "multiply": lambda lib, a, b: lib.multiply(a, b),
    "divide": lambda lib, a, b: lib.divide(a, lib.cosh(b)),
    "maximum": lambda lib, a, b: lib.maximum(a, b),
    "where": lambda lib, a, b: lib.where(lib.less(a, b), a, b),
    "matmul": lambda lib, a, b: lib.matmul(a, b),
    "linear": lambda lib, a, b: lib.matmul(a, lib.transpose(b)),
    "gram": lambda lib, a, b: lib.matmul(lib.transpose(a), b),
    "scale": lambda lib, a: lib.multiply(a, -0.5),
    "shift": lambda lib, a: lib.add(a, 1),
    "sin": lambda lib, a: lib.sin(a),
    "cos": lambda lib, a: lib.cos(a),
    "tanh": lambda lib, a: lib.tanh(a),
    "relu": lambda lib, a: lib.maximum(a, 0),
    "square": lambda lib, a: lib.power(a, 2),
    "transpose": lambda lib, a: lib.transpose(a),
    "total": lambda lib, a: lib.sum(a),
    "row sums": lambda lib, a: lib.sum(a, -1, keepdims=True),
    "column means": lambda lib, a: lib.mean(a, 0),
    "row maxima": lambda lib, a: lib.max(a, -1, keepdims=True),
    "variance": lambda lib, a: lib.var(a, -1),
    "cumsum": lambda lib, a: lib.cumsum(a, 0),
}
PRODUCTS = ("matmul", "linear", "gram")


def densified(x):
    return x.toarray() if isinstance(x, tulle.SparseMatrix) else x


class Program:
    """Operands, and steps that read earlier values."""

    def __init__(self, seed, length, target):
        rng = np.random.default_rng(seed)
        m, n = rng.choice(LENGTHS, 2)
        dtype = rng.choice(["float32", "float64"])
        shapes = [(m, n), (n, n), (n, m), (m, n), (n,), (m, 1)]
        self.operands = [rng.uniform(-1, 1, shape).astype(dtype) for shape in shapes]
        for i in range(2):
            stored = rng.random(shapes[i]) < DENSITIES[(seed >> i) % 4]
            self.operands[i] = tulle.sparse(self.operands[i] * stored, target=target)
        self.operands[2] = np.asfortranarray(self.operands[2])
        self.exact = [densified(x).astype("float64") for x in self.operands]
        # Two such values cannot be multiplied.
        self.may_be_sparse = [True, True, False, False, False, False]
        self.steps = []
        while len(self.steps) < length:
            self.try_step(rng)
        read = {position for _, *positions in self.steps for position in positions}
        self.outputs = [i for i in range(len(shapes), len(self.exact)) if i not in read]

    def try_step(self, rng):
        name = str(rng.choice([*STEPS, *[*PRODUCTS, "add"] * 3]))
        reads = rng.integers(len(self.exact), size=STEPS[name].__code__.co_argcount - 1).tolist()
        if self.steps and rng.random() < 0.6:
            reads[rng.integers(len(reads))] = len(self.exact) - 1
        sparse = [self.may_be_sparse[i] for i in reads]
        if (name in PRODUCTS and all(sparse)) or self.exact[reads[0]].ndim == 0:
            return
        try:
            value = np.asarray(STEPS[name](np, *(self.exact[i] for i in reads)))
        except ValueError:
            return
        if np.abs(value).max() < 30:
            self.steps.append((name, *reads))
            self.exact.append(value)
            self.may_be_sparse.append(any(sparse) and name not in PRODUCTS)

    def run(self, *operands):
        values = list(operands)
        for name, *reads in self.steps:
            values.append(STEPS[name](ops, *(values[i] for i in reads)))
        return [values[i] for i in self.outputs]


def check(seed, length, target):
    program = Program(seed, length, target)
    with tulle.target.create(target):
        fused, unfused = (f(*program.operands) for f in (tulle.jit(program.run), program.run))
    dtype = program.operands[0].dtype
    tolerance = 2000 * np.finfo(dtype).eps
    for position, *results in zip(program.outputs, fused, unfused, strict=True):
        exact = program.exact[position]
        assert type(results[0]) is type(results[1]), program.steps
        for result in map(densified, results):
            assert (result.shape, result.dtype) == (exact.shape, dtype), program.steps
            np.testing.assert_allclose(
                result, exact, tolerance, tolerance, err_msg=str(program.steps)
            )


@pytest.mark.llvm
@pytest.mark.parametrize("seed", range(SEEDS))
def test_on_the_cpu(seed):
    check(seed, 8, "llvm")


@pytest.mark.gpu
@pytest.mark.products
@pytest.mark.parametrize("seed", range(SEEDS // 6))
def test_on_a_gpu(seed, target):
    check(seed, 5, target)
