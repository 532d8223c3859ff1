"""Each primitive keeps the result, on dense and ragged loops, or refuses with its reason."""

import numpy as np
import pytest

import tulle
from support import Sparse, assert_close, call, evaluate, like, like_sparse, raises, random_array

pytestmark = pytest.mark.llvm

TAILS = ["auto", "guard", "peel", "mask", "halve"]
THREAD = tulle.thread_axis("threadIdx.x")


class Product:
    """C = A · B and D = max(C, 0), for a dense or ragged A, with extents that nothing divides."""

    def __init__(self, rng, ragged, with_epilogue=False):
        self.w = Sparse.with_row_lengths(rng, [0, 3, 0, 0, 70, 1, 8, 16, 5, 2, 0], 13)
        b = random_array(rng, (13, 37))
        self.B = like(b, "B")
        if ragged:
            data, indices, self.indptr = like_sparse(self.w)
            self.inputs = dict(zip([data, indices, self.indptr], self.w.arrays, strict=True))
        else:
            a = self.w.exact.toarray().astype("float32")
            A = like(a, "A")
            self.inputs = {A: a}

        def element(i, j):
            if ragged:
                k = tulle.reduce_axis((self.indptr[i], self.indptr[i + 1]), "k")
                return tulle.sum(data[k] * self.B[indices[k], j], k)
            k = tulle.reduce_axis((0, 13), "k")
            return tulle.sum(A[i, k] * self.B[k, j], k)

        self.inputs[self.B] = b
        self.C = self.out = tulle.compute((11, 37), element, "C")
        self.exact = self.w.exact @ b
        if with_epilogue:
            self.out = tulle.compute((11, 37), lambda i, j: tulle.max(self.C[i, j], 0), "D")
            self.exact = np.maximum(self.exact, 0)
        self.s = tulle.create_schedule(self.out.op)
        self.stage = self.s[self.C]
        self.i, self.j, self.k = self.stage.leaf_iter_vars

    def check(self, target):
        assert_close(evaluate(self.out, self.inputs, target, self.s), self.exact)

    def text(self):
        return str(tulle.lower(self.s, [*self.inputs, self.out], simple_mode=True))


@pytest.fixture(params=["dense", "ragged"])
def p(request, rng):
    return Product(rng, request.param == "ragged")


@pytest.fixture
def ragged(rng):
    return Product(rng, ragged=True)


@pytest.mark.parametrize("tail", TAILS)
def test_split_of_every_axis(p, target, tail):
    for axis, factor in [(p.i, 4), (p.j, 50), (p.k, 3)]:
        p.stage.split(axis, factor, tail=tail)
    p.check(target)


def test_split_into_parts(p, target):
    outer, _ = p.stage.split(p.i, nparts=tulle.thread_count())
    p.stage.parallel(outer)
    p.stage.split(p.k, nparts=4)
    p.check(target)


@pytest.mark.every_vector_width
@pytest.mark.parametrize("tail", TAILS)
def test_vectorized_tails_of_every_length(rng, target, tail):
    A = tulle.placeholder((tulle.var("n"),))
    B = tulle.compute(A.shape, lambda i: A[i] * 2 + i)
    s = tulle.create_schedule(B.op)
    s[B].vectorize(s[B].split(B.op.axis[0], 32, tail=tail)[1])
    f = tulle.build(s, [A, B], target)
    for n in range(70):
        a = random_array(rng, n)
        assert_close(call(f, target, [a], [((n,), "float32")])[0], a * 2.0 + np.arange(n))


def test_tile_fuse_and_parallel(p, target):
    i_outer, j_outer, i_inner, j_inner = p.stage.tile(p.i, p.j, 4, 8)
    p.stage.parallel(p.stage.fuse(i_outer, j_outer))
    p.stage.reorder(p.k, j_inner)
    p.stage.unroll(i_inner)
    p.stage.vectorize(j_inner)
    p.check(target)


@pytest.mark.parametrize("order", ["jik", "ikj"])
def test_reorder(p, target, order):
    p.stage.reorder(*(getattr(p, name) for name in order))
    p.check(target)


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("annotate", ["vectorize", "unroll"])
def test_partial_reduce(p, target, annotate, tail):
    _, lane = p.stage.split(p.k, 8, tail=tail)
    p.stage.partial_reduce(lane)
    getattr(p.stage, annotate)(lane)
    p.check(target)


@pytest.mark.parametrize("factor_axis", [0, 2])
def test_rfactor(p, target, factor_axis):
    _, inner = p.stage.split(p.k, 4)
    partial = p.s.rfactor(p.C, inner, factor_axis)
    assert partial.shape[factor_axis] == 4
    p.s[partial].parallel(partial.op.axis[0])
    p.check(target)


