"""`tulle.onnx.load`: calls, free lengths, exports and refusals."""

import json
import pickle

import numpy as np
import pytest

import tulle
from onnx_models import encoder, onnx, parsed, pruned, sentences
from support import raises
from tulle._cli.main import main

pytestmark = pytest.mark.filterwarnings("error")


def close(found, expected):
    np.testing.assert_allclose(
        found, expected, 1e-4, 1e-4 * abs(expected).max(initial=0), strict=False
    )
    assert found.shape == expected.shape


def call_exported(path, *inputs):
    function = tulle.module.load(path).entry_func
    types = [x.dtype for x in function.signature if x.kind == "output"]
    outputs = list(map(np.empty, function.output_shapes(*inputs), types))
    function(*inputs, *outputs)
    return outputs[0]


@pytest.mark.products
def test_a_model_runs_on_every_target(rng, target):
    source, reference = encoder(rng)
    model = tulle.onnx.load(source, target)
    for lengths in [(3, 4), (2, 12), (1, 1), (0, 3)]:
        ids, mask = sentences(rng, *lengths)
        close(model(ids, mask=mask), reference(ids, mask))


@pytest.mark.llvm
def test_new_lengths_compile_nothing(rng, monkeypatch):
    source, reference = encoder(rng)
    model = tulle.onnx.load(source)
    model(*sentences(rng, 8, 8))
    monkeypatch.delattr(tulle._core, "compile_module")
    for lengths in [(5, 12), (30, 2), (7, 7), (32, 5)]:
        inputs = sentences(rng, *lengths)
        close(model(*inputs), reference(*inputs))


@pytest.mark.llvm
def test_inputs_may_be_lists_views_narrower_or_tensors(rng):
    source, reference = encoder(rng)
    model, (ids, mask) = tulle.onnx.load(source), sentences(rng, 3, 4)
    expected = reference(ids, mask)
    close(model(ids.tolist(), mask.tolist()), expected)
    close(model(ids.astype("int32"), np.asfortranarray(mask)), expected)
    torch = pytest.importorskip("torch")
    found = model(torch.from_numpy(ids).int(), torch.from_numpy(mask.T.copy()).T)
    close(found.numpy(), expected)


@pytest.mark.llvm
def test_each_weight_gets_a_format(rng):
    model, inputs = tulle.onnx.load(encoder(rng)[0]), sentences(rng, 3, 4)
    thin, full = model.layers(*inputs)
    assert thin[:3] == ("first", "thin", (32, 48))
    assert 0.1 < thin.density < 0.3
    assert thin.format != "dense"
    assert full == ("second", "full", (5, 48), 1, "dense")
    explained = model.explain(*inputs)
    assert f"{thin.format:<8} 'thin' [32, 48]" in explained
    assert any("words" in kernel.reads for kernel in explained.kernels)


@pytest.mark.llvm
def test_an_export_keeps_its_axes_free_and_checks_them(rng, tmp_path):
    source, reference = encoder(rng)
    tulle.onnx.load(source).export(path := tmp_path / "model.so", *sentences(rng, 1, 1))
    for lengths in [(1, 1), (4, 12), (0, 2), (2, 0)]:
        inputs = sentences(rng, *lengths)
        close(call_exported(path, *inputs), reference(*inputs))
    too_long = sentences(rng, 2, 13)
    with raises(ValueError, "needs tokens <= 12, but tokens is 13"):
        call_exported(path, *too_long)
    with raises(ValueError, "needs tokens <= 12, but tokens is 13"):
        tulle.module.load(path)(*too_long, np.empty((2, 5), "float32"))


@pytest.mark.llvm
def test_an_export_finds_a_length_that_is_the_sum_of_others(rng, tmp_path):
    source = parsed(
        """(float[new] x, float[total] mask, float[past] cache) => (float[total] y) {
            joined = Concat<axis = 0>(cache, x)
            y = Mul(joined, mask)
        }"""
    )
    one, none = np.ones(1, "float32"), np.ones(0, "float32")
    tulle.onnx.load(source).export(tmp_path / "step.so", one, one, none)
    x, mask, cache = (rng.random(n, "float32") for n in (3, 10, 7))
    close(call_exported(tmp_path / "step.so", x, mask, cache), np.r_[cache, x] * mask)


