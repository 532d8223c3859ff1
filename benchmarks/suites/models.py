"""Whole pruned models from ONNX files, against dense PyTorch and ONNX Runtime.

The models come from Hugging Face, and are pruned by magnitude without fine-tuning.
"""

import tempfile
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from onnxruntime import quantization

import tulle.onnx
from benchmarks.checks import close_to, require
from benchmarks.options import Options
from benchmarks.processes import printed_by, printed_by_python
from benchmarks.race import Check, Figure, Race
from tulle._cli.bench.kernels import fresh_cache
from tulle._cli.bench.models import session
from tulle._cli.bench.timing import WrongResultError
from tulle._jit.trees import leaves

FREE = torch.export.Dim.DYNAMIC
CACHED_TOKENS = 128
TINY = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 2000}

# It prints the seconds until the first result, and the most bytes that the process has held.
LOADING = """
import re, sys, time, numpy, tulle.onnx
start, ids = time.perf_counter(), numpy.ones((1, 128), "int64")
tulle.onnx.load(sys.argv[1])(ids, ids)
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(time.perf_counter() - start, int(peak) * 1024)
"""

# It prints the best seconds, and the largest error.
DEEPSPARSE = """
import os, sys, timeit, numpy
os.environ.update(NM_DISABLE_ANALYTICS="1", NM_VERSION_CHECK="false", NM_LOGGING_LEVEL="error")
import deepsparse
*inputs, expected = numpy.load(sys.argv[2]).values()
engine = deepsparse.Engine(sys.argv[1], batch_size=1, num_cores=int(sys.argv[3]))
seconds = min(timeit.repeat(lambda: engine.run(inputs), number=1, repeat=40))
print(seconds, abs(engine.run(inputs)[0] - expected).max())
"""


def pretrained(options: Options, name: str, kind: Any, config: Any, **more: Any) -> Any:
    if options.tiny:
        return kind.from_config(config(**TINY), **more).eval()
    return kind.from_pretrained(name, dtype=torch.float32, **more).eval()


def prune(module: torch.nn.Module, sparsity: float) -> None:
    for layer in module.modules():
        if isinstance(layer, (torch.nn.Linear, torch.nn.Conv2d)):
            sizes = layer.weight.data.abs()
            layer.weight.data.mul_(sizes > float(np.quantile(sizes.numpy(), sparsity)))


def export(module: Any, path: Path, inputs: Sequence[Any], free: dict[int, Any]) -> Path:
    shapes = [free] * len(inputs)
    torch.onnx.export(module.eval(), tuple(inputs), path, dynamic_shapes=shapes, verbose=False)
    return path


def in_int8(path: Path) -> Path:
    """Seven bits for the weights keep ONNX Runtime's sums from saturating without VNNI."""
    result = path.with_name(f"int8_{path.name}")
    quantization.quantize_dynamic(path, result, ["MatMul"], reduce_range=True)
    return result


def as_close_as(peer: Any, exact: Any) -> Check:
    """Layers amplify a step of 8 bits, so two right results of a quantised model differ widely."""

    def check(result: Any) -> None:
        own, other = (np.linalg.norm(leaves(x)[0] - exact) for x in (result, peer))
        require(own <= 1.25 * other, f"its error is {own:.3g}, and that of the peer {other:.3g}")

    return check


def race(table: str, name: str, path: Path, inputs: Sequence[Any], module: Any) -> Race:
    """`module` is the float32 model, which is no peer of the table "int8"."""
    model, peer = tulle.onnx.load(path), session(str(path))
    named = {port.name: x.numpy() for port, x in zip(model.inputs, inputs, strict=True)}
    peers = {"ONNX Runtime": partial(peer, named)}
    dense = partial(torch.inference_mode()(module), *inputs)
    if table == "int8":
        check = as_close_as(peer(named), dense().numpy())
    else:
        peers["dense PyTorch"], check = dense, close_to(peer(named), of_largest=1e-3)
    return Race(table, name, partial(model, *named.values()), peers, check)


class FirstOutput(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Any, attention_mask: Any = None) -> Any:
        return self.model(x, attention_mask)[0]


def sentences(batch: int, tokens: int) -> list[Any]:
    ids = torch.randint(1000, 2000, (batch, tokens), generator=torch.Generator().manual_seed(0))
    return [ids, torch.ones_like(ids)]


def older_export(module: Any, inputs: Sequence[Any], path: Path, **options: Any) -> None:
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), tuple(inputs), path, dynamo=False, **options)


