"""A sweep that repeats four steps of propagation over a graph, with `tulle.reuse` and without."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tulle
from benchmarks.checks import require
from benchmarks.options import Options, name_of
from benchmarks.race import Race

REPEATS = 20


@tulle.jit
def propagate(A: Any, X: Any) -> Any:
    return A @ (A @ (A @ (A @ X)))


def _race(file: Path, width: int) -> Race:
    rng = np.random.default_rng(0)
    pattern = tulle.read(file, "float32")
    X = rng.standard_normal((pattern.shape[1], width), np.float32)
    A = expected = None

    def renew() -> None:
        """New values, so that every sweep also fingerprints the matrix. One call prepares it."""
        nonlocal A, expected
        A = pattern.with_values(rng.random(pattern.nnz, np.float32))
        expected = propagate(A, X)

    def sweep() -> Any:
        for _ in range(REPEATS):
            result = propagate(A, X)
        return result

    def with_reuse() -> Any:
        with tulle.reuse():
            return sweep()

    def check(result: Any) -> None:
        require(result.tobytes() == expected.tobytes(), "it has other bits")

    table = f"{REPEATS} calls, width {width}"
    return Race(table, name_of(file), with_reuse, {"no reuse": sweep}, check, before=renew)


def reuse(options: Options) -> Iterator[Race]:
    for file in options.files("graphs"):
        yield from (_race(file, width) for width in options.some([32, 128]))
