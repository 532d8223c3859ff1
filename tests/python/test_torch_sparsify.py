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

from tulle.torch import SparseLinear, sparsify  # noqa: E402

pytestmark = pytest.mark.llvm

WIDTH = 384


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def square():
    return nn.Linear(WIDTH, WIDTH)


def decisions(model, sparsity=0.9):
    reports = []
    assert sparsify(model, sparsity, report=reports.append) is model
    return {layer.name: layer.swapped or layer.reason for layer in reports[0].layers}


def test_prunes_by_magnitude_and_reports(capsys):
    model = nn.Sequential(square(), nn.ReLU(), nn.Linear(WIDTH, 4)).eval()
    model[0].bias.requires_grad_(False)
    dense, x = copy.deepcopy(model), torch.randn(5, WIDTH)
    prune.l1_unstructured(dense[0], "weight", 0.9)
    assert_close(sparsify(model, 0.9)(x), dense(x))
    first = model[0]
    assert (first.training, first.values.requires_grad, first.bias.requires_grad) == (0, 1, 0)
    assert capsys.readouterr().out.splitlines() == [
        "sparsify: swapped 1 of 2 linear layers",
        "  swapped 0: 10.0% of the weights are kept",
        "  left 2: too small, with fewer than 131,072 weights",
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


def test_what_is_left_alone_is_unchanged():
    class Doubled(nn.Linear):
        pass

    model = nn.ModuleDict({"tied": square(), "hooked": square(), "sub": Doubled(WIDTH, WIDTH)})
    model.update({"table": nn.Embedding(WIDTH, WIDTH), "plain": square()})
    model["tied"].weight = model["table"].weight
    model["hooked"].register_forward_hook(lambda *_: None)
    before = copy.deepcopy(model.state_dict())
    assert decisions(model, 0.5) == {
        "tied": "its parameters are tied to another module's",
        "hooked": "it has hooks",
        "sub": "it is of the subclass Doubled",
        "plain": "too dense, at 50.0%; the limit is 30%",
    }
    assert_close(model.state_dict(), before, atol=0, rtol=0)


def test_a_weight_that_a_parent_reads_stays():
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.read, self.called = square(), square()
            nn.init.normal_(self.called.weight)

        def project(self, x):
            return x @ self.read.weight

        def forward(self, x):
            return self.called(self.project(x))

    assert decisions(Reader()) == {"read": "Reader reads its weight directly", "called": True}
    assert decisions(nn.TransformerEncoderLayer(WIDTH, 2, WIDTH)) == {
        "self_attn.out_proj": "MultiheadAttention reads its weight directly",
        "linear1": "TransformerEncoderLayer reads its weight directly",
        "linear2": "TransformerEncoderLayer reads its weight directly",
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
