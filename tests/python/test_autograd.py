"""Tensors that require gradients, and matrices whose values are such tensors."""

import copy
import pickle

import numpy as np
import pytest

import tulle
from support import raises
from tulle import ops

torch = pytest.importorskip("torch")

DENSE = torch.tensor([[0, 1, 3], [2, 0, 0], [0, 4, 5]], dtype=torch.float64)
STORED = DENSE != 0
X = torch.arange(6, dtype=torch.float64).reshape(3, 2) - 2

assert_close = torch.testing.assert_close


def leaf(tensor):
    return tensor.clone().requires_grad_()


def trainable(target="llvm"):
    values = torch.nn.Parameter(DENSE[STORED])
    return tulle.sparse(DENSE, target=target).with_values(values), values


@pytest.mark.products
def test_products_have_the_gradients_of_dense_ones(target):
    (A, values), x, dense, same = trainable(target), leaf(X), leaf(DENSE), leaf(X)
    for matrix, operand in ((A, x), (dense, same)):
        (operand.T @ matrix.T @ (matrix @ operand)).square().sum().backward()
    assert_close(values.grad, dense.grad[STORED])
    assert_close(x.grad, same.grad)


@pytest.mark.products
def test_a_constant_matrix_passes_gradients_on(target):
    A, x, same = tulle.sparse(DENSE, target=target), leaf(X.float()), leaf(X.float())
    for matrix, operand, wide in ((A, x, x), (DENSE, same, same.double())):
        loss = (matrix @ wide).square().sum() + (wide.T @ matrix).sum()
        (gradient,) = torch.autograd.grad(loss, operand, create_graph=True)
        gradient.square().sum().backward()
    assert_close(x.grad, same.grad)


@pytest.mark.llvm
def test_a_trainable_identity_has_a_gradient_for_each_entry_and_no_more():
    values, nodes = torch.ones(600, requires_grad=True), np.arange(600)
    A = tulle.sparse((np.ones(600), (nodes, nodes))).with_values(values)
    (A @ torch.ones(600, 2)).sum().backward()
    assert_close(values.grad, torch.full((600,), 2.0))


@pytest.mark.llvm
def test_a_matrix_too_large_to_be_dense_trains():
    n = 1 << 20
    values, x = torch.ones(2, requires_grad=True), torch.ones(n, requires_grad=True)
    A = tulle.sparse(([1.0, 1.0], ([0, n - 1], [5, 7])), (n, n)).with_values(values)
    (ops.square(A) @ x).sum().backward()
    assert (values.grad.tolist(), x.grad.nonzero().ravel().tolist()) == ([2, 2], [5, 7])


@pytest.mark.llvm
def test_steps_of_an_optimiser_are_seen_and_prepare_nothing(monkeypatch):
    (A, values), dense, pattern = trainable(), leaf(DENSE), tulle.sparse(DENSE)
    optimiser = torch.optim.SGD([values, dense], lr=0.01)

    def step():
        optimiser.zero_grad()
        for matrix in (A, pattern.with_values(values), dense * STORED, dense * STORED):
            (matrix @ X).square().sum().backward()
        optimiser.step()

    step()
    before = tulle.stats()
    monkeypatch.setattr(tulle.SparseMatrix, "_wrap", None)
    step()
    step()
    assert_close(values, dense[STORED])
    for count in ("kernels_compiled", "cache_hits"):
        assert tulle.stats()[count] == before[count]


@pytest.mark.llvm
def test_a_change_before_the_backward_pass_raises_only_if_it_matters():
    (A, values), x = trainable(), leaf(X)
    y = A @ x
    with torch.no_grad():
        values += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
    (tulle.sparse(DENSE) @ x).relu_().sum().backward()
    assert_close(x.grad, DENSE.T @ (DENSE @ X > 0).double())


@pytest.mark.llvm
def test_a_numpy_operand_is_remembered_as_it_was():
    (A, values), x = trainable(), X.numpy().T.copy()
    y = x @ A.T
    x[:] = 0
    y.sum().backward()
    assert_close(values.grad, X.sum(1).expand(3, 3)[STORED])


