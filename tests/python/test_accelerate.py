"""`tulle.torch.accelerate`, against PyTorch Geometric's own layers."""

import copy
import gc
import importlib.util
import pickle
import re
import weakref
from pathlib import Path

import numpy as np
import pytest

import tulle
from support import raises, run_python

if importlib.util.find_spec("torch_geometric") is None:
    pytest.skip("needs torch_geometric", allow_module_level=True)

import torch

# PyTorch Geometric 2.8 calls this when it is imported, but PyTorch 2.16 lacks it.
vars(torch.jit).setdefault("script", lambda x: x)

from torch_geometric import EdgeIndex, nn
from torch_geometric.explain.algorithm.utils import set_masks

import tulle.torch
from tulle.torch import _graph

pytestmark = [pytest.mark.llvm, pytest.mark.filterwarnings("error:.*without Tulle")]

EXAMPLE = Path(__file__).parents[2] / "examples" / "graph_networks.py"
NODES, TARGETS, EDGES, WIDTH = 30, 18, 90, 12


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def edges(sources=NODES, targets=NODES, count=EDGES):
    """With parallel edges, repeated loops, and a last target that none reaches."""
    index = torch.stack([torch.randint(sources, (count,)), torch.randint(targets - 1, (count,))])
    index[:, :5] = torch.tensor([[1, 1, 3, 3, 4], [2, 2, 3, 3, 4]])[:, :count]
    return index


def features(*shape):
    return torch.randn(shape, requires_grad=True)


def accelerated(layer):
    return tulle.torch.accelerate(copy.deepcopy(layer), report=None)


def results(layer, *arguments, **named):
    torch.manual_seed(1)
    y = layer(*arguments, **named)
    leaves = torch.utils._pytree.tree_leaves([arguments, named, list(layer.parameters())])
    wanted = [x for x in leaves if getattr(x, "requires_grad", False)]
    return y, *torch.autograd.grad(y, wanted, torch.randn_like(y), allow_unused=True)


def assert_alike(layer, *arguments, fast=None, calls=1, **named):
    fast, expected = fast or accelerated(layer), results(layer, *arguments, **named)
    assert type(fast) is not type(layer)
    for _ in range(calls):
        found = results(fast, *arguments, **named)
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


SUMS = {
    "gcn": lambda: nn.GCNConv(WIDTH, 8),
    "gcn_plain": lambda: nn.GCNConv(WIDTH, 8, normalize=False, bias=False),
    "gcn_no_loops": lambda: nn.GCNConv(WIDTH, 8, add_self_loops=False),
    "gcn_cached": lambda: nn.GCNConv(WIDTH, 8, cached=True),
    "sage_narrow": lambda: nn.SAGEConv(WIDTH, 8, normalize=True),
    "sage_wide": lambda: nn.SAGEConv(WIDTH, 20, project=True, root_weight=False),
    "sage_max": lambda: nn.SAGEConv(WIDTH, 8, aggr="max"),
    "gin": lambda: nn.GINConv(torch.nn.Linear(WIDTH, 8), eps=0.3, train_eps=True),
}
ATTENTIONS = {
    "gat": lambda **more: nn.GATConv(WIDTH, 4, heads=3, dropout=0.4, residual=True, **more),
    "gatv2": lambda **more: nn.GATv2Conv(WIDTH, 4, heads=3, concat=False, **more),
    "transformer": lambda **more: nn.TransformerConv(WIDTH, 4, 3, beta=True, dropout=0.2, **more),
}


@pytest.mark.parametrize("name", SUMS)
def test_a_sum_is_the_same_when_its_graph_comes_again(name):
    assert_alike(SUMS[name](), features(NODES, WIDTH), edges(), calls=3)


