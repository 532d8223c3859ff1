"""The jobs of the sweep that are no single operator: making matrices, and using them once."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array

import tulle
import tulle.torch
from benchmarks.sweep.counterparts import EMBEDDING_BAG, PYTORCH
from benchmarks.sweep.grid import FLOATS, Job, Point, Trial
from benchmarks.sweep.operands import as_csr_tensor, as_tensor, random_array, widened
from benchmarks.sweep.operators import trial_of
from operator_list import Entry

BATCH = 32


class Sample:
    """A matrix in several forms, and a vector to multiply it by."""

    def __init__(self, point: Point) -> None:
        self.rng, self.shape = np.random.default_rng(0), (6 * point.scale, 7 * point.scale)
        self.dense = random_array(self.rng, self.shape, point.dtype, point.density)
        self.x = random_array(self.rng, self.shape[1:], point.dtype)
        pattern = csr_array(self.dense != 0)
        self.csr = self.dense[pattern.nonzero()], pattern.indices, pattern.indptr
        self.product = widened(self.dense) @ widened(self.x)

    def product_peers(self) -> dict[str, list[Any]]:
        """They make a matrix of the CSR arrays, which neither checks nor copies them."""
        (data, indices, indptr), x = map(as_tensor, self.csr), as_tensor(self.x)
        return {
            "SciPy": [lambda: csr_array(self.csr, self.shape) @ self.x],
            "PyTorch CSR": [lambda: torch.sparse_csr_tensor(indptr, indices, data, self.shape) @ x],
        }


def _from_coo(point: Point) -> Trial:
    """The entries come in random order."""
    sample = Sample(point)
    order, shape = sample.rng.permutation(len(sample.csr[0])), sample.shape
    data, (row, col) = (
        sample.csr[0][order],
        (x[order].astype("int32") for x in sample.dense.nonzero()),
    )
    places, values = torch.from_numpy(np.stack([row, col])).long(), as_tensor(data)
    peers = {
        "SciPy": [lambda: coo_array((data, (row, col)), shape).tocsr()],
        "PyTorch CSR": [lambda: torch.sparse_coo_tensor(places, values, shape).to_sparse_csr()],
    }

    def make(data: Any, *coordinates: Any) -> Any:
        return tulle.sparse((data, coordinates), shape)

    return Trial(make, [data, row, col], sample.dense, peers)


def _from_csr(point: Point) -> Trial:
    """The peers also check and copy the arrays."""
    sample = Sample(point)
    tensors = list(map(as_tensor, sample.csr))

    def by_scipy() -> Any:
        matrix = csr_array(sample.csr, sample.shape, copy=True)
        matrix.check_format(full_check=True)
        matrix.sum_duplicates()
        return matrix

    def by_pytorch() -> Any:
        copies = [tensor.clone() for tensor in reversed(tensors)]
        return torch.sparse_csr_tensor(*copies, sample.shape, check_invariants=True)

    peers = {"SciPy": [by_scipy], "PyTorch CSR": [by_pytorch]}
    return Trial(lambda *csr: tulle.sparse(csr, sample.shape), sample.csr, sample.dense, peers)


def _one_product(prepare: bool, point: Point) -> Trial:
    sample = Sample(point)

    def product(x: Any, *csr: Any) -> Any:
        return tulle.sparse(csr, sample.shape, prepare=prepare) @ x

    return Trial(product, [sample.x, *sample.csr], sample.product, sample.product_peers())


def _with_values(point: Point) -> Trial:
    sample = Sample(point)
    operands = [tulle.sparse(-sample.dense), sample.csr[0], sample.x]
    peers = sample.product_peers()
    return Trial(lambda A, values, x: A.with_values(values) @ x, operands, sample.product, peers)


def _diagonal(point: Point) -> Trial:
    sample = Sample(point)
    peers = {}
    if point.dtype not in ("float16", "bfloat16"):
        peers["SciPy"] = [csr_array(sample.csr, sample.shape).diagonal]
    operands = [tulle.sparse(sample.dense)]
    return Trial(tulle.SparseMatrix.diagonal, operands, sample.dense.diagonal(), peers)


def _times_vector(point: Point) -> Trial:
    shapes = [(6 * point.scale, 7 * point.scale), (7 * point.scale,)]
    return trial_of(Entry("Products", "dot", operator.matmul, np.matmul, shapes), point)


def _linear(batch: int, point: Point) -> Trial:
    def product(x: Any, w: Any) -> Any:
        return x @ w.T

    shapes = [(batch, 7 * point.scale), (6 * point.scale, 7 * point.scale)]
    return trial_of(Entry("Products", "dense", product, product, shapes, [1]), point)


def _sparse_linear(with_backward: bool, point: Point) -> Trial:
    """With the backward pass, it gives the gradients of the input, the weights and the bias."""
    sample = Sample(point)
    rows, columns = sample.shape
    x, dy, bias = (
        random_array(sample.rng, shape, point.dtype)
        for shape in [(BATCH, columns), (BATCH, rows), (rows,)]
    )
    linear = torch.nn.Linear(columns, rows)
    linear.weight.data, linear.bias.data = as_tensor(sample.dense), as_tensor(bias)

    def step(layer: Any) -> Callable[..., Any]:
        parameters = list(layer.parameters())

        def both(x: Any, dy: Any, _: Any) -> Any:
            y = layer(x.requires_grad_())
            return y, torch.autograd.grad(y, [x, *parameters], dy)[0]

        return both if with_backward else lambda x, *_: layer(x)

    linear.requires_grad_(with_backward)
    w = widened(sample.dense)
    y = widened(x) @ w.T + widened(bias)
    peers = {"nn.Linear": [partial(step(linear), as_tensor(x), as_tensor(dy), None)]}
    if not with_backward:
        operands = as_tensor(x), as_csr_tensor(sample.dense), as_tensor(bias)
        peers["PyTorch CSR"] = [partial(PYTORCH["dense"], *operands)]
        peers["embedding_bag"] = [partial(EMBEDDING_BAG["dense"], *operands)]
    ours = step(tulle.torch.SparseLinear.from_dense(linear))
    # The layer has its own matrix. This one gives the cell its count of elements.
    operands = [x, dy, tulle.sparse(sample.dense)]
    return Trial(ours, operands, (y, widened(dy) @ w) if with_backward else y, peers)


def jobs() -> Iterator[Job]:
    job = partial(Job, types=[*FLOATS, "int8"])
    eager = partial(job, interfaces=["numpy", "torch"])
    yield job("matmul", "A @ x", _times_vector)
    yield from (job("matmul", f"X @ A.T, batch {n}", partial(_linear, n)) for n in (1, BATCH))
    yield eager("sparse", "from COO", _from_coo)
    yield eager("sparse", "from CSR", _from_csr)
    yield eager("one_product", "", partial(_one_product, True))
    yield eager("one_product", "prepare=False", partial(_one_product, False))
    yield job("with_values", "and a product", _with_values)
    yield eager("diagonal", "", _diagonal)
    for variant, with_backward in (("forward", False), ("with backward", True)):
        yield Job(
            "SparseLinear", variant, partial(_sparse_linear, with_backward), interfaces=["torch"]
        )
