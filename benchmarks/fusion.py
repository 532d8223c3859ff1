"""Times ten cell-wise and row-wise expressions in tulle.jit, NumPy and torch.compile."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import tulle
from tulle import ops
from tulle._bench.timing import ROUNDS, best_of_rounds
from tulle._cli_text import positive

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
    "colsum(|x − y|·z)": lambda m, x, y, z, v, w: m.sum(m.abs(x - y) * z, axis=0),
    "x / rowsum(x)": lambda m, x, y, z, v, w: x / row_sums(m, x),
    "softmax of rows": lambda m, x, y, z, v, w: softmax(m, x),
    "standardised rows": lambda m, x, y, z, v, w: standardised(m, x),
    "xᵀ(w ⊙ xv)": lambda m, x, y, z, v, w: x.T @ (w * (x @ v)),
}


def race(expression: Expression, arrays: list[np.ndarray], rounds: int) -> list[float]:
    """The best times of Tulle, NumPy and torch.compile. Each allocates its result."""
    torch.compiler.reset()
    compiled = torch.compile(partial(expression, torch), dynamic=False)
    calls = [
        partial(tulle.jit(lambda *operands: expression(ops, *operands)), *arrays),
        partial(expression, np, *arrays),
        partial(compiled, *map(torch.from_numpy, arrays)),
    ]
    exact = expression(np, *(array.astype(np.float64) for array in arrays))
    for call in calls:
        np.testing.assert_allclose(np.asarray(call()), exact, rtol=1e-3, atol=1e-5)
    return best_of_rounds(calls, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=positive, default=10_000)
    parser.add_argument("--columns", type=positive, default=1000)
    parser.add_argument("--rounds", type=positive, default=ROUNDS)
    arguments = parser.parse_args()
    torch.set_num_threads(tulle.get_num_threads())
    shape = (arguments.rows, arguments.columns)
    rng = np.random.default_rng(0)
    arrays = [rng.random(size, np.float32) + 0.5 for size in (shape, shape, shape, *shape[::-1])]

    print("| Expression | Tulle, ms | Over NumPy | Over torch.compile |\n|---|---|---|---|")
    ratios = []
    for name, expression in EXPRESSIONS.items():
        ours, *peers = race(expression, arrays, arguments.rounds)
        ratios.append([peer / ours for peer in peers])
        label = name.replace("|", r"\|")
        print(f"| {label} | {ours * 1e3:.2f} | {ratios[-1][0]:.2f} | {ratios[-1][1]:.2f} |")
    means = [statistics.geometric_mean(column) for column in zip(*ratios, strict=True)]
    print(f"| Geometric mean | | {means[0]:.2f} | {means[1]:.2f} |")


if __name__ == "__main__":
    main()
