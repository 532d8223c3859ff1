"""sddmm, attention and aggregation in float32 on graph files, against PyTorch.

Every call allocates its result. PyTorch's attention starts with sampled_addmm on CSR. It goes on
with sparse.softmax on COO and a product with CSR, or with segment_reduce and embedding_bag.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import tulle
from benchmarks.options import Options, name_of
from benchmarks.race import Call, Race
from tulle import ops
from tulle._cli.bench.pytorch import bag_product

CSR, BAG = "PyTorch CSR", "embedding_bag"


def elements(result: Any) -> Any:
    if isinstance(result, tulle.SparseMatrix):
        return result.data
    return result.values() if result.is_sparse_csr else result


def check(expected: Any, result: Any) -> None:
    np.testing.assert_allclose(elements(result), elements(expected), rtol=1e-4, atol=1e-4)


def jobs(A: tulle.SparseMatrix, width: int) -> Iterator[tuple[str, Call, dict[str, list[Call]]]]:
    """The name of each, Tulle's call, and the ways of each peer."""
    generator = torch.Generator().manual_seed(0)
    q, k, v = (torch.randn(A.shape[axis], width, generator=generator) for axis in (0, 1, 1))
    indptr, indices = torch.tensor(A.indptr), torch.tensor(A.indices)
    lengths = indptr.diff().long()
    rows = torch.repeat_interleave(lengths)
    # Which type of index is quicker depends on the operator.
    csrs = [
        torch.sparse_csr_tensor(indptr.to(kind), indices.to(kind), torch.ones(A.nnz), A.shape)
        for kind in (torch.int32, torch.int64)
    ]

    def on_csr(function: Any, *operands: Any) -> list[Call]:
        return [partial(function, csr, *operands) for csr in csrs]

    def sddmm(csr: Any, scale: float = 1) -> Any:
        return torch.sparse.sampled_addmm(csr, q, k.T, beta=0, alpha=scale)

    def attention_by_csr(csr: Any) -> Any:
        return torch.sparse.softmax(sddmm(csr, width**-0.5).to_sparse_coo(), 1).to_sparse_csr() @ v

    def attention_by_bags(csr: Any) -> Any:
        by_row = partial(torch.segment_reduce, lengths=lengths, unsafe=True)
        scores = sddmm(csr, width**-0.5).values()
        weights = scores.sub_(by_row(scores, "max").index_select(0, rows)).exp_()
        weights.div_(by_row(weights, "sum").index_select(0, rows))
        return bag_product(weights, indices, indptr)(v)

    def bags(mode: str) -> Call:
        bag = torch.nn.functional.embedding_bag
        return partial(bag, indices, v, indptr, mode=mode, include_last_offset=True)

    mean_by_weights = partial(bag_product(1 / lengths[rows], indices, indptr), v)
    yield "sddmm", partial(ops.sddmm, A, q, k), {CSR: on_csr(sddmm)}
    peers = {CSR: on_csr(attention_by_csr), BAG: on_csr(attention_by_bags)}
    yield "attention", partial(ops.attention, A, q, k, v), peers
    peers = {CSR: on_csr(torch.sparse.mm, v, "mean"), BAG: [bags("mean"), mean_by_weights]}
    yield "mean", partial(ops.matmul, A, v, reduce="mean"), peers
    peers = {CSR: on_csr(torch.sparse.mm, v, "amax"), BAG: [bags("max")]}
    yield "max", partial(ops.matmul, A, v, reduce="max"), peers


def graphs(options: Options) -> Iterator[Race]:
    for path in options.files("graphs"):
        read = tulle.read(path)
        A = read.with_values(np.ones(read.nnz, np.float32))
        for job, ours, peers in jobs(A, options.sized(64, 4)):
            yield Race(job, name_of(path), ours, peers, partial(check, peers[CSR][0]()))
