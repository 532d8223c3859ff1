"""The operators that NumPy also has, and the simplest layers."""

from functools import cache, partial

import numpy as np
import scipy.special

import tulle
from operator_list import Entry, scaled, using, with_arguments
from tulle import ops

MATRIX = (6, 7)
ONE, TWO = [MATRIX], [MATRIX, MATRIX]


def as_in_numpy(group, names, shapes=ONE, **others):
    return [
        Entry(group, name, getattr(ops, name), getattr(np, name), shapes, **others)
        for name in names.split()
    ]


def alike(group, name, use, shapes=ONE, **others):
    """`use(function, *operands)` serves both libraries."""
    return using(group, name, use, partial(use, getattr(np, name)), shapes, **others)


def special(name, spoil):
    """On the NaN and infinities that `spoil` makes."""
    return alike("Conditions", name, lambda f, x: f(spoil(x)))._replace(use=None)


def reduction(name, axis):
    return alike("Reductions", name, with_arguments(axis=axis), variant=f"axis {axis}")


def scan(name, reference):
    return using("Scans", name, lambda f, x: f(x, 1), lambda x: reference(x, 1))


@cache
def picks(first, count):
    """Indices with a negative one and a repeat among every three."""
    return np.resize([first, -1, first], count) + np.arange(count) // 3 * 3


