"""What topi's GPU schedules compile to. No GPU is needed."""

import re

import numpy as np
import pytest

import tulle
from spills import assert_no_spills
from tulle import ops, topi
from tulle.contrib import sparse

pytestmark = [pytest.mark.nvrtc, pytest.mark.parametrize("arch", ["sm_80", "sm_90"])]

SIDE = 4096
# The shape of the values: for CSR, its mean row length selects the kernel.
MATRICES = {
    "short_rows": (SIDE * 5,),
    "long_rows": (SIDE * 400,),
    "square_blocks": (SIDE * 8, 4, 4),
    "tall_blocks": (SIDE * 8, 16, 1),
}
WIDTHS = [1, 4, 32, 128, 256]


def matrix(values, dtype="float32"):
    height = values[1] if len(values) > 1 else 1
    return [
        tulle.placeholder(values, dtype, "data"),
        tulle.placeholder(values[:1], "int32", "indices"),
        tulle.placeholder((SIDE // height + 1,), "int32", "indptr"),
    ]


def spmm(name, width, dtype="float32"):
    W, X = matrix(MATRICES[name], dtype), tulle.placeholder((SIDE, width), dtype, "X")
    Y = topi.sparse.spmm(*W, X)
    return tulle.lower(topi.generic.schedule_spmm(Y), [*W, X, Y])


def sparse_dense(name, width):
    W, X = matrix(MATRICES[name]), tulle.placeholder((width, SIDE), name="X")
    Y = topi.nn.sparse_dense(X, *W)
    return tulle.lower(topi.generic.schedule_sparse_dense(Y), [*W, X, Y])


def other_operators():
    W = matrix(MATRICES["short_rows"])
    A = sparse.placeholder((SIDE, SIDE), SIDE * 5)
    square, bias = tulle.placeholder((SIDE, SIDE)), tulle.placeholder((SIDE,))
    column, wide = tulle.placeholder((SIDE, 1)), tulle.placeholder((SIDE, 128))
    batch, parts = tulle.placeholder((128, SIDE)), [A.data, A.indices, A.indptr, bias]
    generic = topi.generic
    cases = {
        "add": ([topi.nn.sparse_add(square, *W)], [*W, square], generic.schedule_sparse_add),
        "transpose": (topi.nn.sparse_transpose(*W), W, generic.schedule_sparse_transpose),
        "csrmv": ([topi.sparse.csrmv(A, column, bias)], [*parts, column], generic.schedule_spmm),
        "csrmm": ([topi.sparse.csrmm(A, wide, bias)], [*parts, wide], generic.schedule_spmm),
        "dense": (
            [topi.sparse.dense(batch, A, bias)],
            [*parts, batch],
            generic.schedule_sparse_dense,
        ),
    }
    return [
        tulle.lower(schedule(outputs), [*inputs, *outputs], name=name)
        for name, (outputs, inputs, schedule) in cases.items()
    ]


def ptx_of(functions):
    return tulle.build(functions).get_source("ptx")


@pytest.fixture
def assert_fits_in_registers(arch, tmp_path):
    return lambda ptx: assert_no_spills(ptx, arch, tmp_path)


def loads_128_bits(ptx):
    return re.search(r"ld\.global\.nc\.(v4\.[bfu]32|v2\.[bfu]64)", ptx) is not None


def stores_128_bits(ptx):
    return re.search(r"st\.global\.(v4\.[bfu]32|v2\.[bfu]64)", ptx) is not None


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("product", [spmm, sparse_dense])
def test_products_do_not_spill_and_wide_ones_load_128_bits(
    arch, assert_fits_in_registers, product, width, name
):
    # The kernel that checks indices has wide loads of its own.
    with tulle.target.create(f"cuda -arch={arch} -unchecked"):
        ptx = ptx_of([product(name, width)])
    assert_fits_in_registers(ptx)
    assert width < 32 or loads_128_bits(ptx)
    assert width < 32 or product is sparse_dense or stores_128_bits(ptx)


def test_the_other_operators_and_their_checks_do_not_spill(arch, assert_fits_in_registers):
    with tulle.target.create(f"cuda -arch={arch}"):
        assert_fits_in_registers(ptx_of(other_operators()))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_symbolic_width_loads_128_bits_where_it_can(arch, dtype):
    with tulle.target.create(f"cuda -arch={arch} -unchecked"):
        assert loads_128_bits(ptx_of([spmm("long_rows", tulle.var("n"), dtype)]))


@pytest.fixture
def exported_ptx(arch, tmp_path):
    def export(function, *shapes, dtype="float32"):
        examples = [np.zeros(shape, dtype) for shape in shapes]
        path, target = tmp_path / "module.so", f"cuda -arch={arch}"
        tulle.jit(function).export(path, *examples, target=target)
        return tulle.module.load(path).get_source("ptx")

    return export


def pruned(rng, density, dtype="float32", block=1):
    stored = np.kron(rng.random((512 // block, 512 // block)) < density, np.ones((block, block)))
    return tulle.sparse(stored, dtype=dtype)


@pytest.mark.parametrize(
    ("dtype", "block", "rows", "kind"),
    [("float16", 1, 8, "f16"), ("bfloat16", 1, 64, "bf16"), ("float16", 16, 256, "f16")],
)
def test_halves_run_on_tensor_cores(
    rng, exported_ptx, assert_fits_in_registers, dtype, block, rows, kind
):
    W = pruned(rng, 0.1, dtype, block)
    ptx = exported_ptx(lambda x: ops.relu(x @ W.T), (rows, 512), dtype=dtype)
    assert f"mma.sync.aligned.m16n8k16.row.col.f32.{kind}.{kind}.f32" in ptx
    assert_fits_in_registers(ptx)


@pytest.mark.filterwarnings("ignore:export")
def test_attention_moves_128_bits(rng, exported_ptx, assert_fits_in_registers):
    A = pruned(rng, 0.05)
    ptx = exported_ptx(lambda q, k, v: ops.attention(A, q, k, v), *[(512, 64)] * 3)
    kernels = ptx.split(".entry")
    # The scores, the segments of long rows, and the rows.
    assert sum(loads_128_bits(kernel) and stores_128_bits(kernel) for kernel in kernels) == 3
    assert_fits_in_registers(ptx)


@pytest.mark.filterwarnings("ignore:export")
def test_a_dense_product_with_tails_has_no_guard_among_its_terms(
    exported_ptx, assert_fits_in_registers
):
    ptx = exported_ptx(lambda a, b: a @ b, (1001, 500), (500, 1003))
    # Code without a label or branch: 16 terms for each of a thread's 16 sums.
    runs = [run for run in re.split(r"\$L__\w+", ptx) if run.count("fma.rn.f32") == 256]
    assert runs
    assert all(run.count("ld.shared.v4") == 32 and "selp" not in run for run in runs)
    assert_fits_in_registers(ptx)
