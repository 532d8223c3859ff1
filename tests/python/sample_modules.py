"""Small modules for the tests of exporting and loading."""

import numpy as np

import tulle
from support import Sparse, assert_close, call, like_sparse, plain_schedule, random_array
from tulle import topi


def lower_scale(factor, name="scale"):
    """y = factor * x, for the enclosing target."""
    x = tulle.placeholder((tulle.var("n"),), name="x")
    y = tulle.compute(x.shape, lambda i: x[i] * factor, name="y")
    return tulle.lower(plain_schedule(y), [x, y], name=name)


def build_scale(factor=2, target="llvm"):
    with tulle.target.create(target):
        return tulle.build(lower_scale(factor))


def factor_of(function, target="llvm"):
    return call(function, target, [np.ones(1, "float32")], [((1,), "float32")])[0][0]


class Layer:
    """`module` has layer(X, W_data, W_indices, W_indptr, Y), and triple(x, y)."""

    def __init__(self, rng, target):
        self.target = target
        self.w = Sparse.random(rng, (9, 12))
        self.x = random_array(rng, (5, 12))
        self.weights = dict(zip(["W_data", "W_indices", "W_indptr"], self.w.arrays, strict=True))
        X, W = tulle.placeholder((tulle.var("m"), 12), name="X"), like_sparse(self.w)
        with tulle.target.create(target):
            Y = topi.nn.sparse_dense(X, *W)
            s = topi.generic.schedule_sparse_dense([Y])
            layer = tulle.lower(s, [X, *W, Y], name="layer")
            self.module = tulle.build([layer, lower_scale(3, "triple")])

    def check(self, function, *weights):
        (y,) = call(function, self.target, [self.x, *weights], [((5, 9), "float32")])
        assert_close(y, self.x.astype("float64") @ self.w.exact.T)
