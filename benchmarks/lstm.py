"""An LSTM layer, dense and 90% pruned, against PyTorch's dense one."""

import argparse

import numpy as np
import torch

import tulle
from tulle import ops
from tulle._bench.markdown import duration, ratio, table
from tulle._bench.timing import best_of_rounds

BATCHES, STEPS, WIDTH, DENSITY = (1, 8, 32), 50, 256, 0.1


def rows(batch: int, rounds: int) -> list[list[str]]:
    """The backward pass includes the forward steps, in both libraries."""
    torch.manual_seed(0)
    layer = torch.nn.LSTM(WIDTH, WIDTH, batch_first=True, bias=False)
    for weight in layer.parameters():
        weight.data *= torch.rand(weight.shape) < DENSITY
    inputs = torch.randn(batch, STEPS, WIDTH, requires_grad=True)
    gradients = torch.randn(batch, STEPS, WIDTH)
    x, dy = inputs.detach().numpy(), gradients.numpy()
    dense = [weight.detach().numpy() for weight in layer.parameters()]
    sparse = [tulle.sparse(weight) for weight in dense]
    passes = {
        "Forward": [
            torch.no_grad()(lambda: layer(inputs)),
            lambda: ops.lstm(x, *dense),
            lambda: ops.lstm(x, *sparse),
        ],
        "Backward": [
            lambda: torch.autograd.grad(layer(inputs)[0], [inputs, *layer.parameters()], gradients),
            lambda: ops.lstm_backward(x, *dense, dy=dy),
            lambda: ops.lstm_backward(x, *sparse, dy=dy),
        ],
    }
    found = []
    for name, calls in passes.items():
        expected, *results = (np.asarray(call()[0]) for call in calls)
        if not all(abs(y - expected).max() <= 1e-5 * abs(expected).max() for y in results):
            raise AssertionError(f"{name}, batch {batch}: the results differ")
        peer, *own = best_of_rounds(calls, rounds)
        found.append([f"{name}, batch {batch}", duration(peer), *(ratio(peer / t) for t in own)])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(tulle.get_num_threads())
    header = [f"{STEPS} steps, width {WIDTH}", "PyTorch", "Dense", "Pruned"]
    print(table(header, [row for batch in BATCHES for row in rows(batch, rounds)]))


if __name__ == "__main__":
    main()
