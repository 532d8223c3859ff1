"""`tulle.torch.SparseLinear`, against the masked `nn.Linear`."""

import copy
import gc
import pickle
import weakref

import pytest

import tulle

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.nn.utils import prune  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from pruned_models import IN, OUT, ROWS, pair  # noqa: E402
from support import run_python  # noqa: E402

pytestmark = pytest.mark.llvm


def assert_same_gradients(layer, dense, x, call=None, **tolerance):
    x = x.clone().requires_grad_()
    expected, found = dense(x), (call or layer)(x)
    assert_close(found, expected, **tolerance)
    dy = torch.randn_like(expected)
    dx, dweight, dbias = torch.autograd.grad(expected, [x, dense.weight, dense.bias], dy)
    gradients = torch.autograd.grad(found, [x, layer.values, layer.bias], dy)
    assert_close(gradients, (dx, dweight[dense.weight != 0][None], dbias), **tolerance)


@pytest.mark.parametrize(
    ("dtype", "error"),
    [("float32", 1e-5), ("float64", 1e-12), ("float16", 4e-3), ("bfloat16", 3e-2)],
)
def test_results_and_gradients_in_each_type(dtype, error):
    dense, layer, x = pair()
    dense, layer, x = (each.to(getattr(torch, dtype)) for each in (dense, layer, x))
    assert_same_gradients(layer, dense, x, atol=error, rtol=error)
    with torch.no_grad():
        assert_close(layer(x), dense(x), atol=error, rtol=error)


def test_inference_gives_the_bits_of_training():
    _, layer, x = pair()
    trained = layer(x)
    with torch.inference_mode():
        assert torch.equal(layer(x), trained)
        assert torch.equal(copy.deepcopy(layer)(x), trained)


def test_autocast():
    dense, layer, x = pair()
    with torch.autocast("cpu", torch.bfloat16):
        assert_same_gradients(layer, dense, x, atol=3e-2, rtol=3e-2)


