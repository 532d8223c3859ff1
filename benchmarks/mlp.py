"""What an epilogue adds to a pruned layer, and a pruned network against PyTorch."""

import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from statistics import geometric_mean
from typing import Any

import numpy as np
import torch

import tulle
from arguments import run_on_matrices
from tulle import ops
from tulle._bench import kernels, report
from tulle._bench.markdown import duration, ratio, table, verdict
from tulle._bench.matrices import Matrix
from tulle._bench.problem import Contender, Role
from tulle._bench.timing import best_of_rounds, best_times

BATCH, DENSITY = 256, 0.1
NETWORKS = ((1024, 1024, 1024, 1024), (512, 2048, 2048, 512), (784, 512, 256, 10))
ALLOWED_COST, TARGET_SPEEDUP = 1.05, 5.0

# A weight, with a row for each output, and a bias.
Layer = tuple[Any, Any]
Network = Callable[[Any], Any]


def aligned(array: Any) -> Any:
    """A copy that starts on a cache line, as PyTorch's arrays do."""
    return torch.from_numpy(array).clone().numpy()


def check(name: str, actual: Any, expected: Any) -> None:
    np.testing.assert_allclose(
        actual, expected, rtol=1e-4, atol=1e-5 * abs(expected).max(), err_msg=name
    )


def epilogue_times(matrix: Matrix) -> list[float]:
    """Those of x @ W.T and of relu(x @ W.T + b). Each call allocates its result."""
    rng = np.random.default_rng(0)
    weight = tulle.sparse(matrix.arrays, matrix.shape)
    x = aligned(rng.standard_normal((BATCH, matrix.shape[1]), "float32"))
    bias = rng.standard_normal(matrix.shape[0], "float32")
    layer = tulle.jit(lambda x: ops.relu(x @ weight.T + bias))
    product = x.astype("float64") @ matrix.toarray().T
    check("the product", x @ weight.T, product)
    check("the layer", layer(x), np.maximum(product + bias, 0))
    calls = [lambda: x @ weight.T, lambda: layer(x)]
    return best_of_rounds(calls)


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


def torch_networks(layers: Sequence[Layer]) -> dict[tuple[str, str], Network]:
    """By format and way. With CSR, activations may stay transposed between the layers."""
    dense = [(torch.from_numpy(w).clone(), torch.from_numpy(b)) for w, b in layers]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # "Sparse CSR tensor support is in beta".
        wide = [(w.to_sparse_csr(), b) for w, b in dense]
        csr = [
            (
                torch.sparse_csr_tensor(
                    w.crow_indices().int(), w.col_indices().int(), w.values(), w.shape
                ),
                b[:, None],
            )
            for w, b in wide
        ]

    def by_columns(linear: Callable[..., Any]) -> Network:
        network = stacked(csr, linear, torch.relu_)
        return lambda x: network(x.T.contiguous()).T.contiguous()

    return {
        ("dense", "linear"): stacked(dense, torch.nn.functional.linear, torch.relu_),
        ("CSR", "linear"): stacked(wide, torch.nn.functional.linear, torch.relu_),
        ("CSR", "addmm"): by_columns(lambda x, w, b: torch.addmm(b, w, x)),
        ("CSR", "reduce"): by_columns(lambda x, w, b: torch.sparse.mm(w, x, "sum").add_(b)),
    }


def network_times(widths: Sequence[int]) -> list[float]:
    """Those of Tulle, and of PyTorch: dense, `linear` with CSR, and its best way with CSR."""
    layers = pruned_layers(widths)
    x = aligned(np.random.default_rng(1).standard_normal((BATCH, widths[0]), "float32"))
    tensor = torch.from_numpy(x)

    def linear(x: Any, weight: Any, bias: Any) -> Any:
        return x @ weight.T + bias

    ours = tulle.jit(stacked([(tulle.sparse(w), b) for w, b in layers], linear, ops.relu))
    contenders = [Contender("Tulle", "", lambda: ours(x), Role.TULLE)]
    for (name, way), network in torch_networks(layers).items():
        contenders.append(Contender(name, way, partial(network, tensor)))
    expected = stacked(layers, linear, lambda h: np.maximum(h, 0))(x.astype("float64"))
    for contender in contenders:
        check(contender.name, contender.call(), expected)
    tulle_time, dense_time, *csr_times = best_times(contenders)
    return [tulle_time, dense_time, csr_times[0], min(csr_times)]


def report_epilogues(matrices: list[Matrix]) -> None:
    rows, costs = [], []
    for matrix in matrices:
        bare, fused = epilogue_times(matrix)
        costs.append(fused / bare)
        rows.append([matrix.name, duration(bare), duration(fused), ratio(fused / bare)])
    print(table(["Matrix", "x @ W.T", "relu(x @ W.T + b)", "Cost"], rows))
    cost = geometric_mean(costs)
    print(f"\nMean cost {ratio(cost)}, against {ALLOWED_COST}x: {verdict(cost <= ALLOWED_COST)}\n")


def report_networks() -> None:
    rows = []
    for widths in NETWORKS:
        ours, *peers = network_times(widths)
        speedups = [peer / ours for peer in peers]
        cells = [f"{ratio(speedup)}, {verdict(speedup >= TARGET_SPEEDUP)}" for speedup in speedups]
        rows.append(["-".join(map(str, widths)), duration(ours), *cells])
    print(f"Networks, {1 - DENSITY:.0%} pruned. Target: {TARGET_SPEEDUP}x over PyTorch.\n")
    print(table(["Widths", "Tulle", "Over dense", "Over linear with CSR", "Over best CSR"], rows))


def run(matrices: list[Matrix]) -> None:
    torch.set_num_threads(tulle.get_num_threads())
    print(f"{report.machine()}, PyTorch {torch.__version__}, batch {BATCH}\n")
    report_epilogues(matrices)
    with torch.inference_mode():
        report_networks()


if __name__ == "__main__":
    with kernels.fresh_cache():
        sys.exit(run_on_matrices(__doc__, run))
