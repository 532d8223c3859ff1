"""Parallel edges are separate terms. The references work edge by edge in PyTorch."""

import pickle

import numpy as np
import pytest

import tulle
from support import raises
from tulle import ops

torch = pytest.importorskip("torch")

NODES = 6
# The last node has no edges, and nearly every other pair has several.
EDGES = torch.tensor(np.random.default_rng(1).integers(0, NODES - 1, (2, 40)))


def aggregated(edges, weights, x, reduce):
    source, target = edges
    terms = weights[:, None] * x[source]
    how = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    index = target[:, None].expand_as(terms)
    return torch.zeros_like(x).scatter_reduce(0, index, terms, how, include_self=False)


def edge_softmax(scores, owners):
    totals = scores.new_zeros(NODES).index_add(0, owners, scores.exp())
    return scores.exp() / totals[owners]


def attended(edges, scores, v):
    return aggregated(edges, edge_softmax(scores, edges[1]), v, "sum")


def dots(edges, q, k):
    return (q[edges[1]] * k[edges[0]]).sum(-1)


CASES = {
    **{
        reduce: (
            lambda g, q, k, v, reduce=reduce: ops.matmul(g, v, reduce=reduce),
            lambda e, w, q, k, v, reduce=reduce: aggregated(e, w, v, reduce),
        )
        for reduce in ("mean", "max", "min")
    },
    "softmax": (lambda g, q, k, v: ops.softmax(g) @ v, lambda e, w, q, k, v: attended(e, w, v)),
    "softmax of columns": (
        lambda g, q, k, v: ops.log_softmax(g, axis=0) @ v,
        lambda e, w, q, k, v: aggregated(e, edge_softmax(w, e[0]).log(), v, "sum"),
    ),
    "attention": (
        lambda g, q, k, v: ops.attention(g, q, k, v, 0.5),
        lambda e, w, q, k, v: attended(e, w * dots(e, q, k) / 2, v),
    ),
    "attention in steps": (
        lambda g, q, k, v: ops.softmax(ops.tanh(ops.sddmm(g, q, k)) * 3) @ v,
        lambda e, w, q, k, v: attended(e, (w * dots(e, q, k)).tanh() * 3, v),
    ),
    "scaled and turned": (
        lambda g, q, k, v: ops.matmul((g * 2).T.scale_rows(q[:, 0]), v, reduce="max"),
        lambda e, w, q, k, v: aggregated(e.flip(0), 2 * w * q[e[0], 0], v, "max"),
    ),
}


def leaves():
    generator = torch.Generator().manual_seed(0)
    shapes = [(EDGES.shape[1],), *[(NODES, 3)] * 3]
    return [
        torch.randn(s, generator=generator, dtype=torch.float64).requires_grad_() for s in shapes
    ]


def assert_alike_with_gradients(actual, expected, inputs):
    torch.testing.assert_close(actual, expected)
    found, wanted = (
        torch.autograd.grad(y.sin().sum(), inputs, materialize_grads=True)
        for y in (actual, expected)
    )
    torch.testing.assert_close(found, wanted)


@pytest.mark.products
@pytest.mark.parametrize("name", CASES)
def test_weighted_edges_inside_jit(target, name):
    (ours, reference), inputs = CASES[name], leaves()
    graph = tulle.from_edges(EDGES, NODES, target=target)
    function = tulle.jit(lambda w, *features: ours(graph.with_edge_values(w), *features))
    assert_alike_with_gradients(function(*inputs), reference(EDGES, *inputs), inputs)


@pytest.mark.llvm
@pytest.mark.parametrize("name", CASES)
def test_one_operator_at_a_time(name):
    (ours, reference), (w, *features) = CASES[name], leaves()
    graph = tulle.from_edges(EDGES, NODES, w)
    assert_alike_with_gradients(
        ours(graph, *features), reference(EDGES, w, *features), [w, *features]
    )
    turned = reference(EDGES.flip(0), torch.ones_like(w), *features)
    torch.testing.assert_close(ours(tulle.from_edges(EDGES, NODES).T, *features), turned)


@pytest.mark.llvm
def test_edges_survive_copies_and_come_from_any_source_without_values(tmp_path):
    w, x = (leaf.detach() for leaf in leaves()[:2])
    graph = tulle.from_edges(EDGES, NODES, w)
    for copy in (pickle.loads(pickle.dumps(graph.T)).T, graph.to("llvm"), tulle.sparse(graph)):
        torch.testing.assert_close(
            ops.matmul(copy, x, reduce="max"), aggregated(EDGES, w, x, "max")
        )
        torch.testing.assert_close(copy.with_edge_values(-w) @ x, aggregated(EDGES, -w, x, "sum"))
    np.savetxt(tmp_path / "edges.txt", EDGES.flip(0).T, "%d")
    for source in ((None, tuple(EDGES.flip(0))), tmp_path / "edges.txt"):
        pattern = tulle.sparse(source, (NODES, NODES), "float64")
        expected = aggregated(EDGES, torch.ones_like(w), x, "mean")
        read = tulle.read(tmp_path / "edges.txt", "float64")
        torch.testing.assert_close(ops.matmul(read, x[:-1], reduce="mean"), expected[:-1])
        torch.testing.assert_close(ops.matmul(pattern, x, reduce="mean"), expected)


