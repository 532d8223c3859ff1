"""What an exported module costs: its speed, its loading, a call from C, and memory."""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse

import tulle
from tulle import topi
from tulle._bench import report
from tulle._bench.markdown import duration, table, verdict

LAYER = (2048, 512)
ROUNDS = 200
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
        self.arguments = [tulle.nd.array(a) for a in (*inputs, np.zeros(self.expected.shape, "f"))]

        self.path = folder / f"{shape[0]}-{batch}.so"
        self.path_with_weights = folder / f"{shape[0]}-{batch}-bound.so"
        self.built.export_library(self.path)
        self.built.bind({i: inputs[i] for i in (1, 2, 3)}).export_library(self.path_with_weights)

    def loaded_over_built(self) -> float:
        """The ratio of their best times, taken in turns on the same arrays."""
        loaded = tulle.module.load(self.path)
        loaded(*self.arguments)
        np.testing.assert_allclose(self.arguments[-1].asnumpy(), self.expected, atol=1e-4)
        timers = [
            module.time_evaluator("layer", tulle.cpu(), number=1, min_repeat_ms=2)
            for module in (loaded, self.built)
        ]
        times = [[timer(*self.arguments).mean for timer in timers] for _ in range(ROUNDS)]
        loaded_seconds, built_seconds = np.min(times, axis=0)
        return float(loaded_seconds / built_seconds)


def compile_program(folder: Path) -> Path:
    config = [sys.executable, "-m", "tulle", "config"]
    flags = [subprocess.check_output([*config, kind], text=True) for kind in ("--cflags", "--libs")]
    source, program = Path(__file__).with_suffix(".c"), folder / "deployment"
    command = ["cc", "-O2", "-pthread", source, "-o", program, *shlex.split(" ".join(flags))]
    subprocess.run(command, check=True)
    return program


def figures(folder: Path) -> list[list[str]]:
    program = compile_program(folder)

    def measure(mode: str, module: Path) -> list[float]:
        return [float(word) for word in subprocess.check_output([program, mode, module]).split()]

    rows = []
    layers = {batch: Layer(folder, LAYER, batch) for batch in (256, 32, 1)}
    for batch, layer in layers.items():
        ratio = layer.loaded_over_built()
        rows.append([f"Loaded / JIT time, batch {batch}", f"{ratio:.3f}", "1.03", ratio <= 1.03])

    with_weights = layers[256].path_with_weights
    for name, mode, module, target in [
        ("Load, code alone", "load", layers[256].path, 5e-3),
        (f"Load, {with_weights.stat().st_size / 1e6:.1f} MB", "load", with_weights, 5e-3),
        # An upper bound, since it includes the kernel, which has two empty rows.
        ("Call from C, five arrays", "call", Layer(folder, (2, 10), 1).path, 0.5e-6),
    ]:
        seconds = min(measure(mode, module)[0] for _ in range(PROCESSES))
        rows.append([name, duration(seconds), duration(target), seconds <= target])

    growth = measure("growth", Layer(folder, (256, 256), 32).path_with_weights)
    for kind, grown in zip(("Heap", "Resident"), growth, strict=True):
        rows.append([f"{kind} growth, 100,000 calls", f"{grown:.0f} B", "0 B", grown <= 0])
    return [[*cells, verdict(is_met)] for *cells, is_met in rows]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = figures(Path(folder))
    print(f"{report.machine()}.\n")
    print(table(["Figure", "Measured", "Target", "Verdict"], rows))


if __name__ == "__main__":
    main()
