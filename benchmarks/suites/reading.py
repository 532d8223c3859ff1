"""Reading Matrix Market files, against scipy.io.mmread.

`tulle.read` gives a checked CSR matrix. Bare `mmread` gives unchecked COO, so it is also timed
with `tocsr`. The largest file is then repeated ten times along the diagonal, to show how time and
peak memory per entry grow.
"""

import gzip
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

import tulle
from benchmarks.checks import require
from benchmarks.options import Options, name_of
from benchmarks.processes import printed_by_python
from benchmarks.race import Figure, Race

# A process of its own, so that nothing earlier has raised the peak or left memory to reuse.
FIRST_READ = """
import re, sys, time, tulle, tulle._files.containers
def kib(key):
    return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
before, start = kib("VmRSS"), time.perf_counter()
tulle.read(sys.argv[1])
print(time.perf_counter() - start, 1024 * (kib("VmHWM") - before))
"""


def race(table: str, path: Path) -> Race:
    def with_csr() -> Any:
        return scipy.io.mmread(path).tocsr()

    expected = with_csr()

    def check(result: Any) -> None:
        found = result.to_scipy() if isinstance(result, tulle.SparseMatrix) else result.tocsr()
        require(not (found != expected).nnz, "the readers disagree")

    peers = {"mmread": partial(scipy.io.mmread, path), "mmread and tocsr": with_csr}
    return Race(table, name_of(path), partial(tulle.read, path), peers, check)


def scale(largest: Path, scratch: Path, options: Options) -> Iterator[Figure]:
    matrix, path = tulle.read(largest), scratch / "scaled.mtx"
    for copies in (1, 10):
        tiled = scipy.sparse.block_diag([matrix.to_scipy()] * copies, format="csr")
        tulle.write(path, tiled.astype(bool) if matrix._is_pattern else tiled)
        [repeated] = options.pace.seconds(partial(tulle.read, path))
        runs = [printed_by_python(FIRST_READ, path) for _ in range(options.pace.rounds)]
        first, peak = np.min(runs, axis=0)
        table = f"Per entry, of {tiled.nnz:,}"
        yield Figure(table, "First read in a process", first / tiled.nnz * 1e9, "ns")
        yield Figure(table, "Repeated read", repeated / tiled.nnz * 1e9, "ns")
        yield Figure(table, "Peak memory", peak / tiled.nnz, "B")


def reading(options: Options) -> Iterator[Race | Figure]:
    files = options.matching(sorted(options.folder.glob("*/*.mtx.gz")))
    with tempfile.TemporaryDirectory() as scratch:
        for packed in files:
            plain = Path(scratch, packed.stem)
            plain.write_bytes(gzip.decompress(packed.read_bytes()))
            yield race(".mtx", plain)
            yield race(".mtx.gz", packed)
            plain.unlink()
        largest = max(files, key=lambda path: scipy.io.mminfo(path)[2])
        yield from scale(largest, Path(scratch), options)