def deepsparse(python: Path, title: str, model: Any, folder: Path) -> Figure:
    """It needs NumPy 1, and so a process of its own, and knows older graphs of one shape alone."""
    inputs, files = sentences(1, 128), (folder / "older.onnx", folder / "example.npz")
    model.model.set_attn_implementation("eager")
    older_export(model, inputs, files[0], opset_version=14)
    np.savez(files[1], *inputs, model(*inputs).detach())
    seconds, difference = printed_by(python, "-c", DEEPSPARSE, *files, tulle.get_num_threads())
    if not difference < 1e-2:
        raise WrongResultError(f"{title}: the result of DeepSparse is off by {difference}")
    return Figure("DeepSparse, in float32", title, seconds, "s")


def bert(options: Options, folder: Path) -> Iterator[Race | Figure]:
    name = "google-bert/bert-base-uncased"
    model = FirstOutput(pretrained(options, name, transformers.AutoModel, transformers.BertConfig))
    prune(model, 0.9)
    path = export(model, folder / "bert.onnx", sentences(2, 8), {0: FREE, 1: FREE})
    title = "bert-base, 90% pruned, 128 tokens"
    yield race("float32", title, path, sentences(1, 128), model)
    if options.deepsparse is not None:
        yield deepsparse(options.deepsparse, title, model, folder)
    yield race("int8", title, in_int8(path), sentences(1, 128), model)
    weights = sum(x.nbytes for x in model.parameters())
    with fresh_cache():
        for cache in options.some(["a cold cache", "a warm cache"]):
            seconds, peak = printed_by_python(LOADING, path)
            yield Figure("Loading bert-base", f"Until the first result, with {cache}", seconds, "s")
            yield Figure("Loading bert-base", "Its memory over the weights'", peak / weights, "x")


def distilbert(options: Options, folder: Path) -> Iterator[Race]:
    kind = (transformers.AutoModel, transformers.DistilBertConfig)
    model = FirstOutput(pretrained(options, "distilbert/distilbert-base-uncased", *kind))
    for sparsity in options.sized([0.5, 0.7], []):
        prune(model, sparsity)
        path = in_int8(export(model, folder / "distil.onnx", sentences(2, 8), {0: FREE, 1: FREE}))
        for batch in (1, 8):
            title = f"DistilBERT, {sparsity:.0%} pruned, {batch} × 64 tokens"
            yield race("int8", title, path, sentences(batch, 64), model)


def resnet(options: Options, folder: Path) -> Iterator[Race]:
    """Its weights are seeded."""
    torch.manual_seed(0)
    widths, side = options.sized(([64, 128, 256, 512], 224), ([8], 16))
    sizes = {"embedding_size": widths[0], "hidden_sizes": widths, "depths": [2] * len(widths)}
    config = transformers.ResNetConfig(layer_type="basic", num_labels=1000, **sizes)
    model = FirstOutput(transformers.ResNetForImageClassification(config))
    prune(model, 0.9)
    path = export(model, folder / "resnet.onnx", [torch.randn(2, 3, side, side)], {0: FREE})
    for batch in options.some([1, 8]):
        images = [torch.randn(batch, 3, side, side)]
        yield race("float32", f"ResNet-18, 90% pruned, batch {batch}", path, images, model)


class Step(torch.nn.Module):
    """A decoder that takes and gives the keys and values of its layers as tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, token: Any, *past: Any) -> list[Any]:
        cache = transformers.DynamicCache(config=self.model.config)
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        logits = self.model(token, cache=cache).logits
        return [logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))]


def decoder(options: Options, folder: Path) -> Iterator[Race]:
    """Its head shares the embedding's weights, and stays dense."""
    kind = (
        transformers.AutoModelForCausalLM,
        partial(transformers.LlamaConfig, intermediate_size=64),
    )
    model = pretrained(options, "HuggingFaceTB/SmolLM2-135M-Instruct", *kind)
    prune(model.model, 0.7)
    config, path = model.config, folder / "decoder.onnx"
    shape = (
        2 * config.num_hidden_layers,
        1,
        config.num_key_value_heads,
        CACHED_TOKENS,
        config.head_dim,
    )
    inputs = (sentences(1, 1)[0], *torch.randn(shape))
    names = ["token", *(f"past{i}" for i in range(shape[0]))]
    axes = {name: {2: "past"} for name in names[1:]}
    # The newer exporter takes minutes for this one.
    older_export(Step(model), inputs, path, input_names=names, dynamic_axes=axes)
    title = f"SmolLM2-135M, 70% pruned, a token after {CACHED_TOKENS}"
    yield race("float32", title, path, inputs, Step(model))


def models(options: Options) -> Iterator[Race | Figure]:
    transformers.logging.set_verbosity_error()
    parts = [
        part for part in (bert, distilbert, resnet, decoder) if options.matrix in part.__name__
    ]
    for part in parts:
        with tempfile.TemporaryDirectory() as folder:
            yield from part(options, Path(folder))
