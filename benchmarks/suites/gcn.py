"""The sparse forward and backward pass of a GCN layer on graph files, against PyTorch.

A step is `A @ x` in float32 and the gradient of `x`, for the symmetrically normalised adjacency
matrix with self-loops. A second table adds the gradient of the matrix's values.

PyTorch multiplies by CSR and by embedding_bag. Each runs with its own backward pass, and with one
that multiplies by a transpose whose pattern was made beforehand.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import torch

import tulle
from benchmarks.checks import close_to
from benchmarks.options import Options, name_of
from benchmarks.race import Race
from tulle._cli.bench.pytorch import Product, bag_product

# Makes a product from data, indices and indptr.
Multiplier = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], Product]


def normalised(path: Path) -> Any:
    edges = tulle.read(path).to_scipy() != 0
    looped = (edges + scipy.sparse.eye_array(edges.shape[0], dtype=bool)).astype(np.float32)
    scales = scipy.sparse.diags_array(looped.sum(1) ** -0.5)
    return (scales @ looped @ scales).astype(np.float32).tocsr().sorted_indices()


def square_csr(data: torch.Tensor, indices: torch.Tensor, indptr: torch.Tensor) -> torch.Tensor:
    return torch.sparse_csr_tensor(indptr, indices, data, [len(indptr) - 1] * 2)


def csr_product(*arrays: torch.Tensor) -> Product:
    return partial(torch.sparse.mm, square_csr(*arrays))


def pattern(A: Any) -> list[torch.Tensor]:
    return [torch.tensor(array, dtype=torch.int32) for array in (A.indices, A.indptr)]


def with_kept_transpose(A: Any, multiplier: Multiplier, values: torch.Tensor) -> Product:
    """x -> A @ x, with a backward pass that only reorders the values, if they are trained."""
    positions = scipy.sparse.csr_array((np.arange(A.nnz), A.indices, A.indptr), A.shape).T.tocsr()
    order, transposed = torch.from_numpy(positions.data), pattern(positions)
    data = values.detach()
    forward, backward = multiplier(data, *pattern(A)), multiplier(data[order], *transposed)
    mask = square_csr(data, *pattern(A))

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, x: torch.Tensor, _values: torch.Tensor) -> torch.Tensor:
            context.x = x.detach()
            return forward(context.x)

        @staticmethod
        def backward(context: Any, dy: torch.Tensor) -> tuple[Any, Any]:
            if not values.requires_grad:
                return backward(dy), None
            sampled = torch.sparse.sampled_addmm(mask, dy, context.x.T, beta=0)
            return multiplier(data[order], *transposed)(dy), sampled.values()

    return lambda x: Function.apply(x, values)


def race(path: Path, width: int, trains_values: bool) -> Race:
    A = normalised(path)
    generator = torch.Generator().manual_seed(0)
    x, dy = (torch.randn(A.shape[0], width, generator=generator) for _ in range(2))
    x.requires_grad_()
    values = torch.tensor(A.data, requires_grad=trains_values)
    csr = square_csr(values.detach(), *pattern(A)).requires_grad_(trains_values)

    def step(product: Product, weights: torch.Tensor = values) -> list[torch.Tensor]:
        y = product(x)
        gradients = torch.autograd.grad(y, [x, weights] if trains_values else [x], dy)
        return [y, *(g.values() if g.is_sparse_csr else g for g in gradients)]

    W = tulle.sparse(A).with_values(values)
    plain = partial(step, partial(torch.sparse.mm, csr), csr)
    peers = {
        "PyTorch CSR": [plain, partial(step, with_kept_transpose(A, csr_product, values))],
        "embedding_bag": [
            partial(step, bag_product(values, *pattern(A))),
            partial(step, with_kept_transpose(A, bag_product, values)),
        ],
    }
    table = "GCN step with trained values" if trains_values else "GCN step"
    ours = partial(step, lambda x: W @ x)
    return Race(table, name_of(path), ours, peers, close_to(plain(), 1e-4, 1e-3))


def gcn(options: Options) -> Iterator[Race]:
    for trains_values in (False, True):
        for path in options.files("graphs"):
            yield race(path, options.sized(64, 4), trains_values)
