"""Gradients at the points where an operator has none, against PyTorch's choice."""

import itertools
import math

import pytest

from tulle import ops

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.llvm

POINTS = [-1.0, 0.0, 1.0, 2.0, math.nan]

# Ours, PyTorch's, and the number of operands.
CASES = {
    "clip": (ops.clip, torch.clamp, 3),
    "clip below": (ops.clip, torch.clamp, 2),
    "clip above": (lambda x, b: ops.clip(x, max=b), lambda x, b: x.clamp(max=b), 2),
    "clip to numbers": (lambda x: ops.clip(x, 0, 2), lambda x: x.clamp(0, 2), 1),
    "clip to a point": (lambda x: ops.clip(x, 1, 1), lambda x: x.clamp(1, 1), 1),
    "clip below a number": (lambda x: ops.clip(x, 0), lambda x: x.clamp(0), 1),
    "clip above a number": (lambda x: ops.clip(x, max=1.0), lambda x: x.clamp(max=1.0), 1),
    "maximum": (ops.maximum, torch.maximum, 2),
    "minimum": (ops.minimum, torch.minimum, 2),
    "abs": (ops.abs, torch.abs, 1),
    "relu": (ops.relu, torch.relu, 1),
    "leaky_relu": (lambda x: ops.leaky_relu(x, 0.25), torch.nn.LeakyReLU(0.25), 1),
    "sqrt": (ops.sqrt, torch.sqrt, 1),
    "power": (ops.power, torch.pow, 2),
    "zeroth power": (lambda x: ops.power(x, 0), lambda x: x**0, 1),
    "arctan2": (ops.arctan2, torch.atan2, 2),
    "mod": (ops.mod, torch.remainder, 2),
    "fmod": (ops.fmod, torch.fmod, 2),
}


@pytest.mark.parametrize("name", CASES)
def test_the_gradient_is_pytorchs(name):
    ours, theirs, count = CASES[name]
    grid = torch.tensor(list(itertools.product(POINTS, repeat=count)), dtype=torch.float64)
    if "clip" not in name:
        grid = grid[~theirs(*grid.T).isnan()]
    operands = [column.clone().requires_grad_() for column in grid.T]
    found, expected = (
        torch.autograd.grad(f(*operands), operands, torch.full_like(operands[0], 3))
        for f in (ours, theirs)
    )
    torch.testing.assert_close(found, expected, equal_nan=True)
