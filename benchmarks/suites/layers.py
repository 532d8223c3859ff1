"""Layers of networks in float32, against PyTorch's. Every call allocates its result."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import tulle
from benchmarks import torch_padding
from benchmarks.checks import close_to
from benchmarks.options import Options
from benchmarks.race import Call, Race
from tulle import ops

Shape = tuple[int, ...]

# A shape, and the axis.
SOFTMAXES = {
    "Attention scores": ((8, 12, 128, 128), 3),
    "Long attention scores": ((1, 8, 1024, 1024), 3),
    "Class logits": ((256, 1000), 1),
    "Vocabulary logits": ((32, 50257), 1),
    "Channels": ((4, 21, 128, 128), 1),
}
# A shape, and the width on each side of its last two axes.
PADDINGS = [
    ((8, 3, 224, 224), 3),
    ((1, 64, 56, 56), 1),
    ((8, 64, 56, 56), 1),
    ((8, 256, 14, 14), 1),
    ((4, 32, 256, 256), 4),
]
# The name of the operator with a gap for its kind, a shape, and further arguments.
POOLINGS = {
    "3×3/2": ("{}_pool2d", (8, 64, 112, 112), (3, 2, 1)),
    "2×2/2": ("{}_pool2d", (8, 128, 56, 56), (2,)),
    "Global": ("adaptive_{}_pool2d", (8, 2048, 7, 7), (1,)),
}
LAYOUTS = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}


def _against_pytorch(table: str, name: str, ours: Call, theirs: Call, **margins: float) -> Race:
    return Race(table, name, ours, {"PyTorch": theirs}, close_to(theirs(), **margins))


def softmax(options: Options) -> Iterator[Race]:
    race = partial(_against_pytorch, rtol=1e-4, atol=1e-4)
    for label, (shape, axis) in options.sized(SOFTMAXES, {"Tiny": ((3, 10), 1)}).items():
        x, dy = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
        for name in ("softmax", "log_softmax"):
            forward = partial(getattr(torch, name), torch.from_numpy(x), axis)
            yield race(name, label, partial(getattr(ops, name), x, axis), forward)
            y, backward = forward(), getattr(torch, f"_{name}_backward_data")
            ours = partial(getattr(ops, f"{name}_backward"), y.numpy(), dy, axis)
            theirs = partial(backward, torch.from_numpy(dy), y, axis, torch.float32)
            yield race(f"{name}_backward", label, ours, theirs)


def padding(options: Options) -> Iterator[Race]:
    rng, race = np.random.default_rng(0), partial(_against_pytorch, rtol=1e-5)
    for shape, width in options.sized(PADDINGS, [((1, 2, 5, 5), 1)]):
        widths = ((0, 0), (0, 0), (width, width), (width, width))
        x = rng.random(shape, np.float32)
        dy = rng.random(np.pad(x, widths).shape, np.float32)
        tx, tdy = torch.from_numpy(x), torch.from_numpy(dy)
        for mode in torch_padding.MODES:
            label = f"{'×'.join(map(str, shape))}, width {width}, {mode}"
            theirs = partial(torch_padding.forward(widths, mode), tx)
            yield race("pad", label, partial(ops.pad, x, widths, mode), theirs)
            theirs = torch_padding.backward(tdy, widths, mode)
            yield race("pad_backward", label, partial(ops.pad_backward, dy, widths, mode), theirs)


def _torch_passes(pool: Callable[[Any], Any], x: Any, dy: Any, layout: Any) -> list[Call]:
    images, incoming = (torch.from_numpy(a).contiguous(memory_format=layout) for a in (x, dy))
    leaf = images.detach().requires_grad_()

    def gradient(y: Any) -> Any:
        [found] = torch.autograd.grad(y, leaf, incoming, retain_graph=True)
        # That of a mean is a broadcast view until it is stored.
        return found.contiguous(memory_format=layout)

    return [partial(pool, images), partial(gradient, pool(leaf)), lambda: gradient(pool(leaf))]


def _pooling(kind: str, label: str, name: str, shape: Shape, arguments: Shape) -> Iterator[Race]:
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape, np.float32)
    forward = partial(getattr(ops, name), x, *arguments)
    dy = rng.standard_normal(forward().shape, np.float32)
    backward = partial(getattr(ops, f"{name}_backward"), x, dy, *arguments)

    def pool(images: Any) -> Any:
        return getattr(torch.nn.functional, name)(images, *arguments)

    theirs = {peer: _torch_passes(pool, x, dy, layout) for peer, layout in LAYOUTS.items()}
    passes = {"forward": forward, "gradient": backward, "both": lambda: (forward(), backward())[1]}
    for i, (title, ours) in enumerate(passes.items()):
        peers = {peer: calls[i] for peer, calls in theirs.items()}
        yield Race(f"{kind}, {title}", label, ours, peers, close_to(peers["NCHW"](), 1e-4, 1e-4))


def pooling(options: Options) -> Iterator[Race]:
    """PyTorch's gradient of a maximum reads positions that its forward pass has saved, while
    Tulle's finds them again. So both passes are also timed together."""
    for kind, label in itertools.product(["avg", "max"], options.some(list(POOLINGS))):
        name, shape, arguments = POOLINGS[label]
        shape = options.sized(shape, (1, 2, 6, 6))
        yield from _pooling(kind, label, name.format(kind), shape, arguments)


def _lstm(batch: int, steps: int, width: int) -> Iterator[Race]:
    """The backward pass includes the forward steps, in both libraries."""
    torch.manual_seed(0)
    layer = torch.nn.LSTM(width, width, batch_first=True, bias=False)
    for weight in layer.parameters():
        weight.data *= torch.rand(weight.shape) < 0.1
    inputs = torch.randn(batch, steps, width, requires_grad=True)
    gradients = torch.randn(batch, steps, width)
    x, dy = inputs.detach().numpy(), gradients.numpy()
    dense = [weight.detach().numpy() for weight in layer.parameters()]
    weights = {"Dense": dense, "90% pruned": [tulle.sparse(weight) for weight in dense]}

    def backward() -> Any:
        return torch.autograd.grad(layer(inputs)[0], [inputs, *layer.parameters()], gradients)

    def race(table: str, ours: Callable[..., Any], theirs: Call) -> Race:
        ways = {way: partial(ours, x, *pair) for way, pair in weights.items()}
        check = close_to(theirs()[0], of_largest=1e-5)
        return Race(table, f"Batch {batch}", ways, {"nn.LSTM": theirs}, lambda y: check(y[0]))

    yield race("Forward", ops.lstm, torch.no_grad()(lambda: layer(inputs)))
    yield race("Backward", partial(ops.lstm_backward, dy=dy), backward)


def lstm(options: Options) -> Iterator[Race]:
    for batch in options.some([1, 8, 32]):
        yield from _lstm(batch, *options.sized((50, 256), (3, 8)))
