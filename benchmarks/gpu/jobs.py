"""Which cases run on which matrices."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np

from benchmarks.gpu import packed
from benchmarks.options import CASES, name_of
from tulle._cli.bench.cases import Case
from tulle._cli.bench.matrices import Matrix, find_files, from_stored, load
from tulle._files.matrix_file import MatrixFile


def seeded(name: str, shape: tuple[int, int], mean_length: float, skew: float = 0) -> Matrix:
    """Random entries. The row and the column of rank r each get a share of about r ** -skew."""
    random = np.random.default_rng(0)

    def coordinates(length: int) -> np.ndarray:
        ranks = random.random(round(shape[0] * mean_length)) ** (1 / (1 - skew)) * length
        return random.permutation(length)[ranks.astype(np.int64)]

    keys = np.sort(coordinates(shape[0]) * shape[1] + coordinates(shape[1]))
    rows, columns = np.divmod(keys[np.diff(keys, prepend=-1) > 0], shape[1])
    indptr = np.searchsorted(rows, np.arange(shape[0] + 1)).astype(np.int32)
    stored = MatrixFile(shape, np.ones(len(rows)), columns.astype(np.int32), indptr, True)
    return from_stored(Path(name), stored)


# Each has about ten million entries, 80 MB, which exceeds the 50 MB L2 cache of an H100.
_LARGE = {
    "pruned": {"seeded-layer": ((8192, 8192), 1300)},
    "graphs": {
        "seeded-uniform": ((400_000, 400_000), 24),
        "seeded-power-law": ((400_000, 400_000), 24, 0.55),
    },
    "science": {},
}
_TINY = {
    "pruned": {"tiny-layer": ((24, 40), 6)},
    "graphs": {"tiny-power-law": ((70, 70), 4, 0.55)},
    "science": {"tiny-uniform": ((90, 90), 5)},
}


@dataclass(frozen=True)
class Job:
    """One case on one matrix. It travels to a worker, which then loads the matrix."""

    case: Case
    matrix: str
    load: Callable[[], Matrix]
    is_large: bool = False

    @property
    def group(self) -> str:
        """The jobs of a group are averaged."""
        return f"{self.case.name}, large" if self.is_large else self.case.name


def _load_packed(path: Path) -> Matrix:
    return from_stored(path, MatrixFile(*packed.read(path)))


def _from_files(folder: Path) -> dict[str, Callable[[], Matrix]]:
    files, reader = sorted(folder.glob(f"*{packed.SUFFIX}")), _load_packed
    if not files:
        files, reader = find_files([folder]), load
    return {name_of(file): partial(reader, file) for file in files}


def _from_seeds(table: dict[str, tuple]) -> dict[str, Callable[[], Matrix]]:
    return {name: partial(seeded, name, *parameters) for name, parameters in table.items()}


def plan(data: Path | None, wanted: Collection[str], *, tiny: bool) -> list[Job]:
    """The groups take turns, so that a run that is cut short has seen some of each."""
    groups = []
    for folder, names in CASES.items():
        cases = [Case.parse(name) for name in names if name in wanted]
        if not cases:
            continue
        if tiny:
            sources = {False: _from_seeds(_TINY[folder])}
        else:
            usual = _from_files(data / folder) if data else {}
            sources = {True: _from_seeds(_LARGE[folder]), False: usual}
        groups += [
            [Job(case, name, loader, is_large) for name, loader in loaders.items()]
            for is_large, loaders in sources.items()
            for case in cases
        ]
    return [job for turn in zip_longest(*groups) for job in turn if job]


def statistics(matrix: Matrix) -> dict[str, float]:
    lengths = np.diff(matrix.indptr)
    return {
        "rows": matrix.shape[0],
        "columns": matrix.shape[1],
        "nnz": matrix.nnz,
        "mean_row": float(lengths.mean()),
        "row_deviation": float(lengths.std()),
        "longest_row": int(lengths.max()),
        "empty_rows": int((lengths == 0).sum()),
    }
