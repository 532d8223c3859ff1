"""What the command line asks of a suite, and the matrix files that it selects."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tulle._cli.bench.cases import Case
from tulle._cli.bench.matrices import find_files
from tulle._cli.bench.timing import Pace

T = TypeVar("T")

# The products to run on each folder of matrices.
CASES = {
    "pruned": ("linear-256", "linear-32", "linear-1", "spmm-256"),
    "graphs": ("graph-128", "graph-32", "graph-1"),
    "science": ("science-1",),
}
CASE_NAMES = sum(CASES.values(), ())


@dataclass(frozen=True)
class Options:
    """`--help` explains each. An empty filter lets everything through."""

    pace: Pace
    tiny: bool = False
    data: Path | None = None
    matrix: str = ""
    case: Collection[str] = ()
    tune: float | None = None
    plot: Path | None = None
    operator: Collection[str] = ()
    interface: Collection[str] = ()
    type: Collection[str] = ()
    size: Collection[str] = ()
    density: Collection[float] = ()
    seconds: float | None = None
    seed: int = 0
    sets: Path | None = None
    deepsparse: Path | None = None

    def sized(self, full: T, tiny: T) -> T:
        return tiny if self.tiny else full

    def some(self, inputs: Sequence[T]) -> Sequence[T]:
        """All of them, or in a tiny run the first."""
        return self.sized(inputs, inputs[:1])

    @property
    def folder(self) -> Path:
        if self.data is None:
            raise ValueError("name the folder of matrices with --data, or set TULLE_DATA")
        return self.data

    def matching(self, files: Sequence[Path]) -> list[Path]:
        if found := [file for file in files if self.matrix in file.name]:
            return found
        raise ValueError(f"no matrix of this suite has '{self.matrix}' in its name")

    def files(self, *folders: str) -> list[Path]:
        return self.matching(find_files(self.folder / folder for folder in folders))

    def products(
        self, cases: Mapping[str, Sequence[str]] = CASES
    ) -> Iterator[tuple[list[Path], list[Case]]]:
        """The files of each folder that was asked for, and the cases to run on them."""
        wanted = {
            folder: self.some([Case.parse(name) for name in names if name in (self.case or names)])
            for folder, names in cases.items()
        }
        files = self.files(*(folder for folder in wanted if wanted[folder]))
        for folder, chosen in wanted.items():
            if inside := [file for file in files if file.parent.name == folder]:
                yield inside, list(chosen)


def name_of(file: Path) -> str:
    return file.name.partition(".")[0]