def test_first_and_second_derivatives():
    _, layer, x = pair(dtype=torch.float64)

    def call(x, values, bias):
        return torch.func.functional_call(layer, {"values": values, "bias": bias}, (x,))

    inputs = (x.requires_grad_(), layer.values, layer.bias)
    assert torch.autograd.gradcheck(call, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(call, inputs, fast_mode=True)


@pytest.mark.parametrize("leading", [(), (2, 3), (1, 3, 2), (0,), (2, 0)])
def test_leading_axes_and_strides(leading):
    dense, layer, _ = pair()
    x = torch.randn(*leading, 2 * IN)[..., ::2]
    with torch.no_grad():
        assert_close(layer(x), dense(x))
    if leading:
        assert_same_gradients(layer, dense, x)


def test_no_bias_and_no_entries():
    dense, layer, x = pair(bias=False)
    with torch.no_grad():
        assert_close(layer(x), dense(x))
    dense, layer, x = pair(density=0)
    assert_same_gradients(layer, dense, x)
    with torch.no_grad():
        assert_close(layer(x), dense(x))


def test_other_sequence_lengths_compile_nothing():
    dense, layer, _ = pair()
    counts = []
    for length in (130, 131, 150, 170):
        x = torch.randn(1, length, IN)
        assert_same_gradients(layer, dense, x, atol=1e-4, rtol=1e-4)
        counts.append(tulle.stats()["kernels_compiled"] + tulle.stats()["cache_hits"])
    assert len(set(counts)) == 1


def test_training_follows_the_masked_layer():
    dense, layer, x = pair(seed=11)
    mask = dense.weight != 0
    dense.weight.register_hook(lambda gradient: gradient * mask)
    optimiser = torch.optim.Adam([*dense.parameters(), *layer.parameters()], 0.05, fused=True)
    for _ in range(3):
        optimiser.zero_grad()
        (dense(x).square().sum() + layer(x).square().sum()).backward()
        optimiser.step()
        with torch.no_grad():
            assert_close(layer(x), dense(x))


def large_pair():
    """Inference keeps so many values in the kernel's order."""
    torch.manual_seed(0)
    dense = nn.Linear(200, 180)
    dense.weight.data *= torch.rand(180, 200) < 0.5
    return dense, tulle.torch.SparseLinear.from_dense(dense), torch.randn(ROWS, 200)


@pytest.mark.parametrize("make", [pair, large_pair])
def test_a_call_does_not_depend_on_earlier_ones(make):
    dense, layer, x = make()
    for _ in range(2):
        assert_same_gradients(layer, dense, x)
        with torch.no_grad():
            assert not layer(x).requires_grad
        assert_close(layer(x), dense(x))
        assert_close(layer(torch._neg_view(x)), dense(-x))
        assert_close(layer(x.T.contiguous().T), dense(x))
        with torch.autocast("cpu", torch.bfloat16):
            assert layer(x).dtype == torch.bfloat16
        with torch.device("meta"):
            assert_close(layer(x), dense(x))
        with tulle.reuse():
            assert_close(layer(x), dense(x))
        with pytest.raises(tulle.error.TypeError, match=r"input has torch\.float64"):
            layer(x.double())
        layer.requires_grad_(False)
        assert not layer(x).requires_grad
        found, expected = (torch.autograd.functional.vjp(m, x, dense(x)) for m in (layer, dense))
        assert_close(found, expected)
        layer.requires_grad_()


def test_a_backward_pass_may_be_batched_or_traced():
    dense, layer, x = pair()
    x.requires_grad_()

    def derivatives(model):
        y = model(x)

        def pull(dy):
            return torch.autograd.grad(y, [x, model.bias], dy, retain_graph=True)

        return (
            torch.vmap(pull)(torch.stack([y.detach(), -y.detach()])),
            make_fx(pull)(torch.ones_like(y))(y.detach()),
            torch.autograd.functional.hessian(
                lambda x: model(x).square().sum(), x[:1], vectorize=True
            ),
        )

    assert_close(derivatives(layer), derivatives(dense))


def test_a_dispatch_mode_sees_a_layer_that_has_run_before():
    seen = []

    class Listing(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            seen.append(function.name())
            return function(*arguments, **keywords or {})

    dense, layer, x = pair()
    layer(x)
    with Listing():
        y = layer(x)
    assert "tulle::sparse_linear" in seen
    assert_close(y, dense(x))


@torch.no_grad()
@pytest.mark.parametrize("make", [pair, large_pair])
def test_no_edit_leaves_a_stale_result(make):
    _, layer, x = make()
    edits = [
        lambda: layer.values.mul_(2),
        lambda: layer.values.data[0, -1:].add_(1),
        lambda: layer.values.detach().numpy().fill(3),
        lambda: layer.bias.data.add_(1),
        lambda: setattr(layer.values, "data", torch.randn(layer.nnz)),
        lambda: setattr(layer, "values", nn.Parameter(torch.randn(1, layer.nnz))),
        lambda: layer.load_state_dict({"values": torch.randn(layer.nnz)}, strict=False),
    ]
    for edit in edits:
        before = layer(x)
        edit()
        assert not torch.equal(layer(x), before)
        assert_close(layer(x), layer.to_dense()(x), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize(
    "write",
    [
        lambda layer: layer.indices.zero_(),
        lambda layer: layer.indices.data[:1].fill_(IN),
        lambda layer: layer.indptr.__setitem__(1, 0),
        lambda layer: setattr(layer, "indices", layer.indices.flip(0)),
    ],
)
def test_the_pattern_cannot_be_written(write):
    dense, layer, x = pair()
    with pytest.raises(tulle.error.ValueError, match="cannot be written"):
        write(layer)
    rows, columns = dense.weight.nonzero().T
    assert layer.indices.tolist() == columns.tolist()
    assert layer.indptr.tolist() == [int((rows < row).sum()) for row in range(OUT + 1)]
    assert not layer.indices.numpy().flags.writeable
    assert not list(layer.buffers())
    assert_close(layer(x), dense(x))


def test_values_of_another_length_raise():
    _, layer, x = pair()
    layer.values.data = torch.ones(5)
    with pytest.raises(tulle.error.ValueError, match="one for each entry"):
        layer(x)


def test_nothing_keeps_a_layer_alive():
    _, layer, x = pair()
    optimiser = torch.optim.Adam(layer.parameters())
    layer(x).sum().backward()
    optimiser.step()
    references = [weakref.ref(each) for each in (layer, layer.values, optimiser)]
    del layer, optimiser
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_the_parameters_have_the_names_and_ranks_of_a_dense_layer():
    dense, layer, _ = pair()
    found, expected = ([(n, p.ndim) for n, p in m.named_parameters()] for m in (layer, dense))
    assert found == expected
    assert next(layer.parameters()) is layer.values


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return x @ weight.T

    @staticmethod
    def backward(ctx, dy):
        x, weight = ctx.saved_tensors
        return dy @ weight, dy.T @ x


@pytest.mark.parametrize("product", [nn.functional.linear, lambda x, w: x @ w.T, Product.apply])
def test_the_weight_reads_as_a_dense_one(product):
    dense, layer, x = pair()
    weight = layer.weight
    assert (weight.shape, weight.dtype, weight.device) == ((OUT, IN), x.dtype, x.device)
    assert_close(weight, dense.weight, atol=0, rtol=0)
    assert_same_gradients(layer, dense, x, lambda x: product(x, weight) + layer.bias)


def test_the_outline_of_a_huge_weight_takes_no_memory():
    assert tulle.torch.SparseLinear(10**7, 10**6).half().weight.dtype == torch.float16


def scale_in_place(layer):
    layer.weight *= 3


def scale_data(layer):
    layer.weight.data *= 3


WRITES = [
    scale_in_place,
    scale_data,
    lambda layer: layer.weight.data.mul_(-2),
    lambda layer: layer.weight.detach()[2:5].T.clamp_(-0.01, 0.01),
    lambda layer: layer.weight.__setitem__(1, 0),
    lambda layer: nn.init.zeros_(layer.weight),
    lambda layer: setattr(layer.weight, "data", layer.weight.data.sign()),
    lambda layer: torch.mul(layer.weight, 2, out=layer.weight),
    lambda layer: torch._foreach_mul_([layer.weight, layer.bias], 2),
    lambda layer: layer.state_dict()["weight"].mul_(2),
]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("write", WRITES)
def test_a_write_to_the_weight_reaches_the_values(write, mode):
    dense, layer, x = pair()
    entries, earlier = layer.nnz, layer.weight.data
    with mode():
        layer(x)
        write(layer)
        write(dense)
        assert_close(layer(x), dense(x))
    assert torch.equal(earlier, dense.weight)
    assert layer.nnz == entries


@pytest.mark.parametrize(
    "write",
    [
        lambda layer: nn.init.xavier_uniform_(layer.weight),
        lambda layer: nn.init.normal_(layer.weight),
        lambda layer: nn.init.orthogonal_(layer.weight),
        lambda layer: layer.weight.data.add_(1),
        lambda layer: layer.weight.data[3].fill_(1),
        lambda layer: setattr(layer.weight, "data", torch.ones(OUT, IN)),
        lambda layer: setattr(layer.weight, "data", layer.weight.data.half()),
        lambda layer: setattr(layer, "weight", nn.Parameter(torch.ones(OUT, IN))),
        lambda layer: layer.weight.register_hook(print),
        lambda layer: prune.l1_unstructured(layer, "weight", 0.9),
    ],
)
def test_a_write_that_the_layer_cannot_hold_raises_and_changes_nothing(write):
    dense, layer, x = pair()
    with pytest.raises(tulle.Error, match="SparseLinear: "):
        write(layer)
    assert_close(layer(x), dense(x))


def test_the_weight_gives_numpy_no_way_to_lose_a_write():
    dense, layer, _ = pair()
    array = layer.weight.detach().numpy()
    assert (array == dense.weight.detach().numpy()).all()
    assert not array.flags.writeable


def test_freezing_and_gradients_through_the_weight():
    dense, layer, x = pair()
    for each in (dense, layer):
        each(x).sum().backward()
        each.weight.grad.mul_(2)
    assert_close(layer.values.grad[0], dense.weight.grad[dense.weight != 0])
    layer.weight.grad = None
    layer.weight.requires_grad = False
    assert (layer.values.grad, layer.values.requires_grad) == (None, False)
    assert layer.weight.requires_grad_().requires_grad
    with pytest.raises(ValueError, match="non-leaf"):
        torch.optim.SGD([layer.weight])


def test_functional_call_takes_the_parameters_or_a_dense_state():
    dense, layer, x = pair()
    doubled = {name: 2 * part for name, part in layer.named_parameters()}
    assert_close(torch.func.functional_call(layer, doubled, x), 2 * dense(x))
    other = pair(seed=1)[0]
    assert_close(torch.func.functional_call(layer, other.state_dict(), x), other(x))
    assert_close(layer(x), dense(x))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent(duplicate):
    dense, layer, x = pair()
    layer(x)
    other = duplicate(layer)
    layer.values.data.zero_()
    assert_close(other(x), dense(x))
    assert_close(other.to_dense().state_dict(), dense.state_dict())


def test_moving_to_another_device():
    _, layer, x = pair()
    assert layer.to("meta")(x.to("meta")).shape == (ROWS, OUT)
    with pytest.raises(tulle.error.ValueError, match="input is on cpu, but the layer is on meta"):
        layer(x)


def test_to_empty_keeps_the_pattern():
    dense, layer, x = pair()
    values, bias = layer.values.detach(), layer.bias.detach()
    layer.to("meta").to_empty(device="cpu")
    layer.values.data.copy_(values)
    layer.bias.data.copy_(bias)
    assert_close(layer(x), dense(x))


@pytest.mark.parametrize("assign", [False, True])
def test_loading_another_pattern(assign):
    _, layer, x = pair()
    earlier, values = layer(x), layer.values
    dense, other, _ = pair(seed=1, density=0.3)
    torch.nn.Sequential(layer).load_state_dict(other.state_dict(prefix="0."), assign=assign)
    assert assign or layer.values is values
    assert_same_gradients(layer, dense, x)
    assert earlier.grad_fn is not None


@pytest.mark.parametrize(
    ("x", "kind", "cause"),
    [
        (torch.ones(2, IN + 1), ValueError, r"length 40, but its shape is \(2, 41\)"),
        (torch.ones(()), ValueError, "length 40"),
        (torch.ones(IN).double(), TypeError, "input has torch.float64"),
        (torch.ones(IN).int(), TypeError, "input has torch.int32"),
        (torch.ones(IN, device="meta"), ValueError, "input is on meta"),
        (torch.ones(2, IN).to_sparse(), TypeError, "must be dense"),
        ([1.0] * IN, TypeError, "must be a tensor"),
    ],
)
def test_a_wrong_input_raises(x, kind, cause):
    with pytest.raises(tulle.Error, match=cause) as raised:
        pair()[1](x)
    assert isinstance(raised.value, kind)


def test_compiles_as_one_graph():
    dense, layer, x = pair()
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_same_gradients(layer, dense, x.view(2, 3, IN), compiled)
    dense, other, _ = pair(seed=1, density=0.3)
    layer.load_state_dict(other.state_dict())
    assert_same_gradients(layer, dense, x.view(3, 2, IN), compiled)
    with torch.no_grad():
        assert_close(compiled(x), dense(x))


class Reader(nn.Sequential):
    def forward(self, x):
        return self[0](x.to(self[0].weight.dtype)) + x @ self[0].weight.T


def through_make_fx(mode):
    def trace(model, x):
        def call(parameters, x):
            return torch.func.functional_call(model, parameters, x)

        parameters = dict(model.named_parameters())
        graph = make_fx(call, tracing_mode=mode)(parameters, x)
        return lambda x: graph(parameters, x)

    return trace


@pytest.mark.parametrize(
    "trace",
    [
        lambda model, x: torch.compile(model, fullgraph=True, backend="aot_eager"),
        lambda model, x: torch.export.export(model, (x,)).module(),
        lambda model, x: torch.export.export(model, (x,), strict=True).module(),
        lambda model, x: make_fx(model)(x),
        through_make_fx("fake"),
        through_make_fx("symbolic"),
    ],
)
def test_tracers_see_the_product_and_the_weight(trace):
    dense, layer, x = pair()
    layer(x)
    traced = trace(Reader(layer), torch.ones(ROWS, IN))
    assert_close(traced(x), Reader(dense)(x))
    dense.weight.data *= 2
    layer.values.data *= 2
    assert_close(traced(x), Reader(dense)(x))


@pytest.mark.parametrize("write", [scale_data, lambda layer: layer.weight.data.mul_(3)])
def test_a_compiled_write_to_the_weight_raises(write):
    dense, layer, x = pair()

    def call(x):
        write(layer)
        return layer(x)

    with pytest.raises(tulle.error.ValueError, match="cannot write to weight"):
        torch.compile(call, backend="aot_eager")(x)
    assert_close(layer(x), dense(x))


@pytest.mark.parametrize(
    "trace",
    [
        lambda model, x: torch.export.export(model, (x,)),
        lambda model, x: make_fx(model)(x),
        through_make_fx("fake"),
    ],
)
def test_a_traced_write_to_the_weight_raises(trace):
    dense, layer, x = pair()
    for write in WRITES[:-1]:

        class Writer(nn.Sequential):
            def forward(self, x, write=write):
                with torch.no_grad():
                    write(self[0])
                return self[0](x)

        with pytest.raises(tulle.error.ValueError, match="cannot write to weight"):
            trace(Writer(layer), x)
    assert_close(layer(x), dense(x))


def test_an_exported_program_runs_in_another_process(tmp_path):
    dense, layer, x = pair()
    rows = ({0: torch.export.Dim("rows")},)
    torch.export.save(torch.export.export(layer, (x[:3],), dynamic_shapes=rows), tmp_path / "m.pt2")
    torch.save((x, dense(x).detach()), tmp_path / "case.pt")
    code = f"""
import torch, tulle.torch
x, y = torch.load({str(tmp_path / "case.pt")!r})
torch.testing.assert_close(torch.export.load({str(tmp_path / "m.pt2")!r}).module()(x), y)
"""
    run_python("-c", code)
