"""`tulle.torch.compile`, against the modules themselves."""

import numpy as np
import pytest

import tulle
from support import raises

torch = pytest.importorskip("torch")
pytest.importorskip("onnxscript")

from torch import nn  # noqa: E402
from torch.nn.utils import prune  # noqa: E402

import tulle.torch  # noqa: E402

pytestmark = [pytest.mark.llvm, pytest.mark.filterwarnings("error:export")]

SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "vocab_size": 60}
WIDE = {"intermediate_size": 48, "initializer_range": 0.3}


def tiny(kind, **config):
    """A model of Hugging Face's, with four fifths of each weight pruned."""
    model_class = getattr(pytest.importorskip("transformers"), kind)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(**config)).eval()
    for name, weight in model.named_parameters():
        if weight.ndim in (2, 4) and "embed" not in name:
            weight.data.mul_(torch.rand(weight.shape) < 0.2)
    return model.requires_grad_(False)


def close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def padded_tokens(batch, tokens):
    mask = torch.arange(tokens) < torch.randint(1, tokens + 1, (batch, 1))
    return {"input_ids": torch.randint(60, (batch, tokens)), "attention_mask": mask.long()}


def test_bert_keeps_its_batch_and_sequence_free(tmp_path, monkeypatch):
    model = tiny("BertForSequenceClassification", **SIZES, **WIDE, max_position_embeddings=40)
    fast = tulle.torch.compile(model, (), padded_tokens(1, 9))
    with raises(ValueError, r"'attention_mask' must have shape \[.*, input_ids_axis1 = 9\]"):
        fast(padded_tokens(1, 9)["input_ids"], torch.ones(1, 2, 3, 4, 5, dtype=torch.int64))
    monkeypatch.delattr(torch.export, "export")
    for lengths in [(3, 5), (2, 16)]:
        inputs = padded_tokens(*lengths)
        found, expected = fast(*inputs.values()), model(**inputs)
        assert type(found) is type(expected)
        close(found.logits, expected.logits)
    assert sum(layer.format != "dense" for layer in fast.layers(**inputs)) == 8
    with raises(ValueError, "word_embeddings"):
        fast(inputs["input_ids"] + 60, inputs["attention_mask"])

    fast.export(tmp_path / "bert.so", **padded_tokens(1, 9))
    logits = torch.empty(2, 2)
    tulle.module.load(tmp_path / "bert.so")(*inputs.values(), logits)
    close(logits, expected.logits)


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("ViTModel", {**SIZES, **WIDE, "image_size": 16, "patch_size": 8}),
        ("ResNetModel", {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}),
    ],
    ids=["vit", "resnet"],
)
def test_a_model_of_images(kind, config):
    model = tiny(kind, **config)
    fast, images = tulle.torch.compile(model, torch.randn(1, 3, 16, 16)), torch.randn(3, 3, 16, 16)
    close(dict(fast(images)), dict(model(images)))


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("GPT2LMHeadModel", {**SIZES, "initializer_range": 0.3}),
        ("LlamaForCausalLM", {**SIZES, **WIDE, "num_key_value_heads": 2}),
    ],
    ids=["gpt2", "llama"],
)
def test_a_decoder_continues_from_its_cache(kind, config):
    model, tokens = tiny(kind, **config), torch.randint(60, (1, 9))
    expected = model(tokens).logits
    fast = tulle.torch.compile(model, tokens[:, :5])
    prompt = fast(tokens[:, :5])
    close(prompt.logits, expected[:, :5])
    cache = prompt.cache
    for place in range(5, 9):
        step = fast(tokens[:, place : place + 1], cache=cache)
        close(step.logits[:, 0], expected[:, place])
        assert step.cache is cache
    assert cache.get_seq_length() == 9
    if kind == "LlamaForCausalLM":  # PyTorch's graph of that step holds for one sequence alone.
        tokens = torch.randint(60, (3, 4))
        step = fast(tokens[:, 3:], cache=model(tokens[:, :3]).cache)
        close(step.logits[:, 0], model(tokens).logits[:, 3])


class Branching(nn.Module):
    def forward(self, x, scale=2):
        return {"y": x * scale if x.shape[0] % 3 else x - scale, "scale": scale}


def test_other_paths_through_a_module_are_exported_too(tmp_path):
    fast = tulle.torch.compile(Branching(), torch.ones(4))
    for arguments in [(torch.rand(5),), (torch.rand(6),), (torch.rand(6), 3), (torch.rand(7),)]:
        close(fast(*arguments), Branching()(*arguments))
    fast.export(tmp_path / "branch.so", torch.ones(4))
    with raises(ValueError, "needs "):
        tulle.module.load(tmp_path / "branch.so")(np.ones(6, "float32"), np.ones(6, "float32"))


def test_it_copies_the_weights_of_masked_and_sparse_layers_and_runs_as_in_evaluation():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(256, 256), nn.Dropout(), nn.BatchNorm1d(256), nn.Linear(256, 9))
    model[0] = tulle.torch.sparsify(model[0], sparsity=0.9)
    prune.l1_unstructured(model[3], "weight", 0.7)
    x = torch.randn(5, 256)
    fast = tulle.torch.compile(model, (x,))
    assert model.training
    assert isinstance(model[0], tulle.torch.SparseLinear)
    expected = model.eval()(x).detach()
    for parameter in model.parameters():
        parameter.data.zero_()
    close(fast(x.requires_grad_()), expected)
    assert [round(layer.density, 1) for layer in fast.layers(x)] == [0.1, 0.3]


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        return x * self.calls.add_(1)


class Deciding(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Counting(), "changes 'calls' in place"),
        (nn.ReLU(inplace=True), "in place"),
        (Deciding(), "PyTorch cannot export"),
        (nn.Upsample(scale_factor=2), "not supported:\n  Resize"),
    ],
    ids=["buffer", "argument", "branch", "operator"],
)
def test_what_cannot_be_compiled_is_refused(module, message):
    with raises(ValueError, message):
        tulle.torch.compile(module, torch.ones(2, 2, 2))
