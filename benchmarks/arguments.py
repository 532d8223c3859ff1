"""The command lines that several benchmarks share."""

import argparse
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from tulle._bench.cases import Case
from tulle._bench.matrices import Matrix, find_files, load, pruned_layer
from tulle._bench.timing import ROUNDS
from tulle._cli import exit_status
from tulle._cli_text import positive

# The names of the cases to run on each folder of matrices.
Suites = Mapping[str, Collection[str]]


def run_on_matrices(description: str | None, run: Callable[[list[Matrix]], None]) -> int:
    """Returns the exit status."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "files", nargs="*", type=Path, help="matrix files or folders (default: a seeded layer)"
    )
    paths = parser.parse_args().files
    return exit_status(
        parser.prog, lambda: run([load(file) for file in find_files(paths)] or [pruned_layer()])
    )


def parse_with_graphs(parser: argparse.ArgumentParser, rounds: int = ROUNDS) -> argparse.Namespace:
    """Adds the arguments `files`, `width` and `rounds`, and reads the command line."""
    parser.add_argument("files", nargs="*", type=Path, help="default: those in $TULLE_DATA/graphs")
    parser.add_argument("--width", type=positive, default=64)
    parser.add_argument("--rounds", type=positive, default=rounds)
    arguments = parser.parse_args()
    if not arguments.files:
        arguments.files = sorted(Path(os.environ.get("TULLE_DATA", "")).glob("graphs/*"))
    if not arguments.files:
        parser.error("name some graph files, or set TULLE_DATA")
    return arguments


def suite_parser(description: str | None, suites: Suites) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data",
        nargs="?",
        type=Path,
        default=os.environ.get("TULLE_DATA"),
        help=f"the folder that holds {', '.join(suites)} (default: $TULLE_DATA)",
    )
    names = [name for cases in suites.values() for name in cases]
    parser.add_argument("--case", action="append", choices=names, help="default: all")
    parser.add_argument(
        "--matrix", default="", metavar="TEXT", help="only the files with this in their names"
    )
    parser.add_argument("--rounds", type=positive, default=ROUNDS)
    return parser


def chosen_suites(
    arguments: argparse.Namespace, suites: Suites
) -> list[tuple[list[Path], list[Case]]]:
    """The files of each folder that was asked for, and the cases to run on them."""
    if arguments.data is None:
        raise ValueError("name the data folder, or set TULLE_DATA")
    chosen = []
    for folder, names in suites.items():
        if cases := [Case.parse(name) for name in names if name in (arguments.case or names)]:
            files = find_files([arguments.data / folder])
            if matching := [file for file in files if arguments.matrix in file.name]:
                chosen.append((matching, cases))
    if not chosen:
        raise ValueError(f"no matrix of these cases has '{arguments.matrix}' in its name")
    return chosen