@pytest.mark.llvm
def test_results_that_are_unused_or_discrete_take_no_part():
    x, weight = leaf(torch.tensor([0.0, 4])), leaf(torch.tensor([2.0, 3]))
    _, scaled, sign, ones = tulle.jit(lambda x: (ops.log(x), x * weight, x > 0, ops.ones_like(x)))(
        x
    )
    scaled.sum().backward()
    assert (x.grad.tolist(), weight.grad.tolist()) == ([2, 3], [0, 4])
    assert (sign.requires_grad, ones.requires_grad) == (False, False)


@pytest.mark.llvm
def test_ties_and_zeros_are_as_in_pytorch():
    def ours(x):
        A = tulle.sparse(STORED).with_values(x.take(np.flatnonzero(STORED)))
        return x.max(0) + x.prod(1) + ops.cummax(x, 1) + ops.maximum(x, 0) + x.cumprod(1) + A.min(1)

    def theirs(x):
        lows = (x * STORED).amin(1)
        return x.amax(0) + x.prod(1) + x.cummax(1)[0] + x.maximum(0 * X[0, 0]) + x.cumprod(1) + lows

    x = leaf(torch.tensor([[2, 0, 2], [0, 0, 2], [2, -1, -1]], dtype=torch.float64))
    found, expected = (torch.autograd.grad(f(x), x, DENSE + 1) for f in (tulle.jit(ours), theirs))
    assert_close(found, expected)


@pytest.mark.llvm
def test_a_gradient_has_a_gradient():
    pattern, (_, values) = tulle.sparse(DENSE), trainable()
    function = tulle.jit(lambda v, x: ops.tanh(pattern.with_values(v) @ x / 9))
    assert torch.autograd.gradgradcheck(function, (values, leaf(X)), check_undefined_grad=False)


@pytest.mark.llvm
def test_other_entry_points_give_gradients():
    (A, values), x = trainable(), leaf(X)
    with tulle.reuse():
        results = [ops.matmul(A, x, alpha=2), ops.matmul(A.detach(), x, alpha=-1), A.matvec(x)]
    norm = tulle.linalg.nrm1(x[:, 0])
    converted = A.T.to("llvm").astype("float32").torch_values()
    (sum(results).sum() + norm + converted @ torch.arange(5.0)).backward()
    assert_close(x.grad, 2 * DENSE.sum(0)[:, None] + X.sign() * torch.tensor([1, 0]))
    assert_close(values.grad, 3 * X.sum(1).expand(3, 3)[STORED] + torch.tensor([1, 3, 0, 2, 4]))


@pytest.mark.llvm
def test_nothing_detaches_in_silence(tmp_path):
    (A, _), B, x, out = trainable(), tulle.sparse(DENSE), leaf(X), torch.zeros(3, 2).double()
    for mistake in (
        A.toarray,
        A.to_scipy,
        A.T.to_csr,
        A.diagonal,
        lambda: A.data,
        lambda: A.astype("int32"),
        lambda: A @ B,
        lambda: B @ A,
        lambda: tulle.sparse(A),
        lambda: tulle.write(tmp_path / "a.mtx", A),
        lambda: tulle.linalg.cg(A, X[:, 0]),
        lambda: tulle.linalg.cg(B, x[:, 0]),
        lambda: tulle.linalg.scale(2, x[:, 0], out=out[:, 0]),
        lambda: ops.matmul(A, X, out=out),
        lambda: ops.matmul(B, x, out=out),
        lambda: ops.matmul(DENSE, x, out=out),
        lambda: ops.softmax(x, out=out),
        lambda: pickle.dumps(A * 2),
    ):
        with raises(ValueError, r"requires? (a )?gradient"):
            mistake()
    images, w = leaf(torch.ones(1, 1, 2, 2)), torch.ones(4, 1)
    with raises(TypeError, "max pooling has no gradient"):
        ops.max_pool2d_backward(images, images, 1)
    with raises(TypeError, "lstm_backward has no gradient"):
        ops.lstm_backward(images[0, :, :, :1], w, w)


