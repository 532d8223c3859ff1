"""What an epilogue adds to a pruned layer, and a pruned network against PyTorch and NumPy."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch

import tulle
from benchmarks.checks import close_to
from benchmarks.options import Options
from benchmarks.race import Race
from tulle import ops
from tulle._cli.bench.matrices import Matrix, load
from tulle._cli.bench.pytorch import bag_product

BATCH, DENSITY = 256, 0.1
NETWORKS = ((1024, 1024, 1024, 1024), (512, 2048, 2048, 512), (784, 512, 256, 10))

# A weight, with a row for each output, and a bias.
Layer = tuple[Any, Any]
Network = Callable[[Any], Any]


def aligned(array: Any) -> Any:
    """A copy that starts on a cache line, as PyTorch's arrays do."""
    return torch.from_numpy(array).clone().numpy()


agrees_with = partial(close_to, rtol=1e-4, of_largest=1e-5)


def epilogue_race(matrix: Matrix) -> Race:
    """Each call allocates its result."""
    rng = np.random.default_rng(0)
    weight = tulle.sparse(matrix.arrays, matrix.shape)
    x = aligned(rng.standard_normal((BATCH, matrix.shape[1]), "float32"))
    bias = rng.standard_normal(matrix.shape[0], "float32")
    layer = tulle.jit(lambda x: ops.relu(x @ weight.T + bias))
    product = x.astype("float64") @ matrix.toarray().T
    return Race(
        "relu(x @ W.T + b)",
        matrix.name,
        lambda: layer(x),
        {"x @ W.T": lambda: x @ weight.T},
        agrees_with(np.maximum(product + bias, 0)),
        {"x @ W.T": agrees_with(product)},
        as_cost=True,
    )


def pruned_layers(widths: Sequence[int]) -> list[Layer]:
    rng = np.random.default_rng(0)
    layers = []
    for inputs, outputs in pairwise(widths):
        weight = rng.standard_normal((outputs, inputs), "float32") / inputs**0.5
        kept = abs(weight) >= np.quantile(abs(weight), 1 - DENSITY)
        layers.append((weight * kept, rng.standard_normal(outputs, "float32")))
    return layers


def stacked(layers: Sequence[Layer], linear: Callable[..., Any], relu: Network) -> Network:
    def network(x: Any) -> Any:
        for weight, bias in layers[:-1]:
            x = relu(linear(x, weight, bias))
        return linear(x, *layers[-1])

    return network


def torch_networks(layers: Sequence[Layer]) -> dict[str, list[Network]]:
    """The ways of each peer. The sparse ones may keep activations transposed between layers."""
    dense = [(torch.from_numpy(w).clone(), torch.from_numpy(b)) for w, b in layers]
    wide, csr, bags = [], [], []
    for weight, bias in dense:
        w = weight.to_sparse_csr()
        indptr, indices, data = w.crow_indices().int(), w.col_indices().int(), w.values()
        wide.append((w, bias))
        csr.append((torch.sparse_csr_tensor(indptr, indices, data, w.shape), bias[:, None]))
        bags.append((bag_product(data, indices, indptr), bias[:, None]))

    def by_columns(weights: Sequence[Layer], linear: Callable[..., Any]) -> Network:
        network = stacked(weights, linear, torch.relu_)
        return lambda x: network(x.T.contiguous()).T.contiguous()

    return {
        "dense": [stacked(dense, torch.nn.functional.linear, torch.relu_)],
        "PyTorch CSR": [
            stacked(wide, torch.nn.functional.linear, torch.relu_),
            by_columns(csr, lambda x, w, b: torch.addmm(b, w, x)),
            by_columns(csr, lambda x, w, b: torch.sparse.mm(w, x, "sum").add_(b)),
        ],
        "embedding_bag": [by_columns(bags, lambda x, product, b: product(x).add_(b))],
    }


def numpy_network(layers: Sequence[Layer]) -> Network:
    def linear(x: Any, weight: Any, bias: Any) -> Any:
        product = x @ weight.T
        return np.add(product, bias, out=product)

    return stacked(layers, linear, lambda h: np.maximum(h, 0, out=h))


def network_race(widths: Sequence[int]) -> Race:
    layers = pruned_layers(widths)
    x = aligned(np.random.default_rng(1).standard_normal((BATCH, widths[0]), "float32"))
    sparse = [(tulle.sparse(w), b) for w, b in layers]
    ours = tulle.jit(stacked(sparse, lambda x, w, b: x @ w.T + b, ops.relu))
    peers = {
        peer: [partial(network, torch.from_numpy(x)) for network in networks]
        for peer, networks in torch_networks(layers).items()
    }
    by_numpy = numpy_network(layers)
    peers["dense"].append(partial(by_numpy, x))
    table, name = f"Widths, {1 - DENSITY:.0%} pruned", "-".join(map(str, widths))
    return Race(table, name, partial(ours, x), peers, agrees_with(by_numpy(x.astype("float64"))))


def mlp(options: Options) -> Iterator[Race]:
    yield from (epilogue_race(load(file)) for file in options.files("pruned"))
    with torch.inference_mode():
        yield from map(network_race, options.sized(NETWORKS, [(16, 32, 8)]))
