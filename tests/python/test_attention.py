"""sddmm, softmax over stored entries and attention, against dense NumPy in float64."""

import numpy as np
import pytest
import scipy.sparse

import tulle
from operator_list.attention import log_softmax, softmax
from tulle import ops

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, at empty rows.

TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-12}


def graph(rng, dtype="float32", shape=(21, 45)):
    """It has an empty row, a full one, one with a single entry, and an empty column."""
    a = rng.uniform(0.5, 1.5, shape) * (rng.random(shape) < 0.3)
    a[0], a[1], a[2] = 0, 1, np.arange(shape[1]) == 1
    a[:, 3] = 0
    return a.astype(dtype)


def features(rng, a, heads=(), width=8, other=5, dtype="float32"):
    shapes = [(len(a), *heads, width), (len(a.T), *heads, width), (len(a.T), *heads, other)]
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def attention(a, q, k, v, scale=None):
    if q.ndim == 3:
        heads = [attention(a, q[:, h], k[:, h], v[:, h], scale) for h in range(q.shape[1])]
        return np.stack(heads, 1)
    a, q, k, v = (x.astype(np.float64) for x in (a, q, k, v))
    return softmax(a, a * (q @ k.T) * (q.shape[1] ** -0.5 if scale is None else scale)) @ v


def assert_close(actual, expected, dtype="float32"):
    assert actual.dtype == dtype
    actual = actual.toarray() if isinstance(actual, tulle.SparseMatrix) else actual
    np.testing.assert_allclose(actual, expected, TOLERANCES[dtype], TOLERANCES[dtype])


@pytest.mark.parametrize(("width", "dtype"), [(1, "float32"), (64, "float16"), (301, "float64")])
def test_sddmm(rng, target, width, dtype):
    a = graph(rng, dtype, (40, 61))
    q, k, _ = features(rng, a, width=width, dtype=dtype)
    k[3] = np.nan
    A = tulle.sparse(a, target=target)
    result = ops.sddmm(A, q, k)
    np.testing.assert_array_equal(result.indices, A.indices)
    assert_close(result, np.where(a != 0, a * (q.astype("d") @ k.astype("d").T), 0), dtype)


@pytest.mark.parametrize(
    ("heads", "width", "other", "dtype"),
    [((), 64, 64, "float32"), ((3,), 5, 150, "float64"), ((2,), 40, 1, "float16")],
)
def test_attention(rng, target, heads, width, other, dtype):
    a = graph(rng, dtype)
    q, k, v = features(rng, a, heads, width, other, dtype)
    expected = attention(a, q, k, v)
    k[3], v[3] = np.nan, np.inf
    result = ops.attention(tulle.sparse(a, target=target), q, k, v)
    assert_close(result, expected, dtype)
    assert not result[0].any()


@pytest.mark.products
def test_attention_equals_its_steps_for_huge_and_infinite_scores(rng, target):
    a = graph(rng)
    q, k, v = features(rng, a)
    a[4:8] = 0
    a[4:8, :3] = [[-np.inf, 1, 2], [1, np.inf, 2], [1, np.nan, 2], [-np.inf, -np.inf, 0]]
    q[4:8], k[:3] = 1, abs(k[:3])
    A = tulle.sparse(a, target=target)
    steps = tulle.jit(lambda q, k, v, scale: ops.softmax(ops.sddmm(A, q, k) * scale) @ v)
    for scale in (0.3, 1e30):
        result = ops.attention(A, q, k, v, scale)
        assert np.flatnonzero(np.isnan(result).any(1)).tolist() == [5, 6, 7]
        assert_close(result, steps(q, k, v, scale))
        assert_close(result[8:], attention(a, q, k, v, scale)[8:])


def test_a_traced_transpose_with_traced_values_and_an_epilogue(rng, target):
    a = graph(rng)
    q, k, v = features(rng, a.T)
    A = tulle.sparse(a, target=target)

    @tulle.jit
    def layer(data, q, k, v):
        B = A.with_values(data).T
        return ops.relu(ops.attention(B, q, k, v)), ops.log_softmax(ops.sddmm(B, q, k))

    mixed, logarithms = layer(2 * A.data, q, k, v)
    assert_close(mixed, np.maximum(attention(2 * a.T, q, k, v), 0))
    assert_close(logarithms, log_softmax(a.T, 2 * a.T * (q.astype("d") @ k.T)))


