"""The spy plot and the histogram of row lengths, as text and as a picture."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tulle._cli import plot
from tulle._cli.info_structure import Bin, grid
from tulle._matrix.matrix import SparseMatrix

_TEXT_CELLS = 24
_PICTURE_CELLS = 256
_BAR_LENGTH = 40


def _shades() -> str:
    """From empty to full, in characters that the terminal can show."""
    blocks = " ·░▒▓█"
    try:
        blocks.encode(sys.stdout.encoding or "ascii")
    except UnicodeEncodeError:
        return " .:+*#"
    return blocks


def spy_text(matrix: SparseMatrix) -> str:
    """A cell is blank only if it has no entry, and is two characters wide, to look square."""
    densities, (height, width) = grid(matrix, _TEXT_CELLS)
    shades, fullest = _shades(), densities.max()
    levels = np.ceil(np.sqrt(densities / fullest) * (len(shades) - 1)).astype(int)
    border = f"+{'--' * densities.shape[1]}+"
    lines = (f"|{''.join(2 * shades[level] for level in row)}|" for row in levels)
    title = (
        f"Entries, in cells of {height:,} x {width:,} (the densest is {100 * fullest:.3g}% full)"
    )
    return "\n".join([title, border, *lines, border])


def histogram_text(bins: Sequence[Bin]) -> str:
    most = max(entry.rows for entry in bins)
    labels, counts = max(len(entry.label) for entry in bins), len(f"{most:,}")
    lines = (
        f"{entry.label:>{labels}}  {entry.rows:>{counts},} "
        + _shades()[-1] * -(-entry.rows * _BAR_LENGTH // most)
        for entry in bins
    )
    return "\n".join(["Rows, by their number of entries", *map(str.rstrip, lines)])


def _draw_spy(axes: Any, matrix: SparseMatrix) -> None:
    from matplotlib.colors import LinearSegmentedColormap, LogNorm
    from matplotlib.ticker import MaxNLocator

    rows, columns = (max(side, 1) for side in matrix.shape)
    if matrix.nnz:
        densities, (height, width) = grid(matrix, _PICTURE_CELLS)
        cells = np.ma.masked_equal(densities, 0)
        # The lightest colour still stands out from the white of an empty cell.
        light = "#a9cbee" if cells.max() > cells.min() else plot.BLUE
        axes.imshow(
            cells,
            cmap=LinearSegmentedColormap.from_list("entries", [light, plot.BLUE, "#0a2447"]),
            norm=LogNorm(cells.min(), max(cells.max(), 2 * cells.min())),
            extent=(-0.5, cells.shape[1] * width - 0.5, cells.shape[0] * height - 0.5, -0.5),
            aspect="auto",
            interpolation="nearest",
        )
        is_binned = height * width > 1
        axes.set_title(f"Entries, in cells of {height:,} x {width:,}" if is_binned else "Entries")
    else:
        axes.set_title("No entries")
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), xlabel="Column", ylabel="Row")
    axes.set_box_aspect(min(max(rows / columns, 0.25), 4))
    axes.spines[:].set_visible(True)
    for axis, share in ((axes.xaxis, columns / rows), (axes.yaxis, rows / columns)):
        ticks = 5 if share > 0.7 else 2
        axis.set_major_locator(MaxNLocator(ticks, integer=True, min_n_ticks=1, steps=[1, 2, 5]))
        axis.set_major_formatter("{x:,.0f}")


def _draw_histogram(axes: Any, bins: Sequence[Bin]) -> None:
    counts = [entry.rows for entry in bins]
    bars = axes.barh([entry.label for entry in bins], counts, color=plot.BLUE)
    axes.bar_label(bars, [f"{count:,}" for count in counts], padding=3)
    axes.set(title="Rows, by their number of entries" if bins else "No rows", xticks=[])
    axes.set_yticks(range(len(bins)))
    # A few bars stay as thin as many are.
    axes.set_ylim(max(len(bins), 8) - 0.4, -0.6)
    axes.margins(x=0.15)
    axes.spines["bottom"].set_visible(False)


def draw(path: Path, title: str, matrix: SparseMatrix, bins: Sequence[Bin]) -> None:
    with plot.figure(path, (9, 4.8)) as figure:
        spy, lengths = figure.subplots(1, 2, width_ratios=(3, 2))
        figure.suptitle(title)
        _draw_spy(spy, matrix)
        _draw_histogram(lengths, bins)
