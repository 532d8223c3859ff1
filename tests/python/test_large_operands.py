"""Products whose dense operand outgrows the cache, and the primitives that they are made of."""

import numpy as np
import pytest
import scipy.sparse

import tulle
from support import assert_close, evaluate, like, raises, random_array
from tulle import ops

pytestmark = pytest.mark.llvm

NODES = 1 << 15
ENOUGH_USES = 40


@pytest.fixture(autouse=True)
def two_threads():
    """The uses after which a matrix is reordered grow with the threads."""
    before = tulle.get_num_threads()
    tulle.set_num_threads(2)
    yield
    tulle.set_num_threads(before)


def graph(rng, community=128):
    """Its nodes are numbered at random. Every 16th has no entries."""
    names = rng.permutation(NODES)
    nodes = np.repeat(np.arange(NODES), np.where(names % 16 == 0, 0, 14))
    others = nodes // community * community + rng.integers(0, community, len(nodes))
    values = random_array(rng, len(nodes))
    return scipy.sparse.csr_array((values, (names[nodes], names[others])), (NODES, NODES))


def array_at(offset, shape):
    """It starts so many elements into a cache line."""
    memory = np.full(np.prod(shape) + 32, np.nan, "float32")
    start = -memory.ctypes.data % 64 // 4 + offset
    return memory[start : start + np.prod(shape)].reshape(shape)


def test_a_frequent_graph_is_clustered_and_keeps_its_bits(rng):
    exact, x = graph(rng), random_array(rng, (NODES, 128))
    A = tulle.sparse(exact)
    layer = tulle.jit(lambda x, skip: ops.maximum(A @ x + skip, 0))
    first, fused = A @ x, layer(x, x)
    assert_close(first, exact.astype("float64") @ x)
    assert_close(fused, np.maximum(first + x, 0))
    assert A.explain(x).format == "csr"
    for _ in range(ENOUGH_USES):
        A @ x
    assert A.explain(x).format == "clustered"
    assert "prefetch x[" in A.explain(x).ir
    np.testing.assert_array_equal(layer(x, x), fused)
    for offset in (0, 1, 8):
        np.testing.assert_array_equal(ops.matmul(A, x, out=array_at(offset, x.shape)), first)
    assert_close(ops.matmul(A, x, out=x.copy(), beta=2), first + 2 * x)
    filled = np.diff(exact.indptr) > 0
    largest = np.zeros_like(x)
    terms = exact.data[:, None] * x[exact.indices, :4]
    largest[filled, :4] = np.maximum.reduceat(terms, exact.indptr[:-1][filled])
    assert_close(ops.matmul(A, x, reduce="max")[:, :4], largest[:, :4])
    assert A.with_values(-exact.data).explain(x).format == "csr"


@pytest.mark.parametrize(("community", "prepare"), [(NODES, True), (128, False)])
def test_a_graph_stays_as_it_is_without_clusters_or_permission(rng, community, prepare):
    A, x = tulle.sparse(graph(rng, community), prepare=prepare), np.ones((NODES, 128), "float32")
    for _ in range(ENOUGH_USES):
        A @ x
    assert A.explain(x).format == "csr"


def test_a_pattern_reads_its_values_only_if_it_had_duplicates(rng):
    exact, x = graph(rng), random_array(rng, (NODES, 64))
    exact.data[:] = 1
    A = tulle.sparse((None, exact.indices, exact.indptr), exact.shape)
    assert "values[" not in A.explain(x).ir
    assert_close(A @ x, exact @ x)
    exact.indices[1] = exact.indices[0]
    repeated = tulle.sparse((None, exact.indices, exact.indptr), exact.shape)
    assert "values[" in repeated.explain(x).ir
    assert_close(repeated @ x, exact @ x)


@pytest.mark.parametrize("width", [21, 100, 300])
def test_bags_of_any_order_and_length(rng, width):
    indptr = np.cumsum([0, *rng.integers(0, 90, 4000), 400, 1, 0])
    indices = rng.integers(0, 70_000, indptr[-1])
    arrays = random_array(rng, len(indices)), indices, indptr
    table = rng.random((70_000, width), "float32")
    exact = scipy.sparse.csr_array(arrays, (len(indptr) - 1, len(table)), "float64", copy=True)
    A = tulle.sparse(arrays, exact.shape)
    exact.sum_duplicates()
    np.testing.assert_array_equal(A.indices, exact.indices)
    assert_close(A @ table, exact @ table)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_short_features_are_summed_in_float32(rng, dtype):
    torch = pytest.importorskip("torch")
    exact = graph(rng)
    exact.data[:] = 1
    A = tulle.sparse((None, exact.indices, exact.indptr), exact.shape)
    # Such sums are exact in float32, so the result is rounded once.
    whole = rng.integers(-250, 250, (NODES, 128)).astype("float32")
    kind = getattr(torch, dtype)
    assert torch.equal(A @ torch.tensor(whole).to(kind), torch.tensor(exact @ whole).to(kind))


class Permuted:
    """B = A + its row's turn, with the rows in the given order."""

    def __init__(self, rng):
        self.a = random_array(rng, (9, 19))
        self.A = like(self.a, "A")
        self.order, self.turns = (tulle.placeholder((9,), "int32", n) for n in ("order", "turns"))
        self.B = tulle.compute((9, 19), lambda i, j: self.A[i, j] + self.turns[i], "B")
        self.s = tulle.create_schedule(self.B.op)
        self.stage, self.i = self.s[self.B], self.B.op.axis[0]

    def run(self, order, turns):
        inputs = {self.A: self.a, self.order: np.int32(order), self.turns: np.int32(turns)}
        return evaluate(self.B, inputs, "llvm", self.s)


def test_permute_and_stream_stores_keep_the_result(rng):
    p, order = Permuted(rng), rng.permutation(9)
    p.stage.permute(p.i, p.order, p.turns)
    p.stage.parallel(p.stage.split(p.i, 4)[0])
    p.stage.vectorize(p.B.op.axis[1])
    p.stage.stream_stores()
    turns = np.argsort(order)
    assert_close(p.run(order, turns), p.a + turns[:, None])
    assert "!nontemporal" in tulle.build(p.s, [p.A, p.order, p.turns, p.B]).get_source("ll")


@pytest.mark.parametrize(("last", "message"), [(9, "must be in 0..8"), (0, "must be the inverse")])
def test_an_order_must_be_a_permutation(rng, last, message):
    p = Permuted(rng)
    p.stage.permute(p.i, p.order, p.turns)
    with pytest.raises(tulle.Error, match=message):
        p.run([*range(8), last], range(9))


def test_permute_refuses_what_it_cannot_honour(rng):
    p = Permuted(rng)
    with raises(tulle.error.ScheduleError, "must be a placeholder of 19 integers"):
        p.stage.permute(p.B.op.axis[1], p.order, p.turns)
    p.stage.permute(p.i, p.order, p.turns)
    with raises(tulle.error.ScheduleError, "not permuted yet"):
        p.stage.permute(p.i, p.order, p.turns)
    C = tulle.compute((9, 19), lambda i, j: p.B[i, j] * 2)
    s = tulle.create_schedule(C.op)
    s[p.B].permute(p.i, p.order, p.turns)
    s[p.B].compute_at(s[C], C.op.axis[0])
    with raises(tulle.error.ScheduleError, "must be computed at the root"):
        tulle.lower(s, [p.A, p.order, p.turns, C])
