"""Softmax, and the small layers that go with it."""

from functools import partial

import numpy as np
import scipy.special

from operator_list import Entry, scaled
from tulle import ops


def gradient(y, dy, axis=-1):
    return y * (dy - (y * dy).sum(axis, keepdims=True))


def log_gradient(y, dy, axis=-1):
    return dy - np.exp(y) * dy.sum(axis, keepdims=True)


TWO = [(6, 7), (6, 7)]

ENTRIES = [
    Entry("Softmax", "softmax", ops.softmax, lambda x: scipy.special.softmax(x, -1), sparse=()),
    Entry(
        "Softmax",
        "log_softmax",
        ops.log_softmax,
        lambda x: scipy.special.log_softmax(x, -1),
        sparse=(),
    ),
    Entry("Softmax", "softmax_backward", ops.softmax_backward, gradient, TWO, ()),
    Entry("Softmax", "log_softmax_backward", ops.log_softmax_backward, log_gradient, TWO, ()),
    Entry("Layers", "relu_backward", ops.relu_backward, lambda x, dy: (x > 0) * dy, TWO),
    Entry("Layers", "bias_add", ops.bias_add, np.add, [(6, 7), (7,)]),
]

entries = partial(scaled, ENTRIES)