@pytest.mark.gpu
@pytest.mark.sanitizer
@pytest.mark.parametrize(("heads", "width"), [((), 32), ((3,), 7)])
def test_a_gpu_cuts_long_rows_into_segments(rng, heads, width):
    a = graph(rng, shape=(6, 3000))
    A, operands = tulle.sparse(a, target="cuda"), features(rng, a, heads, width, width)
    assert_close(ops.attention(A, *operands), attention(a, *operands))
    assert "segments" in str(tulle.jit(ops.attention).explain(A, *operands))


@pytest.mark.llvm
def test_threads_share_a_graph_with_a_giant_row(rng, set_threads):
    a = graph(rng, shape=(150, 3000))
    q, k, v = features(rng, a, (2,))
    A, results = tulle.sparse(a), []
    for threads in (1, 3):
        set_threads(threads)
        results.append(ops.attention(A, q, k, v))
    np.testing.assert_array_equal(*results)
    assert_close(results[0], attention(a, q, k, v))


def test_checked_beside_an_operator_that_takes_indices(rng, target):
    a = graph(rng)
    q, k, v = features(rng, a)
    A, order = tulle.sparse(a, target=target), rng.permutation(len(q))
    layer = tulle.jit(lambda q, order: ops.attention(A, q[order], k, v))
    assert_close(layer(q, order), attention(a, q[order], k, v))


@pytest.mark.parametrize(
    ("shape", "width", "other"), [((3, 4), 2, 2), ((0, 4), 2, 2), ((3, 0), 2, 2), ((3, 4), 0, 2)]
)
def test_nothing_to_attend_to(rng, target, shape, width, other):
    a = np.full(shape, width == 0, "float32")
    q, k, v = features(rng, a, (), width, other)
    A = tulle.sparse(a, target=target)
    calls = tulle.jit(lambda: (ops.attention(A, q, k, v), ops.softmax(ops.sddmm(A, q, k))))
    mixed, weights = calls()
    assert_close(mixed, a @ v / 4)
    assert_close(weights, a / 4)


@pytest.mark.llvm
def test_softmax_counts_stored_zeros_along_any_axis():
    A = tulle.sparse(([0.0, 0.0, 800.0, 750.0], [0, 1, 0, 2], [0, 2, 2, 4]), (3, 3))
    tiny = np.exp(-50)
    np.testing.assert_allclose(ops.softmax(A).data, [0.5, 0.5, 1, tiny], 1e-14)
    np.testing.assert_allclose(ops.softmax(A, 0, alpha=2).data, [0, 2, 2, 2], 1e-14)
    np.testing.assert_allclose(ops.softmax(A, (0, 1)).data, [0, 0, 1, tiny], 1e-14)
    np.testing.assert_allclose(ops.log_softmax(A).data[2:], [-tiny, -50], 1e-14)
    equal = tulle.sparse(([1.0, 3.0, 5.0, 5.0], A.indices, A.indptr), (3, 3))
    np.testing.assert_allclose(
        ops.softmax_backward(ops.softmax(A), equal).data, [-0.5, 0.5, 0, 0], atol=1e-14
    )


@pytest.mark.llvm
def test_export(rng, tmp_path):
    a = graph(rng)
    q, k, v = features(rng, a, (2,))
    A = tulle.sparse(a)

    @tulle.jit
    def layer(q, k, v):
        return ops.attention(A, q, k, v), ops.softmax(ops.sddmm(A, q[:, 0], k[:, 0])) @ v[:, 0]

    with pytest.warns(UserWarning, match="only the shapes of the example"):
        layer.export(tmp_path / "layer.so", q, k, v)
    outputs = np.empty((len(a), 2, 5), "float32"), np.empty((len(a), 5), "float32")
    loaded = tulle.module.load(tmp_path / "layer.so")["layer"]
    loaded(q, k, v, *outputs)
    assert_close(outputs[0], attention(a, q, k, v))
    assert_close(outputs[1], attention(a, q, k, v, 1)[:, 0])
    with pytest.raises(tulle.Error):
        loaded(q, k[:5], v[:5], *outputs)


