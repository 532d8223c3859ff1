"""Sums of products in exact arithmetic, and distances from them."""

import math
from itertools import pairwise

import numpy as np


def halves(values):
    """Two float64 of at most 26 bits each, whose products are therefore exact."""
    values = np.asarray(values, np.float64)
    scaled = values * (2**27 + 1)
    upper = scaled - (scaled - values)
    return [upper, values - upper]


def products(xs, ys):
    return [a * b for x in xs for a in halves(x) for y in ys for b in halves(y)]


def exact_product(a, x, alpha=1.0, beta=0.0, out=0.0):
    """The float64 nearest to alpha * (a @ x) + beta * out, for a CSR matrix of SciPy."""
    out = np.broadcast_to(out, (a.shape[0], *x.shape[1:]))
    if x.ndim == 2:
        columns = [exact_product(a, x[:, j], alpha, beta, out[:, j]) for j in range(x.shape[1])]
        return np.stack(columns, axis=1)
    terms = products([a.data], [x[a.indices]])
    terms = np.stack(terms if alpha == 1 else products(terms, [alpha]), axis=1)
    kept = np.stack(products([out], [beta]), axis=1)
    rows = zip(pairwise(a.indptr), kept, strict=True)
    return np.array([math.fsum([*terms[i:j].ravel().tolist(), *old]) for (i, j), old in rows])


def assert_within_one_ulp(actual, exact):
    assert actual.shape == exact.shape
    ulps = np.abs(actual - exact) / np.spacing(np.abs(exact).astype(actual.dtype))
    assert ulps.max(initial=0) <= 1
