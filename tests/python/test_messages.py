"""Messages along edges, against PyTorch's indexing."""

import pickle
import re

import numpy as np
import pytest

import tulle
from support import raises
from tulle import ops

SOURCES, TARGETS, EDGES = 9, 7, 40


def edge_list(rng, count=EDGES):
    """With parallel edges, and a last target that none reaches."""
    return np.stack([rng.integers(0, SOURCES, count), rng.integers(0, TARGETS - 1, count)])


def own_layer(A, x, y, of_edges, weight, reduce):
    sent = ops.at_sources(A, x)
    joined = ops.tanh(sent + ops.at_targets(A, y)) * of_edges[:, None, None]
    shares = ops.edge_softmax(A, ops.sum(joined * weight, -1))
    return ops.aggregate(A, shares[..., None] * sent + joined, reduce)


def by_indexing(torch, index, x, y, of_edges, weight, reduce):
    joined = (x[index[0]] + y[index[1]]).tanh() * of_edges[:, None, None]
    scores, rows = (joined * weight).sum(-1), []
    for target in range(TARGETS):
        own = index[1] == target
        messages = scores[own].softmax(0)[..., None] * x[index[0][own]] + joined[own]
        name = {"max": "amax", "min": "amin"}.get(reduce, reduce)
        rows.append(getattr(messages, name)(0) if own.any() else torch.zeros_like(y[0]))
    return torch.stack(rows)


@pytest.mark.products
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_a_layer_of_ones_own_and_its_gradients(rng, target, reduce):
    torch = pytest.importorskip("torch")
    index = edge_list(rng)
    A = tulle.from_edges(index, (SOURCES, TARGETS), target=target)
    shapes = [(SOURCES, 3, 5), (TARGETS, 3, 5), (EDGES,), (3, 5)]
    operands = [torch.tensor(rng.standard_normal(shape), requires_grad=True) for shape in shapes]
    found = tulle.jit(own_layer)(A, *operands, reduce)
    expected, seed = by_indexing(torch, index, *operands, reduce), torch.ones_like(found).cumsum(2)
    results = ([y, *torch.autograd.grad(y, operands, seed)] for y in (found, expected))
    torch.testing.assert_close(*results)


@pytest.mark.llvm
def test_ties_share_the_gradient_of_an_extreme():
    torch = pytest.importorskip("torch")
    A = tulle.from_edges(np.array([[0, 1, 1], [0, 0, 0]]), 2)
    messages = torch.tensor([2.0, 5, 2], requires_grad=True)
    least = ops.aggregate(A, messages, "min")
    assert least.tolist() == [2, 0]
    assert torch.autograd.grad(least.sum(), messages)[0].tolist() == [0.5, 0, 0.5]


@pytest.mark.llvm
def test_no_features_are_stored_for_an_edge(rng):
    A = tulle.from_edges(edge_list(rng, 5000), (SOURCES, TARGETS))
    shapes = [(SOURCES, 3, 20), (TARGETS, 3, 20), (5000,), (3, 20)]
    text = str(tulle.jit(own_layer).explain(A, *map(np.ones, shapes), "sum").ir)
    edges = re.search(r"float64\[(\w+)\]", text)[1]
    assert set(re.findall(rf"allocate \S+ \w+\[{edges}(.*)\]", text)) == {", 3"}


@pytest.mark.llvm
def test_edges_come_in_the_order_of_their_list_or_else_of_the_entries(rng):
    index, nodes = edge_list(rng), np.arange(SOURCES)
    A = tulle.from_edges(index, (SOURCES, TARGETS), rng.random(EDGES), prepare=False)
    assert A.shape == (TARGETS, SOURCES)
    entries = tulle.sparse(A.toarray())
    rows, columns = np.nonzero(A.toarray())
    cases = [
        (lambda: ops.at_sources(pickle.loads(pickle.dumps(A)), nodes), index[0]),
        (lambda: ops.at_targets(2 * A, nodes[:TARGETS]), index[1]),
        (lambda: ops.at_targets(A.T, nodes), index[0]),
        (lambda: ops.at_targets(ops.tanh(A).T, nodes), index[0]),
        (lambda: ops.at_sources(entries, nodes), columns),
        (lambda: ops.at_targets(entries, nodes[:TARGETS]), rows),
        (lambda: ops.at_sources((2 * entries).T, nodes[:TARGETS]), np.nonzero(A.toarray().T)[1]),
    ]
    for function, expected in cases:
        np.testing.assert_array_equal(function(), expected)
        np.testing.assert_array_equal(tulle.jit(function)(), expected)


@pytest.mark.llvm
def test_a_mean_of_short_numbers_neither_overflows_nor_loses_terms():
    A = tulle.from_edges(np.zeros((2, 5000), int), 1)
    assert ops.aggregate(A, np.full((5000, 2), 6e4, "float16"), "mean").tolist() == [[6e4, 6e4]]


@pytest.mark.llvm
def test_threads_share_a_giant_row(rng):
    count = 150_000
    A = tulle.from_edges(np.stack([np.arange(count), np.arange(count) % 50 == 0]), (count, 3))
    q, k, v = (rng.standard_normal((n, 2, 4), "float32") for n in (3, count, count))
    attention, expected = tulle.jit(lambda *x: ops.attention(A, *x)), np.zeros((3, 2, 4))
    for row in range(2):
        own = (np.arange(count) % 50 == 0) == row
        weights = np.exp((k[own] * q[row]).sum(-1, np.float64, keepdims=True) / 2)
        expected[row] = (weights * v[own]).sum(0) / weights.sum(0)
    np.testing.assert_allclose(attention(q, k, v), expected, atol=1e-5)
    assert "segments" in attention.explain(q, k, v)


@pytest.mark.llvm
def test_graphs_of_other_sizes_share_what_was_worked_out(rng):
    summed = tulle.jit(lambda A, x, y: ops.aggregate(A, ops.at_sources(A, x)) + y)
    for sources, targets, edges in [(300, 300, 300), (310, 320, 330), (320, 310, 310)]:
        index = np.stack([rng.integers(0, n, edges) for n in (sources, targets)])
        A, x, y = tulle.from_edges(index, (sources, targets)), *map(rng.random, (sources, targets))
        expected = y + np.bincount(index[1], x[index[0]], targets)
        np.testing.assert_allclose(summed(A, x, y), expected)


@pytest.mark.llvm
def test_mistakes_are_named(rng):
    index = edge_list(rng)
    A = tulle.from_edges(index, (SOURCES, TARGETS))
    with raises(ValueError, r"at_sources: x must have 9 rows.*but has shape \[7\]"):
        ops.at_sources(A, np.ones(7))
    with raises(ValueError, "aggregate: messages must have 40 rows, one for each edge"):
        ops.aggregate(A, np.ones(9))
    with raises(TypeError, "edge_softmax: scores must have a floating type"):
        ops.edge_softmax(A, np.ones(40, int))
    with raises(TypeError, "at_targets: A must be a SparseMatrix"):
        ops.at_targets(index, np.ones(7))
    with raises(ValueError, r"edge_index\[1, \d+\] is \d, but there are 2 targets"):
        tulle.from_edges(index, (SOURCES, 2))
    with raises(TypeError, "num_nodes must be a count, or those of the sources and the targets"):
        tulle.from_edges(index, (9, 9, 9))
