"""Trains a graph convolutional network and a graph-attention network on a graph file.

    pip install torch
    python examples/graph_networks.py cora.mtx.gz

The file is any that tulle.read takes. It has neither features nor labels, so the task is made from
the graph with a seed: classes are regions of the graph, and a node's features are those of its
class under heavy noise. A model does well only if it listens to the neighbours, as the one that
ignores the graph shows. The accuracies say nothing about the data set's real task.
"""

import argparse
import sys
import time

import numpy as np
import torch
from torch import Tensor, nn

import tulle
from tulle import SparseMatrix, ops

CLASSES, FEATURES, HIDDEN, HEADS = 4, 32, 64, 4


def read_graph(path: str) -> SparseMatrix:
    """Ones for each edge in both directions, and for a loop at each node."""
    listed = tulle.read(path)
    nodes = max(listed.shape)
    if nodes < 2:
        sys.exit(f"{path}: the graph needs at least 2 nodes, but has {nodes}")
    rows = np.repeat(np.arange(listed.shape[0]), np.diff(listed.indptr))
    edges, loops = np.stack([listed.indices, rows]), np.tile(np.arange(nodes), (2, 1))
    graph = tulle.from_edges(np.hstack([edges, edges[::-1], loops]), nodes)
    return graph.with_values(np.ones(graph.nnz, "float32"))


def make_task(graph: SparseMatrix) -> tuple[Tensor, Tensor]:
    """Features and labels. A label is the strongest of some random signals that have spread."""
    signals = torch.randn(graph.shape[0], CLASSES)
    for _ in range(5):
        signals = ops.matmul(graph, signals, reduce="mean")
    labels = (signals - signals.median(0).values).argmax(1)
    return torch.randn(CLASSES, FEATURES)[labels] + 5 * torch.randn(len(labels), FEATURES), labels


class Convolution(nn.Module):
    """Kipf and Welling's layer: a sum over the neighbours, scaled by both ends' degrees."""

    def __init__(self, graph: SparseMatrix, inputs: int, outputs: int) -> None:
        super().__init__()
        scale = ops.rsqrt(graph.sum(1))
        self.graph = ops.scale_columns(ops.scale_rows(graph, scale), scale)
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.graph @ self.linear(x) + self.bias
        return y


class Attention(nn.Module):
    """Each head takes a mean of the neighbours, weighted by a softmax of scaled dot products."""

    def __init__(self, graph: SparseMatrix, inputs: int, outputs: int, heads: int) -> None:
        super().__init__()
        self.graph, self.heads = graph, heads
        self.projections = nn.ModuleList(nn.Linear(inputs, outputs) for _ in "qkv")

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (project(x).unflatten(1, (self.heads, -1)) for project in self.projections)
        y: Tensor = ops.attention(self.graph, q, k, v)
        return y.flatten(1)


def train(
    name: str, model: nn.Module, x: Tensor, labels: Tensor, known: Tensor, epochs: int
) -> None:
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-3)
    losses, seconds = [], []
    for _ in range(epochs):
        started = time.perf_counter()
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(x)[known], labels[known])
        torch.autograd.backward(loss)
        optimiser.step()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - started)
    with torch.no_grad():
        accuracy = (model(x).argmax(1) == labels)[~known].float().mean()
    print(
        f"{name:>9}: loss {losses[0]:.3f} -> {losses[-1]:.3f}, {accuracy:.0%} right on the other "
        f"half, {1e3 * np.median(seconds):.1f} ms per epoch"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("graph", help="a matrix file or an edge list")
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.epochs < 1:
        parser.error("--epochs must be at least 1")
    torch.manual_seed(arguments.seed)
    try:
        graph = read_graph(arguments.graph)
    except tulle.Error as cause:
        sys.exit(str(cause))
    x, labels = make_task(graph)
    known = torch.randperm(len(labels)) < len(labels) // 2
    print(f"{len(labels)} nodes and {graph.nnz} edges, with made-up features and labels.")
    print("Training on half of the nodes.")
    layers = {
        "No graph": (nn.Linear(FEATURES, HIDDEN), nn.Linear(HIDDEN, CLASSES)),
        "GCN": (Convolution(graph, FEATURES, HIDDEN), Convolution(graph, HIDDEN, CLASSES)),
        "Attention": (
            Attention(graph, FEATURES, HIDDEN, HEADS),
            Attention(graph, HIDDEN, CLASSES, 1),
        ),
    }
    for name, (first, second) in layers.items():
        train(name, nn.Sequential(first, nn.ELU(), second), x, labels, known, arguments.epochs)


if __name__ == "__main__":
    main()
