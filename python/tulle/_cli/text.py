"""The arguments and the output that several commands have in common."""

import argparse
import math
import os
from collections.abc import Sequence
from pathlib import Path

from tulle._matrix.product import Explanation

_LARGEST_COUNT = 2**31 - 1


def positive(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _LARGEST_COUNT:
        expected = f"a whole number from 1 to {_LARGEST_COUNT}"
        raise argparse.ArgumentTypeError(f"expected {expected}, but got '{text}'")
    return int(text)


def seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, but got '{text}'")


def add_matrix_arguments(parser: argparse.ArgumentParser) -> None:
    """One matrix, and what its products are planned for."""
    parser.add_argument("file", type=Path, metavar="FILE", help="any file that tulle.read takes")
    parser.add_argument("--dtype", help="of the matrix and the operand (default: the file's)")
    parser.add_argument("--target", default="llvm", help="a target string (default: %(default)s)")
    parser.add_argument(
        "--width",
        type=positive,
        default=256,
        help="the batch size or width of the dense operand to plan for (default: %(default)s)",
    )


def check_output_path(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path}: this is a folder, but a file is to be written")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"{path}: there is no folder {path.parent} to write into")
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"{path}: this file is protected against writing")


def printable(name: str) -> str:
    """A file's name, with escapes for control characters and for bytes that are no text."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)


def plan_summary(plan: Explanation) -> str:
    """Such as "bsr(height=4, width=4) tile=32"."""
    parameters = ", ".join(f"{name}={value}" for name, value in plan.parameters.items())
    layout = f"{plan.format}({parameters})" if parameters else plan.format
    return " ".join([layout, *(f"{name}={value}" for name, value in plan.choices.items())])


def aligned(rows: Sequence[tuple[str, str]]) -> str:
    """Titles and their texts, in two columns."""
    width = max(len(title) for title, _ in rows)
    return "\n".join(f"{title:{width}}  {text}" for title, text in rows)
