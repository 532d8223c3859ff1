"""Reading Matrix Market files, against scipy.io.mmread.

`tulle.read` gives a checked CSR matrix. Bare `mmread` gives unchecked COO, so it is also timed
with `tocsr`. The largest file is then repeated ten times along the diagonal, to show how time and
peak memory per entry grow.
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

import tulle

READERS: dict[str, Callable[[Path], object]] = {
    "tulle.read": tulle.read,
    "mmread": scipy.io.mmread,
    "mmread + tocsr": lambda path: scipy.io.mmread(path).tocsr(),
}

# A process of its own, so that nothing earlier has raised the peak or left memory to reuse.
FIRST_READ = """
import re, sys, time, tulle, tulle._files.containers
def kib(key):
    return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
before, start = kib("VmRSS"), time.perf_counter()
tulle.read(sys.argv[1])
print(time.perf_counter() - start, 1024 * (kib("VmHWM") - before))
"""


def best_seconds(path: Path, names: list[str], repeats: int) -> list[float]:
    """The readers take turns, so that a busy spell hits them alike."""
    best = [float("inf")] * len(names)
    for _ in range(repeats):
        for turn, name in enumerate(names):
            start = time.perf_counter()
            READERS[name](path)
            best[turn] = min(best[turn], time.perf_counter() - start)
    return best


def compare(files: list[Path], scratch: Path, repeats: int) -> None:
    print(f"{'file':44} {'ms':>8} {'vs mmread':>10} {'vs + tocsr':>11}")
    speedups: dict[str, list[list[float]]] = {"plain": [], "gzipped": []}
    for packed in files:
        plain = scratch / packed.stem
        plain.write_bytes(gzip.decompress(packed.read_bytes()))
        if (tulle.read(plain).to_scipy() != scipy.io.mmread(plain).tocsr()).nnz:
            sys.exit(f"{packed}: the readers disagree")
        for kind, path in (("plain", plain), ("gzipped", packed)):
            ours, bare, with_csr = best_seconds(path, list(READERS), repeats)
            speedups[kind].append([bare / ours, with_csr / ours])
            print(f"{path.name:44} {ours * 1e3:8.1f} {bare / ours:9.2f}x {with_csr / ours:10.2f}x")
        plain.unlink()
    for kind, ratios in speedups.items():
        for label, (bare, with_csr) in (
            ("geometric mean", np.exp(np.log(ratios).mean(axis=0))),
            ("least", np.min(ratios, axis=0)),
        ):
            print(f"{f'{kind}, {label}':53} {bare:9.2f}x {with_csr:10.2f}x")


def scale(largest: Path, scratch: Path, repeats: int) -> None:
    matrix = tulle.read(largest)
    costs = []
    for copies in (1, 10):
        path = scratch / "scaled.mtx"
        tiled = scipy.sparse.block_diag([matrix.to_scipy()] * copies, format="csr")
        tulle.write(path, tiled.astype(bool) if matrix._is_pattern else tiled)
        [repeated] = best_seconds(path, ["tulle.read"], repeats)
        command = [sys.executable, "-c", FIRST_READ, str(path)]
        runs = [subprocess.check_output(command).split() for _ in range(repeats)]
        first, peak = np.array(runs, float).min(axis=0)
        costs.append(np.array([first * 1e9, repeated * 1e9, peak]) / tiled.nnz)
    print(f"{'per entry':24} {'first read, ns':>15} {'repeated, ns':>15} {'peak bytes':>15}")
    labels = [f"{matrix.nnz} entries", f"{10 * matrix.nnz} entries", "ratio"]
    for label, figures in zip(labels, [*costs, costs[1] / costs[0]], strict=True):
        print(f"{label:24}", *(f"{figure:15.2f}" for figure in figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="by default, TULLE_DATA's .mtx.gz")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["compare", "scale"])
    arguments = parser.parse_args()
    files = arguments.files
    if not files and os.environ.get("TULLE_DATA"):
        files = sorted(Path(os.environ["TULLE_DATA"]).glob("*/*.mtx.gz"))
    if not files or any(path.suffix != ".gz" for path in files):
        parser.error("name some .mtx.gz files, or set TULLE_DATA")
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "scale":
            compare(files, Path(scratch), arguments.repeats)
        if arguments.only != "compare":
            largest = max(files, key=lambda path: scipy.io.mminfo(path)[2])
            scale(largest, Path(scratch), arguments.repeats)


if __name__ == "__main__":
    main()
