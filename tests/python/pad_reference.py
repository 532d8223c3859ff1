"""The gradient of padding, from NumPy's own pad."""

import numpy as np


def pad_backward(dy, widths, mode):
    """Pads the numbers of the input's elements, and adds each part of `dy` to the one it met."""
    pairs = np.broadcast_to(widths, (dy.ndim, 2))
    shape = tuple(dy.shape - pairs.sum(1))
    count = int(np.prod(shape))
    sources = np.pad(np.arange(1, count + 1).reshape(shape), pairs, mode)
    return np.bincount(sources.ravel(), dy.astype("float64").ravel(), count + 1)[1:].reshape(shape)