@pytest.mark.parametrize("name", ATTENTIONS)
@pytest.mark.parametrize("edge_dim", [None, 5])
def test_attention_is_the_same_with_dropout_and_features_of_edges(name, edge_dim):
    attributes = edge_dim and features(EDGES, edge_dim)
    assert_alike(ATTENTIONS[name](edge_dim=edge_dim), features(NODES, WIDTH), edges(), attributes)


@pytest.mark.parametrize("is_trained", [False, True])
def test_edges_may_have_weights(is_trained):
    layer, weights = nn.GCNConv(WIDTH, 8, improved=True), torch.rand(EDGES) + 0.1
    x, index, fast = features(NODES, WIDTH), edges(), accelerated(layer)
    assert_alike(layer, x, index, weights.requires_grad_(is_trained), fast=fast, calls=3)
    weights.data[7] = 9
    assert_alike(layer, x, index, weights, fast=fast, calls=2)


@pytest.mark.parametrize("name", ["sage_narrow", "gin", *ATTENTIONS])
def test_a_block_may_be_bipartite(name):
    layer, index = (SUMS | ATTENTIONS)[name](), edges(NODES, TARGETS)
    pair = features(NODES, WIDTH), features(TARGETS, WIDTH)
    assert_alike(layer, pair, index)
    if name in ("sage_narrow", "gat"):
        assert_alike(layer, (pair[0], None), index, size=(NODES, TARGETS))


def test_an_edge_index_object_and_a_graph_without_edges():
    layer, x = SUMS["gcn"](), features(NODES, WIDTH)
    assert_alike(layer, x, EdgeIndex(edges(), sparse_size=(NODES, NODES)).sort_by("col")[0])
    for layer in (SUMS["sage_narrow"](), nn.GATv2Conv(WIDTH, 4, add_self_loops=False)):
        empty = torch.zeros(2, 0, dtype=torch.long)
        torch.testing.assert_close(accelerated(layer)(x, empty), layer(x, empty))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16], ids=str)
def test_other_types_stay(dtype):
    x, index = torch.randn(NODES, WIDTH, dtype=dtype), edges()
    for layer in (SUMS["gcn"]().to(dtype), nn.GATConv(WIDTH, 4).to(dtype)):
        fast, margin = accelerated(layer), 1e-12 if dtype == torch.float64 else 0.05
        for _ in range(2):
            torch.testing.assert_close(fast(x, index), layer(x, index), rtol=margin, atol=margin)


def test_a_graph_is_prepared_once_and_a_changed_one_anew(monkeypatch):
    made, make = [], _graph.Graph
    monkeypatch.setattr(_graph, "Graph", lambda *given: made.append(1) or make(*given))
    model, x, index = nn.GCN(WIDTH, 8, 2), features(NODES, WIDTH), edges()
    index[0, -1], fast = 0, accelerated(model)
    for change in range(2):
        for same in (index, index, index.clone()):
            torch.testing.assert_close(fast(x, same), model(x, index))
        assert len(made) == 1 + change
        index.numpy()[0, -1] += 1


def test_a_graph_goes_with_its_model():
    fast = accelerated(SUMS["gcn"]())
    fast(features(NODES, WIDTH), edges(count=77))
    graph = weakref.ref(_graph._recent[fast][0])
    del fast
    gc.collect()
    assert graph() is None


def test_new_graphs_compile_nothing():
    model = accelerated(nn.GAT(WIDTH, 8, 1, heads=2))
    for step in range(6):
        if step == 1:
            before = tulle.stats()["kernels_compiled"]
        model(features(40 + step, WIDTH), edges(40 + step, 40, 300 + 7 * step)).sum().backward()
    assert tulle.stats()["kernels_compiled"] == before


def test_a_model_keeps_its_state_and_can_be_copied():
    model, x, index = nn.GraphSAGE(WIDTH, 8, 2), features(NODES, WIDTH), edges()
    fast = copy.deepcopy(model)
    parameters = list(fast.parameters())
    assert tulle.torch.accelerate(fast, report=None) is fast
    assert list(map(id, fast.parameters())) == list(map(id, parameters))
    torch.testing.assert_close(fast.state_dict(), model.state_dict())
    for other in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert type(other.convs[0]) is type(fast.convs[0])
        torch.testing.assert_close(other(x, index), model(x, index))


