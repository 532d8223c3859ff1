"""What the commands' pictures share. matplotlib is optional, and is imported only to draw."""

import argparse
import contextlib
import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tulle._cli.text import check_output_path
from tulle._files.replacing import replacing

BLUE, ORANGE, GREEN, GREY = "#2f7fd6", "#e07b20", "#2e9e6b", "#8a8f98"

_SUFFIXES = (".png", ".svg", ".pdf")
_STYLE = {
    # Labels hold file names, in which $ and \ are ordinary characters.
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    # With these, and without a date, the same figures give the same file.
    "svg.hashsalt": "tulle",
    "svg.fonttype": "none",
}
_NO_DATE = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


def add_argument(parser: argparse.ArgumentParser, content: str) -> None:
    parser.add_argument(
        "--plot",
        type=Path,
        metavar="OUT.png",
        help=f"also draw {content} into a {', '.join(_SUFFIXES)} file; needs matplotlib",
    )


def check(path: Path) -> None:
    """Raises now what would otherwise be raised after the work that is to be drawn."""
    if not importlib.util.find_spec("matplotlib"):
        raise OSError("--plot needs matplotlib. Install it with: pip install matplotlib")
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"{path}: the name of a plot must end in one of {', '.join(_SUFFIXES)}")
    check_output_path(path)


@contextlib.contextmanager
def figure(
    path: Path, inches: tuple[float, float], style: dict[str, object] | None = None
) -> Iterator[Any]:
    """Yields a matplotlib figure, and then saves it. It needs no display."""
    import matplotlib.style
    from matplotlib.figure import Figure

    with matplotlib.style.context(["default", _STYLE, style or {}]):
        drawing = Figure(figsize=inches, layout="constrained")
        yield drawing
        suffix = path.suffix.lower()
        with replacing(path) as file:
            drawing.savefig(file, format=suffix[1:], dpi=150, metadata=_NO_DATE.get(suffix))
