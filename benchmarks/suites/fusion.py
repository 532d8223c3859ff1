"""Ten cell-wise and row-wise expressions in tulle.jit, NumPy and torch.compile."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import tulle
from benchmarks.checks import close_to
from benchmarks.options import Options
from benchmarks.race import Race
from tulle import ops

Expression = Callable[[Any, Any, Any, Any, Any, Any], Any]


def row_sums(m: Any, x: Any) -> Any:
    return m.sum(x, axis=1, keepdims=True)


def softmax(m: Any, x: Any) -> Any:
    e = m.exp(x - (m.amax if m is torch else m.max)(x, axis=1, keepdims=True))
    return e / row_sums(m, e)


def standardised(m: Any, x: Any) -> Any:
    centred = x - m.mean(x, axis=1, keepdims=True)
    return centred / m.sqrt(m.mean(centred * centred, axis=1, keepdims=True) + 1e-5)


# `m` is the library. x, y and z are matrices, v is as long as a row, and w as a column.
EXPRESSIONS: dict[str, Expression] = {
    "x·y + z·v − 1": lambda m, x, y, z, v, w: x * y + z * v - 1,
    "1 / (1 + exp(−x·y))": lambda m, x, y, z, v, w: 1 / (1 + m.exp(-x * y)),
    "where(x > y, log(x), tanh(z))": lambda m, x, y, z, v, w: m.where(x > y, m.log(x), m.tanh(z)),
    "sum(x·y·z)": lambda m, x, y, z, v, w: m.sum(x * y * z),
    "rowsum((x − v)²)": lambda m, x, y, z, v, w: m.sum((x - v) ** 2, axis=1),
    "colsum(abs(x − y)·z)": lambda m, x, y, z, v, w: m.sum(m.abs(x - y) * z, axis=0),
    "x / rowsum(x)": lambda m, x, y, z, v, w: x / row_sums(m, x),
    "softmax of rows": lambda m, x, y, z, v, w: softmax(m, x),
    "standardised rows": lambda m, x, y, z, v, w: standardised(m, x),
    "xᵀ(w ⊙ xv)": lambda m, x, y, z, v, w: x.T @ (w * (x @ v)),
}


def race(name: str, arrays: list[np.ndarray], backend: str) -> Race:
    """Each call allocates its result."""
    expression = EXPRESSIONS[name]
    torch.compiler.reset()
    compiled = torch.compile(partial(expression, torch), dynamic=False, backend=backend)
    ours = partial(tulle.jit(lambda *operands: expression(ops, *operands)), *arrays)
    peers = {
        "NumPy": partial(expression, np, *arrays),
        "torch.compile": partial(compiled, *map(torch.from_numpy, arrays)),
    }
    exact = expression(np, *(array.astype(np.float64) for array in arrays))
    return Race("Expression", name, ours, peers, close_to(exact, 1e-3, 1e-5))


def fusion(options: Options) -> Iterator[Race]:
    rng, shape = np.random.default_rng(0), options.sized((10_000, 1000), (6, 5))
    arrays = [rng.random(size, np.float32) + 0.5 for size in (shape, shape, shape, *shape[::-1])]
    for name in options.some(list(EXPRESSIONS)):
        yield race(name, arrays, options.sized("inductor", "eager"))
