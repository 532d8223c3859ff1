"""The project's C++ files and what they include. Run, it lists the files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

_FOLDERS = ("include", "src", "topi", "python", "tests", "examples", "benchmarks", "cmake")
_SEARCH_PATH = ("include", "src", "topi", "tests/cpp")
_DIRECTIVE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


@dataclass(frozen=True)
class Include:
    line: int
    name: str
    # Relative to the root; None for a header from outside the project.
    file: Path | None


def cpp_files(root: Path = ROOT) -> list[Path]:
    """Relative to the root."""
    paths = (path for folder in _FOLDERS for path in (root / folder).rglob("*"))
    return sorted(path.relative_to(root) for path in paths if path.suffix in (".c", ".cc", ".h"))


def includes(file: Path, root: Path = ROOT) -> Iterator[Include]:
    for number, line in enumerate((root / file).read_text("utf-8").splitlines(), 1):
        if directive := _DIRECTIVE.match(line):
            name = directive[1]
            candidates = (root / folder / name for folder in (file.parent, *_SEARCH_PATH))
            found = next((path.resolve() for path in candidates if path.is_file()), None)
            is_own = found is not None and found.is_relative_to(root)
            yield Include(number, name, found.relative_to(root) if is_own else None)


if __name__ == "__main__":
    print(*cpp_files(), sep="\n")