def test_the_report_names_what_is_left():
    layers = [nn.GCNConv(4, 4), nn.SAGEConv(4, 4, aggr="lstm"), nn.ChebConv(4, 4, 2)]
    reports = []
    tulle.torch.accelerate(torch.nn.ModuleList(layers), report=reports.append)
    assert reports[0].startswith("accelerate: swapped 1 of 3 graph layers\n  swapped 0: GCNConv")
    assert reports[0].left == {
        "1": "its aggregation is LSTMAggregation",
        "2": "Tulle has no torch_geometric.nn.conv.cheb_conv.ChebConv",
    }


def test_other_calls_run_as_before_and_say_so():
    layer, x, index = nn.GATConv(WIDTH, 4), features(NODES, WIDTH), edges()
    fast = accelerated(layer)
    with pytest.warns(UserWarning, match="asked for its attention weights"):
        found = fast(x, index, return_attention_weights=True)
    torch.testing.assert_close(found, layer(x, index, return_attention_weights=True))
    for each in (layer, fast):
        each.register_message_forward_hook(lambda _, __, message: 2 * message)
    with pytest.warns(UserWarning, match="hooks on its messages"):
        torch.testing.assert_close(fast(x, index), layer(x, index))


def test_a_copy_can_still_be_explained():
    layer, x, index, mask = SUMS["gcn_plain"](), features(NODES, WIDTH), edges(), features(EDGES)
    fast = copy.deepcopy(accelerated(layer))
    for each in (layer, fast):
        set_masks(each, mask, index)
    with pytest.warns(UserWarning, match="being explained"):
        torch.testing.assert_close(fast(x, index), layer(x, index))


def test_a_lazy_layer_draws_the_same_weights():
    assert_alike(nn.SAGEConv(-1, 8), features(NODES, WIDTH), edges())


def test_the_example_trains_alike_with_and_without(rng, tmp_path):
    sources = rng.integers(0, 300, 900)
    ring = np.stack([sources, (sources + rng.integers(1, 6, 900)) % 300], 1)
    np.savetxt(tmp_path / "ring.txt", ring, "%d")
    printed = run_python(EXAMPLE, tmp_path / "ring.txt", "--epochs", 20)
    rows = re.findall(r"loss (\S+) -> (\S+), .* (\S+) ms per epoch", printed)
    plain, fast = np.array(rows, float)[:, :2]
    assert plain[1] < plain[0] / 2
    np.testing.assert_allclose(fast, plain, atol=0.01)


def test_a_tracer_sees_the_graph_as_an_input():
    layer, x = SUMS["sage_wide"](), torch.randn(NODES, WIDTH)
    exported = torch.export.export(accelerated(layer), (x, edges())).module()
    torch.testing.assert_close(exported(x, other := edges()), layer(x, other))


def test_a_wrong_graph_is_refused():
    layer, x, index = accelerated(SUMS["gcn"]()), features(NODES, WIDTH), edges()
    with raises(TypeError, "GCNConv.*edge_index must hold integers, but has dtype float32"):
        layer(x, index.float())
    with raises(ValueError, r"edge_index\[0, \d+\] is \d+, but there are 9 nodes"):
        layer(x[:9], index)
    with raises(ValueError, r"edge_index\[0, 0\] is -1"):
        layer(x, -index)
    with raises(ValueError, r"must have shape \(2, edges\)"):
        layer(x, index.T)
    with raises(ValueError, "the graph has 30 sources, but their features have 31 rows"):
        layer(features(NODES + 1, WIDTH), EdgeIndex(index, sparse_size=(NODES, NODES)))
    with raises(ValueError, "edge_weight must have a row for each edge"):
        layer(x, index, torch.ones(3))
