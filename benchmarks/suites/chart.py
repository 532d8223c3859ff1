"""Draws the README's chart from the figures of the suite `products`."""

from pathlib import Path
from typing import Any

import numpy as np

from tulle._cli import plot
from tulle._cli.bench.kernels import ALLOCATING, PREPARED, TUNED
from tulle._cli.bench.report import peer_title

# On a transparent ground, this grey has a contrast of over 4 to 1 on light and on dark pages.
INK = "#747b84"
STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "ytick.color"), INK),
    "savefig.transparent": True,
    # Outlines look the same whichever fonts the reader has.
    "svg.fonttype": "path",
    "font.size": 10,
}
WAYS = {
    ALLOCATING: ("A new result", plot.GREEN),
    PREPARED: ("Into a given array", plot.BLUE),
    TUNED: ("Into a given array, tuned", plot.ORANGE),
}
SUITES = {"linear": "Pruned layers", "spmm": "Pruned layers", "graph": "Graphs"}


def label(case: str) -> str:
    family, _, width = case.partition("-")
    work = f"X @ A.T, batch {width}" if family == "linear" else f"A @ B, width {width}"
    return f"{SUITES.get(family, 'Scientific')}: {'a vector' if width == '1' else work}"


def draw(figures: dict[str, Any], path: Path) -> None:
    cases = {name: case["ways"] for name, case in figures["cases"].items() if case["speedup"]}
    if not cases:
        raise ValueError("no peer ran, so there are no speed-ups to draw")
    ways = [way for way in WAYS if all(way in case for case in cases.values())]
    raced = (name for case in cases.values() for name in case[PREPARED]["speedup_over"])
    peers = ", ".join(map(peer_title, dict.fromkeys(raced)))
    places, thickness = np.arange(len(cases)), 0.76 / len(ways)

    with plot.figure(path, (7.6, 1.15 + 0.42 * len(cases)), STYLE) as figure:
        axes = figure.subplots()
        for number, way in enumerate(ways):
            title, colour = WAYS[way]
            lengths = [case[way]["speedup"] for case in cases.values()]
            centres = places + (number + 0.5) * thickness - 0.38
            bars = axes.barh(centres, lengths, 0.9 * thickness, color=colour, label=title)
            axes.bar_label(bars, fmt="%.2f×", padding=3, fontsize=9)
        axes.axvline(1, color=INK, linewidth=0.8, linestyle="--", zorder=0)
        axes.set_xticks([1], ["1×"], color=INK)
        axes.set_yticks(places, map(label, cases))
        axes.set_ylim(len(cases) - 0.5, -0.5)
        axes.margins(x=0.1)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        figure.suptitle(
            "Speed-up over the fastest peer on each matrix", fontweight="bold", fontsize=11
        )
        setting = f"{figures['processor']}, {figures['threads']} threads, float32"
        figure.supxlabel(f"Peers: {peers}.\nGeometric means. {setting}", fontsize=8)
        if len(ways) > 1:
            axes.legend(loc="lower right", frameon=False)
