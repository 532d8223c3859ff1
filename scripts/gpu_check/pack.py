"""Gathers what a GPU host without a network may lack: headers and matrices."""

import os
import shutil
import sys
from pathlib import Path

from benchmarks.gpu import packed

MAX_BYTES = 40_000_000

_HEADERS = {
    "dmlc": "DMLC_INCLUDE_DIR",
    "dlpack": "DLPACK_INCLUDE_DIR",
    "xxhash.h": "XXHASH_INCLUDE_DIR",
}
# What comes last is the first to be left out.
_SUITES = ("pruned", "graphs", "science")


def cmake_options(folder: Path) -> list[str]:
    """What makes a build use a pack."""
    options = [f"-D{variable}={folder / 'include'}" for variable in _HEADERS.values()]
    return [*options, f"-Dpybind11_DIR={folder / 'pybind11/share/cmake/pybind11'}"]


def is_pack(folder: Path) -> bool:
    return all((folder / "include" / name).exists() for name in _HEADERS)


def _find_headers(name: str) -> Path:
    roots = [os.environ.get(_HEADERS[name]), "/usr/local/include", "/usr/include"]
    for root in filter(None, roots):
        if (found := Path(root, name)).exists():
            return found
    raise FileNotFoundError(f"the headers of {name} were not found; set {_HEADERS[name]}")


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def pack_matrices(data: Path, folder: Path, room: int) -> list[str]:
    """Takes as many as fit in `room` bytes. Gives a line for each suite."""
    lines = []
    for suite in _SUITES:
        files = sorted((data / suite).glob("*.mtx*"))
        if not files:
            raise FileNotFoundError(f"{data / suite}: no .mtx or .mtx.gz files here")
        (folder / suite).mkdir(parents=True, exist_ok=True)
        taken = 0
        for file in files:
            destination = folder / suite / (file.name.partition(".")[0] + packed.SUFFIX)
            packed.save(file, destination)
            if (size := destination.stat().st_size) > room:
                destination.unlink()
            else:
                room -= size
                taken += 1
        lines.append(f"{suite}: {taken} of {len(files)} matrices")
    return lines


def pack(folder: Path) -> None:
    import pybind11

    if folder.exists() and any(folder.iterdir()) and not is_pack(folder):
        raise FileExistsError(f"{folder} is not empty, and is not an earlier pack")
    for name in _HEADERS:
        source, copy = _find_headers(name), folder / "include" / name
        if source.is_dir():
            shutil.copytree(source, copy, dirs_exist_ok=True)
        else:
            shutil.copy(source, copy)
    # The host's pybind11, if it has one, may be too old.
    for part in ("include", "share/cmake"):
        source = Path(pybind11.__file__).parent / part
        shutil.copytree(source, folder / "pybind11" / part, dirs_exist_ok=True)
    for earlier in folder.glob(f"matrices/*/*{packed.SUFFIX}"):
        earlier.unlink()
    if data := os.environ.get("TULLE_DATA"):
        print(*pack_matrices(Path(data), folder / "matrices", MAX_BYTES - _size(folder)), sep="\n")
    else:
        print("TULLE_DATA is not set, so only seeded matrices will be raced.", file=sys.stderr)
    print(f"Packed {_size(folder) / 1e6:.1f} MB into {folder}")
