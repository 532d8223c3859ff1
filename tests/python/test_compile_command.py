"""`tulle compile`, with the module loaded from Python and through the C API."""

import ctypes
import json
import re

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import tulle
from test_c_api import OK, VALUE, DLTensor, api, load
from tulle._cli.main import main

ROWS, COLUMNS = 70, 300


@pytest.fixture
def weights(rng):
    dense = rng.integers(-9, 9, (ROWS, COLUMNS)) * (rng.random((ROWS, COLUMNS)) < 0.2)
    dense[5] = 0
    return dense.astype(float)


@pytest.fixture
def source(weights, tmp_path):
    scipy.io.mmwrite(tmp_path / "w.mtx", scipy.sparse.coo_array(weights))
    return tmp_path / "w.mtx"


@pytest.fixture
def compile_layer(source, capsys):
    """Gives the path of the module and what was printed."""

    def run(*options):
        output = source.with_name("layer.so")
        status = main(["compile", str(source), "-o", str(output), *options])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return output, printed.out

    return run


@pytest.mark.parametrize("product", ["linear", "spmm", "spmv"])
def test_the_module_takes_every_width(compile_layer, weights, product, target, rng):
    path, _ = compile_layer(f"--product={product}", f"--target={target}", "--dtype=float32")
    layer, place = tulle.module.load(path)["layer"], tulle.context(target, 0)
    for width in [()] if product == "spmv" else [(1,), (7,), (64,), (101,)]:
        x = rng.integers(-3, 4, (COLUMNS, *width)).astype("float32")
        expected = weights @ x
        if product == "linear":
            x, expected = x.T.copy(), expected.T
        y = tulle.nd.array(np.full(expected.shape, np.nan, "float32"), place)
        layer(tulle.nd.array(x, place), y)
        np.testing.assert_array_equal(y.asnumpy(), expected)


def float64_tensor(array):
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    return DLTensor(array.ctypes.data, (1, 0), array.ndim, (2, 64, 1, 0), shape)


@pytest.mark.llvm
def test_the_c_api_calls_the_function_as_it_was_printed(compile_layer, weights, rng):
    path, text = compile_layer("--name=ffn")
    assert re.search(r"ffn\(x: input float64\[n, 300], \w+: output float64\[n, 70]\)", text)
    status, module = load(path)
    assert status == OK, api.tulle_last_error()
    function = ctypes.c_void_p()
    assert api.tulle_module_get_function(module, b"ffn", ctypes.byref(function)) == OK

    def call(*arrays):
        arguments = (DLTensor * 2)(*map(float64_tensor, arrays))
        return api.tulle_function_call(function, arguments, 2, None)

    x, y = rng.standard_normal((5, COLUMNS)), np.empty((5, ROWS))
    assert call(x, y) == OK
    np.testing.assert_allclose(y, x @ weights.T, atol=1e-10)
    assert call(x[:, 1:].copy(), y) == VALUE
    assert call(x, y[:, 1:].copy()) == VALUE
    api.tulle_function_free(function)
    api.tulle_module_free(module)


@pytest.mark.llvm
def test_json_describes_the_parameters(compile_layer):
    path, text = compile_layer("--json", "--product=spmv", "--dtype=int8")
    report = json.loads(text)
    assert report["bytes"] == path.stat().st_size
    assert [(one["kind"], one["dtype"], one["shape"]) for one in report["parameters"]] == [
        ("input", "int8", ["300"]),
        ("output", "int32", ["70"]),
    ]


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--output=w.mtx", "would replace the matrix"),
        ("--output=no/layer.so", "no folder"),
        ("--output=.", "is a folder"),
        ("--target=opencl", "opencl"),
        ("--dtype=complex32", "complex32"),
        ("--name=a;b", "a;b"),
    ],
)
def test_a_mistake_gives_one_line_and_writes_nothing(source, option, message, capsys, monkeypatch):
    monkeypatch.chdir(source.parent)
    before = source.read_bytes()
    assert main(["compile", "w.mtx", "-o", "layer.so", option]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert list(source.parent.iterdir()) == [source]
    assert source.read_bytes() == before
