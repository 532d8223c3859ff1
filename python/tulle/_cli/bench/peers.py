"""The libraries that Tulle is measured against. Each takes part only if it is installed."""

import importlib.metadata
import importlib.util
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tulle._cli.bench import mkl, pytorch
from tulle._cli.bench.problem import Contender, Problem


def _start_scipy(_threads: int) -> str | None:
    return importlib.metadata.version("scipy") if importlib.util.find_spec("scipy") else None


def _scipy_contenders(problem: Problem) -> Iterator[Contender]:
    from scipy.sparse import csr_array

    matrix = csr_array(problem.matrix.arrays, problem.matrix.shape)
    operand, output = problem.as_columns(problem.operand), problem.as_columns(problem.output)
    if output.flags.c_contiguous:
        call = partial(
            operator.matmul, matrix, operand[:, 0] if problem.case.width == 1 else operand
        )
        yield Contender("SciPy", "", call, returns_result=True)
    else:
        # SciPy gives X @ A.T column-major, and the job is a row-major result.
        yield Contender("SciPy", "", lambda: np.copyto(output, matrix @ operand))


def _dense_contenders(problem: Problem) -> Iterator[Contender]:
    if problem.dense_factors:
        yield Contender("dense", "", partial(np.matmul, *problem.dense_factors, out=problem.output))


@dataclass(frozen=True)
class _Library:
    # Loads it for a number of threads. Gives its version, or None if it is not installed.
    start: Callable[[int], str | None]
    contenders: Callable[[Problem], Iterator[Contender]]
    # Its kinds of product, each of which gets a column of the report.
    peers: tuple[str, ...]
    # What to say where it is not installed.
    absence: str = ""


# MKL comes before PyTorch, so that it gets Intel's OpenMP and not the one that PyTorch loads.
_LIBRARIES = {
    "MKL": _Library(
        mkl.start,
        mkl.contenders,
        ("MKL",),
        "MKL (pip install mkl, on x86-64), which is often the fastest peer for a vector",
    ),
    "SciPy": _Library(_start_scipy, _scipy_contenders, ("SciPy",), "SciPy (pip install scipy)"),
    "PyTorch": _Library(
        pytorch.start,
        pytorch.contenders,
        (pytorch.CSR, pytorch.BAG, pytorch.DENSE),
        "PyTorch (pip install torch), whose embedding_bag is often the fastest peer for a wide "
        "operand",
    ),
    "dense": _Library(lambda _threads: f"NumPy {np.__version__}", _dense_contenders, ("dense",)),
}
LIBRARIES = tuple(_LIBRARIES)
DENSE_PEERS = (pytorch.DENSE, "dense")


class Peers:
    """Those of the named libraries that are installed."""

    def __init__(self, threads: int, names: Iterable[str] = LIBRARIES) -> None:
        wanted = sorted(set(names), key=LIBRARIES.index)
        versions = {name: _LIBRARIES[name].start(threads) for name in wanted}
        self.versions = {name: version for name, version in versions.items() if version}
        self.missing = [name for name in wanted if name not in self.versions]
        self.unwanted = [name for name in LIBRARIES if name not in wanted]

    @property
    def names(self) -> list[str]:
        """The values that `Contender.library` can have."""
        return [peer for name in self.versions for peer in _LIBRARIES[name].peers]

    @property
    def absences(self) -> list[str]:
        return [_LIBRARIES[name].absence for name in self.missing]

    def contenders(self, problem: Problem) -> list[Contender]:
        return [entry for name in self.versions for entry in _LIBRARIES[name].contenders(problem)]