@pytest.mark.parametrize("nparts", [None, 1, 3, 100])
def test_balance(ragged, target, nparts):
    part, _ = ragged.stage.balance(ragged.i, ragged.indptr[ragged.i] + 2 * ragged.i, nparts)
    ragged.stage.parallel(part)
    ragged.check(target)


def test_prefetch(p, target):
    p.stage.reorder(p.k, p.j)
    p.stage.prefetch(p.B, p.k, 4)
    assert "prefetch B[" in p.text()
    p.check(target)


@pytest.mark.parametrize("order", [None, (1, 0)])
def test_cache_read(p, target, order):
    packed = p.s.cache_read(p.B, "global", [p.C], order=order)
    assert packed.shape == ((37, 13) if order else (13, 37))
    outer, _ = p.stage.split(p.j, 8)
    p.stage.reorder(outer, p.i)
    p.s[packed].compute_at(p.stage, outer)
    p.s[packed].vectorize(packed.op.axis[1])
    p.check(target)


@pytest.mark.parametrize("order", [None, (1, 0)])
def test_cache_write(p, target, order):
    tile = p.s[p.s.cache_write(p.C, "local", order=order)]
    _, j_outer, _, _ = p.stage.tile(*p.stage.op.axis, 4, 16)
    tile.compute_at(p.stage, j_outer)
    i, j = tile.op.axis[::-1] if order else tile.op.axis
    tile.reorder(i, *tile.op.reduce_axis, j)
    tile.vectorize(j)
    p.check(target)


@pytest.mark.parametrize("is_ragged", [False, True])
def test_compute_at_stores_only_what_is_read(rng, target, is_ragged):
    p = Product(rng, is_ragged, with_epilogue=True)
    p.stage.compute_at(p.s[p.out], p.out.op.axis[0])
    assert "allocate C: float32[1, " in p.text()
    p.check(target)
    p.stage.compute_root()
    assert "allocate C: float32[11, " in p.text()


def test_compute_inline_and_a_stencil(rng, target):
    a = random_array(rng, 23)
    A = like(a)
    B = tulle.compute((23,), lambda i: A[i] * 2, "B")
    C = tulle.compute((23,), lambda i: B[i] + 1, "C")
    D = tulle.compute((21,), lambda i: C[i] + C[i + 2], "D")
    s = tulle.create_schedule(D.op).normalize()
    s[B].compute_inline()
    s[C].compute_at(s[D], s[D].split(D.op.axis[0], 8)[0])
    text = str(tulle.lower(s, [A, D]))
    assert "allocate B" not in text
    assert "allocate C: float32[10]" in text
    assert_close(evaluate(D, {A: a}, target, s), 2.0 * a[:-2] + 2.0 * a[2:] + 2)


def test_a_reduction_axis_is_vectorized_only_with_its_own_accumulators(target):
    A, k = tulle.placeholder((8,)), tulle.reduce_axis((0, 8), "k")
    B = tulle.compute((), lambda: tulle.sum(A[k], k))
    s = tulle.create_schedule(B.op)
    with raises(ValueError, "k is a reduction axis.*partial_reduce"):
        s[B].vectorize(k)
    s[B].partial_reduce(k)
    s[B].vectorize(k)
    assert evaluate(B, {A: np.arange(1, 9, dtype="float32")}, target, s) == 36


ILLEGAL = {
    "k depend on i": lambda p: p.stage.reorder(p.k, p.i),
    "listed twice": lambda p: p.stage.reorder(p.i, p.i),
    "not directly inside": lambda p: p.stage.fuse(p.j, p.i),
    "only one of j and k is a reduction axis": lambda p: p.stage.fuse(p.j, p.k),
    "use rfactor first": lambda p: p.stage.parallel(p.k),
    "differ between lanes": lambda p: p.stage.vectorize(p.i),
    "factor must be positive": lambda p: p.stage.split(p.i, 0),
    "unknown tail 'round'": lambda p: p.stage.split(p.i, 2, tail="round"),
    "with nparts, tail must be": lambda p: p.stage.split(p.i, nparts=2, tail="peel"),
    "tile: .*factor must be positive": lambda p: p.stage.tile(p.i, p.j, 2, -1),
    "stranger": lambda p: p.stage.unroll(tulle.reduce_axis((0, 2), "stranger")),
    "cost must be an integer expression of i": lambda p: p.stage.balance(p.i, p.j),
    "is not constant": lambda p: p.stage.partial_reduce(p.k),
    "varies": lambda p: p.s.rfactor(p.C, p.k),
    "is a reduction; use compute_at": lambda p: p.stage.compute_inline(),
    "does not read": lambda p: p.stage.compute_at(p.stage, p.i),
    "must be a permutation": lambda p: p.s.cache_read(p.B, "local", [p.C], order=(0, 0)),
    "unknown scope": lambda p: p.s.cache_write(p.C, "registers"),
    "distance must be positive": lambda p: p.stage.prefetch(p.B, p.k, 0),
    "reduction axis k .* is not constant": lambda p: p.stage.bind(p.k, THREAD),
    "k is a reduction axis": lambda p: p.stage.bind(p.k, tulle.thread_axis("blockIdx.x")),
    "must be a condition on": lambda p: p.stage.set_store_predicate(p.k > 0),
    "length must be positive": lambda p: p.s.segment(p.C, 0),
    "elsewhere": lambda p: p.s[tulle.placeholder((1,), name="elsewhere")],
}


