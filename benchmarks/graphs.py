"""Times sddmm and attention in float32 on graph files, against PyTorch. Each allocates its result.

PyTorch's attention is sampled_addmm on CSR, sparse.softmax on COO and a product with CSR, which is
quicker than one with COO. The two conversions between them count.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

import tulle
from arguments import parse_with_graphs
from tulle import ops
from tulle._bench.timing import best_of_rounds

Call = Callable[[], Any]


def elements(result: Any) -> Any:
    if isinstance(result, tulle.SparseMatrix):
        return result.data
    return result.values() if result.is_sparse_csr else result


def speedup(ours: Call, theirs: Call, rounds: int) -> str:
    """A cell of the table, after checking that the two agree."""
    np.testing.assert_allclose(elements(ours()), elements(theirs()), rtol=1e-4, atol=1e-4)
    own, peer = best_of_rounds([ours, theirs], rounds)
    return f"{own * 1e3:.2f} ms, {peer / own:.1f}×"


def pairs(A: tulle.SparseMatrix, width: int) -> Iterator[tuple[Call, Call]]:
    generator = torch.Generator().manual_seed(0)
    q, k, v = (torch.randn(A.shape[axis], width, generator=generator) for axis in (0, 1, 1))
    indptr, indices = (torch.from_numpy(x.astype(np.int64)) for x in (A.indptr, A.indices))
    csr = torch.sparse_csr_tensor(indptr, indices, torch.ones(A.nnz), A.shape)

    def attention() -> Any:
        scores = torch.sparse.sampled_addmm(csr, q, k.T, beta=0, alpha=width**-0.5)
        weights = torch.sparse.softmax(scores.to_sparse_coo(), 1)
        return weights.to_sparse_csr() @ v

    yield lambda: ops.sddmm(A, q, k), lambda: torch.sparse.sampled_addmm(csr, q, k.T, beta=0)
    yield lambda: ops.attention(A, q, k, v), attention


def main() -> None:
    arguments = parse_with_graphs(argparse.ArgumentParser(description=__doc__))
    warnings.filterwarnings("ignore", "Sparse")
    torch.set_num_threads(tulle.get_num_threads())
    print("| Graph | Nodes | Edges | `sddmm` | `attention` |\n" + "|---" * 5 + "|")
    for path in arguments.files:
        read = tulle.read(path)
        A = read.with_values(np.ones(read.nnz, np.float32))
        cells = [speedup(*pair, arguments.rounds) for pair in pairs(A, arguments.width)]
        print(f"| {path.name.split('.')[0]} | {A.shape[0]:,} | {A.nnz:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
