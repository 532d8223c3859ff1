"""The math functions: errors, special values and the code that they become."""

import math
import platform
import re
from pathlib import Path

import numpy as np
import pytest

import tulle
from benchmarks.suites import accuracy
from support import call, evaluate, like, plain_schedule

PAGE = (Path(__file__).parents[2] / "docs/accuracy.md").read_text()
BOUNDS = {name: float(bound) for name, bound in re.findall(r"\| `(\w+)` \| ([\d.]+) \|", PAGE)}
CPUS = ["llvm", accuracy.UNFUSED] if platform.machine() == "x86_64" else ["llvm"]
OTHER_CPUS = [
    "llvm -mtriple=x86_64-linux-gnu",
    "llvm -mtriple=x86_64-linux-gnu -mcpu=skylake-avx512",
    "llvm -mtriple=aarch64-linux-gnu",
]


def edges(dtype):
    """Special values, and the neighbours of each place where a result or the method changes."""
    info = np.finfo(dtype)
    ends = [float(end) for end in (info.smallest_subnormal, info.smallest_normal, info.max)]
    logs = [math.log(end) for end in ends] + [math.log(ends[0]) - math.log(2)]
    turns = [0, 0.5, 0.75, 1, 2, 3, 4, 6, 10.06, 27.23, 2**12, 2**16, 2**22, 2**23, 2**24]
    turns += [2**52, 2**53, 1e30]
    with np.errstate(all="ignore"):
        x = np.array([*ends, *logs, *turns, np.inf, np.nan], dtype)
        x = np.concatenate([x, np.nextafter(x, -np.inf), np.nextafter(x, np.inf)])
    return np.concatenate([x, -x])


def hard_operands(name, dtype, count):
    special = [edges(dtype)]
    if name in accuracy.BINARY:
        special = [grid.ravel() for grid in np.meshgrid(*special, *special)]
    sampled = accuracy.samples(name, dtype, count)
    return [np.concatenate(parts) for parts in zip(special, sampled, strict=True)]


def assert_within(bound, found, exact, operands):
    errors = accuracy.ulp_errors(found, exact)
    worst = errors.argmax()
    assert errors[worst] <= bound, f"{[x[worst] for x in operands]} gave {found[worst]}"


def computed(functions, arrays, target):
    inputs = {like(array): array for array in arrays}
    outputs = [
        tulle.compute(arrays[0].shape, lambda i, f=f: f(*(x[i] for x in inputs))) for f in functions
    ]
    return evaluate(outputs, inputs, target)


def built(function, target, dtype="float32"):
    """A function of two elements, vectorized on a CPU."""
    X, C = tulle.placeholder((256,), dtype), tulle.placeholder((256,), dtype)
    Y = tulle.compute((256,), lambda i: function(X[i], C[i]))
    s = plain_schedule([Y], target)
    if target.startswith("llvm"):
        lanes = tulle.target.create(target).vector_lanes("float32")
        s[Y].vectorize(s[Y].split(Y.op.axis[0], lanes)[1])
    return tulle.build(s, [X, C, Y], target)


@pytest.mark.llvm
@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", accuracy.DTYPES)
@pytest.mark.parametrize("name", accuracy.REFERENCES)
def test_errors_keep_to_the_documented_bounds(name, dtype, cpu):
    operands = hard_operands(name, dtype, 20_000)
    found = accuracy.apply(name, operands, cpu)
    assert_within(BOUNDS[name], found, accuracy.reference(name, operands), operands)


@pytest.mark.llvm
@pytest.mark.parametrize("dtype", accuracy.DTYPES)
@pytest.mark.parametrize("name", accuracy.REFERENCES)
def test_every_width_gives_the_same_bits(name, dtype):
    operands = hard_operands(name, dtype, 2_000)
    usual = accuracy.apply(name, operands, "llvm")
    for lanes in (1, 3, 16):
        np.testing.assert_array_equal(accuracy.apply(name, operands, "llvm", lanes), usual)


@pytest.mark.llvm
@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", accuracy.DTYPES)
def test_exact_results_are_exact(dtype, cpu):
    exact = {
        "exp": {0: 1, -np.inf: 0},
        "expm1": {0: 0, -np.inf: -1, -50: -1},
        "log": {1: 0},
        "tanh": {np.inf: 1, -30: -1},
        "sigmoid": {0: 0.5, np.inf: 1, -np.inf: 0},
        "erf": {np.inf: 1, -7: -1},
        "erfc": {0: 1, np.inf: 0, -np.inf: 2},
        "sin": {0: 0, np.pi / 2: 1},
        "cos": {0: 1, np.pi: -1},
        "acos": {1: 0},
        "cosh": {0: 1},
    }
    for name, pairs in exact.items():
        found = accuracy.apply(name, [np.array(list(pairs), dtype)], cpu)
        assert found.tolist() == list(pairs.values()), name
    x, y = np.array([[2, -3, 10, 9, np.nan, 1], [10, 5, 7, 0.5, 0, np.nan]], dtype)
    assert accuracy.apply("power", [x, y], cpu).tolist() == [1024, -243, 1e7, 3, 1, 1]


@pytest.mark.llvm
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sigmoid", "erf", "sin"])
def test_every_float16_is_rounded_once(name):
    x = np.arange(1 << 16, dtype="uint16").view("float16")
    assert_within(0.501, accuracy.apply(name, [x], "llvm"), accuracy.reference(name, [x]), [x])


