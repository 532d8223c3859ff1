"""What a pruned model saves, and what it loads."""

import copy
import io
import json
from pathlib import Path

import pytest

import tulle

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from pruned_models import IN, OUT, assert_same_outputs, network, pair, train  # noqa: E402
from tulle.torch import SparseLinear, compact_state_dict, sparsify  # noqa: E402

pytestmark = pytest.mark.llvm

FIXTURES = Path(__file__).parent / "fixtures"
FORMS = [nn.Module.state_dict, compact_state_dict]


def stored(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, **options)


def assert_same_pattern(found, expected):
    assert torch.equal(found.indices, expected.indices)
    assert torch.equal(found.indptr, expected.indptr)


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("copied", [dict, copy.deepcopy, stored])
def test_the_original_architecture_loads_it(copied, strict):
    sparse, fresh = network(0, 0.9), network(1)
    state = copied(sparse.state_dict())
    assert list(state) == list(fresh.state_dict())
    assert copied is dict or {type(tensor) for tensor in state.values()} == {torch.Tensor}
    fresh.load_state_dict(state, strict)
    assert_same_outputs(fresh, sparse)


def test_a_dense_model_that_is_assigned_the_state_trains_on_its_own():
    sparse = network(0, 0.9)
    with torch.device("meta"):
        dense = network()
    dense.load_state_dict(sparse.state_dict(), assign=True)
    assert_same_outputs(dense, sparse)
    train(dense, torch.optim.Adam(dense.parameters()))
    assert type(dense[0].weight) is nn.Parameter
    assert dense[0].weight.all()
    assert torch.equal(sparse[0].values, network(0, 0.9)[0].values)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("saved_at", "loaded_at"), [(0.9, 0.9), (0.9, 0.7), (0.8, 0.95)])
@pytest.mark.parametrize("zeros", [0, 100, 10**6])
def test_a_sparse_model_gets_the_pattern_with_its_zeros(form, saved_at, loaded_at, zeros):
    source, model = network(0, saved_at), network(1, loaded_at)
    source[0].values.data[0, :zeros] = 0
    model.load_state_dict(dict(stored(form(source))))
    assert_same_pattern(model[0], source[0])
    assert_same_outputs(model, source)


def test_zeros_survive_the_way_through_a_dense_model():
    source, dense = network(0, 0.9), network(1)
    source[0].values.data[0, ::3] = 0
    dense.load_state_dict(source.state_dict())
    assert_same_pattern(sparsify(dense, 0.9, report=None)[0], source[0])


def test_a_layer_that_is_mostly_stored_zeros_keeps_its_own_pattern():
    _, layer, _ = pair(density=0.8)
    before = copy.deepcopy(layer)
    layer.values.data.zero_()
    layer.load_state_dict(stored(layer.state_dict()))
    assert_same_pattern(layer, before)


def test_the_negative_zeros_that_a_mask_leaves_are_not_entries():
    dense, expected, _ = pair()
    assert (dense.weight.signbit() & (dense.weight == 0)).any()
    layer = SparseLinear(IN, OUT)
    layer.load_state_dict(dense.state_dict())
    assert_same_pattern(layer, expected)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("assign", [True, False])
@pytest.mark.parametrize("sparsity", [0.9, 0.4])
def test_a_model_on_the_meta_device_loads_and_stays_pruned(form, assign, sparsity):
    source = network(0, 0.9)
    with torch.device("meta"):
        model = network(1, sparsity)
    assert isinstance(model[0], SparseLinear) == (sparsity == 0.9)
    if not assign:
        model.to_empty(device="cpu")
    model.load_state_dict(stored(form(source)), assign=assign)
    for each in (model, source):
        train(each, torch.optim.SGD(each.parameters(), 0.5))
    assert_same_outputs(model, source)


