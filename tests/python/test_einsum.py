"""What random expressions do not show: kinds of operands, types, plans, limits and errors."""

import copy
import pickle
import re

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse import csgraph

import tulle
from einsum_reference import OWN, assert_result, by_loops, random_operand, stored_in
from support import DTYPES, raises
from tulle import ops

pytestmark = pytest.mark.filterwarnings("error:export")

HUGE = 10**12


def random_matrix(seed, shape, density):
    return scipy.sparse.random_array(shape, density=density, format="csr", rng=seed)


def arrow(n):
    """A full first row and column, and the diagonal, so its square is dense."""
    nodes, zeros = np.arange(1, n), np.zeros(n - 1, int)
    return tulle.sparse((None, (np.r_[0, nodes, zeros, nodes], np.r_[0, zeros, nodes, nodes])))


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk", [(3, 4), (4, 2)]),
        ("ba, Ab", [(3, 4), (2, 3)]),
        ("ii", [(4, 4)]),
        ("iji->ji", [(4, 2, 4)]),
        ("...j,...j", [(2, 3, 4), (4,)]),
        ("i...,...i->...", [(3, 1, 2), (4, 2, 3)]),
        ("...ij,...jk->...ik", [(2, 1, 3, 4), (5, 4, 2)]),
        (",i->i", [(), (3,)]),
    ],
)
def test_subscripts_are_numpys(rng, subscripts, shapes):
    arrays = [random_operand(rng, shape).values for shape in shapes]
    operands = [tulle.sparse(x) if x.ndim else x for x in arrays]
    for given in (operands, arrays):
        result = ops.einsum(subscripts, *given, output="dense")
        np.testing.assert_array_equal(result, np.einsum(subscripts, *arrays), strict=True)


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", DTYPES)
def test_types(target, rng, dtype):
    a, b = (abs(random_operand(rng, shape).values).astype(dtype) for shape in [(4, 3, 5), (5, 2)])
    wanted = "int32" if "int" in dtype and np.dtype(dtype).itemsize < 4 else dtype
    expected = np.einsum("ijk,kl->ijl", a.astype(float), b.astype(float)).astype(wanted)
    T = tulle.sparse(a, target=target)
    np.testing.assert_array_equal(ops.einsum("ijk,kl->ijl", T, b), expected, strict=True)
    product = ops.einsum("ijk,kl->ijl", T, tulle.sparse(b, target=target))
    np.testing.assert_array_equal(product.toarray(), expected, strict=True)


@pytest.mark.llvm
def test_a_pattern_counts_exactly():
    n = 4099  # Its square is odd, and beyond float32's whole numbers.
    ones = tulle.sparse((None, [np.arange(n)]))
    assert ops.einsum("i,j->", ones, ones).item() == n * n
    assert ops.einsum("i,i->", ones, np.ones(n, "float16")).dtype == "float16"


@pytest.mark.llvm
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_integer_distances_never_wrap(dtype):
    far = np.iinfo(dtype).max
    weights = np.array([0 if dtype == "uint8" else -5, 9, 2], dtype)
    W = tulle.sparse((weights, ([0, 1, 2], [0, 1, 2])), (4, 3))
    distances = np.array([far, far - 3, 1], dtype)
    assert ops.matmul(W, distances, semiring="min_plus").tolist() == [far, far, 3, far]


@pytest.mark.llvm
def test_what_is_not_stored_meets_no_infinity():
    A = tulle.sparse(np.array([[2.0, 0], [0, 0]]))
    x, y = np.array([3, np.inf]), np.array([5, np.nan])
    assert ops.einsum("ij,j,i->", A, x, y) == 30
    apart = tulle.sparse([0.0, 1]), tulle.sparse([1.0, 0])
    assert ops.einsum("i,i,k->k", *apart, np.full(5000, np.inf)).tolist() == [0] * 5000


