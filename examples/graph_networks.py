"""Trains a model of PyTorch Geometric on a graph file, without Tulle and with it.

    pip install torch torch_geometric
    python examples/graph_networks.py cora.mtx.gz --model GAT

The file is any that tulle.read takes. It has neither features nor labels, so the task is made from
the graph with a seed: classes are regions of the graph, and a node's features are those of its
class under heavy noise. The accuracies say nothing about the data set's real task.
"""

import argparse
import copy
import sys
import time

import numpy as np
import torch
from torch import Tensor, nn

import tulle.torch
from tulle import SparseMatrix, ops

# PyTorch Geometric 2.8 calls this when it is imported, but PyTorch 2.16 lacks it.
vars(torch.jit).setdefault("script", lambda x: x)

from torch_geometric.nn import GAT, GCN, GIN, GraphSAGE

MODELS = {"GCN": GCN, "SAGE": GraphSAGE, "GIN": GIN, "GAT": GAT}
CLASSES, FEATURES, HIDDEN = 4, 32, 64


def read_edges(path: str) -> tuple[Tensor, int]:
    """Each edge in both directions, and the number of nodes."""
    listed = tulle.read(path)
    nodes = max(listed.shape)
    if nodes < 2:
        sys.exit(f"{path}: the graph needs at least 2 nodes, but has {nodes}")
    rows = np.repeat(np.arange(listed.shape[0]), np.diff(listed.indptr))
    edges = np.stack([listed.indices, rows])
    return torch.from_numpy(np.unique(np.hstack([edges, edges[::-1]]), axis=1)), nodes


def make_task(graph: SparseMatrix) -> tuple[Tensor, Tensor]:
    """Features and labels. A label is the strongest of some random signals that have spread."""
    signals = torch.randn(graph.shape[0], CLASSES)
    for _ in range(5):
        signals = ops.matmul(graph, signals, reduce="mean")
    labels = (signals - signals.median(0).values).argmax(1)
    return torch.randn(CLASSES, FEATURES)[labels] + 5 * torch.randn(len(labels), FEATURES), labels


def train(
    name: str,
    model: nn.Module,
    inputs: tuple[Tensor, Tensor],
    labels: Tensor,
    known: Tensor,
    epochs: int,
) -> None:
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-3)
    losses, seconds = [], []
    for _ in range(epochs):
        started = time.perf_counter()
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(*inputs)[known], labels[known])
        torch.autograd.backward(loss)
        optimiser.step()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - started)
    with torch.no_grad():
        accuracy = (model(*inputs).argmax(1) == labels)[~known].float().mean()
    print(
        f"{name:>13}: loss {losses[0]:.3f} -> {losses[-1]:.3f}, {accuracy:.0%} right on the other "
        f"half, {1e3 * np.median(seconds):.1f} ms per epoch"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("graph", help="a matrix file or an edge list")
    parser.add_argument("--model", choices=MODELS, default="GCN")
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.epochs < 1:
        parser.error("--epochs must be at least 1")
    torch.manual_seed(arguments.seed)
    try:
        edge_index, nodes = read_edges(arguments.graph)
    except tulle.Error as cause:
        sys.exit(str(cause))
    x, labels = make_task(tulle.from_edges(edge_index, nodes))
    known = torch.randperm(len(labels)) < len(labels) // 2
    print(f"{len(labels)} nodes and {edge_index.shape[1]} edges, with made-up features and labels.")
    print("Training on half of the nodes.")
    model = MODELS[arguments.model](FEATURES, HIDDEN, num_layers=2, out_channels=CLASSES)
    fast = tulle.torch.accelerate(copy.deepcopy(model))  # The one line.
    for name, each in {"Without Tulle": model, "With Tulle": fast}.items():
        train(name, each, (x, edge_index), labels, known, arguments.epochs)


if __name__ == "__main__":
    main()
