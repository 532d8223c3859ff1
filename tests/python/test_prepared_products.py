"""A matrix's planned product as a part of a larger definition."""

import numpy as np
import pytest
import scipy.sparse

import tulle
from support import call, raises
from tulle import topi
from tulle._jit.products import prepare


def whole(rng, shape, dtype="float32"):
    """Small integers, whose sums are exact in any order."""
    return rng.integers(-3, 4, shape).astype(dtype)


def pruned(rng, rows, columns, density=0.2, dtype="float32"):
    kept = rng.random((rows, columns)) < density
    return scipy.sparse.csr_array(whole(rng, (rows, columns), dtype) * kept)


def with_free_axis(shape, axis, dtype="float32"):
    lengths = [tulle.var("batch") if d == axis else n for d, n in enumerate(shape)]
    return tulle.placeholder(lengths, dtype, "x")


def build(inputs, output, target):
    with tulle.target.create(target):
        schedule = topi.generic.schedule_spmm(output)
    return tulle.build(schedule, [*inputs, output], target)


def run(function, target, inputs, products, expected):
    arrays = [*inputs, *(array.asnumpy() for p in products for array in p.constants)]
    (actual,) = call(function, target, arrays, [(expected.shape, expected.dtype.name)])
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.products
@pytest.mark.parametrize(
    ("on_right", "shape", "free"),
    [
        (False, (40,), None),
        (False, (40, 9), 1),
        (False, (3, 40, 5), 0),
        (True, (1, 40), 0),
        (True, (33, 40), 0),
        (True, (5, 7, 40), 0),
        (True, (2, 3, 4, 40), 1),
    ],
)
def test_one_function_takes_any_batch(rng, target, on_right, shape, free):
    w = pruned(rng, 50, 40)
    W = tulle.sparse(w, target=target)
    product = prepare(W.T if on_right else W, on_right, shape, "float32", "float32")
    X = with_free_axis(shape, free)
    Y, arguments = product.define(X, 50)
    function = build([X, *arguments], Y, f"{target} -unchecked")
    for batch in (0, 1, 37):
        x = whole(rng, [batch if d == free else n for d, n in enumerate(shape)])
        expected = x @ w.toarray().T if on_right else w.toarray() @ x
        run(function, target, [x], [product], expected)


@pytest.mark.products
@pytest.mark.parametrize(("on_right", "transposed"), [(False, False), (True, False), (True, True)])
def test_given_values_are_in_the_order_of_the_matrix(rng, target, on_right, transposed):
    w = pruned(rng, 48, 48)
    W = tulle.sparse(w, target=target).T
    shape = (8, 48) if on_right else (48,)
    product = prepare(
        W, on_right, shape, "float32", "float32", transposed=transposed, takes_values=True
    )
    X, V = with_free_axis(shape, None), tulle.placeholder((w.nnz,), "int8")
    Y, arguments = product.define(X, 48, V)
    x, values = whole(rng, shape), whole(rng, w.nnz, "int8")
    factor = scipy.sparse.csr_array((values, W.indices, W.indptr), W.shape).toarray()
    factor = factor.T if transposed else factor
    function = build([X, V, *arguments], Y, target)
    run(function, target, [x, values], [product], x @ factor if on_right else factor @ x)


@pytest.mark.parametrize(
    ("own", "dense", "result"), [("int8", "int8", "int32"), ("float16", "float16", "float16")]
)
def test_result_has_the_type_asked_for(rng, target, own, dense, result):
    w, x = pruned(rng, 50, 40).toarray(), whole(rng, (40, 6), dense)
    product = prepare(tulle.sparse(w, dtype=own, target=target), False, x.shape, dense, result)
    X = with_free_axis(x.shape, None, dense)
    Y, arguments = product.define(X, 50)
    run(build([X, *arguments], Y, target), target, [x], [product], (w @ x).astype(result))


@pytest.mark.llvm
def test_recipe_names_the_definition_and_not_the_matrix(rng):
    first, second, taller = (tulle.sparse(pruned(rng, rows, 40)) for rows in (50, 50, 51))

    def recipe(matrix, width=8, result="float32"):
        return prepare(matrix, False, (40, width), "float32", result).recipe

    assert recipe(first) == recipe(second) == recipe(taller)
    assert recipe(first) not in (recipe(first, 1), recipe(first, 8, "float64"))


def test_operands_that_do_not_fit_are_refused(rng):
    W = tulle.sparse(pruned(rng, 50, 40))
    with raises(ValueError, "must have length 40 on axis 0, but has 41"):
        prepare(W, False, (41, 2), "float32", "float32")
    with raises(ValueError, "summed length of the dense operand is 39"):
        prepare(W, False, (40,), "float32", "float32").define(tulle.placeholder((39,)), 50)
    product = prepare(W, False, (40,), "float32", "float32", takes_values=True)
    with raises(ValueError, "the number of values is 3"):
        product.define(tulle.placeholder((40,)), 50, tulle.placeholder((3,)))


