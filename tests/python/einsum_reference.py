"""Index notation as a plain loop over all points, and random expressions to try it on."""

import functools
import itertools
import operator
from typing import NamedTuple

import numpy as np

import tulle

# The reducer, its identity, and the product.
SEMIRINGS = {
    "plus_times": (operator.add, 0, operator.mul),
    "min_plus": (min, np.inf, operator.add),
    "max_plus": (max, -np.inf, operator.add),
    "max_times": (max, -np.inf, operator.mul),
    "max_min": (max, -np.inf, min),
    "or_and": (operator.or_, False, lambda a, b: a and b),
    # Its product neither commutes nor distributes.
    "own": (max, -np.inf, lambda a, b: abs(a - 2 * b)),
}
OWN = tulle.Semiring(tulle.max, lambda a, b: tulle.abs(a - 2 * b))


class Operand(NamedTuple):
    values: np.ndarray
    # None for a dense one.
    stored: np.ndarray | None = None

    def given(self, target="llvm", **layout):
        if self.stored is None:
            return self.values
        coords = np.nonzero(self.stored)
        return tulle.sparse(
            (self.values[coords], coords), self.values.shape, target=target, **layout
        )

    @property
    def present(self):
        return np.ones(self.values.shape, bool) if self.stored is None else self.stored


def random_operand(rng, shape, density=None, dtype="float64"):
    """Small whole numbers, so that all results are exact. Some stored ones are zero."""
    values = np.asarray(rng.integers(-3, 4, shape)).astype(dtype)
    return Operand(values, None if density is None else rng.random(shape) < density)


def random_layout(rng, rank):
    if rank in (0, 2) or rng.random() < 0.3:
        return {}
    levels = [*rng.choice(["dense", "compressed"], rank - 1).tolist(), "compressed"]
    return {"order": rng.permutation(rank).tolist(), "levels": levels}


def random_expression(rng, most_operands=4):
    """The subscripts and the operands. A few have an index twice, or an axis of length 0 or 1."""
    letters = list("ijklm"[: rng.integers(2, 6)])
    lengths = {x: rng.choice(5, p=[0.01, 0.09, 0.2, 0.35, 0.35]) for x in letters}
    terms, operands = [], []
    for _ in range(rng.integers(1, most_operands + 1)):
        rank = min(rng.choice(5, p=[0.04, 0.24, 0.4, 0.22, 0.1]), len(letters))
        terms.append("".join(rng.choice(letters, rank, replace=rng.random() < 0.1)))
        density = rng.choice([0, 0.2, 0.5, 0.8, 1], p=[0.03, 0.17, 0.4, 0.3, 0.1])
        is_sparse = rank > 0 and rng.random() < 0.65
        shape = [lengths[x] for x in terms[-1]]
        operands.append(random_operand(rng, shape, density if is_sparse else None))
    used = sorted(set("".join(terms)))
    result = rng.permutation(used)[: rng.integers(0, min(len(used), 4) + 1)]
    return ",".join(terms) + "->" + "".join(result), operands


def by_loops(subscripts, operands, semiring="plus_times"):
    """The dense result, and where any term falls."""
    add, identity, multiply = SEMIRINGS[semiring]
    *terms, result = subscripts.replace("->", ",").split(",")
    lengths = {
        x: n
        for t, o in zip(terms, operands, strict=True)
        for x, n in zip(t, o.values.shape, strict=True)
    }
    kind = bool if semiring == "or_and" else float
    totals = np.full([lengths[x] for x in result], identity, kind)
    reached = np.zeros(totals.shape, bool)
    present = [operand.present for operand in operands]
    for point in itertools.product(*map(range, lengths.values())):
        at = dict(zip(lengths, point, strict=True))
        *places, place = (tuple(at[x] for x in term) for term in (*terms, result))
        if all(own[p] for own, p in zip(present, places, strict=True)):
            factors = [kind(o.values[p]) for o, p in zip(operands, places, strict=True)]
            totals[place] = add(totals[place], functools.reduce(multiply, factors))
            reached[place] = True
    return totals, reached


def is_sparse_by_default(subscripts, operands):
    *terms, result = subscripts.replace("->", ",").split(",")
    sparse = "".join(t for t, o in zip(terms, operands, strict=True) if o.stored is not None)
    has_dense = any(o.stored is None for o in operands)
    return bool(result) and set(result) <= set(sparse) and not (len(result) == 1 and has_dense)


def stored_in(result):
    if isinstance(result, tulle.SparseMatrix):
        coords = np.repeat(np.arange(result.shape[0]), np.diff(result.indptr)), result.indices
    else:
        coords = result.coords
    stored = np.zeros(result.shape, bool)
    stored[coords] = True
    assert stored.sum() == result.nnz
    return stored


def assert_result(result, totals, reached, is_sparse):
    assert isinstance(result, (tulle.SparseMatrix, tulle.SparseTensor)) == is_sparse
    if is_sparse:
        assert isinstance(result, tulle.SparseMatrix) == (totals.ndim == 2)
        np.testing.assert_array_equal(stored_in(result), reached, strict=True)
        result, totals = result.toarray(), np.where(reached, totals, totals.dtype.type(0))
    np.testing.assert_array_equal(result, totals, strict=True)
