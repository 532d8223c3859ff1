"""What an exported module costs: its speed, its loading, a call from C, and memory."""

import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse

import tulle
from benchmarks.checks import close_to, in_output
from benchmarks.options import Options
from benchmarks.processes import printed_by
from benchmarks.race import Figure, Race
from tulle import topi
from tulle._cli.bench.matrices import aligned_empty

LAYER = (2048, 512)
PROCESSES = 15


class Layer:
    """X · Wᵀ with a tenth of W's entries, as built and as exported to `folder`."""

    def __init__(self, folder: Path, shape: tuple[int, int], batch: int) -> None:
        rng = np.random.default_rng(0)
        w = scipy.sparse.random(*shape, 0.1, "csr", "float32", rng)
        x = rng.standard_normal((batch, shape[1]), "float32")
        inputs = [x, w.data, w.indices, w.indptr]
        tensors = [tulle.placeholder(array.shape, str(array.dtype)) for array in inputs]
        Y = topi.nn.sparse_dense(*tensors)
        self.built = tulle.build(topi.generic.schedule_sparse_dense(Y), [*tensors, Y], name="layer")
        self.expected = x @ w.T
        self.output = aligned_empty(self.expected.shape)
        self.arguments = [*map(tulle.nd.array, inputs), tulle.nd.from_dlpack(self.output)]

        self.path = folder / f"{shape[0]}-{batch}.so"
        self.path_with_weights = folder / f"{shape[0]}-{batch}-bound.so"
        self.built.export_library(self.path)
        self.built.bind({i: inputs[i] for i in (1, 2, 3)}).export_library(self.path_with_weights)

    def race(self, name: str) -> Race:
        """On the same arrays."""
        check = in_output(self.output, close_to(self.expected, 1e-7, 1e-4))
        loaded, built = (
            partial(module, *self.arguments)
            for module in (tulle.module.load(self.path), self.built)
        )
        return Race("Loaded", name, loaded, {"JIT": built}, check, as_cost=True)


def compile_program(folder: Path) -> Path:
    config = [sys.executable, "-m", "tulle", "config"]
    flags = [subprocess.check_output([*config, kind], text=True) for kind in ("--cflags", "--libs")]
    source, program = Path(__file__).with_suffix(".c"), folder / "deployment"
    command = ["cc", "-O2", "-pthread", source, "-o", program, *shlex.split(" ".join(flags))]
    subprocess.run(command, check=True)
    return program


def _measure(folder: Path, options: Options) -> Iterator[Race | Figure]:
    program, shape = compile_program(folder), options.sized(LAYER, (32, 16))
    layers = {batch: Layer(folder, shape, batch) for batch in options.some([256, 32, 1])}
    yield from (layer.race(f"Batch {batch}") for batch, layer in layers.items())

    with_weights = layers[256].path_with_weights
    for name, mode, module in [
        ("Load, code alone", "load", layers[256].path),
        (f"Load, {with_weights.stat().st_size / 1e6:.1f} MB", "load", with_weights),
        # An upper bound, since it includes the kernel, which has two empty rows.
        ("Call with five arrays", "call", Layer(folder, (2, 10), 1).path),
    ]:
        runs = range(options.sized(PROCESSES, 1))
        yield Figure("From C", name, min(printed_by(program, mode, module)[0] for _ in runs), "s")

    layer = Layer(folder, options.sized((256, 256), (4, 10)), 32)
    growth = printed_by(program, "growth", layer.path_with_weights)
    for kind, grown in zip(("Heap", "Resident"), growth, strict=True):
        yield Figure("From C", f"{kind} growth, 100,000 calls", grown, "B")


def deployment(options: Options) -> Iterator[Race | Figure]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _measure(Path(folder), options)
