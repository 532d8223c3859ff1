"""Index notation."""

from functools import partial

import numpy as np

from operator_list import scaled, using


def _entry(variant, subscripts, reference, shapes, differentiable=True, **options):
    def use(function, *operands):
        return function(subscripts, *operands, **options)

    how = {"variant": variant, "differentiable": differentiable}
    if options:  # With a semiring, what is not stored is no zero.
        how |= {"dense": False, "use": None}
    entry = using("Products", "einsum", use, reference, shapes, [0])
    return entry._replace(**how)


def _greatest_terms(a, x):
    terms = np.where(a[:, :, None] != 0, a[:, :, None] + x, -np.inf)
    return terms.max((1, 2))


ENTRIES = [
    _entry("chain", "ij,jr,ir->r", partial(np.einsum, "ij,jr,ir->r"), [(6, 7), (7, 5), (6, 5)]),
    _entry("max_plus", "ij,jr->i", _greatest_terms, [(6, 7), (7, 5)], False, semiring="max_plus"),
]

entries = partial(scaled, ENTRIES)
