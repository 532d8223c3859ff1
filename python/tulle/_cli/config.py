"""The command `tulle config`."""

import argparse
import shlex
from pathlib import Path

from tulle import _core

SUMMARY = "print what a C or C++ build needs to use this Tulle"

# Each needs those after it.
_LIBRARIES = ("topi", "compiler", "runtime")


def _prefix() -> Path:
    """The folder with include/ and lib/. In a checkout, lib/ is a link into the build folder."""
    return Path(_core.__file__).with_name("lib").resolve().parent


def _link_flags(folder: Path, library: str) -> list[str]:
    if ":" in str(folder):
        raise ValueError(f"{folder} has a colon in it, so a program cannot search it for libraries")
    # The compiler driver would cut a -Wl option at a comma in the path.
    has_comma = "," in str(folder)
    rpath = ["-Xlinker", f"-rpath={folder}"] if has_comma else [f"-Wl,-rpath,{folder}"]
    names = _LIBRARIES[_LIBRARIES.index(library) :]
    return [f"-L{folder}", *rpath, *(f"-ltulle_{name}" for name in names)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cflags", action="store_true", help="compiler flags, quoted for a shell")
    parser.add_argument(
        "--libs",
        nargs="?",
        const="runtime",
        choices=_LIBRARIES[::-1],
        help="linker flags for that library and those it needs (default: runtime)",
    )
    parser.add_argument("--cmakedir", action="store_true", help="the folder to give as tulle_DIR")


def run(arguments: argparse.Namespace) -> None:
    if arguments.cmakedir == bool(arguments.cflags or arguments.libs):
        raise ValueError("expected --cflags, --libs or both, or else --cmakedir alone")
    prefix = _prefix()
    if arguments.cmakedir:
        print(prefix / "lib/cmake/tulle")
        return
    flags = [f"-I{prefix / 'include'}"] if arguments.cflags else []
    if arguments.libs:
        flags += _link_flags(prefix / "lib", arguments.libs)
    print(shlex.join(flags))
