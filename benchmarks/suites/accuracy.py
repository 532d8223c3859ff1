"""The error of the CPU's math functions in ULP, and their speed beside PyTorch's on one thread."""

import ctypes
import importlib.util
import itertools
import platform
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import scipy.special

import tulle
from benchmarks.checks import close_to, in_output
from benchmarks.options import Options
from benchmarks.race import Figure, Race, run

DTYPES = ("float32", "float64")
# x86-64 without a fused multiply-add.
UNFUSED = "llvm -mcpu=x86-64"
TIMED_ELEMENTS = 1 << 15


class _LongDouble(ctypes.c_longdouble):
    """As a subclass, this is not rounded to a Python float when a function returns it."""


def _special(name: str, x: np.ndarray) -> np.ndarray:
    """SciPy stops at doubles, but the C library does not."""
    if x.dtype == np.float64:
        return getattr(scipy.special, name)(x)
    function = getattr(ctypes.CDLL("libm.so.6"), name + "l")
    function.argtypes, function.restype = [ctypes.c_longdouble], _LongDouble
    return np.frombuffer(b"".join(map(bytes, map(function, x.astype(float).tolist()))), x.dtype)


REFERENCES: dict[str, Callable[..., np.ndarray]] = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": partial(_special, "erf"),
    "erfc": partial(_special, "erfc"),
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "power": np.power,
    "atan2": np.arctan2,
    "fmod": np.fmod,
}
BINARY = ("power", "atan2", "fmod")


def reference(name: str, operands: list[np.ndarray]) -> np.ndarray:
    """The function in the next wider type."""
    wider = np.longdouble if operands[0].dtype == np.float64 else np.float64
    with np.errstate(all="ignore"):
        return REFERENCES[name](*(x.astype(wider) for x in operands))


@cache
def compiled(name: str, dtype: str, target: str, lanes: int | None = None) -> tulle.module.Module:
    """Takes the operands and the result. `lanes` defaults to one vector."""
    n = tulle.var("n")
    inputs = [tulle.placeholder((n,), dtype) for _ in range(2 if name in BINARY else 1)]
    result = tulle.compute((n,), lambda i: getattr(tulle, name)(*(x[i] for x in inputs)))
    s = tulle.create_schedule(result.op)
    lanes = lanes or tulle.target.create(target).vector_lanes(dtype)
    s[result].vectorize(s[result].split(result.op.axis[0], lanes)[1])
    return tulle.build(s, [*inputs, result], target)


def apply(
    name: str, operands: list[np.ndarray], target: str, lanes: int | None = None
) -> np.ndarray:
    result = np.empty_like(operands[0])
    compiled(name, result.dtype.name, target, lanes)(*operands, result)
    return result


def samples(name: str, dtype: str, count: int) -> list[np.ndarray]:
    """Operands: any bits at all, every usual magnitude, and the places that are hard."""
    rng = np.random.default_rng(0)
    info, part = np.finfo(dtype), count // 4
    any_bits = np.frombuffer(rng.bytes(part * info.bits // 8), dtype)
    usual = rng.choice([-1, 1], part) * 2 ** rng.uniform(-30, 24, part)
    reach = 1 - np.log(float(info.smallest_subnormal))
    if name in ("sin", "cos", "tan"):
        hard = np.floor(2 ** rng.uniform(0, 23, part)) * (np.arccos(np.longdouble(0)))
    elif name in ("log", "log1p", "power", "asin", "acos"):
        hard = (name != "log1p") + usual / 2**24
    else:
        hard = rng.uniform(-1, 1, part) * (np.sqrt(reach) if "erf" in name else reach)
    parts = [any_bits, usual, rng.uniform(-4, 4, part), hard]
    x = np.concatenate([values.astype(dtype) for values in parts])
    if name not in BINARY:
        return [x]
    if name != "power":
        with np.errstate(all="ignore"):  # Quotients of all sizes, many of them nearly whole.
            near = x / np.floor(2 ** rng.uniform(0, info.nmant + 3, len(x))).astype(dtype)
        return [x, np.where(rng.random(len(x)) < 0.5, near, rng.permutation(x))]
    with np.errstate(all="ignore"):
        y = (rng.uniform(-reach, reach, len(x)) / np.log(abs(x))).astype(dtype)
        return [x, np.where(x < 0, np.round(y), y)]


def ulp_errors(found: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """In units of the last place of `exact`. A wrong NaN, infinity or sign is infinitely wrong."""
    info = np.finfo(found.dtype)
    with np.errstate(all="ignore"):
        nearest = exact.astype(found.dtype)
        exponents = np.frexp(np.maximum(abs(exact), info.smallest_normal))[1]
        errors = np.ldexp(abs(found - exact), info.nmant + 1 - exponents).astype(float)
    errors = np.where(np.isfinite(nearest), errors, np.where(found == nearest, 0, np.inf))
    errors[np.isnan(errors) | (np.signbit(found) != np.signbit(exact))] = np.inf
    errors[np.isnan(found) & np.isnan(exact)] = 0
    return errors


def _race(name: str, dtype: str) -> Race:
    """On an array in the cache."""
    import torch  # Not above, since the tests of the errors run without it.

    torch.set_num_threads(1)
    largest = 1 if name in ("asin", "acos") else 4
    x = np.random.default_rng(0).uniform(0.01, largest, TIMED_ELEMENTS).astype(dtype)
    operands, result = [x, x[::-1].copy()] if name in BINARY else [x], np.empty_like(x)
    ours = partial(compiled(name, dtype, "llvm"), *operands, result)
    function = getattr(torch, "pow" if name == "power" else name)
    theirs = partial(function, *map(torch.from_numpy, operands), out=torch.from_numpy(result))
    check = close_to(reference(name, operands), 1e-5, 1e-6)
    return Race(dtype, name, ours, {"PyTorch": theirs}, in_output(result, check))


def accuracy(options: Options) -> Iterator[Figure]:
    targets = ["llvm", UNFUSED] if platform.machine() == "x86_64" else ["llvm"]
    for dtype, name in itertools.product(DTYPES, options.some(list(REFERENCES))):
        operands = samples(name, dtype, options.sized(1 << 20, 64))
        exact = reference(name, operands)
        for target in targets:
            worst = ulp_errors(apply(name, operands, target), exact).max()
            yield Figure(f"Worst error in {dtype}", f"{name} on {target}", float(worst), "ULP")
        if importlib.util.find_spec("torch"):
            result = run(_race(name, dtype), options.pace)
            for library, seconds in (result.tulle | result.peers).items():
                nanoseconds = seconds / TIMED_ELEMENTS * 1e9
                yield Figure(f"An element of {dtype}", f"{name} in {library}", nanoseconds, "ns")