@pytest.mark.llvm
def test_the_gradient_of_softmax_as_an_operator():
    w, q, k, _ = leaves()
    graph = tulle.from_edges(EDGES, NODES, w.detach())
    dy = (q @ k.T).detach()
    (expected,) = torch.autograd.grad(edge_softmax(w, EDGES[1]), w, dy[EDGES[1], EDGES[0]])
    found = ops.softmax_backward(ops.softmax(graph), dy)
    np.testing.assert_allclose(found.toarray(), graph.with_edge_values(expected).toarray())


@pytest.mark.llvm
def test_elements_are_sums_and_merged_edges_are_refused():
    graph, x = tulle.from_edges([[0, 0, 1], [2, 2, 2]], 3), np.float32([4, 1, 0])
    assert ops.sign(graph).toarray()[2].tolist() == [1, 1, 0]
    assert ops.matmul(graph > 0, x, reduce="mean")[2] == 2.5
    eye = tulle.sparse(np.eye(3, dtype="float32"))
    for looped in (graph + eye, tulle.jit(lambda: graph + eye)()):
        assert (looped @ x)[2] == 9
        with raises(ValueError, "has merged them"):
            ops.matmul(2 * looped.T, x, reduce="mean")
        assert ops.matmul(looped.with_values(looped.data), x, reduce="max")[2] == 8
    with raises(ValueError, "attention: k must have 3 rows"):
        ops.attention(graph, np.ones((3, 2)), np.ones((4, 2)), np.ones((3, 2)))


@pytest.mark.llvm
def test_several_heads_and_integer_features():
    graph, (q, k, v) = tulle.from_edges(EDGES, NODES), torch.randn(3, NODES, 2, 4)
    heads = [attended(EDGES, dots(EDGES, q[:, h], k[:, h]) / 2, v[:, h]) for h in range(2)]
    torch.testing.assert_close(ops.attention(graph, q, k, v), torch.stack(heads, 1))
    labels = torch.arange(NODES, dtype=torch.int8)[:, None] - 3
    expected = aggregated(EDGES, torch.ones(40).long(), labels.long(), "min")
    torch.testing.assert_close(ops.matmul(graph, labels, reduce="min"), expected)


@pytest.mark.llvm
def test_weights_whose_sum_the_type_cannot_hold():
    for weights in (np.int32([2e9, 2e9]), np.float16([4e4, 4e4])):
        with raises(ValueError, "cannot hold"):
            tulle.from_edges([[0, 0], [1, 1]], 2, weights)


@pytest.mark.llvm
def test_a_stream_of_graphs_shares_its_code(rng):
    counts = []
    for nodes in range(900, 904):
        graph = tulle.from_edges(rng.integers(0, nodes, (2, 3000)), nodes, np.ones(3000, "float32"))
        assert graph.nnz < 3000
        ops.matmul(graph, torch.ones(nodes, 4, requires_grad=True), reduce="max").sum().backward()
        counts.append(sum(tulle.stats()[name] for name in ("kernels_compiled", "cache_hits")))
    assert len(set(counts)) == 1


@pytest.mark.llvm
def test_a_lineage_replays_from_the_graph_alone():
    x = np.float32([4, 1, 0])
    with tulle.reuse():
        mean = ops.matmul(tulle.from_edges([[0, 0, 1], [2, 2, 2]], 3), x, reduce="mean")
    again = tulle.from_edges([[0, 0, 1], [2, 2, 2]], 3)
    assert tulle.replay(tulle.lineage(mean).to_json(), [again, x]).tolist() == [0, 0, 3]


@pytest.mark.llvm
def test_an_edge_index_that_wraps_a_tensor():
    class EdgeIndex(torch.Tensor):
        """As PyTorch Geometric's, it has no memory of its own."""

        def __new__(cls):
            return torch.Tensor._make_wrapper_subclass(cls, EDGES.shape, dtype=EDGES.dtype)

        @classmethod
        def __torch_dispatch__(cls, function, types, arguments, keywords=None):
            return function(*(EDGES if isinstance(x, cls) else x for x in arguments), **keywords)

    expected = np.zeros((NODES, NODES))
    np.add.at(expected, tuple(EDGES.flip(0).numpy()), 1)
    np.testing.assert_array_equal(tulle.from_edges(EdgeIndex(), NODES).toarray(), expected)


@pytest.mark.llvm
@pytest.mark.parametrize("is_first", [True, False])
def test_a_sparse_row_scales_each_edge(is_first):
    G = tulle.from_edges(np.array([[0, 0, 2], [1, 1, 1]]), 3)
    row = tulle.sparse(np.array([[2.0, 0, 3]]))
    largest = ops.matmul(row * G if is_first else G * row, np.array([5.0, 7, 1]), reduce="max")
    assert largest.tolist() == [0, 10, 0]
