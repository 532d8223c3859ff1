"""The sparse convolution, `Conv1D` and attention, against the masked dense modules."""

import copy
import pickle

import pytest

import tulle

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.optim import swa_utils  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from pruned_models import WIDTH  # noqa: E402
from tulle.torch import (  # noqa: E402
    SparseConv1D,
    SparseConv2d,
    SparseLayer,
    SparseMultiheadAttention,
    compact_state_dict,
    masks,
    sparsify,
)

pytestmark = [pytest.mark.llvm, pytest.mark.filterwarnings("ignore:.*nested tensors is in proto")]

CLOSE = {"atol": 2e-4, "rtol": 2e-4}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def thinned(module, density=0.3):
    for name, part in module.named_parameters():
        if part.ndim == 1:
            part.data += torch.randn_like(part) / 10
        elif "weight" in name:
            part.data.masked_fill_(torch.rand_like(part) > density, 0)
    return module


def swapped(dense):
    return sparsify(copy.deepcopy(dense), report=None)


def assert_same_gradients(sparse, dense, call, *inputs):
    outcomes = []
    for model in (sparse, dense):
        model.zero_grad()
        given = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
        result = call(model, *given)
        result.sin().sum().backward()
        gradients = {name: part.grad for name, part in model.named_parameters()}
        outcomes.append((result, [x.grad for x in given], gradients))
    for name, mask in masks(sparse).items():
        gradients[name] = gradients[name][mask][None]
    assert_close(*outcomes, **CLOSE)
    with torch.no_grad():
        assert_close(call(sparse, *inputs), result, **CLOSE)


def called(model, *inputs):
    return model(*inputs)


def count_products(call):
    names = []

    class Listing(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            names.append(function.name())
            return function(*arguments, **keywords or {})

    with Listing():
        call()
    assert not [name for name in names if "scatter" in name]  # No weight was made dense.
    return names.count("tulle::sparse_linear")


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    "options",
    [
        {"padding": 1},
        {"stride": (2, 1), "padding": (0, 2), "dilation": (1, 2), "groups": 2, "bias": False},
        {"stride": (1, 3), "padding": (2, 1), "dilation": (2, 1)},
        {"padding": 1, "padding_mode": "reflect"},
        {"padding": "same", "padding_mode": "circular"},
        {"padding": "same", "kernel_size": (2, 3)},
    ],
    ids=["plain", "groups", "narrow", "reflect", "circular", "uneven"],
)
def test_convolution(options):
    dense = thinned(nn.Conv2d(4, 6, **{"kernel_size": 3, **options}), 0.2)
    layer, x = SparseConv2d.from_dense(dense), torch.randn(2, 4, 7, 6)
    assert_same_gradients(layer, dense, called, x)
    assert_close(layer.to_dense()(x), dense(x))


def test_a_dense_strided_filter_has_the_gradient_of_its_images():
    dense = thinned(nn.Conv2d(4, 6, 3, 2, 1), 0.6)
    assert_same_gradients(SparseConv2d.from_dense(dense), dense, called, torch.randn(2, 4, 7, 8))


def test_convolution_takes_what_the_dense_one_takes():
    dense = thinned(nn.Conv2d(4, 6, 3, padding=1))
    layer, x = SparseConv2d.from_dense(dense), torch.randn(2, 4, 7, 6)
    for images in (x[0], x.contiguous(memory_format=torch.channels_last), x[:0]):
        assert_close(layer(images), dense(images))
    for images, cause in [(x[:, :3], r"\(N, 4, H, W\)"), (x.double(), "input has torch.float64")]:
        with pytest.raises(tulle.Error, match=cause):
            layer(images)
    layer.padding = 0
    with pytest.raises(tulle.error.ValueError, match="smaller than the kernel"):
        layer(x[..., :2])


def test_convolution_has_second_derivatives_and_compiles():
    dense = thinned(nn.Conv2d(4, 6, 3, padding=1))
    layer, x = SparseConv2d.from_dense(dense), torch.randn(2, 4, 7, 6)

    def penalty(model, x):
        with torch.enable_grad():
            x = x if x.requires_grad else x.clone().requires_grad_()
            return torch.autograd.grad(model(x).tanh().sum(), x, create_graph=True)[0]

    assert_same_gradients(layer, dense, penalty, x)
    compiled = torch.compile(called, fullgraph=True, backend="aot_eager")
    assert_same_gradients(layer, dense, lambda m, x: compiled(m, x) if m is layer else m(x), x)


