"""Pooling, and its reference: a loop over windows, each (start, stop, divisor) along two axes."""

import itertools
import math

import numpy as np

from operator_list import scaled_images, using


def sliding(shape, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True):
    def along(length, size, step, side):
        count = (math.ceil if ceil_mode else math.floor)((length + 2 * side - size) / step) + 1
        for start in range(-side, min(count * step - side, length), step):
            low, high = max(start, 0), min(start + size, length)
            yield low, high, min(size, length + side - start) if count_include_pad else high - low

    pairs = (np.broadcast_to(x, 2) for x in (kernel_size, stride or kernel_size, padding))
    return [list(along(*lengths)) for lengths in zip(shape[-2:], *pairs, strict=True)]


def adaptive(shape, output_size):
    def along(length, count):
        for i in range(count):
            start, stop = i * length // count, math.ceil((i + 1) * length / count)
            yield start, stop, stop - start

    return [list(along(*x)) for x in zip(shape[-2:], np.broadcast_to(output_size, 2), strict=True)]


def pooled(kind, x, windows, dy=None):
    """The result, or with `dy` the gradient."""
    y, dx = np.empty((*x.shape[:-2], *map(len, windows))), np.zeros(x.shape)
    for (i, (top, bottom, p)), (j, (left, right, q)) in itertools.product(*map(enumerate, windows)):
        part = x[..., top:bottom, left:right].astype(np.float64)
        flat = part.reshape(*x.shape[:-2], -1)
        y[..., i, j] = flat.max(-1) if kind == "max" else flat.sum(-1) / (p * q)
        if dy is None:
            continue
        share = dy[..., i, j, None, None].astype(np.float64)
        last_nan = flat.shape[-1] - 1 - np.isnan(flat)[..., ::-1].argmax(-1)
        winner = np.where(np.isnan(flat).any(-1), last_nan, flat.argmax(-1))
        wins = (np.arange(flat.shape[-1]) == winner[..., None]).reshape(part.shape)
        share = np.where(wins, share, 0) if kind == "max" else share / (p * q)
        dx[..., top:bottom, left:right] += share
    return y if dy is None else dx


def _entries(kind, shape, prefix, layout, arguments):
    name = f"{prefix}{kind}_pool2d"
    windows = layout(shape, *arguments)
    yield using(
        "Pooling",
        name,
        lambda f, x: f(x, *arguments),
        lambda x: pooled(kind, x, windows),
        [shape],
    )
    yield using(
        "Pooling",
        f"{name}_backward",
        lambda f, x, dy: f(x, dy, *arguments),
        lambda x, dy: pooled(kind, x, windows, dy),
        [shape, (*shape[:2], *map(len, windows))],
    )


def entries(scale):
    return [
        entry
        for form in (("", sliding, (2,)), ("adaptive_", adaptive, (1,)))
        for kind in ("max", "avg")
        for entry in _entries(kind, scaled_images((2, 3, 6, 7), scale), *form)
    ]
