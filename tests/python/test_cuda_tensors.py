"""What users do with PyTorch's tensors on a GPU, against dense PyTorch.

The emulator cannot carry PyTorch's own kernels. So without a GPU, these tests run on the CPU, which
keeps them in step with the interface.
"""

import copy

import pytest

import emulated_kernels
import tulle
from tulle import ops

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.testing import assert_close  # noqa: E402

import tulle.torch  # noqa: E402

GPUS = 0 if emulated_kernels.is_emulated() else torch.cuda.device_count()
needs_a_gpu = pytest.mark.skipif(GPUS == 0, reason="PyTorch has no GPU")
TOLERANCES = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 8e-2}


@pytest.fixture(
    params=[
        pytest.param("cpu", marks=pytest.mark.llvm),
        pytest.param("cuda", marks=[pytest.mark.gpu, needs_a_gpu]),
    ]
)
def device(request):
    torch.manual_seed(0)
    return torch.device(request.param)


def pruned(rows, columns, density=0.1):
    return torch.randn(rows, columns) * (torch.rand(rows, columns) < density) / columns**0.5


def matrix(w, device):
    return tulle.sparse(w, target="cuda" if device.type == "cuda" else "llvm")


def check(actual, expected):
    assert actual.device == expected.device
    tolerance = TOLERANCES[actual.dtype]
    assert_close(actual.double(), expected.double(), rtol=tolerance, atol=tolerance)


def pruned_network(device):
    """A sparse network, and a dense one with the same weights."""
    dense = nn.Sequential(nn.Linear(384, 512), nn.GELU(), nn.LayerNorm(512), nn.Linear(512, 384))
    for layer in (dense[0], dense[3]):
        layer.weight.data = pruned(*layer.weight.shape)
    sparse = tulle.torch.sparsify(copy.deepcopy(dense).to(device), report=None)
    assert isinstance(sparse[0], tulle.torch.SparseLinear)
    return sparse, dense.to(device)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("width", [1, 16, 256])
def test_products(device, dtype, width):
    w, x = pruned(300, 500).to(dtype), torch.randn(500, width, device=device).to(dtype)
    A, expected = matrix(w, device), w.to(device).double() @ x.double()
    check(A @ x, expected)
    check(x.T @ A.T, expected.T)


def test_a_jit_function_and_its_gradients(device):
    w = pruned(300, 500)
    A, dense = matrix(w, device), w.to(device).requires_grad_()
    values = nn.Parameter(w[w != 0].to(device))
    x, bias = (torch.randn(n, device=device, requires_grad=True) for n in ((32, 500), (300,)))
    layer = tulle.jit(lambda W, x, bias: ops.tanh(x @ W.T + bias))
    y, expected = layer(A.with_values(values), x, bias), torch.tanh(x @ dense.T + bias)
    check(y, expected)
    found = torch.autograd.grad(y.square().sum(), [x, bias, values])
    wanted = torch.autograd.grad(expected.square().sum(), [x, bias, dense])
    for actual, desired in zip(found, [*wanted[:2], wanted[2][dense != 0]], strict=True):
        check(actual, desired)


def test_attention_and_its_gradients(device):
    stored = (torch.rand(600, 600) < 0.02) | torch.eye(600, dtype=torch.bool)
    stored[7] = True
    q, k, v = (torch.randn(600, 32, device=device, requires_grad=True) for _ in range(3))
    y = ops.attention(matrix(stored.float(), device), q, k, v)
    expected = (q @ k.T / 32**0.5).masked_fill(~stored.to(device), -torch.inf).softmax(1) @ v
    check(y, expected)
    found, wanted = (torch.autograd.grad(z.square().sum(), [q, k, v]) for z in (y, expected))
    for actual, desired in zip(found, wanted, strict=True):
        check(actual, desired)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_sparse_layers_infer_and_train(device, dtype):
    sparse, dense = (model.to(dtype) for model in pruned_network(device))
    x = torch.randn(2, 8, 384, device=device).to(dtype).requires_grad_()
    with torch.inference_mode():
        check(sparse(x), dense(x))
    check(*(torch.autograd.grad(model(x).mean(), x)[0] * 100 for model in (sparse, dense)))
    before = sparse(x).square().mean()
    before.backward()
    torch.optim.SGD(sparse.parameters(), lr=0.5).step()
    assert sparse(x).square().mean() < before


def test_a_whole_model(device):
    pytest.importorskip("onnxscript")
    _, dense = pruned_network(device)
    fast = tulle.torch.compile(dense, (torch.randn(8, 384, device=device),))
    x = torch.randn(20, 384, device=device)
    check(fast(x), dense(x))


@pytest.mark.gpu
@pytest.mark.products
@needs_a_gpu
def test_a_captured_graph_replays_on_new_inputs(target):
    w = pruned(512, 384)
    A, (sparse, dense) = tulle.sparse(w, target=target), pruned_network("cuda")
    head = tulle.jit(lambda x: ops.relu(x @ A.T))
    x, graph = torch.zeros(32, 384, device="cuda"), torch.cuda.CUDAGraph()
    with torch.no_grad():
        head(sparse(x)) @ A
        torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            y = head(sparse(x)) @ A
        for _ in range(2):
            x.normal_()
            other = head(x)
            graph.replay()
            check(y, (dense(x) @ w.cuda().T).relu() @ w.cuda())
            check(other, (x @ w.cuda().T).relu())


@pytest.mark.gpu
@needs_a_gpu
def test_a_product_is_in_order_on_a_side_stream():
    w = pruned(300, 500)
    A, x = tulle.sparse(w, target="cuda"), torch.zeros(500, 64, device="cuda")
    A @ x
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        check(A @ x.add_(1), w.cuda() @ x)


@pytest.mark.gpu
@pytest.mark.skipif(GPUS < 2, reason="PyTorch has no second GPU")
def test_a_model_on_a_gpu_that_is_not_the_current_one():
    sparse, dense = pruned_network("cuda:1")
    x = torch.randn(8, 384, device="cuda:1")
    check(sparse(x), dense(x))