def test_gpt2(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"n_embd": WIDTH, "n_head": 2, "n_layer": 1, "n_positions": 8, "vocab_size": 50}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    dense, reports, tokens = transformers.GPT2LMHeadModel(config).eval(), [], torch.arange(6)[None]
    model = sparsify(copy.deepcopy(dense), 0.5, report=reports.append)
    assert [layer.swapped for layer in reports[0].layers] == [True] * 4 + [False]
    assert "tied" in reports[0].left["lm_head.weight"]
    assert "Embedding has no sparse form" in reports[0].left["transformer.wpe.weight"]
    model.save_pretrained(tmp_path)
    dense = transformers.GPT2LMHeadModel.from_pretrained(tmp_path)
    assert_same_gradients(model, dense, lambda model, x: model(x).logits, tokens)
    layer, original = model.transformer.h[0].mlp.c_fc, dense.transformer.h[0].mlp.c_fc
    assert (layer.weight.shape, layer.nnz) == ((WIDTH, 4 * WIDTH), 2 * WIDTH**2)
    for other in (pickle.loads(pickle.dumps(layer)), SparseConv1D.from_dense(original)):
        assert repr(other.to_dense()) == repr(original)
        assert_close(other.to_dense().state_dict(), original.state_dict())


@pytest.mark.parametrize(
    "options",
    [{}, {"batch_first": True, "bias": False}, {"add_bias_kv": True, "add_zero_attn": True}],
    ids=lambda options: "-".join(options),
)
def test_attention(options):
    dense = thinned(nn.MultiheadAttention(8, 2, **options))
    layer = SparseMultiheadAttention.from_dense(dense)
    x, y, z = torch.randn(3, 3, 3, 8)
    padding, causal = torch.eye(3).flip(0).triu() > 0, torch.ones(3, 3).triu(1) > 0
    for keywords in [
        {},
        {"key_padding_mask": padding, "attn_mask": causal, "average_attn_weights": False},
        {"attn_mask": torch.randn(6, 3, 3), "need_weights": False},
        {"attn_mask": causal, "is_causal": True, "need_weights": False},
    ]:

        def call(model, x, y=None, z=None, keywords=keywords):
            result, weights = model(x, *((x, x) if y is None else (y, z)), **keywords)
            return result if weights is None else torch.cat([result.flatten(), weights.flatten()])

        assert_same_gradients(layer, dense, call, x)
        assert_same_gradients(layer, dense, call, x, y, z)
    unbatched = x[0], y[0], y[0], padding[0]
    assert_close(layer(*unbatched), dense(*unbatched))
    assert_close(layer.to_dense()(x, y, z), dense(x, y, z))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"query": torch.ones(3, 2, 7)}, "8, 8 and 8 features"),
        ({"key": torch.ones(4, 2, 8)}, "a value for each key"),
        ({"attn_mask": torch.ones(3, 1)}, r"attn_mask must have shape \(3, 3\)"),
        ({"key_padding_mask": torch.ones(2, 3).int()}, "must hold booleans"),
        ({"is_causal": True}, "attn_mask, which is missing"),
    ],
)
def test_mistakes_in_attention(change, cause):
    layer = SparseMultiheadAttention.from_dense(thinned(nn.MultiheadAttention(8, 2)))
    with pytest.raises(tulle.Error, match=cause):
        layer(**dict.fromkeys(["query", "key", "value"], torch.ones(3, 2, 8)) | change)


def encoder_layer():
    return nn.TransformerEncoderLayer(WIDTH, 2, WIDTH, dropout=0, batch_first=True)


def test_an_encoder_trains_and_skips_padding():
    dense = thinned(nn.TransformerEncoder(encoder_layer(), 2, nn.LayerNorm(WIDTH)))
    model, x = swapped(dense), torch.randn(2, 4, WIDTH)
    padding = torch.arange(4) >= torch.tensor([[4], [2]])
    assert_same_gradients(model, dense, lambda m, x: m(x, src_key_padding_mask=padding), x)
    later = nn.TransformerEncoder(model.layers[0], 1).eval()
    model.eval(), dense.eval()
    with torch.no_grad():
        assert count_products(lambda: model(x)) == 8
        for mask in (None, padding, padding.flip(1)):
            assert_close(model(x, None, mask), dense(x, None, mask), **CLOSE)
        launched = tulle.stats()["kernels_launched"]
        assert not later(x, None, padding)[padding].any()
        assert tulle.stats()["kernels_launched"] >= launched + 4
        nested = torch.nested.as_nested_tensor([x[0], x[1, :2]])
        found, expected = (m.layers[0].self_attn(nested, nested, nested) for m in (model, dense))
        assert_close((found[0].unbind(), found[1]), (expected[0].unbind(), expected[1]), **CLOSE)


@pytest.mark.parametrize("part", ["self_attn.out_proj", "linear2"])
def test_an_encoder_with_one_sparse_weight(part):
    dense = nn.TransformerEncoder(encoder_layer(), 1).eval()
    thinned(dense.layers[0].get_submodule(part))
    model, x = swapped(dense), torch.randn(2, 4, WIDTH)
    padding = torch.arange(4) >= torch.tensor([[4], [2]])
    with torch.no_grad():
        assert count_products(lambda: model(x)) == 1
        assert_close(model(x, None, padding), dense(x, None, padding), **CLOSE)