@pytest.mark.llvm
@pytest.mark.parametrize("is_jitted", [False, True])
def test_parallel_edges_are_terms_of_their_own(is_jitted):
    weights, edges = np.array([3.0, 5, 4]), np.array([[0, 0, 1], [1, 1, 0]])

    def step(values):
        G = tulle.from_edges(edges, 2, values)
        return [ops.matmul(M, np.array([10.0, 20]), semiring="min_plus") for M in (G, G.T)]

    forward, backward = (tulle.jit(step) if is_jitted else step)(weights)
    assert (forward.tolist(), backward.tolist()) == ([24, 13], [23, 14])


@pytest.mark.products
@pytest.mark.parametrize("width", [40, 3_000_000])
def test_a_sparse_vector_times_a_matrix(target, rng, width):
    coords = rng.integers(0, 60, 400), rng.integers(0, 40, 400) * (width // 40)
    a = scipy.sparse.csr_array((rng.random(400), coords), (600, width))
    v = np.where(rng.random(600) < 0.2, rng.random(600), 0)
    A, V, seen = (
        tulle.sparse(a, target=target),
        tulle.sparse(v, target=target),
        rng.random(width) < 0.5,
    )
    expected = v @ a
    for result in (ops.matmul(V, A), ops.einsum("ji,i->j", A.T, V)):
        np.testing.assert_allclose(result.toarray(), expected)
    for mask in (seen, tulle.sparse(seen, target=target)):
        result = ops.matmul(V, A, mask=mask, complement=True)
        np.testing.assert_array_equal(result.coords[0], np.flatnonzero(expected * ~seen))


@pytest.mark.sampled
@pytest.mark.parametrize("k", [1, 3, 8, 1000])
@pytest.mark.parametrize("masking", [None, False, True])
def test_the_largest_of_each_row(target, rng, k, masking):
    a, b, mask = (random_operand(rng, shape, 0.4) for shape in [(12, 9), (9, 30), (12, 30)])
    b.values[0, 4] = np.nan
    totals, reached = by_loops("ij,jk->ik", [a, b])
    options = {} if masking is None else {"mask": mask.given(target), "complement": masking}
    reached &= True if masking is None else mask.stored != masking
    for values, row in zip(totals, reached, strict=True):
        ranked = sorted(np.flatnonzero(row), key=lambda j: -np.nan_to_num(values[j], nan=99))
        row[ranked[k:]] = False
    result = ops.matmul(a.given(target), b.given(target), top_k=k, **options)
    assert_result(result, totals, reached, True)


@pytest.mark.llvm
@pytest.mark.parametrize("threads", [1, 3])
def test_long_and_uneven_fibers(set_threads, rng, threads):
    """They take every way of intersecting, in several batches."""
    set_threads(threads)
    shares = rng.random(700) ** 6
    a, b, c = (
        rng.integers(1, 4, (700, 700))
        * (rng.random((700, 700)) < np.maximum.outer(shares, shares / 9))
        for _ in range(3)
    )
    A, B, C = map(tulle.sparse, (a, b, c))
    product = (a.astype(float) @ b).astype(int)
    assert ops.einsum("ij,jk,ik->", A, B, C) == (product * c).sum()
    np.testing.assert_array_equal(ops.matmul(A, B, mask=C).toarray(), product * (c != 0))
    np.testing.assert_array_equal(ops.einsum("ij,ji->i", A, B).toarray(), (a * b.T).sum(1))
    np.testing.assert_array_equal(ops.einsum("ij,ij,ij->ij", A, B, C).toarray(), a * b * c)


@pytest.mark.llvm
def test_no_plan_takes_the_dense_square_of_an_arrow():
    """That has 10¹¹ terms, so a wrong plan would run out of memory or never end."""
    n = 300_000
    A, ones = arrow(n), np.ones(n)
    degrees = np.r_[n, np.full(n - 1, 2)]
    assert ops.einsum("ij,jk->", A, A) == (degrees**2).sum()
    assert ops.einsum("ij,jk,ik->", A, A, A) == 7 * n - 6
    assert ops.einsum("ij,jk,ik->ijk", A, A, A).nnz == 7 * n - 6
    assert ops.matmul(A, A, mask=A).nnz == A.nnz
    assert ops.einsum("ij,jk,kl,l->i", A, A, A, ones).tolist() == (A @ (A @ (A @ ones))).tolist()
    assert ops.einsum("i,ij,jk->k", tulle.sparse(([1], [[5]]), (n,)), A, A).nnz == n
    assert ops.einsum("ij,ir,jr->", A, *[np.ones((n, 2))] * 2) == 2 * A.nnz


@pytest.mark.llvm
def test_axes_may_be_far_longer_than_memory():
    coords = [[0, HUGE - 1, HUGE - 1], [7, 7, HUGE - 2], [1, 0, 1]]
    T = tulle.sparse(([1.0, 2.0, 3.0], coords), (HUGE, HUGE, 2))
    assert ops.einsum("ijk,ijk->", T, T.with_values([1.0, 1.0, 2.0])) == 9
    assert ops.einsum("ijk,k->j", T, [10.0, 1.0], output="sparse").data.tolist() == [21, 3]
    pairs = ops.einsum("ijk,ljm->ilkm", T, T)
    assert (pairs.coords[0].tolist(), pairs.data.tolist()) == (
        [0, 0, *[HUGE - 1] * 3],
        [1, 2, 2, 4, 9],
    )


@pytest.mark.llvm
def test_a_result_that_is_too_large_is_refused():
    v = tulle.sparse((None, [np.arange(2_000_000)]))
    with raises(MemoryError, "4000000000000 entries"):
        ops.einsum("i,j->ij", v, v)
    for length in (HUGE, 10**6):
        with raises(MemoryError, ""):
            ops.einsum("ijk->ijk", tulle.sparse(([1], [[0]] * 3), (length,) * 3), output="dense")


@pytest.mark.llvm
def test_explain_shows_methods_loops_and_copies():
    A, x = tulle.sparse(random_matrix(0, (900, 900), 0.01)), np.ones((900, 16))
    assert "of a sparse and a dense matrix" in ops.einsum.explain("ij,jr->ir", A, x)
    assert "as in sddmm" in ops.einsum.explain("ij,ir,jr->ij", A, x, x)
    assert "sparse[ij] in the order ji" in ops.einsum.explain("ij,ir->jr", A, x)
    assert "intersects the operands\n  loops:  ijk" in ops.einsum.explain("ij,jk,ik->", A, A, A)
    assert "Stage 1: sparse[jk], dense[k]" in ops.einsum.explain("ij,jk,k->i", A, A, x[:, 0])


@pytest.mark.llvm
def test_a_product_gets_the_kernel_of_matmul(rng):
    A, x = tulle.sparse(random_matrix(0, (300, 200), 0.2)), rng.random((64, 200))
    ours = tulle.jit(lambda x: ops.relu(ops.einsum("ij,bj->bi", A, x)))
    plain = tulle.jit(lambda x: ops.relu(x @ A.T))
    assert len(ours.explain(x).kernels) == len(plain.explain(x).kernels)
    np.testing.assert_array_equal(ours(x), plain(x))


@pytest.mark.llvm
def test_an_expression_fuses_and_is_exported(rng, tmp_path):
    t, b, c = (random_operand(rng, *form) for form in [((6, 5, 4), 0.3), ((5, 8),), ((4, 8),)])
    T = t.given()

    @tulle.jit
    def layer(b, c):
        return ops.relu(ops.einsum("ijk,jr,kr->ir", T, b, c)), ops.einsum(
            "ijk,kr->ir", T, c, semiring=OWN
        )

    assert len(layer.explain(b.values, c.values).kernels) == 2
    with pytest.warns(UserWarning, match="only the shapes of the example"):
        layer.export(tmp_path / "layer.so", b.values, c.values)
    first, second = np.empty((2, 6, 8))
    tulle.module.load(tmp_path / "layer.so")["layer"](2 * b.values, c.values, first, second)
    np.testing.assert_array_equal(first, np.maximum(2 * by_loops("ijk,jr,kr->ir", [t, b, c])[0], 0))
    np.testing.assert_array_equal(second, by_loops("ijk,kr->ir", [t, c], "own")[0])


@pytest.mark.llvm
def test_an_exported_product_keeps_its_batch_free(rng, tmp_path):
    a, x = random_matrix(0, (7, 5), 0.4), rng.random((11, 5))
    A = tulle.sparse(a)
    tulle.jit(lambda x: ops.einsum("ij,bj->bi", A, x)).export(tmp_path / "f.so", x[:3])
    y = np.empty((11, 7))
    tulle.module.load(tmp_path / "f.so")(x, y)
    np.testing.assert_allclose(y, x @ a.T)


@pytest.mark.llvm
def test_traced_matrices_and_their_transposes(rng):
    a, b = (random_operand(rng, (5, 5), 0.5) for _ in range(2))
    A, B = a.given(), b.given()
    result = tulle.jit(lambda s: ops.einsum("ij,jk->ik", (A * s).T, B))(np.array(2.0))
    totals, reached = by_loops("ji,jk->ik", [a, b])
    assert_result(result, 2 * totals, reached, True)


@pytest.mark.llvm
def test_a_lineage_holds_a_semiring_of_ones_own(rng):
    t, c = random_operand(rng, (6, 5, 4), 0.3), random_operand(rng, (4,))
    T = t.given()
    with tulle.reuse():
        result = ops.einsum("ijk,k->i", T, c.values, semiring=OWN)
        lineage = tulle.lineage(result)
    np.testing.assert_array_equal(result, by_loops("ijk,k->i", [t, c], "own")[0])
    assert tulle.Lineage.from_json(lineage.to_json()) == lineage


@pytest.mark.llvm
def test_pytorchs_tracers_follow_an_expression(rng):
    torch = pytest.importorskip("torch")
    t, c = random_operand(rng, (6, 5, 4), 0.3), torch.rand(4, 3, dtype=torch.float64)
    T, dense = t.given(), torch.tensor(t.values * t.stored)

    def layer(c):
        fibers = ops.einsum("ijk,kr->ijr", T, c, output="sparse")
        return ops.einsum("ijr,j->ir", fibers, torch.ones(5), output="dense").relu(), ops.einsum(
            "ijk,kr->i", T, c, semiring=OWN
        )

    found = torch.compile(layer, fullgraph=True, backend="aot_eager")(c)
    torch.testing.assert_close(found, (torch.einsum("ijk,kr->ir", dense, c).relu(), layer(c)[1]))


@pytest.mark.llvm
def test_semirings_are_pickled_and_only_the_ordinary_one_has_gradients():
    torch = pytest.importorskip("torch")
    A, x = tulle.sparse(np.eye(2)), torch.ones(2, dtype=torch.float64, requires_grad=True)
    least = pickle.loads(pickle.dumps(tulle.Semiring(tulle.min, tulle.power)))
    assert ops.matmul(A, x.detach(), semiring=copy.deepcopy(least)).tolist() == [1, 1]
    with raises(TypeError, "gradient"):
        ops.matmul(A, x, semiring="min_plus").sum().backward()


@pytest.mark.llvm
def test_algorithms_on_a_real_graph(data_folder):
    A = tulle.read(data_folder / "graphs" / "cora.mtx.gz")
    a = A.to_scipy()
    assert ops.einsum("ij,jk,ki->", A, A, A) == (a @ a).multiply(a.T).sum()
    seen = np.zeros(A.shape[0], bool)
    frontier, depth, depths = (
        tulle.sparse(([True], [[0]]), seen.shape),
        0,
        np.full(len(seen), np.inf),
    )
    while frontier.nnz:
        depths[frontier.coords], seen[frontier.coords], depth = depth, True, depth + 1
        frontier = ops.matmul(frontier, A, semiring="or_and", mask=seen, complement=True)
    np.testing.assert_array_equal(depths, csgraph.shortest_path(a, unweighted=True, indices=0))


@pytest.mark.llvm
def test_a_mask_of_bool_selects_only_what_is_true():
    A, mask = tulle.sparse(np.ones((2, 2))), tulle.sparse(([True, False], ([0, 1], [1, 0])))
    for own in (mask, mask.toarray()):
        assert stored_in(ops.matmul(A, A, mask=own)).tolist() == [[False, True], [False, False]]


ONES = np.ones((2, 3))


@pytest.mark.parametrize(
    ("subscripts", "options", "kind", "message"),
    [
        ("ij->i", {}, ValueError, "name 1 operand(s), but there are 2"),
        ("ij,i2->i", {}, ValueError, "operand 1 may have letters and one '...', but are 'i2'"),
        ("i..,ij", {}, ValueError, "operand 0 may have letters"),
        ("ijk,ij", {}, ValueError, "operand 0 has 2 axes, but its subscripts are 'ijk'"),
        ("ij,jk", {}, ValueError, "the index j has the length 3 in operand 0, but 2 in operand 1"),
        ("ii,jk", {}, ValueError, "the index i has the length 2 in operand 0, but 3 in operand 0"),
        ("ij,ij->k", {}, ValueError, "the index k, which no operand has"),
        ("ij,ij->ii", {}, ValueError, "the index i twice"),
        ("ij,ij->i->j", {}, ValueError, "the subscripts of the result"),
        ("...j,ij->j", {}, ValueError, "the result has no '...'"),
        (["ij"], {}, TypeError, "einsum: subscripts"),
        ("ij,ij", {"semiring": "tropical"}, ValueError, "no semiring 'tropical'"),
        ("ij,ij", {"semiring": min}, TypeError, "a name or a tulle.Semiring"),
        (
            "ij,ij",
            {"semiring": tulle.Semiring(tulle.max, lambda a, b: a * tulle.var("n"))},
            ValueError,
            "but has n",
        ),
        (
            "ij,ij",
            {"semiring": tulle.Semiring(lambda x, axis: x, tulle.max)},
            TypeError,
            "a reduction",
        ),
        ("ij,ij", {"output": "csr"}, ValueError, "einsum: output"),
        ("ij,ij", {"output": "sparse"}, ValueError, "without axes cannot be sparse"),
        ("ij,ij->i", {"mask": ONES > 0}, ValueError, "the result's shape (2,), but has (2, 3)"),
        ("ij,ij->ij", {"mask": ONES}, TypeError, "a dense mask must be of bool"),
        ("ij,ij->ij", {"complement": True}, ValueError, "complement needs a mask"),
        ("ij,kj->ik", {"top_k": 0}, ValueError, "top_k must be at least 1"),
        ("ij,kj->ik", {"top_k": 1}, ValueError, "top_k needs the sparse product"),
    ],
)
def test_bad_input(subscripts, options, kind, message):
    with raises(kind, re.escape(message)):
        ops.einsum(subscripts, tulle.sparse(ONES), ONES, **options)


def test_other_mistakes():
    A, halves = (
        tulle.sparse(np.eye(2, dtype=int)),
        tulle.Semiring(tulle.sum, lambda a, b: 0.5 * a.astype("float64")),
    )
    with raises(TypeError, "gives float64 for operands of int64"):
        ops.matmul(A, A, semiring=halves)
    with raises(ValueError, "go with none of out"):
        ops.matmul(A, A, mask=A, alpha=2)
