"""Times the sparse forward and backward pass of a GCN layer on graph files, against PyTorch's CSR.

A step is `A @ x` in float32 and the gradient of `x`, for the symmetrically normalised adjacency
matrix with self-loops. With `--values`, it is also the gradient of the matrix's values.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import torch

import tulle
from arguments import parse_with_graphs
from tulle._bench import report
from tulle._bench.markdown import duration, table, verdict
from tulle._bench.timing import best_of_rounds

LEAST_SPEEDUP = 3

Step = Callable[[], list[torch.Tensor]]


def normalised(path: Path) -> tulle.SparseMatrix:
    edges = tulle.read(path).to_scipy() != 0
    looped = (edges + scipy.sparse.eye_array(edges.shape[0], dtype=bool)).astype(np.float32)
    scales = scipy.sparse.diags_array(looped.sum(1) ** -0.5)
    return tulle.sparse(scales @ looped @ scales, dtype="float32")


def steps(A: tulle.SparseMatrix, width: int, trains_values: bool) -> tuple[Step, Step]:
    """Tulle's and PyTorch's. Each gives the result and the gradients."""
    generator = torch.Generator().manual_seed(0)
    x, dy = (torch.randn(A.shape[0], width, generator=generator) for _ in range(2))
    x.requires_grad_()
    indptr, indices = (torch.from_numpy(array.copy()) for array in (A.indptr, A.indices))
    values = A.torch_values().requires_grad_(trains_values)
    csr = torch.sparse_csr_tensor(
        indptr, indices, A.torch_values(), A.shape, requires_grad=trains_values
    )

    def step(product: Callable[[], Any], weights: torch.Tensor) -> list[torch.Tensor]:
        y = product()
        gradients = torch.autograd.grad(y, [x, weights] if trains_values else [x], dy)
        return [y, *(g.values() if g.is_sparse_csr else g for g in gradients)]

    W = A.with_values(values)
    return lambda: step(lambda: W @ x, values), lambda: step(lambda: torch.sparse.mm(csr, x), csr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--values", action="store_true", help="also train the matrix's values")
    arguments = parse_with_graphs(parser, rounds=3)
    warnings.filterwarnings("ignore", "Sparse")
    torch.set_num_threads(tulle.get_num_threads())
    rows = []
    for path in arguments.files:
        A = normalised(path)
        ours, theirs = steps(A, arguments.width, arguments.values)
        torch.testing.assert_close(ours(), theirs(), rtol=1e-4, atol=1e-3)
        own, peer = best_of_rounds([ours, theirs], arguments.rounds)
        sizes = [path.name.split(".")[0], f"{A.shape[0]:,}", f"{A.nnz:,}"]
        outcome = [f"{peer / own:.1f}×", verdict(peer / own >= LEAST_SPEEDUP)]
        rows.append([*sizes, duration(own), duration(peer), *outcome])
    print(f"{report.machine()}. Width {arguments.width}.\n")
    print(table(["Graph", "Nodes", "Entries", "Tulle", "PyTorch", "Speedup", "Verdict"], rows))


if __name__ == "__main__":
    main()
