"""PyTorch's ways to multiply by a sparse matrix. It is imported only once it is asked for."""

import importlib.util
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tulle._cli.bench.cases import Operator
from tulle._cli.bench.matrices import Matrix
from tulle._cli.bench.problem import Contender, Problem

CSR, BAG, DENSE = "PyTorch CSR", "PyTorch embedding_bag", "PyTorch dense"

Tensor = Any
Product = Callable[[Tensor], Tensor]


def start(threads: int) -> str | None:
    """Loads PyTorch and gives its version, or None where it is not installed."""
    if not importlib.util.find_spec("torch"):
        return None
    import torch

    torch.set_num_threads(threads)
    return str(torch.__version__)


def csr_tensor(matrix: Matrix) -> Tensor:
    import torch

    data, indices, indptr = map(torch.from_numpy, matrix.arrays)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # "Sparse CSR tensor support is in beta".
        return torch.sparse_csr_tensor(indptr, indices, data, matrix.shape)


def bag_product(data: Tensor, indices: Tensor, indptr: Tensor) -> Product:
    """B -> A @ B for a row-major B, by the SpMM kernel that FBGEMM generates for embeddings.

    Like `no_grad`, operands that require no gradient select its path for the forward pass alone.
    """
    from torch.nn.functional import embedding_bag

    return partial(
        embedding_bag,
        indices,
        offsets=indptr,
        mode="sum",
        per_sample_weights=data,
        include_last_offset=True,
    )


def _by_rows(problem: Problem, peer: str, variant: str, product: Product) -> Contender:
    """The contender for a product that takes a row-major B, and allocates a row-major A @ B."""
    import torch

    operand = torch.from_numpy(problem.as_columns(problem.operand))
    output = torch.from_numpy(problem.as_columns(problem.output))
    if problem.case.operator is Operator.SPMM or problem.case.width == 1:
        # With the strides of a transposed row, a vector would miss the quick kernels.
        rows = operand.flatten().view(operand.shape)
        return Contender(peer, variant, partial(product, rows), returns_result=True)
    packed, target = torch.empty(operand.shape), output.T
    return Contender(peer, variant, lambda: target.copy_(product(packed.copy_(operand)).T))


def _csr_contenders(problem: Problem) -> Iterator[Contender]:
    import torch

    matrix = csr_tensor(problem.matrix)
    operand = torch.from_numpy(problem.as_columns(problem.operand))
    output = torch.from_numpy(problem.as_columns(problem.output))
    if problem.case.width == 1:
        x, y = operand[:, 0], output[:, 0]
        yield Contender(CSR, "addmv", partial(torch.addmv, y, matrix, x, beta=0, out=y))
        return
    yield Contender(CSR, "addmm", partial(torch.addmm, output, matrix, operand, beta=0, out=output))
    # Naming a reduction selects PyTorch's own kernel instead of the BLAS it was built with.
    yield _by_rows(problem, CSR, "reduce", lambda B: torch.sparse.mm(matrix, B, "sum"))


def contenders(problem: Problem) -> Iterator[Contender]:
    import torch

    yield from _csr_contenders(problem)
    yield _by_rows(problem, BAG, "", bag_product(*map(torch.from_numpy, problem.matrix.arrays)))
    if problem.dense_factors:
        left, right, output = map(torch.from_numpy, (*problem.dense_factors, problem.output))
        yield Contender(DENSE, "", partial(torch.matmul, left, right, out=output))
