"""`from_edges`, and products with the mean, the maximum or the minimum."""

import numpy as np
import pytest
import scipy.sparse

import tulle
from support import assert_close, raises
from tulle import ops

EDGES = np.array([[0, 2, 2, 1, 0, 2], [1, 0, 1, 1, 1, 0]])  # Two pairs of duplicates.


def adjacency(weights):
    dense = np.zeros((4, 4))
    np.add.at(dense, (EDGES[1], EDGES[0]), weights)
    return dense


def random_matrix(rng, shape=(23, 17), dtype="float32"):
    """With an empty row and an empty column."""
    dense = (4 * rng.standard_normal(shape)).astype(dtype) * (rng.random(shape) < 0.3)
    dense[3], dense[:, 2] = 0, 0
    return dense


def reduced(dense, x, reduce):
    result = np.zeros((*x.shape[:-2], len(dense), x.shape[-1]))
    for i, row in enumerate(dense.astype("float64")):
        if row.any():
            terms = row[row != 0, None] * x[..., row != 0, :].astype("float64")
            result[..., i, :] = getattr(terms, reduce)(-2)
    return result


@pytest.mark.products
@pytest.mark.parametrize("reduce", ["mean", "max", "min"])
def test_reductions_with_infinities_and_nan(target, rng, reduce):
    dense, x = random_matrix(rng), rng.standard_normal((17, 77), "float32")
    x[2], x[5, 3], x[6, 70], x[7, 9] = np.nan, np.nan, np.inf, -np.inf
    result = ops.matmul(tulle.sparse(dense, target=target), x, reduce=reduce)
    assert_close(result, reduced(dense, x, reduce))


def stored_for(rng, layout):
    """A pattern, and the width at which one of the planners gives it that layout."""
    if layout == "segments":
        return np.arange(2**15 + 5) < np.array([[3], [0], [2**16]]), 2
    if layout == "bsr":
        return np.kron(rng.random((9, 9)) < 0.3, np.ones((4, 4))) * rng.random((36, 36)) > 0.1, 6
    if layout == "sliced":
        return abs(np.arange(150)[:, None] - np.arange(150)) < rng.integers(0, 4, (150, 1)), 1
    return rng.random((70, 300)) < rng.choice([0, 0.4], (70, 1)), 37


@pytest.mark.parametrize("layout", ["segments", "bsr", "sliced", "panels"])
def test_padding_of_a_prepared_format_wins_no_maximum(target, rng, layout):
    stored, width = stored_for(rng, layout)
    dense = stored * rng.uniform(1, 2, stored.shape).astype("float32")
    x = rng.uniform(-2, -1, (dense.shape[1], width)).astype("float32")
    matrix = tulle.sparse(dense, target=target)
    if target == ("cuda" if layout == "bsr" else "llvm"):
        assert matrix.explain(x).format == layout
    assert_close(ops.matmul(matrix, x, reduce="max"), reduced(dense, x, "max"))


@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_batches_transposes_new_values_and_epilogues(target, rng, reduce):
    dense, x = random_matrix(rng), rng.standard_normal((2, 23, 5), "float32")
    matrix = tulle.sparse(dense, target=target)
    function = tulle.jit(lambda v, x: ops.matmul(matrix.with_values(v).T, -x, reduce=reduce) + 1)
    assert_close(function(2 * matrix.data, x), reduced(2 * dense.T, -x, reduce) + 1)


@pytest.mark.llvm
@pytest.mark.parametrize("dtype", ["float16", "float64", "int8"])
@pytest.mark.parametrize("reduce", ["mean", "min"])
def test_types_and_vectors(rng, dtype, reduce):
    dense, x = random_matrix(rng, dtype=dtype), (30 * rng.standard_normal(17)).astype(dtype)
    result = ops.matmul(tulle.sparse(dense), x, reduce=reduce)
    of_integers = "float64" if reduce == "mean" else "int32"
    assert result.dtype == (of_integers if dtype == "int8" else dtype)
    assert_close(result, reduced(dense, x[:, None], reduce)[:, 0])