@pytest.mark.llvm
@pytest.mark.parametrize(("dtype", "count"), [("float16", 0x7C00), ("bfloat16", 0x7F80)])
def test_doubles_beside_a_tie_round_to_the_nearer_short_float(dtype, count):
    numbers = np.arange(count, dtype="uint16").view(dtype).astype(float)
    ties = (numbers[:-1] + numbers[1:]) / 2
    x = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    lower = np.arange(count - 1)
    found = tulle.ops.astype(x, dtype).view("uint16")
    np.testing.assert_array_equal(found, np.concatenate([lower, lower + lower % 2, lower + 1]))


@pytest.mark.parametrize("dtype", accuracy.DTYPES)
def test_sigmoid_is_accurate_until_it_underflows(target, dtype):
    [x] = hard_operands("sigmoid", dtype, 400)
    [found] = computed([tulle.sigmoid], [x], target)
    assert_within(4, found, accuracy.reference("sigmoid", [x]), [x])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_the_other_functions(rng, target, dtype):
    references = {
        **{name: getattr(np, name) for name in ("tan", "sinh", "cosh", "expm1", "log1p")},
        **{name: getattr(np, "arc" + name[1:]) for name in ("asin", "acos", "atan")},
        "erfc": accuracy.REFERENCES["erfc"],
    }
    x, y = rng.uniform(-3, 3, (2, 50)).astype(dtype)
    functions = [lambda a, _, name=name: getattr(tulle, name)(a) for name in references]
    results = computed([*functions, tulle.atan2], [x, y], target)
    with np.errstate(all="ignore"):
        exact = [f(x.astype(float)) for f in references.values()] + [np.arctan2(x, y, dtype=float)]
    for found, expected in zip(results, exact, strict=True):
        assert found.dtype == ("float32" if dtype == "int32" else dtype)
        np.testing.assert_allclose(found, expected, rtol=8 * np.finfo(found.dtype).eps)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_small_constant_powers(rng, target, dtype):
    with np.errstate(over="ignore"):
        x = np.concatenate([edges("float32"), rng.uniform(-9, 9, 500)]).astype(dtype)
    exponents = [1, 2, 3, 4, -1, -2, 0.5]
    results = computed([lambda a, e=e: a**e for e in exponents], [x], target)
    for found, exponent in zip(results, exponents, strict=True):
        with np.errstate(all="ignore"):
            exact = np.sqrt(x.astype(float)) if exponent == 0.5 else x.astype(float) ** exponent
        assert_within(0.501 if dtype == "float16" else 3, found, exact, [x])


@pytest.mark.llvm
@pytest.mark.parametrize("cpu", OTHER_CPUS)
@pytest.mark.parametrize(
    ("dtype", "expected"), [("float32", "cosf fmodf sinf tanf"), ("float64", "cos fmod sin tan")]
)
def test_only_huge_angles_and_quotients_leave_the_vector_code(cpu, dtype, expected):
    def everything(x, c):
        unary = [
            getattr(tulle, name) for name in accuracy.REFERENCES if name not in accuracy.BINARY
        ]
        power = x**c if dtype == "float32" else 0
        return sum(f(x) for f in unary) + power + c**3 + tulle.atan2(x, c) + tulle.fmod(x, c)

    assembly = built(everything, cpu, dtype).get_source("asm")
    called = re.findall(r"\t(?:callq|bl)\t(?!tulle)(\w+)", assembly)
    assert sorted(set(called)) == expected.split()


@pytest.mark.llvm
def test_float16_is_compared_and_rounded_in_vectors():
    haswell = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"
    f = built(lambda x, c: tulle.if_then_else(x < c, x, tulle.floor(c)), haswell, "float16")
    assert "vroundps" in f.get_source("asm")
    assert not re.search("vucomiss|vroundss", f.get_source("asm"))


@pytest.mark.llvm
def test_an_exported_module_finds_libm(tmp_path):
    built(lambda x, c: tulle.sin(x) + tulle.atan2(x, c), "llvm").export_library(tmp_path / "f.so")
    x, c, y = np.geomspace(0.1, 1e30, 256, dtype="float32"), *np.ones((2, 256), "float32")
    tulle.module.load(tmp_path / "f.so")(x, c, y)
    np.testing.assert_allclose(y, np.sin(x.astype(float)) + np.arctan2(x, c), atol=1e-6)


# Each uses its operand several times. `choose` is `if_then_else` or NumPy's `where`.
SHARING_STEPS = {
    "plain": lambda choose, x, c: x + x * c,
    "condition_and_arms": lambda choose, x, c: choose(x > 1, x, x * 3),
    "both_arms": lambda choose, x, c: choose(c > 1, x + 1, x * 2),
    "arm_and_outside": lambda choose, x, c: choose(c > 1, x, 0.5) + x,
}


@pytest.mark.parametrize("step", SHARING_STEPS)
def test_a_shared_subexpression_is_emitted_once(rng, target, step):
    depth = 9

    def chain(choose, sqrt, x, c):
        for _ in range(depth):
            x = sqrt(SHARING_STEPS[step](choose, x, c))
        return x

    f = built(lambda x, c: chain(tulle.if_then_else, tulle.sqrt, x, c), target)
    text = f.get_source("ll" if target == "llvm" else "cu")
    assert len(re.findall(r"call .*llvm\.sqrt|sqrtf\(", text)) == depth
    x, c = rng.uniform(0, 2, (2, 256)).astype("float32")
    [found] = call(f, target, [x, c], [((256,), "float32")])
    np.testing.assert_allclose(found, chain(np.where, np.sqrt, x, c), rtol=1e-5)