@pytest.mark.parametrize(("seed", "steps"), [(0, 0), (1, 2)])
def test_a_loader_may_copy_into_the_state(seed, steps):
    source, model = network(0, 0.9), network(seed, 0.7)
    state = model.state_dict()
    for name, tensor in stored(source.state_dict()).items():
        state[name].copy_(tensor)
    assert_same_pattern(model[0], source[0])
    for each in (model, source):
        train(each, torch.optim.SGD(each.parameters(), 0.5), steps)
    assert_same_outputs(model, source)


def test_the_compact_form_is_small():
    model = network(0, 0.9)
    compact, dense = (sum(x.nbytes for x in form(model).values()) for form in FORMS[::-1])
    assert compact < dense / 4


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: stored(x, weights_only=False)])
def test_a_copy_of_a_model_trains_alike(copied):
    model = network(0, 0.9)
    other = copied(model)
    for each in (model, other):
        train(each, torch.optim.SGD(each.parameters(), 0.5))
    assert_close(other.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert other[2].weight.grad.count_nonzero() == other[2].weight.count_nonzero() == 307


def test_the_first_compact_format_loads_and_is_written():
    state = json.loads((FIXTURES / "sparse-linear-version-1.json").read_text())
    layer = SparseLinear(3, 2)
    layer.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
    assert layer.to_dense().weight.tolist() == [[0, 2, 0], [1, 0, 3]]
    assert {name: value.tolist() for name, value in compact_state_dict(layer).items()} == state


def test_the_first_pickled_format_loads_and_trains():
    layer = torch.load(FIXTURES / "sparse-linear-version-1.pt", weights_only=False)
    assert list(layer.state_dict()) == ["weight", "bias"]
    layer(torch.tensor([1.0, 10, 100])).sum().backward()
    torch.optim.SGD(layer.parameters(), 1).step()
    assert stored(layer, weights_only=False).weight.tolist() == [[0, -8, 0], [0, 0, -97]]


def test_a_later_pickled_format_raises(monkeypatch):
    later = SparseLinear(3, 2).__getstate__() | {"_format_version": 3}
    monkeypatch.setattr(SparseLinear, "__getstate__", lambda self: later)
    with pytest.raises(tulle.error.ValueError, match="format version 3"):
        copy.copy(SparseLinear(3, 2))


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"weight": torch.ones(IN, OUT)}, r"weight must have shape \(36, 40\)"),
        ({"weight": torch.ones(OUT, IN).int()}, "weight must hold floating"),
        ({"weight": torch.ones(OUT, IN), "bias": torch.ones(3)}, "bias must have shape"),
        ({"weight": torch.ones(OUT, IN), "values": torch.ones(3)}, "both the dense and the"),
    ],
)
def test_a_malformed_dense_state_raises_and_changes_nothing(state, cause):
    dense, layer, x = pair()
    with pytest.raises(tulle.Error, match=cause):
        layer.load_state_dict(state, strict=False)
    assert_close(layer(x), dense(x))


def test_missing_and_unexpected_keys_are_reported():
    keys = pair()[1].load_state_dict({"bias": torch.ones(OUT), "scale": torch.ones(1)}, False)
    assert (keys.missing_keys, keys.unexpected_keys) == (["weight"], ["scale"])


def test_unsorted_and_duplicate_entries_load():
    layer = SparseLinear(3, 2)
    entries = {"values": [1.0, 2, 4], "indices": [2, 0, 2], "indptr": [0, 3, 3]}
    layer.load_state_dict(
        compact_state_dict(layer) | {k: torch.tensor(v) for k, v in entries.items()}
    )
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
    before, state = copy.deepcopy(compact_state_dict(layer)), compact_state_dict(pair(seed=1)[1])
    old = state.pop(name)
    with pytest.raises(tulle.Error, match=f"load_state_dict: .*{cause}"):
        layer.load_state_dict(state | ({name: spoil(old)} if spoil else {}))
    assert_close(compact_state_dict(layer), before, atol=0, rtol=0)
