"""Sparse products with other reductions than the sum."""

from functools import partial

import numpy as np

import tulle
from operator_list import Entry, scaled, using, with_arguments
from tulle import ops
from tulle._jit.trace import apply


def _entry(reduce):
    def reference(a, x):
        rows = [(row[:, None] * x)[row != 0] for row in a]
        return np.array([getattr(t, reduce)(0) if len(t) else np.zeros(x.shape[1]) for t in rows])

    use, shapes = with_arguments(reduce=reduce), [(6, 7), (7, 5)]
    return using("Products", "matmul", use, reference, shapes, [0], dense=False, variant=reduce)


def _with_gradient(a, x, dy):
    """No public function gives this gradient: PyTorch's backward pass does."""
    y = ops.matmul(a, x, reduce="max")
    return y, apply("extreme_matmul_backward", a, x, dy, reduce="max", dtype=x.dtype.name)[1]


def _gradient_reference(a, x, dy):
    y, dx, across = np.zeros(dy.shape), np.zeros(x.shape), np.arange(x.shape[1])
    for i in np.flatnonzero(a.any(1)):
        terms = np.where(a[i, :, None] != 0, a[i, :, None] * x, -np.inf)
        y[i], best = terms.max(0), terms.argmax(0)
        dx[best, across] += a[i, best] * dy[i]
    return y, dx


ENTRIES = [
    *(_entry(reduce) for reduce in ("mean", "max", "min")),
    Entry(
        "Products",
        "matmul",
        tulle.jit(_with_gradient),
        _gradient_reference,
        [(6, 7), (7, 5), (6, 5)],
        sparse=[0],
        dense=False,
        differentiable=False,
        use=None,
    ),
]

entries = partial(scaled, ENTRIES)