@pytest.mark.llvm
@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_stored_zeros_no_entries_and_out(reduce):
    zero = tulle.sparse(scipy.sparse.csr_array(([0.0, 1.0], [0, 1], [0, 2, 2]), (2, 2)))
    out = np.ones((2, 1))
    assert ops.matmul(zero, np.full((2, 1), -4.0), out=out, alpha=2, beta=1, reduce=reduce) is out
    assert out.tolist() == [[-3 if reduce == "mean" else 1], [1]]
    for rows, columns, width in [(3, 2, 4), (0, 2, 4), (3, 0, 4), (3, 2, 0)]:
        empty = tulle.sparse(np.zeros((rows, columns)))
        result = ops.matmul(empty, np.ones((columns, width)), reduce=reduce)
        np.testing.assert_array_equal(result, np.zeros((rows, width)), strict=True)


def test_mistakes_in_reduce():
    matrix, x = tulle.sparse(np.eye(3)), np.ones((3, 2))
    with raises(ValueError, "reduce.*'median'"):
        ops.matmul(matrix, x, reduce="median")
    for a, b in [(x.T, matrix), (matrix, matrix), (x.T, x)]:
        with raises(ValueError, "needs a sparse a and a dense b"):
            ops.matmul(a, b, reduce="max")
    for reduce in ("mean", "max"):
        with raises(ValueError, r"\[3, 3\] and \[2, 3\] do not fit"):
            ops.matmul(matrix, x.T, reduce=reduce)
    with raises(ValueError, "neither extended nor schedule"):
        ops.matmul(matrix, x, reduce="min", extended=True)


@pytest.mark.products
def test_edges_and_their_values(target, rng):
    weights, x = rng.standard_normal(6, "float32"), rng.standard_normal((4, 3), "float32")
    np.testing.assert_array_equal(tulle.from_edges(EDGES, 4).toarray(), adjacency(1))
    matrix = tulle.from_edges(tulle.nd.array(EDGES, tulle.context(target, 0)), 4, weights)
    assert (matrix.target, matrix.nnz) == (target.split()[0], 4)
    assert_close(matrix.toarray(), adjacency(weights))
    moved = matrix.to(target)
    assert_close(moved.with_edge_values(-weights).toarray(), adjacency(-weights))
    function = tulle.jit(lambda w: moved.with_edge_values(w * w) @ x)
    assert_close(function(weights), adjacency(weights**2) @ x)


@pytest.mark.llvm
def test_types_of_weights_and_no_edges():
    for weights in ([True, False] * 3, np.arange(6) + 2**40, np.linspace(0, 1, 6)):
        matrix = tulle.from_edges(EDGES.astype("uint8"), 4, weights)
        assert matrix.dtype == ("float32" if isinstance(weights, list) else weights.dtype)
        np.testing.assert_array_equal(matrix.toarray(), adjacency(weights))
    assert tulle.from_edges([[], []], 3, []).nnz == 0


def test_mistakes_in_edges():
    with raises(ValueError, r"edge_index must have shape \(2, edges\).*\(6, 2\)"):
        tulle.from_edges(EDGES.T, 4)
    with raises(TypeError, "edge_index must hold integers"):
        tulle.from_edges(EDGES / 2, 4)
    with raises(ValueError, r"edge_index\[0, 1\] is 2, but there are 2 nodes"):
        tulle.from_edges(EDGES, 2)
    with raises(ValueError, r"edge_index\[0, 0\] is -1"):
        tulle.from_edges(EDGES - 1, 4)
    with raises(ValueError, "num_nodes must not be negative"):
        tulle.from_edges(EDGES, -1)
    with raises(ValueError, r"weights must have shape \(6,\)"):
        tulle.from_edges(EDGES, 4, np.ones(4))
    with raises(ValueError, "no edge list"):
        tulle.sparse(np.eye(3)).with_edge_values(np.ones(3))