@pytest.mark.parametrize("message", ILLEGAL)
def test_an_illegal_primitive_leaves_the_schedule_as_it_was(ragged, message):
    before = ragged.text()
    with raises(tulle.error.ScheduleError, message):
        ILLEGAL[message](ragged)
    assert ragged.text() == before


@pytest.mark.parametrize("extent", [tulle.var("n"), 10**9], ids=str)
def test_a_long_loop_is_vectorized_but_not_unrolled(extent):
    A = tulle.placeholder((extent,))
    B = tulle.compute((extent,), lambda column: A[column] * 2)
    vectorized, unrolled = tulle.create_schedule(B.op), tulle.create_schedule(B.op)
    vectorized[B].vectorize(B.op.axis[0])
    lanes = tulle.target.create("llvm").vector_lanes("float32")
    assert f"store <{lanes} x float>" in tulle.build(vectorized, [A, B]).get_source("ll")
    unrolled[B].unroll(B.op.axis[0])
    with raises(tulle.error.ScheduleError, "column.*too many to unroll"):
        tulle.build(unrolled, [A, B])


def test_a_stage_must_not_be_read_outside_the_loop_it_is_computed_at():
    A = tulle.compute((4,), lambda i: i, "A")
    B, C = (tulle.compute((4,), lambda i: A[i] + 1) for _ in range(2))
    s = tulle.create_schedule([B.op, C.op])
    s[A].compute_at(s[B], B.op.axis[0])
    with raises(tulle.error.ScheduleError, "A .* is read outside that loop"):
        tulle.lower(s, [B, C])


def test_cover_gives_a_tail_the_whole_axis(rng, target):
    a = random_array(rng, (5, 8))
    A = like(a, "A")
    B = tulle.compute(A.shape, lambda i, j: A[i, j] * 2, "B")
    C = tulle.compute((5, 3), lambda i, j: B[i, j + 1], "C")
    s = tulle.create_schedule(C.op)
    s[B].compute_at(s[C], C.op.axis[0])
    assert "allocate B: float32[1, 4]" in str(tulle.lower(s, [A, C]))
    s[B].cover(B.op.axis[1])
    assert "allocate B: float32[1, 8]" in str(tulle.lower(s, [A, C]))
    assert_close(evaluate(C, {A: a}, target, s), a[:, 1:4] * 2)
    with raises(ValueError, "cover: j is not an output axis of stage B"):
        s[B].cover(C.op.axis[1])


def test_a_sum_by_label_becomes_a_scatter(target):
    values, labels = np.float32([1, 2, 4, 8, 16]), np.int32([2, -1, 2, 3, 0])
    V, L = like(values, "V"), like(labels, "L")
    k = tulle.reduce_axis((0, 5), "k")
    S = tulle.compute((3,), lambda i: tulle.sum(V[k], k, where=L[k] == i), "S")
    s = tulle.create_schedule(S.op)
    s[S].reorder(k, S.op.axis[0])
    assert " = L[k]\n" in str(tulle.lower(s, [V, L, S]))
    assert_close(evaluate(S, {V: values, L: labels}, target, s), [16, 0, 5])


@pytest.mark.every_vector_width
@pytest.mark.parametrize("rows", [1, 5, 16])
def test_a_square_with_a_clamped_edge_is_transposed_in_registers(rng, target, rows):
    a = random_array(rng, (rows, 16))
    n = tulle.var("n")
    A = tulle.placeholder((n, 16), name="A")
    B = tulle.compute((16, 16), lambda i, j: A[tulle.min(j, n - 1), i], "B")
    s = tulle.create_schedule(B.op)
    s[B].unroll(B.op.axis[0])
    s[B].vectorize(B.op.axis[1])
    assert "insertelement" not in tulle.build(s, [A, B], target).get_source("ll")
    assert_close(evaluate(B, {A: a}, target, s), a[np.minimum(np.arange(16), rows - 1)].T)