class Layers:
    """relu(x @ w.T + b) for each of some pruned matrices, with a residual if `skips`."""

    def __init__(self, rng, target, shape, widths, skips=False, **options):
        self.skips = skips
        sizes = zip(widths, [shape[-1], *widths], strict=False)
        self.weights = [pruned(rng, rows, columns) for rows, columns in sizes]
        self.biases = [whole(rng, rows) for rows in widths]
        self.products = [
            prepare(
                tulle.sparse(w, target=target, **options).T,
                True,
                (*shape[:-1], w.shape[1]),
                "float32",
                "float32",
            )
            for w in self.weights
        ]
        self.X = self.Y = with_free_axis(shape, 0)
        B = [tulle.placeholder(b.shape, name="b") for b in self.biases]
        self.inputs = [self.X, *B]
        for product, bias in zip(self.products, B, strict=True):
            sums, arguments = product.define(self.Y, bias.shape[0])
            self.Y = self._finish(sums, bias)
            self.inputs += arguments

    def _finish(self, sums, bias):
        def element(*at):
            value = tulle.max(sums(*at) + bias[at[-1]], 0)
            return value + self.X(*at) if self.skips else value

        return tulle.compute(sums.shape, element, name="hidden")

    def check(self, function, target, x):
        expected = x
        for w, b in zip(self.weights, self.biases, strict=True):
            expected = np.maximum(expected @ w.toarray().T + b, 0) + (x if self.skips else 0)
        run(function, target, [x, *self.biases], self.products, expected)

    def lowered(self, target):
        with tulle.target.create(target):
            schedule = topi.generic.schedule_spmm(self.Y)
        return str(tulle.lower(schedule, [*self.inputs, self.Y], target=f"{target} -unchecked"))


@pytest.mark.parametrize("prepares", [True, False])
def test_epilogue_joins_a_product_with_batch_axes(rng, target, prepares):
    layers = Layers(rng, target, (9, 7, 45), [45], skips=True, prepare=prepares)
    assert "allocate product:" not in layers.lowered(target)
    assert "allocate batches:" not in layers.lowered(target)
    function = build(layers.inputs, layers.Y, f"{target} -unchecked")
    for batch in (1, 11):
        layers.check(function, target, whole(rng, (batch, 7, 45)))


@pytest.mark.every_vector_width
@pytest.mark.parametrize(
    ("shape", "widths", "skips"),
    [((256, 45), [70, 51, 43], False), ((40, 45), [45, 45], True), ((8, 5, 45), [62, 64], False)],
)
def test_consecutive_layers(rng, target, shape, widths, skips):
    layers = Layers(rng, target, shape, widths, skips)
    if target != "cuda" and tulle.target.create(target).vector_lanes("int8") >= 32:
        assert "allocate hidden" not in layers.lowered(target)
    elif target == "cuda" and len(shape) == 2:
        assert layers.lowered(target).count("launch") == len(widths) + 1  # One transposes x.
    function = build(layers.inputs, layers.Y, f"{target} -unchecked")
    for batch in (0, 1, 67):
        layers.check(function, target, whole(rng, (batch, *shape[1:])))


@pytest.mark.llvm
def test_hidden_layer_that_is_read_again_is_stored(rng, target):
    w = pruned(rng, 64, 64)
    product = prepare(tulle.sparse(w).T, True, (256, 64), "float32", "float32")
    X = with_free_axis((256, 64), 0)
    hidden, first = product.define(X, 64)
    sums, second = product.define(hidden, 64)
    function = build([X, *first, *second], topi.add(sums, hidden), f"{target} -unchecked")
    x = whole(rng, (43, 64))
    run(function, target, [x], [product, product], x @ w.T @ w.T + x @ w.T)


def test_steps_of_propagation_follow_each_other(rng, target):
    a = pruned(rng, 150, 150)
    product = prepare(tulle.sparse(a, target=target), False, (a.shape[0], 40), "float32", "float32")
    X = with_free_axis((a.shape[0], 40), 1)
    once, first = product.define(X, 150)
    twice, second = product.define(once, 150)
    x = whole(rng, (a.shape[0], 51))
    run(build([X, *first, *second], twice, target), target, [x], [product, product], a @ (a @ x))


def test_matrix_without_entries_takes_no_values(rng, target):
    W = tulle.sparse(np.zeros((5, 4), "float32"), target=target)
    product = prepare(W, True, (3, 5), "float32", "float32", takes_values=True)
    X, V = tulle.placeholder((3, 5)), tulle.placeholder((0,))
    Y, arguments = product.define(X, 4, V)
    function = build([X, V, *arguments], Y, target)
    run(function, target, [whole(rng, (3, 5)), whole(rng, 0)], [product], np.zeros((3, 4), "f4"))
