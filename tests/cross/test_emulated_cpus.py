"""Runs exported modules under qemu-user. scripts/check-aarch64 builds what this needs."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import tulle
from tulle import topi

BUILD = Path(__file__).parents[2] / "build"
ARM = "llvm -mtriple=aarch64-linux-gnu"
ERROR_VALUE, ERROR_MODULE = 1, 5
ROWS, COLUMNS = 96, 80
TOLERANCES = {"float32": 1e-5, "float64": 1e-13, "float16": 1e-3, "int8": 0}


def arm(cpu="cortex-a53"):
    """The default has the first version of the instruction set, and nothing more."""
    return [
        "qemu-aarch64",
        "-cpu",
        cpu,
        "-L",
        "/usr/aarch64-linux-gnu",
        BUILD / "aarch64/run_module",
    ]


def x86(cpu):
    return ["qemu-x86_64", "-cpu", cpu, BUILD / "dev/run_module"]


def run(machine, folder, inputs):
    for position, array in enumerate(inputs):
        (folder / str(position)).write_bytes(np.int64(array.shape).tobytes() + array.tobytes())
    command = [*machine, folder / "module.so", folder]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def check(machine, folder, inputs, expected, dtype, tolerance):
    result = run(machine, folder, inputs)
    assert result.returncode == 0, result.stderr
    written = (folder / str(len(inputs))).read_bytes()
    shape = np.frombuffer(written, "int64", expected.ndim)
    found = np.frombuffer(written, dtype, offset=shape.nbytes).reshape(shape)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


class Product:
    """Exports X · Wᵀ or W · B to `folder`. A width of None is a vector.

    A `layer` takes any width, and has W bound to it.
    """

    def __init__(self, folder, target, operator, width, dtype="float32", block=None, layer=False):
        rng = np.random.default_rng(0)

        def random(*shape):
            if dtype == "int8":
                return rng.integers(-128, 128, shape, dtype)
            return rng.standard_normal(shape).astype(dtype)

        kept = rng.random((ROWS // 4, COLUMNS // 4)) < 0.3
        kept[0], kept[1] = False, True  # Empty rows and full ones.
        mask = np.kron(kept, np.ones((4, 4))) * (rng.random((ROWS, COLUMNS)) < 0.8)
        w = scipy.sparse.csr_matrix(random(ROWS, COLUMNS).astype("float64") * mask)
        w = w.tobsr(block) if block else w
        is_spmm = operator == "spmm"
        dense = random(COLUMNS) if width is None else random(COLUMNS, width)
        self.expected = w @ dense.astype("float64")
        if not is_spmm:
            dense, self.expected = dense.T.copy(), self.expected.T
        self.inputs = [dense, w.data.astype(dtype), w.indices, w.indptr]

        shapes = [list(array.shape) for array in self.inputs]
        if layer:
            shapes[0][1 if is_spmm else 0] = tulle.var("width")
        names = ["X", "data", "indices", "indptr"]
        X, *W = (
            tulle.placeholder(shape, str(array.dtype), name=name)
            for shape, array, name in zip(shapes, self.inputs, names, strict=True)
        )
        with tulle.target.create(target):
            Y = topi.sparse.spmm(*W, X) if is_spmm else topi.nn.sparse_dense(X, *W)
            schedule = topi.generic.schedule_spmm(Y)
        module = tulle.build(schedule, [X, *W, Y], target)
        if layer:
            module = module.bind({name: self.inputs.pop() for name in reversed(names[1:])})
        module.export_library(folder / "module.so")
        self.folder, self.result_type, self.tolerance = folder, Y.dtype, TOLERANCES[dtype]

    def check(self, machine):
        check(machine, self.folder, self.inputs, self.expected, self.result_type, self.tolerance)

    def fails(self, machine, status):
        result = run(machine, self.folder, self.inputs)
        assert result.returncode == status, result.stderr
        return result.stderr


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("block", [None, (4, 4), (16, 1)], ids=str)
@pytest.mark.parametrize(
    ("operator", "width"),
    [("spmm", None), ("spmm", 7), ("spmm", 131), ("sparse_dense", 1), ("sparse_dense", 47)],
)
def test_products_match_scipy(tmp_path, operator, width, block, dtype):
    Product(tmp_path, ARM, operator, width, dtype, block).check(arm())


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("operator", ["spmm", "sparse_dense"])
def test_a_layer_with_bound_weights_takes_any_width(tmp_path, operator, dtype):
    Product(tmp_path, ARM, operator, 75, dtype, layer=True).check(arm())


@pytest.mark.parametrize("density", [0.1, 1])
@pytest.mark.parametrize(
    "types", [("int8", "uint8"), ("int8", "int8"), ("uint8", "uint8")], ids=str
)
@pytest.mark.parametrize(
    ("target", "machine"),
    [
        (ARM, arm()),
        (f"{ARM} -mcpu=neoverse-n1", arm("neoverse-n1")),
        (f"{ARM} -mattr=+dotprod,+i8mm", arm("max")),
        ("llvm -mcpu=x86-64-v2", x86("Nehalem")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_products_of_bytes_are_exact(tmp_path, target, machine, types, density):
    rng = np.random.default_rng(0)
    w, x = (
        rng.choice([np.iinfo(dtype).min, 3, np.iinfo(dtype).max], (rows, COLUMNS)).astype(dtype)
        for rows, dtype in zip((ROWS, 75), types, strict=True)
    )
    w[w == 0] = 1
    w *= rng.random(w.shape) < density
    A = tulle.sparse(w)
    tulle.jit(lambda x: x @ A.T).export(tmp_path / "module.so", x, target=target)
    check(machine, tmp_path, [x], x.astype(np.int64) @ w.T, "int32", 0)


@pytest.mark.parametrize(("operator", "width"), [("spmm", None), ("sparse_dense", 32)])
@pytest.mark.parametrize(
    ("array", "value", "words"), [(2, COLUMNS, f"indices[9] is {COLUMNS}"), (3, -1, "indptr")]
)
def test_a_malformed_index_is_an_error(tmp_path, operator, width, array, value, words):
    product = Product(tmp_path, ARM, operator, width)
    product.inputs[array][9] = value
    assert words in product.fails(arm(), ERROR_VALUE)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_mathematical_functions_inline_and_from_the_c_library(tmp_path, dtype):
    names = ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "sinh", "floor"]
    x = np.linspace(0.1, 3, 37, dtype=dtype)
    X = tulle.placeholder(x.shape, dtype)
    Y = tulle.compute(
        x.shape,
        lambda i: sum(getattr(tulle, name)(X[i]) for name in names) + tulle.sin(X[i] * 2**22),
    )
    with tulle.target.create(ARM):
        schedule = topi.generic.schedule_injective(Y)
    tulle.build(schedule, [X, Y], ARM).export_library(tmp_path / "module.so")
    expected = sum(getattr(np, name)(x) for name in names) + np.sin(x * 2**22)
    check(arm(), tmp_path, [x], expected, dtype, TOLERANCES[dtype])


@pytest.mark.parametrize(
    ("target", "capable", "older", "feature"),
    [
        (f"{ARM} -mcpu=neoverse-n1", arm("neoverse-n1"), arm(), "dotprod"),
        (f"{ARM} -mattr=+sve", arm("max"), arm("neoverse-n1"), "sve"),
        ("llvm -mcpu=x86-64-v2", x86("Nehalem"), x86("core2duo"), "sse4.2"),
        ("llvm -mcpu=x86-64-v3", x86("Haswell"), x86("Nehalem"), "avx2"),
        # qemu emulates no processor with AVX-512.
        ("llvm -mcpu=x86-64-v4", None, x86("Haswell"), "avx512f"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_processor_that_lacks_a_feature_refuses(tmp_path, target, capable, older, feature):
    # Whole vectors: unlike a processor, qemu 7 faults on the lanes that an AVX load masks off.
    product = Product(tmp_path, target, "spmm", 48)
    assert feature in product.fails(older, ERROR_MODULE)
    if capable:
        product.check(capable)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_most_portable_x86_target_runs_on_the_first_such_processor(tmp_path, dtype):
    Product(tmp_path, "llvm -mcpu=x86-64", "sparse_dense", 47, dtype).check(x86("Opteron_G1"))


@pytest.mark.parametrize(("target", "machine"), [("llvm", arm()), (ARM, x86("max"))])
def test_a_module_for_the_other_architecture_is_refused(tmp_path, target, machine):
    message = Product(tmp_path, target, "spmm", 7).fails(machine, ERROR_MODULE)
    assert "aarch64" in message.lower()
