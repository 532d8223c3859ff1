"""Gradients of `reduce` and of edge values, and the example that trains graph networks."""

import numpy as np
import pytest

import tulle
from tulle import ops

torch = pytest.importorskip("torch")


def leaf(array):
    return torch.tensor(array, requires_grad=True)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.products
@pytest.mark.parametrize(("reduce", "theirs"), [("mean", "mean"), ("max", "amax")])
def test_gradients_equal_those_of_pytorch(target, rng, reduce, theirs):
    dense = rng.standard_normal((9, 7)) * (rng.random((9, 7)) < 0.4)
    dense[2] = 0
    matrix, csr = tulle.sparse(dense), torch.tensor(dense).to_sparse_csr().requires_grad_()
    values, x = leaf(matrix.data), leaf(rng.standard_normal((7, 37)))
    function = tulle.jit(target=target)(
        lambda v, x: ops.matmul(matrix.with_values(v), x, reduce=reduce)
    )
    y, expected = function(values, x), torch.sparse.mm(csr, x, theirs)
    dy = torch.tensor(rng.standard_normal((9, 37)))
    of_csr, of_x = torch.autograd.grad(expected, (csr, x), dy)
    found = y, *torch.autograd.grad(y, (values, x), dy)
    torch.testing.assert_close(found, (expected, of_csr.values(), of_x))


@pytest.mark.llvm
@pytest.mark.parametrize("shape", [(5,), (2, 5, 3)])
def test_gradcheck_through_edge_values_and_a_transpose(rng, shape):
    edges = torch.tensor([[0, 2, 2, 1, 0, 2, 3], [1, 0, 1, 1, 1, 0, 4]])
    weights, x = leaf(rng.standard_normal(7)), leaf(rng.standard_normal(shape))
    graph = tulle.from_edges(edges, 5, weights)

    def function(weights, x):
        return ops.matmul(graph.with_edge_values(weights).T, x, reduce="min")

    assert torch.autograd.gradcheck(function, (weights, x))
    (graph @ torch.arange(5.0).double()).sum().backward()
    assert weights.grad.tolist() == edges[0].tolist()


@pytest.mark.llvm
def test_the_first_of_ties_or_of_nans_gets_the_gradient():
    x = leaf([[1.0, 0, -np.inf], [2, np.nan, -np.inf], [2, np.nan, -np.inf]])
    ops.matmul(tulle.sparse(np.ones((1, 3), "float32")), x, reduce="max").sum().backward()
    assert x.grad.tolist() == [[0, 0, 1], [1, 1, 0], [0, 0, 0]]
