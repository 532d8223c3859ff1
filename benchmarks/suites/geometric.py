"""Training steps of PyTorch Geometric's models, with `tulle.torch.accelerate` and without.

A model has two layers, with 128 inputs, 64 hidden features and 16 classes, and GAT has four heads.
A step is the forward pass, the loss, the backward pass and Adam's update. Its rate is 0, so that
all contenders keep the same weights.
"""

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import tulle.torch
from benchmarks.checks import close_to
from benchmarks.options import Options, name_of
from benchmarks.race import Race

# PyTorch Geometric 2.8 calls this when it is imported, but PyTorch 2.16 lacks it.
vars(torch.jit).setdefault("script", lambda x: x)

from torch_geometric import nn, utils

INPUTS, HIDDEN, CLASSES = 128, 64, 16
MODELS = {"GCN": nn.GCN, "SAGE": nn.GraphSAGE, "GIN": nn.GIN, "GAT": partial(nn.GAT, heads=4)}
STEPS = 8


class Batch(NamedTuple):
    x: torch.Tensor
    graph: torch.Tensor
    # Those of the first nodes.
    labels: torch.Tensor

    @staticmethod
    def of(edges: Any, nodes: int, labelled: int) -> "Batch":
        index = torch.as_tensor(edges, dtype=torch.long)
        return Batch(torch.randn(nodes, INPUTS), index, torch.randint(CLASSES, (labelled,)))

    def in_csr(self) -> "Batch":
        return self._replace(graph=utils.to_torch_csr_tensor(self.graph.flip(0), size=len(self.x)))


def training(model: Any, batches: Sequence[Batch], converts: bool = False) -> Callable[[], Any]:
    """A step on each batch. It gives the outputs of the last, and its gradients as one vector."""
    optimiser = torch.optim.Adam(model.parameters(), lr=0)

    def steps() -> Any:
        for batch in batches:
            x, graph, labels = batch.in_csr() if converts else batch
            optimiser.zero_grad()
            y = model(x, graph)[: len(labels)]
            torch.nn.functional.cross_entropy(y, labels).backward()
            optimiser.step()
        return y, torch.cat([weight.grad.flatten() for weight in model.parameters()])

    return steps


def race(table: str, name: str, kind: str, source: Batch | Callable[[], Batch]) -> Race:
    """A whole graph is converted to CSR beforehand, and GCN's peers may cache its scaling.

    Batches are drawn anew before each call, so that none has sizes that were met before.
    """
    is_whole = isinstance(source, Batch)
    batches = [source] if isinstance(source, Batch) else []
    model = MODELS[kind](INPUTS, HIDDEN, 2, CLASSES)
    fast = tulle.torch.accelerate(copy.deepcopy(model), report=None)

    def peer() -> Any:
        own = copy.deepcopy(model)
        for layer in own.convs if is_whole and kind == "GCN" else ():
            layer.cached = True
        return own

    def draw() -> None:
        if callable(source):
            batches[:] = [source() for _ in range(STEPS)]

    peers = {"edge_index": training(peer(), batches)}
    if kind != "GAT":  # That one would only turn CSR into an edge_index.
        listed = [batches[0].in_csr()] if is_whole else batches
        peers["CSR"] = training(peer(), listed, converts=not is_whole)
    reference = functools.cache(peers["edge_index"]) if is_whole else peers["edge_index"]

    def check(result: Any) -> None:
        close_to(reference(), of_largest=2e-3)(result)

    return Race(table, name, training(fast, batches), peers, check, before=draw)


def adjacency(path: Path) -> Any:
    """Without loops, to which PyTorch Geometric's two paths give different weights."""
    matrix = tulle.read(path).to_scipy().tocoo()
    matrix.data = matrix.row != matrix.col
    matrix.eliminate_zeros()
    return matrix.tocsr()


def small_graphs(rng: np.random.Generator, count: int) -> Batch:
    """Like molecules, they are trees of 10 to 40 nodes, with edges in both directions."""
    sizes = rng.integers(10, 41, count)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    nodes = np.arange(sizes.sum())
    parents = np.maximum(nodes - rng.integers(1, 4, len(nodes)), starts)
    edges = np.stack([nodes, parents])[:, nodes != starts]
    return Batch.of(np.hstack([edges, edges[::-1]]), len(nodes), len(nodes))


def neighbourhoods(rng: np.random.Generator, matrix: Any, seeds: int) -> Batch:
    """Up to 15 neighbours of each seed, and 10 of each of those. The seeds come first."""
    nodes = frontier = rng.permutation(matrix.shape[0])[:seeds]
    found = []
    for fan in (15, 10):
        targets = np.repeat(frontier[np.diff(matrix.indptr)[frontier] > 0], fan)
        places = rng.integers(matrix.indptr[targets], matrix.indptr[targets + 1])
        found.append(np.unique([matrix.indices[places], targets], axis=1))
        frontier = np.setdiff1d(found[-1][0], nodes)
        nodes = np.concatenate([nodes, frontier])
    numbers = np.zeros(matrix.shape[0], np.int64)
    numbers[nodes] = np.arange(len(nodes))
    return Batch.of(numbers[np.hstack(found)], len(nodes), min(seeds, matrix.shape[0]))


def geometric(options: Options) -> Iterator[Race]:
    torch.manual_seed(0)
    for path in options.files("graphs"):
        matrix = adjacency(path).tocoo()
        whole = Batch.of(np.stack(matrix.coords), matrix.shape[0], matrix.shape[0])
        for kind in options.some([*MODELS]):
            yield race(f"An epoch of {kind}", name_of(path), kind, whole)


def batches(options: Options) -> Iterator[Race]:
    torch.manual_seed(0)
    rng, kinds = np.random.default_rng(0), options.some([*MODELS])
    molecules = partial(small_graphs, rng, options.sized(128, 2))
    for kind in kinds:
        yield race(f"{STEPS} steps on 128 small graphs", kind, kind, molecules)
    for path in options.files("graphs"):
        sampled = partial(neighbourhoods, rng, adjacency(path), options.sized(512, 4))
        for kind in kinds:
            yield race(f"{STEPS} sampled steps of {kind}", name_of(path), kind, sampled)
