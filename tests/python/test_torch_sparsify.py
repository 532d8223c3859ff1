"""`tulle.torch.sparsify`, against the masked dense model."""

import copy
import runpy
import sys
from pathlib import Path

import pytest

import tulle

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn.utils import parametrize, prune  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from pruned_models import WIDTH, batch, network, train  # noqa: E402
from tulle.torch import SparseLinear, sparsify  # noqa: E402

pytestmark = pytest.mark.llvm


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def square():
    return nn.Linear(WIDTH, WIDTH)


def decisions(model, sparsity=0.9):
    reports = []
    assert sparsify(model, sparsity, report=reports.append) is model
    return {layer.name: layer.swapped or layer.reason.split(";")[0] for layer in reports[0].layers}


def test_prunes_by_magnitude_and_reports(capsys):
    model = nn.Sequential(square(), nn.ReLU(), nn.Linear(WIDTH, 4)).eval()
    model[0].bias.requires_grad_(False)
    dense, x = copy.deepcopy(model), torch.randn(5, WIDTH)
    for layer in dense[::2]:
        prune.l1_unstructured(layer, "weight", 0.9)
    assert_close(sparsify(model, 0.9)(x), dense(x))
    first = model[0]
    assert (first.training, first.values.requires_grad, first.bias.requires_grad) == (0, 1, 0)
    assert capsys.readouterr().out.splitlines() == [
        "sparsify: swapped 1 of 2 linear layers",
        "  swapped 0: 10.0% of the weights are kept",
        "  left 2: too small, with fewer than 32,768 weights; 10.0% of the weights are kept",
    ]


@pytest.mark.parametrize("sparsity", [None, 0.5])
def test_a_mask_gives_the_pattern_and_the_parameter_the_values(sparsity):
    dense = prune.random_unstructured(square(), "weight", 0.9)
    dense.weight_orig.data[0] = 0
    dense.weight_orig.data *= 2
    layer = sparsify(dense, sparsity, report=None)
    assert layer.nnz == dense.weight_mask.sum()
    assert torch.equal(layer.to_dense().weight, dense.weight_orig * dense.weight_mask)


def test_a_parametrization_is_evaluated():
    class Band(nn.Module):
        def forward(self, weight):
            return weight.triu().tril(3)

    dense = parametrize.register_parametrization(square(), "weight", Band()).requires_grad_(False)
    layer = sparsify(dense, report=None)
    assert torch.equal(layer.to_dense().weight, dense.weight)
    assert not layer.values.requires_grad


def test_a_shared_layer_stays_shared():
    shared = square()
    model = nn.Sequential(shared, shared, nn.Sequential(shared))
    assert decisions(model) == {"0": True}
    assert isinstance(model[0], SparseLinear)
    assert model[0] is model[1] is model[2][0]


class Doubled(nn.Linear):
    pass


def zeros(weight):
    return round(float((weight == 0).float().mean()), 3)


def test_a_layer_that_is_not_swapped_is_pruned_where_it_is():
    model = nn.ModuleDict({name: square() for name in ("plain", "hooked", "clip", "one", "other")})
    model["sub"] = Doubled(WIDTH, WIDTH)
    model["other"].weight = model["one"].weight
    model["hooked"].register_forward_hook(lambda *_: None)
    model["clip"].weight.register_hook(lambda gradient: gradient.clamp(-1, 1))
    layers, keys, parameters = list(model.values()), list(model.state_dict()), [*model.parameters()]
    assert decisions(model, 0.4) == {
        "plain": "too dense, as the limit is 50%",
        "hooked": "it has hooks",
        "clip": "it has hooks",
        "one": "its parameters are tied to another module's",
        "other": "its parameters are tied to another module's",
        "sub": "it is of the subclass Doubled",
    }
    assert (list(model.values()), list(model.state_dict())) == (layers, keys)
    train(nn.Sequential(*layers), torch.optim.AdamW(parameters))
    assert [zeros(layer.weight) for layer in layers] == [0.4] * 6


def test_each_kind_of_layer_has_its_own_limits():
    layers = {
        "linear": nn.Linear(256, 256),
        "filter": nn.Conv2d(16, 16, 3),
        "strided": nn.Conv2d(16, 16, 3, 2),
        "tiny": nn.Conv2d(8, 8, 3),
    }
    model, reports = nn.ModuleDict({**layers, "line": nn.Conv1d(64, 64, 3)}), []
    assert decisions(model, 0.5) == {
        "linear": "too dense, as the limit is 25%",
        "filter": True,
        "strided": "too dense, as the limit is 40%",
        "tiny": "too small, with fewer than 2,048 weights",
    }
    sparsify(model, 0.75, report=reports.append)
    assert list(reports[0].left) == ["tiny.weight", "line.weight"]
    assert "left line.weight: Conv1d has no sparse form; it is not pruned" in reports[0]
    assert model["line"].weight.all()


