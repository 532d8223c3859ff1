"""Convolutions and their gradients in float64, one tap at a time.

`padding` is a number, or a pair for each axis.
"""

import numpy as np


def _taps(images, kernel, stride=1, padding=0, dilation=1):
    """The padding of each axis, the unpadded part, and for each tap the part that it sees."""
    rank = len(kernel)
    stride, dilation = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    sides = np.broadcast_to(padding, (rank, 2))
    starts = images[2:] + sides.sum(1) - (np.array(kernel) - 1) * dilation
    seen = {
        tap: (..., *map(slice, tap * dilation, tap * dilation + starts, stride))
        for tap in np.ndindex(*kernel)
    }
    inside = (..., *map(slice, sides[:, 0], sides[:, 0] + images[2:]))
    return [(0, 0), (0, 0), *sides], inside, seen


def _split(array, axis, groups):
    shape = array.shape
    return array.reshape(*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])


def _merge(array):
    return array.reshape(array.shape[0], array.shape[1] * array.shape[2], *array.shape[3:])


def forward(x, w, bias=None, groups=1, **geometry):
    sides, _, seen = _taps(x.shape, w.shape[2:], **geometry)
    x, w = _split(np.pad(x.astype(float), sides), 1, groups), _split(w.astype(float), 0, groups)
    y = _merge(sum(np.einsum("ngc...,gfc->ngf...", x[at], w[(..., *t)]) for t, at in seen.items()))
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


def backward_data(dy, w, input_shape, groups=1, **geometry):
    sides, inside, seen = _taps(input_shape, w.shape[2:], **geometry)
    dx = np.pad(np.zeros(input_shape), sides)
    dy, w = _split(dy.astype(float), 1, groups), _split(w.astype(float), 0, groups)
    for tap, at in seen.items():
        dx[at] += _merge(np.einsum("ngf...,gfc->ngc...", dy, w[(..., *tap)]))
    return dx[inside]


def backward_filter(x, dy, filter_shape, groups=1, **geometry):
    sides, _, seen = _taps(x.shape, filter_shape[2:], **geometry)
    x, dy = _split(np.pad(x.astype(float), sides), 1, groups), _split(dy.astype(float), 1, groups)
    dw, space = np.zeros(filter_shape), "hw"[: len(filter_shape) - 2]
    for tap, at in seen.items():
        dw[(..., *tap)] = np.einsum(f"ngc{space},ngf{space}->gfc", x[at], dy).reshape(dw.shape[:2])
    return dw
