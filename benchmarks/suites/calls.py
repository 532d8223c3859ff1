"""What calls cost where the kernel is small, or where they alternate with PyTorch's."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

import tulle
import tulle.torch
from benchmarks.checks import close_to
from benchmarks.options import Options
from benchmarks.race import Call, Figure, Race
from tulle import ops

SIDE = 20


def calls(options: Options) -> Iterator[Race]:
    rng = np.random.default_rng(0)
    dense = rng.standard_normal((SIDE, SIDE), "float32") * (rng.random((SIDE, SIDE)) < 0.2)
    A, a = tulle.sparse(dense), csr_array(dense)
    x, b = rng.standard_normal((2, SIDE), "float32")

    def race(name: str, ours: Call, peer: str, theirs: Call) -> Race:
        check = close_to(theirs(), of_largest=1e-5)
        return Race(f"Beside {peer}", name, ours, {peer: theirs}, check, as_cost=True)

    fused = partial(tulle.jit(lambda A, x, b: ops.relu(A @ x + b)), A, x, b)
    yield race("jit of relu(A @ x + b)", fused, "SciPy", lambda: np.maximum(a @ x + b, 0))
    yield race("2 * A", lambda: 2 * A, "SciPy", lambda: 2 * a)
    yield race("A.sum(1)", lambda: A.sum(1), "SciPy", lambda: a.sum(1))

    torch.manual_seed(0)
    linear = torch.nn.Linear(SIDE, SIDE)
    linear.weight.data.copy_(torch.from_numpy(dense))
    layer = tulle.torch.SparseLinear.from_dense(linear)
    inputs, dy = torch.randn(SIDE, SIDE, requires_grad=True), torch.randn(SIDE, SIDE)

    def step(module: torch.nn.Module) -> Call:
        leaves = [inputs, *module.parameters()]
        return lambda: torch.autograd.grad(module(inputs), leaves, dy)[0]

    with torch.no_grad():
        yield race("SparseLinear", partial(layer, inputs), "nn.Linear", partial(linear, inputs))
    yield race("SparseLinear with backward", step(layer), "nn.Linear", step(linear))


def _in_turn(*steps: Call) -> Any:
    for step in steps:
        step()


def sharing(options: Options) -> Iterator[Figure]:
    """TULLE_SHARE_THREADS=0 shows the same with a pool of threads for each library."""
    torch.manual_seed(0)
    rows, columns = options.sized((3072, 768), (32, 16))
    weights = torch.randn(rows, columns) * (torch.rand(rows, columns) < 0.1)
    sparse, dense = tulle.sparse(weights), torch.randn(columns, columns)
    for tokens in options.some([16, 128, 512]):
        x, h = torch.randn(tokens, columns), torch.randn(tokens, rows)
        ours = partial(ops.matmul, x, sparse.T)
        close_to(x @ weights.T, 1e-3, 1e-3)(ours())
        partners = {
            "a dense layer": partial(torch.nn.functional.linear, x, dense),
            "GELU": partial(torch.nn.functional.gelu, h),
        }
        for name, theirs in partners.items():
            # Means over about 40 ms, since the best single call would hide the waits for threads.
            both = partial(_in_turn, ours, theirs)
            repeats = options.sized(1 + int(0.04 / options.pace.seconds(both)[0]), 2)
            *alone, together = options.pace.seconds(ours, theirs, both, repeats=repeats)
            label = f"{tokens} tokens, beside {name}"
            yield Figure("A pruned layer in turn, over the sum", label, together / sum(alone), "x")