def test_what_pruning_would_harm_is_unchanged():
    model = nn.ModuleDict({"tied": square(), "table": nn.Embedding(WIDTH, WIDTH), "zero": square()})
    model["tied"].weight = model["table"].weight
    model["normed"] = nn.utils.spectral_norm(square())
    nn.init.zeros_(model["zero"].weight)
    before = copy.deepcopy(model.state_dict())
    assert decisions(model["tied"], 0.4)[""].endswith("its weight is also an embedding's")
    assert decisions(model) == {
        "tied": "its weight is tied to that of a module of the class Embedding",
        "zero": "its weights are all zero, so it has none to choose by",
        "normed": "its weight is computed by a hook",
    }
    assert_close(model.state_dict(), before, atol=0, rtol=0)


def test_without_a_sparsity_a_dense_layer_is_untouched():
    model = network()
    model[2].weight.data[0] = 0
    sparsify(model, report=None)
    train(model, torch.optim.SGD(model.parameters(), 0.1))
    assert model[2].weight.all()


def test_pruning_in_steps_keeps_the_largest():
    model = network()
    original = [layer.weight.detach().clone() for layer in model[::2]]
    for asked, reached in [(0.4, 0.4), (0.5, 0.5), (0.9, 0.9), (0.8, 0.9), (None, 0.9), (1, 1)]:
        assert (decisions(model, asked)["0"] is True) == (reached > 0.4)
        for layer, weight in zip(model[::2], original, strict=True):
            kept = layer.weight != 0
            assert zeros(layer.weight) == reached
            assert torch.equal(layer.weight, weight * kept)
            assert (weight[kept].abs() >= weight[~kept].abs().max()).all()


@pytest.mark.parametrize("is_frozen_at_first", [False, True])
def test_a_dense_layer_stays_pruned_without_an_optimiser(is_frozen_at_first):
    model = network().requires_grad_(not is_frozen_at_first)
    sparsify(model, 0.4, report=None).requires_grad_(True)
    model(batch()).sum().backward()
    for parameter in model.parameters():
        parameter.data -= parameter.grad
    assert [zeros(layer.weight) for layer in model[::2]] == [0.4, 0.4]


def test_attention_is_pruned_although_its_layers_are_not_called():
    model = sparsify(nn.TransformerEncoderLayer(WIDTH, 2, 16), 0.9, report=None)
    train(model, torch.optim.Adam(model.parameters()))
    assert zeros(model.self_attn.out_proj.weight) == zeros(model.linear1.weight) == 0.9


@pytest.mark.parametrize(
    "wrap",
    [
        lambda layer: prune.l1_unstructured(layer, "weight", 0.2),
        nn.utils.parametrizations.weight_norm,
    ],
)
def test_a_wrapped_weight_that_stays_dense_is_pruned(wrap):
    model = sparsify(nn.Sequential(wrap(square())), 0.4, report=None)
    train(model, torch.optim.Adam(model.parameters()))
    assert zeros(model[0].weight) == 0.4


def test_a_weight_that_a_parent_reads_stays():
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.read, self.called = square(), square()
            nn.init.normal_(self.called.weight)

        def project(self, x):
            return x @ self.read.weight

        def forward(self, x):
            return self.called(self.project(x).to(self.called.weight.dtype))

    assert decisions(Reader()) == {"read": "Reader reads its weight directly", "called": True}

    class Own(nn.MultiheadAttention):
        pass

    assert decisions(Own(WIDTH, 2)) == {
        "": "it is of the subclass Own",
        "out_proj": "Own reads its weight directly",
    }


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: sparsify(square(), 90), "sparsity must be from 0 to 1, but is 90"),
        (lambda: sparsify(square(), float("nan")), "sparsity must be from 0 to 1"),
        (lambda: sparsify(square(), "0.9"), "sparsity must be a number"),
        (lambda: sparsify(square().state_dict()), "model must be an nn.Module"),
        (lambda: SparseLinear.from_dense(nn.ReLU()), "linear must be an nn.Linear"),
        (lambda: SparseLinear.from_dense(nn.LazyLinear(2)), "no weights yet"),
        (lambda: SparseLinear(-1, 2), "in_features must not be negative"),
        (lambda: SparseLinear(1, 2, dtype=torch.int8), "dtype must be float16"),
    ],
)
def test_mistakes(call, cause):
    with pytest.raises(tulle.Error, match=cause):
        call()


def test_the_bert_example(tmp_path, monkeypatch, capsys):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=50, num_hidden_layers=1, **sizes)
    transformers.BertModel(config).save_pretrained(tmp_path)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    options = f"--tokens 5 --runs 1 --threads {tulle.get_num_threads()}".split()
    monkeypatch.setattr(sys, "argv", ["prune_bert.py", "--model", str(tmp_path), *options])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/prune_bert.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "swapped 6 of 7 linear layers" in printed
    assert "fine-tune" in printed


def test_a_hugging_face_checkpoint_loads_in_the_original_architecture(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=50, num_hidden_layers=1, **sizes)
    model = sparsify(transformers.BertForMaskedLM(config).eval(), 0.9, report=None)
    model.save_pretrained(tmp_path)
    loaded, tokens = transformers.BertForMaskedLM.from_pretrained(tmp_path), torch.arange(6)[None]
    assert_close(loaded(tokens).logits, model(tokens).logits, atol=1e-4, rtol=1e-4)