@pytest.mark.llvm
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_tangent_is_refused():
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(X, X)
        for function in (ops.exp, tulle.sparse(DENSE).matvec):
            with raises(ValueError, "forward-mode"):
                function(dual)


@pytest.mark.llvm
def test_without_grad_mode_the_present_values_serve_everywhere():
    (A, values), B = trainable(), tulle.sparse(DENSE)
    product, layer = tulle.jit(lambda x: (B @ A) @ x), tulle.jit(lambda x: A @ x)
    with torch.no_grad():
        for factor in (1, 2):
            values *= factor
            assert_close(product(leaf(X)), factor * DENSE @ DENSE @ X)
            assert_close(A.T.toarray(), factor * DENSE.T.numpy())
        assert not (A @ leaf(X)).requires_grad
    assert layer.explain(leaf(X)).kernels
    assert (A.shape, A.nnz, A.dtype, A.T.indices.tolist()) == (
        (3, 3),
        5,
        "float64",
        [1, 0, 2, 0, 2],
    )


@pytest.mark.llvm
def test_a_copy_follows_the_copy_of_its_tensor():
    A, values = trainable()
    for duplicate in (copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        turned, own = duplicate((A.T, values))
        (X.T @ turned).sum().backward()
        assert_close(own.grad, X.sum(1).expand(3, 3)[STORED])
        assert values.grad is None


@pytest.mark.llvm
def test_tensors_that_do_not_fit():
    A, _ = trainable()
    for kind, message, mistake in (
        (ValueError, r"shape \(5,\).*shape \(4,\)", lambda: A.with_values(leaf(torch.ones(4)))),
        (ValueError, "device meta", lambda: A.with_values(leaf(torch.ones(5, device="meta")))),
        (tulle.Error, "complex64", lambda: A.with_values(leaf(torch.ones(5) * 1j))),
        (TypeError, "sparse tensor", lambda: A.with_values(leaf(torch.ones(5).to_sparse()))),
        (ValueError, r"\[3, 3\] and \[2, 3\]", lambda: A @ leaf(X.T)),
        (ValueError, "device meta", lambda: A @ leaf(X.to("meta"))),
        (tulle.Error, "complex128", lambda: A @ leaf(X * 1j)),
        (TypeError, "tulle.sparse", lambda: A @ leaf(X.to_sparse())),
    ):
        with raises(kind, message):
            mistake()


def test_no_grad_inside_a_jit_function_stops_the_gradient():
    def function(x, matrix):
        doubled = x * 2
        with torch.no_grad():
            fixed = matrix.T @ doubled + x
        return (fixed * (matrix @ x)).sum(), fixed

    (matrix, values), x = trainable(), leaf(X)
    total, fixed = tulle.jit(function)(x, matrix)
    assert not fixed.requires_grad
    total.backward()
    dense, expected = leaf(DENSE), leaf(X)
    function(expected, dense)[0].backward()
    assert_close(x.grad, expected.grad)
    assert_close(values.grad, dense.grad[STORED])


@pytest.mark.llvm
def test_an_update_under_no_grad_keeps_the_former_gradient():
    def function(x):
        y = x * 1
        with torch.no_grad():
            y *= 2
        return (y * x).sum()

    ours, theirs = leaf(X), leaf(X)
    tulle.jit(function)(ours).backward()
    function(theirs).backward()
    assert_close(ours.grad, theirs.grad)


@pytest.mark.llvm
def test_no_grad_does_not_decide_whether_a_result_is_sparse():
    A, zero = tulle.sparse(DENSE), torch.tensor(0.0, requires_grad=True)
    assert isinstance(tulle.jit(torch.no_grad()(lambda: A + zero))(), tulle.SparseMatrix)