def test_attention_to_keys_of_another_width_has_a_sparse_result():
    dense, reports = thinned(nn.MultiheadAttention(WIDTH, 2, kdim=5, vdim=3)), []
    model = sparsify(copy.deepcopy(dense), report=reports.append)
    assert list(reports[0].left) == ["q_proj_weight", "k_proj_weight", "v_proj_weight"]
    inputs = torch.randn(4, 2, WIDTH), torch.randn(3, 2, 5), torch.randn(3, 2, 3)
    assert count_products(lambda: model(*inputs)) == 1
    assert_same_gradients(model, dense, lambda model, *x: model(*x)[0], *inputs)


def test_a_decoder_layer_compiles_and_exports_with_sparse_products():
    dense = thinned(nn.TransformerDecoderLayer(WIDTH, 2, WIDTH, dropout=0, batch_first=True))
    model, inputs = swapped(dense), tuple(torch.randn(2, 2, 4, WIDTH))
    exported = torch.export.export(model, inputs).module()
    assert exported.code.count("tulle.sparse_linear") == 8
    with torch.no_grad():
        for traced in (exported, torch.compile(model, fullgraph=True, backend="eager")):
            assert_close(traced(*inputs), dense(*inputs), **CLOSE)


def test_an_exported_encoder_makes_no_weight_dense():
    dense = thinned(nn.TransformerEncoder(encoder_layer(), 1)).eval()
    x = torch.randn(2, 4, WIDTH)
    with torch.no_grad():
        exported = torch.export.export(swapped(dense), (x,)).module()
        assert count_products(lambda: exported(x)) == 4
        assert_close(exported(x), dense(x), **CLOSE)


@pytest.mark.parametrize("sparsity", [0.25, 0.75])
def test_a_parametrized_attention_is_pruned_in_place(sparsity):
    layer = nn.utils.parametrizations.weight_norm(nn.MultiheadAttention(WIDTH, 2), "in_proj_weight")
    assert sparsify(layer, sparsity, report=None) is layer
    for weight in (layer.in_proj_weight, layer.out_proj.weight):
        assert (weight == 0).sum() == sparsity * weight.numel()


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.small, self.large = nn.Conv2d(2, 96, 1), nn.Conv2d(96, WIDTH, 2)
        self.attention = nn.MultiheadAttention(WIDTH, 2, batch_first=True)

    def forward(self, x):
        tokens = self.large(self.small(x)).flatten(2).mT
        return self.attention(tokens, tokens, tokens)[0]


def test_each_kind_is_trained_saved_and_averaged_as_a_dense_one():
    model, x = Mixed(), torch.randn(2, 2, 3, 3)
    dense = copy.deepcopy(model)
    optimisers = [torch.optim.SGD(m.parameters(), 0.1, momentum=0.9) for m in (model, dense)]
    averages = [swa_utils.AveragedModel(m) for m in (model, dense)]
    for sparsity in (0, 0.8, 0.9):
        kept = masks(sparsify(model, sparsity, report=None))
        for each, optimiser, average in zip((model, dense), optimisers, averages, strict=True):
            optimiser.zero_grad()
            for name, mask in kept.items():
                dense.get_parameter(name).data *= mask
            each(x).square().mean().backward()
            optimiser.step()
            for name, mask in kept.items():
                dense.get_parameter(name).data *= mask
            average.update_parameters(each)
    assert [isinstance(m, SparseLayer) for m in model.modules()] == [False, False, True, True, True]
    assert [round(float(mask.float().mean()), 2) for mask in kept.values()] == [0.1] * 4
    assert list(model.state_dict()) == list(dense.state_dict())
    assert_close(dict(model.state_dict()), dict(dense.state_dict()), **CLOSE)
    assert_close(*(average.module.state_dict() for average in averages), **CLOSE)
    copies = [pickle.loads(pickle.dumps(model))]
    for form, sparsity in [(nn.Module.state_dict, 0.8), (compact_state_dict, 0.2)]:
        with torch.device("meta"):
            copies.append(sparsify(Mixed(), sparsity, report=None))
        copies[-1].load_state_dict(copy.deepcopy(form(model)), assign=True)
    for other in copies:
        assert_close(masks(other), kept)
        assert_close(other(x), dense(x), **CLOSE)


def test_only_a_dense_layer_of_its_kind_makes_one():
    with pytest.raises(tulle.error.TypeError, match="from_dense or sparsify"):
        SparseConv2d(3, 4, 1)
    with pytest.raises(tulle.error.TypeError, match=r"must be an nn\.Conv2d"):
        SparseConv2d.from_dense(nn.Linear(2, 2))
