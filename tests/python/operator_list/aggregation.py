"""Sparse products with other reductions than the sum."""

import numpy as np

from operator_list import Entry
from tulle import ops


def _entry(reduce):
    def reference(a, x):
        rows = [(row[:, None] * x)[row != 0] for row in a]
        return np.array([getattr(t, reduce)(0) if len(t) else np.zeros(x.shape[1]) for t in rows])

    def call(a, x):
        return ops.matmul(a, x, reduce=reduce)

    return Entry("Products", "matmul", call, reference, [(6, 7), (7, 5)], sparse=[0], dense=False)


ENTRIES = [_entry(reduce) for reduce in ("mean", "max", "min")]
