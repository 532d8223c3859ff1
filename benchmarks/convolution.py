"""ResNet-50's 1x1 and 3x3 layers, 90% pruned and dense, against PyTorch's dense convolution."""

import argparse
import ctypes
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import torch

import tulle
from tulle import ops
from tulle._bench.markdown import duration, ratio, table, verdict
from tulle._bench.timing import best_of_rounds

BATCHES, DENSITY, TARGET_SPEEDUP = (1, 8), 0.1, 3.0


class Layer(NamedTuple):
    channels: int
    filters: int
    kernel: int
    side: int
    stride: int = 1

    def __str__(self) -> str:
        size = f"{self.kernel}x{self.kernel}" + (f"/{self.stride}" if self.stride > 1 else "")
        return f"{size}, {self.channels} to {self.filters}, {self.side}x{self.side}"


def resnet_layers() -> list[Layer]:
    """Each distinct one, with the stride on the 3x3 layer as in torchvision."""
    layers, channels, side = [], 64, 56
    for width, stride in ((64, 1), (128, 2), (256, 2), (512, 2)):
        layers += [
            Layer(channels, width, 1, side),
            Layer(width, width, 3, side, stride),
            Layer(channels, 4 * width, 1, side, stride),
        ]
        channels, side = 4 * width, side // stride
        layers += [
            Layer(width, channels, 1, side),
            Layer(channels, width, 1, side),
            Layer(width, width, 3, side),
        ]
    return list(dict.fromkeys(layers))


def keep_freed_memory() -> None:
    """Otherwise glibc may give back each large result, and page faults would be timed."""
    trim_threshold, most_mappings = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
    ctypes.CDLL(None).mallopt(most_mappings, 0)


def times(layer: Layer, batch: int, rounds: int) -> list[float]:
    """PyTorch's in NCHW and in NHWC, and Tulle's sparse and dense. Each allocates its result."""
    rng = np.random.default_rng(0)
    shape = (layer.filters, layer.channels, layer.kernel, layer.kernel)
    w = torch.tensor(rng.standard_normal(shape, "float32") * (rng.random(shape) < DENSITY))
    x = torch.tensor(rng.standard_normal((batch, layer.channels, *[layer.side] * 2), "float32"))
    images, filters = x.numpy(), w.numpy()
    matrix = tulle.sparse(filters.reshape(layer.filters, -1))
    x_last, w_last = (t.contiguous(memory_format=torch.channels_last) for t in (x, w))
    geometry = (None, layer.stride, layer.kernel // 2)
    calls = [
        lambda: torch.nn.functional.conv2d(x, w, *geometry),
        lambda: torch.nn.functional.conv2d(x_last, w_last, *geometry),
        lambda: ops.conv2d(images, matrix, *geometry, kernel_size=layer.kernel),
        lambda: ops.conv2d(images, filters, *geometry),
    ]
    expected, *results = (np.asarray(call()) for call in calls)
    for result in results:
        if not abs(result - expected).max() <= 1e-5 * abs(expected).max():
            raise AssertionError(f"{layer}: the results differ")
    return best_of_rounds(calls, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=BATCHES)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    torch.set_num_threads(tulle.get_num_threads())
    keep_freed_memory()
    layers = resnet_layers()
    for batch in arguments.batches:
        found = [times(layer, batch, arguments.rounds) for layer in layers]
        peer, last, sparse, dense = np.transpose(found)
        rows = [
            [str(layer), duration(p), duration(s), ratio(p / s), ratio(c / s), ratio(p / d)]
            for layer, (p, c, s, d) in zip(layers, found, strict=True)
        ]
        header = [f"Batch {batch}", "PyTorch", "Pruned", "Speed-up", "Over NHWC", "Dense"]
        print(table(header, rows))
        speedup = geometric_mean(peer / sparse)
        print(
            f"\nPruned: {ratio(speedup)}, worst {ratio(min(peer / sparse))}; target "
            f"{ratio(TARGET_SPEEDUP)} {verdict(speedup >= TARGET_SPEEDUP)}. "
            f"Over PyTorch in NHWC: {ratio(geometric_mean(last / sparse))}. "
            f"Dense: {ratio(geometric_mean(peer / dense))}.\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