def take_backward(function, dy):
    return function(dy, picks(2, dy.shape[1]), dy.shape[1] * 4 // 3, 1)


def cumsumprod(a, b):
    y = a.copy()
    for i in range(1, len(y)):
        y[i] += b[i] * y[i - 1]
    return y


def level1(name, reference, *scalars):
    """`scalars` go before the vectors, in turn."""

    def use(function, *vectors):
        pairs = [(*scalars[i : i + 1], vector) for i, vector in enumerate(vectors)]
        return function(*(x for pair in pairs for x in pair))

    call, shapes = (
        partial(use, getattr(tulle.linalg, name)),
        [(9,)] * reference.__code__.co_argcount,
    )
    return Entry("Vectors", f"linalg.{name}", call, reference, shapes, use=use)


ENTRIES = [
    *as_in_numpy("Arithmetic", "add subtract multiply divide floor_divide mod fmod", TWO),
    *as_in_numpy("Arithmetic", "maximum minimum", TWO),
    alike("Arithmetic", "power", lambda f, a, b: f(abs(a), b), TWO, variant="of abs"),
    alike("Arithmetic", "power", lambda f, a: f(a, 3), variant="cube"),
    *as_in_numpy("Arithmetic", "negative positive abs sign square reciprocal"),
    *as_in_numpy("Arithmetic", "conjugate real imag"),
    alike("Arithmetic", "clip", lambda f, x: f(x, -0.5, 1)),
    Entry("Arithmetic", "scale_rows", ops.scale_rows, lambda x, f: x * f[:, None], [MATRIX, (6,)]),
    Entry("Arithmetic", "scale_columns", ops.scale_columns, np.multiply, [MATRIX, (7,)]),
    *as_in_numpy("Functions", "sqrt exp expm1 log log1p sin cos tan arcsin arccos arctan"),
    *as_in_numpy("Functions", "sinh cosh tanh"),
    Entry("Functions", "rsqrt", ops.rsqrt, lambda x: 1 / np.sqrt(x)),
    Entry("Functions", "erf", ops.erf, scipy.special.erf),
    *as_in_numpy("Functions", "arctan2", TWO),
    *as_in_numpy("Rounding", "floor ceil trunc round"),
    using("Rounding", "astype", lambda f, x: f(x, "int32"), lambda x: x.astype("int32")),
    *as_in_numpy("Conditions", "equal not_equal less less_equal greater greater_equal", TWO),
    *as_in_numpy("Conditions", "logical_and logical_or logical_xor", TWO),
    *as_in_numpy("Conditions", "logical_not"),
    *as_in_numpy("Conditions", "isnan isfinite isinf"),
    *(special(name, lambda x: x / (x - abs(x)) / x) for name in ("isnan", "isfinite")),
    special("isinf", lambda x: 1 / x),
    alike("Conditions", "where", lambda f, a, b: f(a > 0, a, b), TWO),
    *as_in_numpy("Bits", "bitwise_and bitwise_or bitwise_xor", TWO, dtype="int32"),
    alike("Bits", "left_shift", lambda f, a, b: f(a, b % 8), TWO, dtype="int32"),
    alike("Bits", "right_shift", lambda f, a, b: f(a, b % 8), TWO, dtype="int32"),
    *as_in_numpy("Bits", "invert", dtype="int32"),
    Entry("Layers", "relu", ops.relu, lambda x: np.maximum(x, 0)),
    Entry("Layers", "sigmoid", ops.sigmoid, scipy.special.expit),
    Entry("Layers", "gelu", ops.gelu, lambda x: x * scipy.special.ndtr(x)),
    Entry("Layers", "leaky_relu", ops.leaky_relu, lambda x: np.where(x > 0, x, x / 100)),
    Entry("Layers", "prelu", ops.prelu, lambda x, w: np.where(x > 0, x, x * w), [MATRIX, (7,)]),
    Entry("Layers", "dense", ops.dense, lambda x, w, b: x @ w.T + b, [(5, 7), MATRIX, (6,)], [1]),
    *(
        reduction(name, axis)
        for name in (
            "sum",
            "prod",
            "mean",
            "min",
            "max",
            "argmin",
            "argmax",
            "all",
            "any",
            "var",
            "std",
        )
        for axis in (0, 1)
    ),
    scan("cumsum", np.cumsum),
    scan("cumprod", np.cumprod),
    scan("cummin", np.minimum.accumulate),
    scan("cummax", np.maximum.accumulate),
    Entry("Scans", "cumsumprod", ops.cumsumprod, cumsumprod, TWO),
    *as_in_numpy("Products", "matmul", [MATRIX, (7, 5)], sparse=[0]),
    *as_in_numpy("Products", "matmul", [MATRIX, (7, 5)], sparse=[1], dense=False),
    *as_in_numpy("Products", "matmul", [MATRIX, (7, 5)], dense=False),
    *as_in_numpy("Products", "dot", [MATRIX, (7,)]),
    alike("Shapes", "reshape", lambda f, x: f(x, (3, -1))),
    *as_in_numpy("Shapes", "ravel transpose zeros_like ones_like tril triu"),
    alike("Shapes", "swapaxes", lambda f, x: f(x, 0, 1)),
    alike("Shapes", "expand_dims", lambda f, x: f(x, 1)),
    alike("Shapes", "squeeze", lambda f, x: f(x), [(1, 7)]),
    alike("Shapes", "broadcast_to", lambda f, x: f(x, (2, *x.shape))),
    alike("Shapes", "concatenate", lambda f, *x: f(x, 1), TWO),
    alike("Shapes", "stack", lambda f, *x: f(x), TWO),
    alike("Shapes", "ravel", lambda f, x: f(x[1:-2]), sparse=(), variant="of a slice"),
    alike("Shapes", "take", lambda f, x: f(x, picks(4, x.shape[1] * 3 // 7), 1)),
    using(
        "Shapes",
        "take_backward",
        take_backward,
        partial(take_backward, lambda dy, indices, length, _: dy @ np.eye(length)[indices]),
        [(6, 3)],
    ),
    level1("scale", lambda x: 2 * x, 2),
    level1("axpy", lambda x, y: 2 * x + y, 2),
    level1("axpby", lambda x, y: 2 * x - 3 * y, 2, -3),
    level1("add", lambda x, y: x + y),
    level1("subtract", lambda x, y: x - y),
    level1("multiply", lambda x, y: x * y),
    level1("divide", lambda x, y: x / y),
    level1("dot", lambda x, y: x @ y),
    level1("sum", lambda x: x.sum()),
    level1("nrm1", lambda x: abs(x).sum()),
    level1("nrm2", lambda x: np.sqrt(x @ x)),
]

entries = partial(scaled, ENTRIES)
