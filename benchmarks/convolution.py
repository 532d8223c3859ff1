"""ResNet-50's 1x1 and 3x3 layers, 90% pruned and dense, against PyTorch.

Its ways are the dense convolution in NCHW and in NHWC, and for the pruned layers embedding_bag on
the unfolded images. Every call allocates its result.
"""

import argparse
import ctypes
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

import tulle
from speedups import Call, Times, race, speedup_table
from tulle import ops
from tulle._bench.pytorch import Product, bag_product

BATCHES, DENSITY = (1, 8), 0.1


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


def by_unfolding(product: Product, x: torch.Tensor, layer: Layer) -> list[Call]:
    """One product for each image, or one for the whole batch."""
    margin, side = layer.kernel // 2, layer.side // layer.stride

    def windows() -> torch.Tensor:
        """A view of [images, channels, kernel, kernel, side, side]."""
        padded = torch.nn.functional.pad(x, [margin] * 4) if margin else x
        rows = padded.unfold(2, layer.kernel, layer.stride)
        return rows.unfold(3, layer.kernel, layer.stride).permute(0, 1, 4, 5, 2, 3)

    def each_image() -> torch.Tensor:
        results = [product(image.reshape(-1, side * side).contiguous()) for image in windows()]
        return torch.stack(results).unflatten(2, (side, side))

    def whole_batch() -> torch.Tensor:
        columns = windows().movedim(0, 3).reshape(-1, len(x) * side * side).contiguous()
        return product(columns).unflatten(1, (len(x), side, side)).movedim(1, 0).contiguous()

    return [whole_batch, each_image] if len(x) > 1 else [whole_batch]


def times(layer: Layer, batch: int, rounds: int) -> tuple[Times, Times]:
    """Those of the pruned layer, and of the same filters as a dense array."""
    rng = np.random.default_rng(0)
    shape = (layer.filters, layer.channels, layer.kernel, layer.kernel)
    w = torch.tensor(rng.standard_normal(shape, "float32") * (rng.random(shape) < DENSITY))
    x = torch.tensor(rng.standard_normal((batch, layer.channels, *[layer.side] * 2), "float32"))
    images, filters = x.numpy(), w.numpy()
    matrix = tulle.sparse(filters.reshape(layer.filters, -1))
    x_last, w_last = (t.contiguous(memory_format=torch.channels_last) for t in (x, w))
    geometry = (None, layer.stride, layer.kernel // 2)
    dense_peers = {
        "dense NCHW": [partial(torch.nn.functional.conv2d, x, w, *geometry)],
        "dense NHWC": [partial(torch.nn.functional.conv2d, x_last, w_last, *geometry)],
    }
    product = bag_product(*map(torch.tensor, (matrix.data, matrix.indices, matrix.indptr)))
    peers = {**dense_peers, "embedding_bag": by_unfolding(product, x, layer)}
    expected = torch.nn.functional.conv2d(x, w, *geometry).numpy()

    def check(result: Any) -> None:
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5 * abs(expected).max())

    sparse = partial(ops.conv2d, images, matrix, *geometry, kernel_size=layer.kernel)
    dense = partial(ops.conv2d, images, filters, *geometry)
    return (
        race(str(layer), sparse, peers, check, rounds),
        race(str(layer), dense, dense_peers, check, rounds),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=BATCHES)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    torch.set_num_threads(tulle.get_num_threads())
    keep_freed_memory()
    layers = resnet_layers()
    for batch in arguments.batches:
        found = zip(*(times(layer, batch, arguments.rounds) for layer in layers), strict=True)
        for kind, each in zip(("Pruned", "Dense"), found, strict=True):
            print(speedup_table(f"{kind}, batch {batch}", each), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
