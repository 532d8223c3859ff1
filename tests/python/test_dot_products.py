"""Sums of products of narrow integers in a definition, and the instructions that they become."""

import re

import numpy as np
import pytest

import tulle
from support import bind_threads, call, evaluate, like, on_gpu

BYTES = [(a, b) for a in ("int8", "uint8") for b in ("int8", "uint8")]
STEPS, WIDTH = 5, 72


def extremes(rng, shape, dtype):
    """Mostly the lowest and the highest value of the type."""
    limits = np.iinfo(dtype)
    values = [limits.min, limits.max, rng.integers(limits.min, limits.max, shape)]
    return np.choose(rng.choice(3, shape, p=[0.4, 0.4, 0.2]), values).astype(dtype)


def build(target, types, form):
    """Σ W[s, i] · X[s, i, j]; but for "words" and "pairs", X is [s, j, i]."""
    terms = 2 if form == "pairs" else 4
    in_rows = form in ("rows", "clamped")
    W = tulle.placeholder((STEPS, terms), types[0], "W")
    X = tulle.placeholder(
        (STEPS, terms, WIDTH) if in_rows else (STEPS, WIDTH, terms), types[1], "X"
    )
    step = tulle.reduce_axis((0, STEPS))

    def pair(j, first):
        a, b = (
            W[step, i].astype("int32")
            * (X[step, i, j] if in_rows else X[step, j, i]).astype("int32")
            for i in (first, first + 1)
        )
        return tulle.max(tulle.min(a + b, 32767), -32768) if form == "clamped" else a + b

    Y = tulle.compute(
        (WIDTH,), lambda j: tulle.sum(pair(j, 0) if terms == 2 else pair(j, 0) + pair(j, 2), step)
    )
    s = tulle.create_schedule(Y.op)
    if on_gpu(target):
        bind_threads(s[Y], Y.op.axis)
    else:
        s[Y].reorder(step, Y.op.axis[0])
        s[Y].vectorize(Y.op.axis[0])
    return tulle.build(s, [W, X, Y], target), W, X


def check(rng, target, types, form):
    function, *tensors = build(target, types, form)
    w, x = (extremes(rng, [int(n) for n in t.shape], t.dtype) for t in tensors)
    rows = x if form in ("rows", "clamped") else x.swapaxes(1, 2)
    pairs = (w.astype(np.int64)[:, :, None] * rows).reshape(-1, 2, WIDTH).sum(axis=1)
    if form == "clamped":
        pairs = pairs.clip(-32768, 32767)
    [y] = call(function, target, [w, x], [((WIDTH,), "int32")])
    np.testing.assert_array_equal(y, pairs.sum(axis=0).astype(np.int32))


@pytest.mark.every_vector_width
@pytest.mark.sampled
@pytest.mark.parametrize("form", ["rows", "words", "clamped"])
@pytest.mark.parametrize("types", BYTES, ids="-".join)
def test_four_products_of_bytes_are_exact(rng, target, types, form):
    check(rng, target, types, form)


@pytest.mark.llvm
@pytest.mark.every_vector_width
@pytest.mark.parametrize("types", [("int16", "int16"), ("int16", "uint8")], ids="-".join)
def test_two_products_are_exact_and_wrap_like_any_int32(rng, target, types):
    check(rng, target, types, "pairs")


@pytest.mark.llvm
@pytest.mark.every_vector_width
def test_a_clamped_pair_may_stay_in_int16(rng, target):
    w, x = extremes(rng, 2, "int8"), extremes(rng, (2, WIDTH), "uint8")
    W, X = like(w), like(x)

    def pair(j):
        a, b = (W[i].astype("int32") * X[i, j].astype("int32") for i in (0, 1))
        return tulle.max(tulle.min(a + b, 32767), -32768).astype("int16")

    Y = tulle.compute((WIDTH,), pair)
    s = tulle.create_schedule(Y.op)
    s[Y].vectorize(Y.op.axis[0])
    for w[:] in ([127, 127], [-128, -100], [-128, 127]):
        expected = (w.astype(np.int64) @ x).clip(-32768, 32767)
        np.testing.assert_array_equal(evaluate(Y, {W: w, X: x}, target, s), expected)


X86, ARM = "llvm -mtriple=x86_64-linux-gnu -mcpu=", "llvm -mtriple=aarch64-linux-gnu"
MIXED = ("int8", "uint8")


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("processor", "types", "form", "instruction"),
    [
        (X86 + "haswell", MIXED, "clamped", r"vpmaddubsw\t.*%ymm"),
        (X86 + "haswell", MIXED, "rows", r"vpmaddwd\t.*%ymm"),
        (X86 + "haswell", ("int8", "int16"), "pairs", r"vpmaddwd\t.*%ymm"),
        (X86 + "skylake-avx512", MIXED, "clamped", r"vpmaddubsw\t.*%zmm"),
        (X86 + "alderlake", MIXED, "rows", r"\{vex\}\s+vpdpbusd\t.*%ymm"),
        (X86 + "cascadelake", ("int8", "int8"), "words", r"vpdpbusd\t.*%zmm"),
        (X86 + "cascadelake", ("int16", "int16"), "pairs", r"vpdpwssd\t.*%zmm"),
        (ARM, ("int8", "int8"), "words", r"\tsmull2?\t"),
        (ARM + " -mattr=+dotprod", ("int8", "int8"), "rows", r"\tsdot\t"),
        (ARM + " -mattr=+dotprod", ("uint8", "uint8"), "words", r"\tudot\t"),
        (ARM + " -mattr=+dotprod,+i8mm", MIXED, "rows", r"\t(us|su)dot\t"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, tuple) else value,
)
def test_each_processor_uses_its_own_instruction(processor, types, form, instruction):
    assembly = build(processor, types, form)[0].get_source("asm")
    assert re.search(instruction, assembly)
    assert "vpmulld" not in assembly
    assert ("vpmaddubsw" in assembly) == (form == "clamped")


@pytest.mark.nvrtc
def test_a_gpu_uses_dp4a():
    assert "dp4a.s32.u32" in build("cuda -arch=sm_80", MIXED, "words")[0].get_source("ptx")
