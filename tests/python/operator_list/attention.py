"""Operators on the stored entries of a sparse matrix."""

from functools import partial

import numpy as np

from operator_list import Entry, scaled, using
from tulle import ops
from tulle._jit.trace import apply, traceable
from tulle.ops._attention import entry_dots


def stored(a, x):
    return np.where(a != 0, x, 0)


def log_softmax(a, scores):
    scores = np.where(a != 0, scores, -np.inf)
    return stored(a, scores - np.logaddexp.reduce(scores, -1, keepdims=True))


def softmax(a, scores):
    return stored(a, np.exp(log_softmax(a, scores)))


def _entry(group, name, reference, *shapes):
    return Entry(group, name, getattr(ops, name), reference, [(6, 7), *shapes], (0,), False)


@traceable
def _steps_of_the_gradient(a, q, k):
    return ops.sddmm(a, q, k), apply("weighted_neighbours", a, entry_dots(a, q, k), q, axis=0)


def _messages(name, use, reference, *shapes):
    """The number of edges varies, so each call goes from nodes to nodes."""
    return using("Messages", name, use, reference, [(6, 7), *shapes], (0,), False)


def _softmax_of_sources(function, a, x):
    features = ops.at_sources(a, x)
    return ops.aggregate(a, function(a, features[:, 0])[:, None] * features)


ENTRIES = [
    _messages(
        "at_sources",
        lambda function, a, x: ops.aggregate(a, function(a, x)),
        lambda a, x: (a != 0) @ x,
        (7, 4),
    ),
    _messages(
        "at_targets",
        lambda function, a, x: ops.aggregate(a, function(a, x)),
        lambda a, x: (a != 0).sum(1, keepdims=True) * x,
        (6, 4),
    ),
    _messages(
        "edge_softmax", _softmax_of_sources, lambda a, x: softmax(a, x[None, :, 0]) @ x, (7, 4)
    ),
    _messages(
        "aggregate",
        lambda function, a, x: function(a, ops.at_sources(a, x), "mean"),
        lambda a, x: (a != 0) @ x / np.maximum((a != 0).sum(1, keepdims=True), 1),
        (7, 4),
    ),
    _entry(
        "Products",
        "sddmm",
        lambda a, q, k: (a * (q @ k.T), stored(a, q @ k.T).T @ q),
        (6, 4),
        (7, 4),
    )._replace(call=_steps_of_the_gradient, use=None),
    _entry("Products", "sddmm", lambda a, q, k: a * (q @ k.T), (6, 4), (7, 4)),
    _entry(
        "Products",
        "attention",
        lambda a, q, k, v: softmax(a, a * (q @ k.T) / q.shape[1] ** 0.5) @ v,
        (6, 4),
        (7, 4),
        (7, 3),
    ),
    _entry("Softmax", "softmax", lambda a: softmax(a, a)),
    _entry("Softmax", "log_softmax", lambda a: log_softmax(a, a)),
    _entry(
        "Softmax",
        "softmax_backward",
        lambda y, dy: y * (dy - (y * dy).sum(1, keepdims=True)),
        (6, 7),
    ),
    _entry(
        "Softmax",
        "log_softmax_backward",
        lambda y, dy: stored(y, dy - np.exp(y) * stored(y, dy).sum(1, keepdims=True)),
        (6, 7),
    ),
]

entries = partial(scaled, ENTRIES)
