"""ResNet-50's 1x1 and 3x3 layers, 90% pruned and dense, against PyTorch.

Its ways are the dense convolution in NCHW and in NHWC, and for the pruned layers embedding_bag on
the unfolded images. Every call allocates its result.
"""

import ctypes
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

import tulle
from benchmarks.checks import close_to
from benchmarks.options import Options
from benchmarks.race import Call, Race
from tulle import ops
from tulle._cli.bench.pytorch import Product, bag_product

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


def races(layer: Layer, batch: int) -> Iterator[Race]:
    """That of the pruned layer, and that of the same filters as a dense array."""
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
    check = close_to(torch.nn.functional.conv2d(x, w, *geometry), of_largest=1e-5)
    sparse = partial(ops.conv2d, images, matrix, *geometry, kernel_size=layer.kernel)
    dense = partial(ops.conv2d, images, filters, *geometry)
    yield Race(f"Pruned, batch {batch}", str(layer), sparse, peers, check)
    yield Race(f"Dense, batch {batch}", str(layer), dense, dense_peers, check)


def convolution(options: Options) -> Iterator[Race]:
    keep_freed_memory()
    for batch in options.sized(BATCHES, [2]):
        for layer in options.sized(resnet_layers(), [Layer(4, 8, 3, 6, 2)]):
            yield from races(layer, batch)
