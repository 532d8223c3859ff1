"""Pruned layers for the tests of `tulle.torch`, and their references in plain PyTorch."""

import copy

import torch
from torch import nn
from torch.testing import assert_close

from tulle.torch import SparseLinear, sparsify

IN, OUT, ROWS = 40, 36, 6
# The least round width at which `sparsify` swaps a square layer that is half pruned.
WIDTH = 384


def pruned(seed=0, density=0.2, bias=True, dtype=torch.float32):
    torch.manual_seed(seed)
    linear = nn.Linear(IN, OUT, bias, dtype=dtype)
    linear.weight.data *= torch.rand(OUT, IN) < density
    linear.weight.data[3] = 0
    return linear


def pair(**options):
    dense = pruned(**options)
    return dense, SparseLinear.from_dense(dense), torch.randn(ROWS, IN, dtype=dense.weight.dtype)


def network(seed=0, sparsity=None):
    """The first layer is swapped, and the last is too small for that."""
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, 8))
    return model if sparsity is None else sparsify(model, sparsity, report=None)


def batch(seed=0):
    return torch.randn(ROWS, WIDTH, generator=torch.Generator().manual_seed(seed))


def assert_same_outputs(found, expected):
    with torch.no_grad():
        assert_close(found(batch(99)), expected(batch(99)), atol=1e-4, rtol=1e-4)


def train(model, optimiser, steps=2):
    for step in range(steps):
        optimiser.zero_grad()
        model(batch(step)).square().mean().backward()
        optimiser.step()


class Masked:
    """A dense model that is pruned by hand, with its optimiser."""

    def __init__(self, model, make_optimiser):
        self.model = copy.deepcopy(model)
        self.optimiser = make_optimiser(self.model.parameters())
        self.weights = [each.weight for each in self.model if isinstance(each, nn.Linear)]
        self.masks = [torch.ones_like(weight) for weight in self.weights]

    def prune(self, sparsity):
        for weight, mask in zip(self.weights, self.masks, strict=True):
            smallest = weight.abs().flatten().argsort()[: round(sparsity * weight.numel())]
            mask.view(-1)[smallest] = 0
            weight.data *= mask

    def load(self, state):
        self.model.load_state_dict(state)
        self.masks = [(weight != 0).float() for weight in self.weights]

    def train(self, steps=2):
        for step in range(steps):
            self.optimiser.zero_grad()
            self.model(batch(step)).square().mean().backward()
            for weight, mask in zip(self.weights, self.masks, strict=True):
                weight.grad *= mask
            self.optimiser.step()
            for weight, mask in zip(self.weights, self.masks, strict=True):
                weight.data *= mask
