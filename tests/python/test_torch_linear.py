"""`tulle.torch.SparseLinear`, against the masked `nn.Linear`."""

import copy
import gc
import json
import pickle
import weakref
from pathlib import Path

import pytest

import tulle

torch = pytest.importorskip("torch")

from torch.testing import assert_close  # noqa: E402

from tulle.torch import SparseLinear, _patterns  # noqa: E402

pytestmark = pytest.mark.llvm

IN, OUT, ROWS = 40, 36, 6


def pruned(seed=0, density=0.2, bias=True, dtype=torch.float32):
    torch.manual_seed(seed)
    linear = torch.nn.Linear(IN, OUT, bias, dtype=dtype)
    linear.weight.data *= torch.rand(OUT, IN) < density
    linear.weight.data[3] = 0
    return linear


def pair(**options):
    dense = pruned(**options)
    return dense, SparseLinear.from_dense(dense), torch.randn(ROWS, IN, dtype=dense.weight.dtype)


def assert_same_gradients(layer, dense, x, call=None, **tolerance):
    x = x.clone().requires_grad_()
    expected, found = dense(x), (call or layer)(x)
    assert_close(found, expected, **tolerance)
    dy = torch.randn_like(expected)
    dx, dweight, dbias = torch.autograd.grad(expected, [x, dense.weight, dense.bias], dy)
    gradients = torch.autograd.grad(found, [x, layer.values, layer.bias], dy)
    assert_close(gradients, (dx, dweight[dense.weight != 0], dbias), **tolerance)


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


def test_training_follows_the_masked_layer_and_inspects_once(monkeypatch):
    dense, layer, x = pair(seed=11)
    mask, inspections, inspect = dense.weight != 0, [], _patterns.checked
    dense.weight.register_hook(lambda gradient: gradient * mask)
    monkeypatch.setattr(_patterns, "checked", lambda *a: inspections.append(1) or inspect(*a))
    optimiser = torch.optim.Adam([*dense.parameters(), *layer.parameters()], 0.05, fused=True)
    for _ in range(3):
        optimiser.zero_grad()
        (dense(x).square().sum() + layer(x).square().sum()).backward()
        optimiser.step()
        with torch.no_grad():
            assert_close(layer(x), dense(x))
    assert len(inspections) == 1


@torch.no_grad()
def test_no_edit_leaves_a_stale_result():
    _, layer, x = pair()
    edits = [
        lambda: layer.values.mul_(2),
        lambda: layer.values.data[-1:].add_(1),
        lambda: layer.values.detach().numpy().fill(3),
        lambda: layer.bias.data.add_(1),
        lambda: layer.indices.data[-1:].fill_(IN - 1),
        lambda: layer.load_state_dict({"values": torch.randn(layer.nnz)}, strict=False),
    ]
    for edit in edits:
        before = layer(x)
        edit()
        assert not torch.equal(layer(x), before)
        assert_close(layer(x), layer.to_dense()(x))


@pytest.mark.parametrize(("column", "cause"), [(IN, "40"), (IN - 1, "must rise")])
def test_indices_that_were_spoilt_in_place_raise(column, cause):
    _, layer, x = pair()
    layer(x)
    layer.indices.data[0] = column
    with pytest.raises(tulle.error.ValueError, match=cause):
        layer(x)


def test_an_inspection_dies_with_its_layer():
    _, layer, x = pair(seed=12)
    with torch.no_grad():
        layer(x)
    inspection = weakref.ref(_patterns.pattern(layer.indices, layer.indptr, (OUT, IN)))
    del layer
    gc.collect()
    assert inspection() is None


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


@pytest.mark.parametrize("assign", [False, True])
def test_loading_another_pattern(assign):
    _, layer, x = pair()
    earlier, values = layer(x), layer.values
    dense, other, _ = pair(seed=1, density=0.3)
    torch.nn.Sequential(layer).load_state_dict(other.state_dict(prefix="0."), assign=assign)
    assert assign or layer.values is values
    assert_same_gradients(layer, dense, x)
    assert earlier.grad_fn is not None


def test_the_first_format_loads():
    stored = json.loads(
        (Path(__file__).parent / "fixtures/sparse-linear-version-1.json").read_text()
    )
    layer = SparseLinear(3, 2)
    layer.load_state_dict({name: torch.tensor(value) for name, value in stored.items()})
    assert layer.to_dense().weight.tolist() == [[0, 2, 0], [1, 0, 3]]
    assert {name: value.tolist() for name, value in layer.state_dict().items()} == stored


def test_unsorted_and_duplicate_entries_load():
    layer = SparseLinear(3, 2)
    entries = {"values": [1.0, 2, 4], "indices": [2, 0, 2], "indptr": [0, 3, 3]}
    layer.load_state_dict(layer.state_dict() | {k: torch.tensor(v) for k, v in entries.items()})
    assert layer.to_dense().weight.tolist() == [[2, 0, 5], [0, 0, 0]]


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("indices", lambda x: x + IN, "indices"),
        ("indices", lambda x: x - IN, "indices"),
        ("indices", lambda x: x.long() + (1 << 32), "indices"),
        ("indices", lambda x: x.float(), "indices"),
        ("indices", lambda x: x[:-1], "indices"),
        ("indices", lambda x: x[None], "indices"),
        ("indices", lambda x: x.tolist(), "indices must be a tensor"),
        ("indptr", lambda x: x.flip(0), "indptr"),
        ("indptr", lambda x: x * 2, "indptr"),
        ("indptr", lambda x: x // 2, "indptr"),
        ("indptr", lambda x: x[:-1], "indptr"),
        ("indptr", None, "lacks indptr"),
        ("values", lambda x: x[:-1], "values must have shape"),
        ("values", lambda x: x.int(), "values must hold floating"),
        ("bias", lambda x: x[:-1], "bias must have shape"),
        ("format_version", lambda x: x + 1, "format_version must be 1, but is 2"),
        ("weight_shape", lambda x: x + 1, "weight_shape must be"),
    ],
)
def test_a_malformed_state_raises_and_changes_nothing(name, spoil, cause):
    _, layer, _ = pair()
    before, state = copy.deepcopy(layer.state_dict()), pair(seed=1)[1].state_dict()
    old = state.pop(name)
    with pytest.raises(tulle.Error, match=f"load_state_dict: .*{cause}"):
        layer.load_state_dict(state | ({name: spoil(old)} if spoil else {}))
    assert_close(layer.state_dict(), before, atol=0, rtol=0)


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