def ones(*shape):
    return np.ones(shape, "float32")


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda A: ops.sddmm(ones(3, 4), ones(3, 2), ones(4, 2)), "A must be a SparseMatrix"),
        (lambda A: ops.sddmm(A, A, ones(4, 4)), "q must be dense"),
        (lambda A: ops.sddmm(A, ones(4, 2), ones(4, 2)), "q must have 3 rows"),
        (lambda A: ops.sddmm(A, ones(3), ones(4)), r"q must be \[rows, width\]"),
        (lambda A: ops.sddmm(A, ones(3, 2), ones(4, 5)), "width of k is 5, but that of q is 2"),
        (lambda A: ops.attention(A, ones(3, 2), ones(4, 2), ones(3, 2)), "v must have 4 rows"),
        (lambda A: ops.attention(A, ones(), ones(4, 2), ones(4, 2)), r"q must be \[nodes"),
        (lambda A: ops.attention(A, ones(3, 2), ones(4, 2), ones(4)), "v must have rank 2"),
        (lambda A: ops.attention(A, ones(3, 2, 1), ones(4, 2, 1), ones(4, 1, 1)), "heads of v"),
        (lambda A: ops.attention(A, ones(3, 2), ones(4, 2), ones(4, 2), "1"), "scale must be"),
        (lambda A: ops.softmax(A, out=ones(3, 4)), "takes no out"),
        (lambda A: ops.softmax(A, 2), "axis"),
        (lambda A: ops.softmax_backward(A, ones(3, 1)), "dy must have shape"),
        (lambda A: ops.softmax_backward(A, tulle.sparse(np.eye(3, 4, 1))), "pattern of y"),
        (lambda A: ops.softmax_backward(ones(3, 4), A), "dy must be dense"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(tulle.Error, match=message):
        call(tulle.sparse(scipy.sparse.eye(3, 4)))


def parameters(rng, heads, target):
    torch = pytest.importorskip("torch")
    a = graph(rng, "float64", (5, 6))
    A = tulle.sparse(a, target=target)
    arrays = [A.data, *features(rng, a, heads, 3, 2, "float64"), 0.7]
    return torch, a, A, [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arrays]


@pytest.mark.llvm
@pytest.mark.parametrize("heads", [(), (2,)])
def test_attention_passes_gradcheck(rng, heads):
    torch, _, A, operands = parameters(rng, heads, "llvm")
    assert torch.autograd.gradcheck(lambda x, *y: ops.attention(A.with_values(x), *y), operands)


@pytest.mark.llvm
@pytest.mark.parametrize(("normalise", "axis"), [(ops.softmax, 1), (ops.log_softmax, 0)])
def test_the_steps_pass_gradcheck(rng, normalise, axis):
    torch, _, A, operands = parameters(rng, (), "llvm")

    def steps(data, q, k):
        return normalise(ops.sddmm(A.with_values(data), q, k), axis).torch_values()

    assert torch.autograd.gradcheck(steps, operands[:3])


@pytest.mark.products
def test_the_gradients_of_attention_equal_dense_pytorch(rng, target):
    torch, a, A, operands = parameters(rng, (2,), target)
    data, q, k, v, scale = operands
    mask = torch.from_numpy(a != 0)
    scores = torch.zeros(a.shape).double().masked_scatter(mask, data) * scale
    scores = (scores * torch.einsum("ihd,jhd->hij", q, k)).masked_fill(~mask, -1e9)
    dense = torch.einsum("hij,jhd->ihd", scores.softmax(-1) * mask, v)
    sparse = ops.attention(A.with_values(data), q, k, v, scale)
    actual, expected = (torch.autograd.grad(y.sin().sum(), operands) for y in (sparse, dense))
    torch.testing.assert_close(actual, expected, rtol=1e-11, atol=1e-11)
