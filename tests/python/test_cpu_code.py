"""What topi's CPU schedules compile to on each family of processors. None of it runs."""

import re

import pytest

import tulle
from tulle import topi

pytestmark = pytest.mark.llvm

# The target, and how a whole vector register is spelled there.
PROCESSORS = {
    "avx2": ("llvm -mtriple=x86_64-linux-gnu -mcpu=haswell", r"%ymm"),
    "avx512": ("llvm -mtriple=x86_64-linux-gnu -mcpu=skylake-avx512", r"%zmm"),
    "neon": ("llvm -mtriple=aarch64-linux-gnu", r"\.(4s|2d)"),
}
SIDE = 1024
BLOCKS = {"csr": (), "square": (4, 4), "tall": (16, 1)}


def multiplying_loops(assembly):
    """The text of each innermost loop that has a multiply-add, by LLVM's notes on its blocks."""
    loops, headers = {}, []
    for block in re.split(r"^(?=\.LBB\w+:|(?:#|//) %bb\.)", assembly, flags=re.MULTILINE):
        if "This Inner Loop Header" in block:
            headers.append(re.match(r"\.L(\w+)", block)[1])
            loops.setdefault(headers[-1], []).append(block)
        elif member := re.search(r"in Loop: Header=(\w+)", block):
            loops.setdefault(member[1], []).append(block)
    texts = ("".join(loops[header]) for header in headers)
    return [text for text in texts if re.search(r"\t(vfmadd|fmla)", text)]


def vector_spills(loop):
    """Registers that LLVM had to save, and stores of sums that never were in registers."""
    saved = r"\b(16|32|64)-byte (Folded )?(Spill|Reload)"
    stored = r"\tvmov[au]p[sd]\t%[xyz]mm\d+, [^%]|\tst(r|p|ur)\tq"
    return [line for line in loop.splitlines() if re.search(f"{saved}|{stored}", line)]


def operands(block=(), dtype="float32"):
    return [
        tulle.placeholder((SIDE * 50, *block), dtype),
        tulle.placeholder((SIDE * 50,), "int32"),
        tulle.placeholder((SIDE // (block[0] if block else 1) + 1,), "int32"),
    ]


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("operator", ["linear", "packed", "in_place"])
def test_tiles_fill_whole_vectors_and_stay_in_registers(processor, dtype, block, operator):
    target, register = PROCESSORS[processor]
    W = operands(BLOCKS[block], dtype)
    shape = {"linear": (256, SIDE), "packed": (SIDE, 256), "in_place": (SIDE**2, 256)}[operator]
    X = tulle.placeholder(shape, dtype)
    with tulle.target.create(target):
        Y = topi.nn.sparse_dense(X, *W) if operator == "linear" else topi.sparse.spmm(*W, X)
        f = tulle.build(topi.generic.schedule_spmm(Y), [X, *W, Y])

    loops = multiplying_loops(f.get_source("asm"))
    assert loops
    assert [line for loop in loops for line in vector_spills(loop)] == []
    assert max(len(re.findall(rf"\t(vfmadd|fmla).*{register}", loop)) for loop in loops) >= 4


@pytest.mark.parametrize("processor", PROCESSORS)
def test_a_tile_larger_than_the_registers_shows_as_spills(processor):
    target = PROCESSORS[processor][0]
    width = 40 * tulle.target.create(target).vector_lanes("float32")
    a, B = tulle.placeholder((SIDE,)), tulle.placeholder((SIDE, width))
    k = tulle.reduce_axis((0, SIDE))
    y = tulle.compute((width,), lambda j: tulle.sum(a[k] * B[k, j], axis=k))
    s = tulle.create_schedule(y.op)
    s[y].reorder(k, y.op.axis[0])
    s[y].vectorize(y.op.axis[0])

    (loop,) = multiplying_loops(tulle.build(s, [a, B, y], target).get_source("asm"))
    assert vector_spills(loop)
