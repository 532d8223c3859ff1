"""PyTorch's tensors as sources, operands and outputs."""

import numpy as np
import pytest

import tulle
from support import raises
from tulle import ops

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")

DENSE = torch.tensor([[0, 2, 0, 0, 0, 7], [0] * 6, [1, 0, 3, 0, 0, 0], [0, 0, 0, 4, 5, 0.0]])
X = torch.arange(30.0).reshape(6, 5) % 7


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
@pytest.mark.parametrize("form", ["dense", "coo", "csr", "csc", "bsr", "bsc"])
def test_sources(form, dtype):
    source = DENSE.to(getattr(torch, dtype))
    if form != "dense":
        block = (2, 3) if form.startswith("b") else None
        source = source.to_sparse(layout=getattr(torch, f"sparse_{form}"), blocksize=block)
    matrix = tulle.sparse(source)
    assert matrix.dtype.name == dtype
    np.testing.assert_array_equal(matrix.astype(torch.float32).toarray(), DENSE)
    if form != "dense":
        np.testing.assert_array_equal(tulle.sparse(source.t(), dtype=float).toarray(), DENSE.T)


def test_duplicates_add_and_bad_indices_are_refused():
    def coo(column):
        return torch.sparse_coo_tensor(
            [[0, 0], [1, column]], [3, -2], (1, 3), check_invariants=False
        )

    assert tulle.sparse(coo(1)).data.tolist() == [1]
    for column in (-1, 10**9, 2**32 + 2):
        with raises(ValueError, str(column)):
            tulle.sparse(coo(column))


def test_sources_that_are_no_matrix():
    with raises(ValueError, "must be COO"):
        tulle.sparse(torch.ones(2, 2, 2).to_sparse_csr())
    with raises(ValueError, "hybrid"):
        tulle.sparse(DENSE.to_sparse(1))


def test_only_a_tensor_whose_memory_says_it_all_is_shared():
    view = X.clone()[1:, ::2].T
    shared = tulle.nd.from_dlpack(view)
    view += 1
    np.testing.assert_array_equal(shared.asnumpy(), X[1:, ::2].T + 1)
    for tensor, cause in [
        (torch.complex(X, -X).conj().imag, "negated view"),
        (X.clone().requires_grad_(), "require gradient"),
        (DENSE.to_sparse(), "layout"),
    ]:
        with raises(ValueError, cause):
            tulle.nd.from_dlpack(tensor)


def test_products_are_tensors(target):
    matrix = tulle.sparse(DENSE, target=target)
    negated = torch.complex(X, -X).conj().imag
    assert negated.is_neg()
    for dense in (X, X.T.contiguous().T, X.expand(2, 6, 5), negated):
        torch.testing.assert_close(matrix @ dense, DENSE @ dense, rtol=0, atol=0)
        torch.testing.assert_close(dense.mT @ matrix.T, dense.mT @ DENSE.T, rtol=0, atol=0)
    out = torch.ones(4, 5)
    assert ops.matmul(matrix, X, out=out, alpha=2, beta=3) is out
    assert torch.equal(out, 2 * DENSE @ X + 3)


@pytest.mark.llvm
def test_bfloat16():
    result = tulle.sparse(DENSE.bfloat16()) @ X.bfloat16()
    torch.testing.assert_close(result, (DENSE @ X).bfloat16(), rtol=0, atol=0)


def test_types_promote_as_in_pytorch():
    floats = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
    types = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, *floats]
    for first in types:
        matrix = tulle.sparse(torch.ones(0, 1, dtype=first))
        for second in [torch.bool, *types]:
            expected = torch.promote_types(first, second)
            if expected not in floats:
                expected = torch.promote_types(expected, torch.int32)
            assert (matrix @ torch.ones(1, dtype=second)).dtype == expected, (first, second)


def test_a_gradient_is_never_dropped():
    matrix = tulle.sparse(DENSE)
    for mistake in (
        lambda: ops.matmul(matrix, X, out=torch.empty(4, 5, requires_grad=True)),
        lambda: tulle.sparse(torch.nn.Parameter(DENSE)),
        lambda: tulle.sparse(DENSE.to_sparse().requires_grad_()),
    ):
        with raises(ValueError, "requires a gradient"):
            mistake()


@pytest.mark.llvm
def test_autograd_notices_an_overwritten_output():
    saved = torch.ones(4, 5)
    product = torch.ones(4, 5, requires_grad=True) * saved
    ops.matmul(tulle.sparse(DENSE), X, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.grad_fn(torch.ones(4, 5))


def test_operands_that_cannot_be_used():
    matrix = tulle.sparse(DENSE)
    with raises(TypeError, "both factors are sparse"):
        matrix @ X.to_sparse()
    with raises(ValueError, "device meta"):
        matrix @ X.to("meta")
    with raises(TypeError, "float8"):
        matrix @ X.to(torch.float8_e5m2)
