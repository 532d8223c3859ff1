"""A matrix's planned product as a part of a larger function."""

import numpy as np
import pytest
import scipy.sparse

import tulle
from support import call
from tulle import ops


def whole(rng, shape, dtype="float32"):
    """Small integers, whose sums are exact in any order."""
    return rng.integers(-3, 4, shape).astype(dtype)


def pruned(rng, rows, columns, density=0.2, dtype="float32"):
    kept = rng.random((rows, columns)) < density
    return scipy.sparse.csr_array(whole(rng, (rows, columns), dtype) * kept)


def check_exported(path, function, reference, target, example, others):
    """One module serves operands of all the shapes `others`."""
    tulle.jit(function).export(path / "f.so", example, target=target)
    module, rng = tulle.module.load(path / "f.so"), np.random.default_rng(0)
    for shape in others:
        expected = reference(x := whole(rng, shape))
        (actual,) = call(module, target, [x], [(expected.shape, "float32")])
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.products
@pytest.mark.parametrize(
    ("on_right", "shape", "free"),
    [
        (False, (40, 9), 1),
        (False, (3, 40, 5), 0),
        (True, (1, 40), 0),
        (True, (33, 40), 0),
        (True, (5, 7, 40), 0),
        (True, (2, 3, 4, 40), 0),
    ],
)
def test_one_function_takes_any_batch(rng, tmp_path, target, on_right, shape, free):
    w = pruned(rng, 50, 40).toarray()

    def times(matrix):
        return lambda x: x @ matrix.T if on_right else matrix @ x

    others = [[batch if d == free else n for d, n in enumerate(shape)] for batch in (0, 1, 37)]
    check_exported(tmp_path, times(tulle.sparse(w)), times(w), target, whole(rng, shape), others)


@pytest.mark.products
@pytest.mark.parametrize(("on_right", "transposed"), [(False, False), (True, False), (True, True)])
def test_given_values_are_in_the_order_of_the_matrix(rng, target, on_right, transposed):
    W = tulle.sparse(pruned(rng, 48, 48), target=target).T
    x, values = whole(rng, (8, 48) if on_right else (48,)), whole(rng, W.nnz, "int8")

    def product(x, matrix):
        factor = matrix.T if transposed else matrix
        return x @ factor if on_right else factor @ x

    actual = tulle.jit(lambda x, values: product(x, W.with_values(values)))(x, values)
    dense = scipy.sparse.csr_array((values, W.indices, W.indptr), W.shape).toarray()
    np.testing.assert_array_equal(actual, product(x, dense))


def layers(rng, shape, widths, skips=False, **options):
    """relu(x @ w.T + b) for each of some pruned matrices, with a residual if `skips`.

    Gives that for sparse weights, and for dense ones.
    """
    sizes = zip(widths, [shape[-1], *widths], strict=False)
    dense = [pruned(rng, rows, columns).toarray() for rows, columns in sizes]
    biases = [whole(rng, rows) for rows in widths]

    def network(weights):
        def function(x):
            y = x
            for w, b in zip(weights, biases, strict=True):
                y = np.maximum(y @ w.T + b, 0)
                y = y + x if skips else y
            return y

        return function

    return network([tulle.sparse(w, **options) for w in dense]), network(dense)


@pytest.mark.parametrize("prepares", [True, False])
def test_epilogue_joins_a_product_with_batch_axes(rng, tmp_path, target, prepares):
    x = whole(rng, (9, 7, 45))
    function, reference = layers(rng, x.shape, [45], skips=True, prepare=prepares)
    loops = tulle.jit(function, target=target).explain(x).ir
    assert "allocate product:" not in loops
    assert "allocate batches:" not in loops
    check_exported(tmp_path, function, reference, target, x, [(1, 7, 45), (11, 7, 45)])


@pytest.mark.every_vector_width
@pytest.mark.parametrize(
    ("shape", "widths", "skips"),
    [((256, 45), [70, 51, 43], False), ((40, 45), [45, 45], True), ((8, 5, 45), [62, 64], False)],
)
def test_consecutive_layers(rng, tmp_path, target, shape, widths, skips):
    x, (function, reference) = whole(rng, shape), layers(rng, shape, widths, skips)
    jitted = tulle.jit(function, target=target)
    explanation = jitted.explain(x)
    if target != "cuda":
        assert sum("packed" in kernel.computes for kernel in explanation.kernels) == 1
    elif len(shape) == 2:
        assert explanation.ir.count("launch") == len(widths) + 1  # One transposes x.
    np.testing.assert_array_equal(jitted(x), reference(x))
    others = [(batch, *shape[1:]) for batch in (0, 1, 67)]
    check_exported(tmp_path, function, reference, target, x, others)


@pytest.mark.llvm
def test_hidden_layer_that_is_read_again_is_stored(rng):
    w, x = pruned(rng, 64, 64), whole(rng, (243, 64))
    W = tulle.sparse(w)
    actual = tulle.jit(lambda x: ops.add(x @ W.T @ W.T, x @ W.T))(x)
    np.testing.assert_array_equal(actual, x @ w.T @ w.T + x @ w.T)


def test_steps_of_propagation_follow_each_other(rng, target):
    a, x = pruned(rng, 150, 150), whole(rng, (150, 51))
    A = tulle.sparse(a, target=target)
    np.testing.assert_array_equal(tulle.jit(lambda x: A @ (A @ x))(x), a @ (a @ x))


def test_matrix_without_entries_takes_no_values(rng, target):
    W = tulle.sparse(np.zeros((5, 4), "float32"), target=target)
    actual = tulle.jit(lambda x, v: x @ W.with_values(v))(whole(rng, (3, 5)), whole(rng, 0))
    np.testing.assert_array_equal(actual, np.zeros((3, 4), "float32"))


@pytest.mark.llvm
def test_a_batch_that_is_merged_as_an_inner_axis_stays_free(rng, tmp_path):
    w = pruned(rng, 50, 40).toarray()

    def merged(matrix):
        return lambda x: x.swapaxes(0, 1).reshape(-1, 40) @ matrix.T

    example, others = whole(rng, (8, 5, 40)), [(batch, 5, 40) for batch in (0, 1, 21)]
    check_exported(tmp_path, merged(tulle.sparse(w)), merged(w), "llvm", example, others)