@pytest.mark.llvm
def test_an_export_warns_of_axes_that_cannot_stay_free(rng, tmp_path):
    source = parsed(
        "(float[n, 1, h, w] x) => (float[n, 2, a, b] y) { y = Conv(x, filters) }",
        filters=np.float32([2, 3]).reshape(2, 1, 1, 1),
    )
    with pytest.warns(UserWarning, match="takes only h = 1, w = 4"):
        tulle.onnx.load(source).export(tmp_path / "conv.so", np.ones((1, 1, 1, 4), "float32"))
    x = rng.random((3, 1, 1, 4), "float32")
    close(call_exported(tmp_path / "conv.so", x), np.concatenate([2 * x, 3 * x], 1))


# Each computes y from a vector x and its length n, in a way that differs between lengths.
COMPUTED_SHAPES = {
    "y = Slice(x, one, four)": lambda x: x[1:4],
    "a = Neg(four) y = Slice(x, a, n)": lambda x: x[-4:],
    "a = Sub(n, four) y = Slice(x, a, n)": lambda x: x[len(x) - 4 :],
    "a = Neg(two) y = Slice(x, n, one, zero, a)": lambda x: x[len(x) : 1 : -2],
    "a = Div(n, two) y = Slice(x, zero, a)": lambda x: x[: len(x) // 2],
    "a = Mod(n, four) y = Slice(x, a, n)": lambda x: x[len(x) % 4 :],
    "a = Min(n, four) b = Sub(n, a) y = Slice(x, b, n)": lambda x: x[max(len(x) - 4, 0) :],
    "a = Equal(n, four) b = Where(a, one, two) y = Tile(x, b)": lambda x: np.tile(
        x, 2 - (len(x) == 4)
    ),
    "a = Cast<to = 1>(n) y = Div(x, a)": lambda x: x / len(x),
    "a = Cast<to = 1>(n) b = Sqrt(a) c = Cast<to = 7>(b) y = Slice(x, zero, c)": lambda x: x[
        : int(len(x) ** 0.5)
    ],
    "a = Mod(n, two) b = Concat<axis = 0>(zero, a) y = Pad(x, b)": lambda x: np.pad(
        x, (0, len(x) % 2)
    ),
    "a, y = Split<num_outputs = 2>(x)": lambda x: x[(len(x) + 1) // 2 :],
}


@pytest.mark.llvm
@pytest.mark.parametrize("steps", COMPUTED_SHAPES)
def test_shapes_that_a_model_computes_hold_for_every_length(steps, rng):
    text = f"(float[length] x) => (float[other] y) {{ n = Shape(x) {steps} }}"
    model = tulle.onnx.load(parsed(text, zero=[0], one=[1], two=[2], four=[4]))
    for length in (7, 6, 4, 3, 5, 2):
        x = rng.random(length, "float32")
        close(model(x), COMPUTED_SHAPES[steps](x))


@pytest.mark.llvm
def test_lengths_that_are_equal_by_chance_stay_apart(rng):
    source = parsed(
        """(float[a, b] x, float[c, d] z) => (float[e, f] y) {
            shape = Shape(z)
            turned = Reshape(x, shape)
            y = Add(turned, z)
        }"""
    )
    model = tulle.onnx.load(source)
    for first, second in [((2, 2), (2, 2)), ((2, 3), (3, 2)), ((3, 2), (3, 2)), ((3, 2), (2, 3))]:
        x, z = rng.random(first, "float32"), rng.random(second, "float32")
        close(model(x, z), x.reshape(second) + z)


@pytest.mark.llvm
def test_a_small_input_may_steer_shapes(rng):
    text = "(float[6] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }"
    model, x = tulle.onnx.load(parsed(text)), rng.random(6, "float32")
    for shape in [(2, 3), (3, -1), (2, 3)]:
        close(model(x, shape), x.reshape(shape))


@pytest.mark.llvm
def test_constants_fold_through_any_operator_and_nodes_may_come_in_any_order(rng):
    w, x = pruned(rng, (40, 30)), rng.random((2, 30), "float32")
    text = """(float[n, 30] x) => (float[n, 40] y) {
        y = MatMul(x, turned)
        turned = Einsum<equation = "ij->ji">(w)
        unused = other.Anything(x)
    }"""
    model = tulle.onnx.load(parsed(text, w=w))
    close(model(x), x @ w.T)
    assert model.layers(x)[0].format != "dense"


@pytest.mark.llvm
def test_constants_fold_as_older_operator_sets_define_it(rng):
    c, x = rng.random((2, 3, 4), "float32"), np.zeros(1, "float32")
    scale, bias, mean, variance = rng.random((4, 3), "float32")
    known = {"c": c, "scale": scale, "bias": bias, "mean": mean, "variance": variance}
    normalised = (c.mT - mean) / np.sqrt(variance + 1e-5) * scale + bias
    for step, expected in {
        "Softmax(c)": np.exp(c) / np.exp(c).sum((1, 2), keepdims=True),
        "Unsqueeze<axes = [4, 0]>(c)": c[None, ..., None],
        "BatchNormalization(c, scale, bias, mean, variance)": normalised.mT,
    }.items():
        text = f"(float[1] x) => (float[] y) {{ folded = {step} y = Add(x, folded) }}"
        close(tulle.onnx.load(parsed(text, 9, **known))(x), expected)


@pytest.mark.llvm
def test_a_weight_may_be_both_a_factor_and_a_filter(rng):
    w, x, z = pruned(rng, (4, 2, 3, 3)), pruned(rng, (1, 2, 3, 3), 1), pruned(rng, (2, 3), 1)
    text = """(float[1, 2, 3, 3] x, float[2, 3] z) => (float[] a, float[] b) {
        a = MatMul(z, w)
        b = Conv(x, w)
    }"""
    product, filtered = tulle.onnx.load(parsed(text, w=w))(x, z)
    close(product, z @ w)
    close(filtered.ravel(), (x * w).sum((1, 2, 3)))


@pytest.mark.llvm
def test_a_norm_of_16_bits_does_not_overflow_on_its_way():
    model = tulle.onnx.load(parsed("(float16[2] x) => (float16[1] y) { y = ReduceL2(x) }"))
    assert model(np.float16([3000, 4000])).tolist() == [5000]


@pytest.mark.llvm
def test_names_stay_text(rng, tmp_path):
    source = parsed("(float[n] x, float[m] z) => (float[k] y) { y = Concat<axis = 0>(x, z) }")
    for position, name in enumerate(['a"); */ é', "a'); */ è"]):
        source.graph.input[position].name = source.graph.node[0].input[position] = name
        source.graph.input[position].type.tensor_type.shape.dim[0].dim_param = name
    x, z = rng.random(3, "float32"), rng.random(4, "float32")
    tulle.onnx.load(source).export(tmp_path / "named.so", x, z)
    close(call_exported(tmp_path / "named.so", x, z), np.r_[x, z])


def test_all_that_is_unsupported_is_listed_at_once():
    text = """(float[1, 1, 4, 4] x) => (float[a] y) {
        [p] a = Det(x)
        [q] b = Det(a)
        [r] c = other.Fused(b)
        [s] d = MaxPool<kernel_shape = [2, 2], dilations = [2, 2]>(c)
        [t] noise = RandomNormal<shape = [4]>()
        y = Add(d, noise)
    }"""
    with pytest.raises(tulle.Error, match="not supported") as refusal:
        tulle.onnx.load(parsed(text))
    assert sorted(str(refusal.value).split("\n  ")[1:]) == [
        "Det, in 'p', 'q'",
        "MaxPool with dilations=[2, 2], in 's'",
        "RandomNormal, in 't'",
        "other.Fused, in 'r'",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(string[2] x) => (string[2] y) { y = Identity(x) }", "'x' has the type STRING"),
        ("(float[2] x) => (float[2] y) { y = Relu(z) }", "nothing gives 'z' a value"),
        ("(float[2] x) => (float[2] y) { y = Add(x, y) }", "depends on its own result"),
        ("(float[2] x) => (float[2] y) { y = Relu(x) y = Abs(x) }", "'y' has a value already"),
        ("(float[2] x) => (float[2] y) { y = Add(x) }", r"\(Add\) is malformed"),
        ("(float[2] x) => (int64[2] y) { y = Relu(x) }", "'y' is declared as int64"),
        ("(float[2] x) => (float[2] y) { n = Shape(x) y = Add(x, n) }", "must have one type"),
        (
            "(int64[99] x) => (float[a] y) { n = ReduceMax(x) y = ConstantOfShape(n) }",
            "depends on the elements of 'x'",
        ),
    ],
)
def test_a_model_that_makes_no_sense_is_refused(text, message):
    with raises(ValueError, message):
        tulle.onnx.load(parsed(text)).layers(np.ones(2, "float32"))


@pytest.fixture
def saved(rng, tmp_path):
    """The encoder's path, with its weights in a file beside it, and its reference."""
    source, reference = encoder(rng)
    path = tmp_path / "model" / "encoder.onnx"
    path.parent.mkdir()
    onnx.save(source, path, save_as_external_data=True, location="weights")
    return path, reference


@pytest.mark.llvm
def test_external_data_is_read_from_the_models_folder(saved, rng):
    inputs = sentences(rng, 2, 3)
    close(tulle.onnx.load(saved[0])(*inputs), saved[1](*inputs))


@pytest.mark.parametrize("fault", ["missing", "short", "above", "absolute", "link"])
def test_other_external_data_is_refused(saved, fault, tmp_path):
    path, outside = saved[0], tmp_path / "outside"
    path.with_name("weights").rename(outside)
    if fault == "short":
        path.with_name("weights").write_bytes(outside.read_bytes()[:100])
    if fault == "link":
        path.with_name("weights").symlink_to(outside)
    source = onnx.load(path, load_external_data=False)
    for entry in (x for tensor in source.graph.initializer for x in tensor.external_data):
        if entry.key == "location":
            entry.value = {"above": "../outside", "absolute": str(outside)}.get(fault, entry.value)
    path.write_bytes(source.SerializeToString())
    with raises(ValueError, "encoder.onnx: cannot read the data of 'words'"):
        tulle.onnx.load(path)
    with raises(ValueError, "load the model by its path"):
        tulle.onnx.load(source)


def test_a_damaged_file_is_refused_or_still_a_model(rng, tmp_path):
    whole, path = encoder(rng)[0].SerializeToString(), tmp_path / "damaged.onnx"
    with raises(OSError, "damaged.onnx: cannot read it"):
        tulle.onnx.load(path)
    for contents in (b"", b"version 1\n", whole[:300], whole[:-30], whole[: len(whole) // 2]):
        path.write_bytes(contents)
        with raises(ValueError, "damaged.onnx: "):
            tulle.onnx.load(path)
    refused, inputs = 0, sentences(rng, 2, 3)
    for place in [*range(0, 500, 2), *range(-120, 0)]:
        contents = bytearray(whole)
        contents[place] = rng.integers(256)
        path.write_bytes(contents)
        try:
            tulle.onnx.load(path, "cuda").layers(*inputs)
        except tulle.Error:
            refused += 1
    assert refused > 200


@pytest.mark.llvm
def test_a_wrong_input_is_named(rng):
    model, (ids, mask) = tulle.onnx.load(encoder(rng)[0]), sentences(rng, 2, 3)
    model(ids, mask)
    with raises(ValueError, r"'mask' must have shape \[batch = 2, tokens = 3\], but has \[2, 2\]"):
        model(ids, mask[:, :2])
    with raises(ValueError, r"'ids' must have shape \[batch, tokens\], but has \[3\]"):
        model(ids[0], mask)
    with raises(TypeError, "'mask' must have dtype float32, but has float64"):
        model(ids, mask.astype("float64"))
    with raises(TypeError, "'ids' must have dtype int64, but has float64"):
        model([[0.5]], [[1]])
    with raises(TypeError, r"takes ids: int64\[batch, tokens\], mask: .*, but lacks 'mask'"):
        model(ids)
    with raises(TypeError, "but got 'ids' twice"):
        model(ids, ids=ids)
    with raises(ValueError, r"\(Add\).*The inputs are ids \[2, 13\]"):
        model(*sentences(rng, 2, 13))
    with raises(TypeError, "cannot be pickled"):
        pickle.dumps(model)


@pytest.mark.parametrize("token", [50, -51, 2**63 - 1])
def test_an_index_out_of_range_raises(rng, token, target):
    model, (ids, mask) = tulle.onnx.load(encoder(rng)[0], target), sentences(rng, 2, 3)
    ids[1, 2] = token
    with raises(ValueError, "words|ids"):
        model(ids, mask)


@pytest.mark.llvm
def test_each_subscript_of_a_gather_is_checked():
    text = "(float[2, 3] x, int64[1, 2] at) => (float[1] y) { y = GatherND(x, at) }"
    with raises(ValueError, "x"):
        tulle.onnx.load(parsed(text))(np.ones((2, 3), "float32"), [[0, 4]])


@pytest.mark.llvm
def test_the_command_compiles_a_model(saved, rng, tmp_path, capsys):
    command = ["compile", str(saved[0]), "-o", str(tmp_path / "model.so")]
    assert main([*command, "--length", "tokens=8", "--name", "score"]) == 0
    assert "score(ids: input int64[batch, tokens], " in capsys.readouterr().out
    inputs = sentences(rng, 3, 5)
    close(call_exported(tmp_path / "model.so", *inputs), saved[1](*inputs))
    for options, message in [
        ([], "The inputs are ids [1, 128]"),
        (["--length", "words=8"], "no free axis 'words'; it has 'batch', 'tokens'"),
        (["--dtype", "float16"], "--dtype does not apply to a model"),
    ]:
        assert main([*command, *options]) == 1
        assert message in capsys.readouterr().err


@pytest.mark.llvm
def test_the_command_races_a_model_and_its_layers(saved, rng, tmp_path, capsys):
    pytest.importorskip("onnxruntime")
    ids, mask = sentences(rng, 2, 3)
    np.savez(tmp_path / "inputs.npz", mask=mask, ids=ids)
    command = ["bench", str(saved[0]), "--rounds=1", f"--inputs={tmp_path / 'inputs.npz'}"]
    assert main([*command, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["inputs"] == {"ids": [2, 3], "mask": [2, 3]}
    assert report["difference"] < 1e-5
    assert [layer["node"] for layer in report["layers"]] == ["first", "second"]
    assert all(min(x["seconds"].values()) > 0 for x in [report, *report["layers"]])
    assert main(command) == 0
    assert "| second " in capsys.readouterr().out


@pytest.mark.gpu
def test_a_model_calls_cublas_and_its_export_does_not(rng, tmp_path):
    w, x = pruned(rng, (160, 128), 0.28), rng.standard_normal((32, 160)).astype("float32")
    text = "(float[n, 160] x) => (float[n, 128] y) { y = MatMul(x, w) }"
    model, before = tulle.onnx.load(parsed(text, w=w), "cuda"), tulle.stats()["extern_calls"]
    np.testing.assert_allclose(model(x), x @ w, atol=1e-4)
    model.export(tmp_path / "model.so", x)
    y = tulle.nd.empty((32, 128), "float32", tulle.gpu())
    tulle.module.load(tmp_path / "model.so")(tulle.nd.array(x, tulle.gpu()), y)
    np.testing.assert_allclose(y.asnumpy(), x @ w, atol=1e-4)
    assert tulle.stats()["extern_calls"] == before + 1
