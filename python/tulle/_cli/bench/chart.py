"""The picture of `tulle bench --plot`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tulle._cli import plot
from tulle._cli.bench import report
from tulle._cli.bench.kernels import ALLOCATING, PREPARED, RAW, TUNED
from tulle._cli.bench.markdown import ratio
from tulle._cli.bench.peers import Peers
from tulle._cli.bench.race import Series

_COLOURS = {RAW: plot.GREY, ALLOCATING: plot.GREEN, PREPARED: plot.BLUE, TUNED: plot.ORANGE}
_INCHES_PER_BAR = 0.16
# Thousands of matrices would otherwise ask for more pixels than matplotlib can hold.
_MAX_INCHES = 100


def _draw_series(axes: Any, series: Series, ways: Sequence[str]) -> None:
    """Speed-ups, or GFLOP/s where no peer ran."""
    is_contested = series.speedup() is not None
    thickness = 0.8 / len(ways)
    places = np.arange(len(series.races))
    for number, way in enumerate(ways):
        races = series.led_by(way).races
        if is_contested:
            lengths = [race.speedup() or 0 for race in races]
            labels = [ratio(race.speedup()) for race in races]
        else:
            lengths = [race.gflops for race in races]
            labels = [f"{length:.1f}" for length in lengths]
        offset = (number + 0.5) * thickness - 0.4
        legend = report.WAY_TITLES[way]
        bars = axes.barh(places + offset, lengths, thickness, color=_COLOURS[way], label=legend)
        axes.bar_label(bars, labels, padding=2, fontsize=7)
    if is_contested:
        axes.axvline(1, color="black", linewidth=0.8, linestyle=":")
    axes.set_title(f"{series.case.name}: {series.case.work}")
    axes.set_xlabel("Speed-up over the best peer" if is_contested else "GFLOP/s")
    axes.set_yticks(places, [race.matrix for race in series.races])
    axes.set_ylim(len(places) - 0.5, -0.5)
    axes.margins(x=0.18)


def draw(path: Path, all_series: Sequence[Series], peers: Peers) -> None:
    ways = [way for way in _COLOURS if way in all_series[0].ways]
    names = [race.matrix for race in all_series[0].races]
    width = 3 * len(all_series) + 1.5 + 0.07 * max(map(len, names))
    height = 1.6 + _INCHES_PER_BAR * (len(ways) + 0.5) * len(names)
    with plot.figure(path, (min(width, _MAX_INCHES), min(height, _MAX_INCHES))) as figure:
        [panels] = figure.subplots(1, len(all_series), sharey=True, squeeze=False)
        for axes, series in zip(panels, all_series, strict=True):
            _draw_series(axes, series, ways)
        against = ", ".join(map(report.peer_title, report.raced(all_series, peers))) or "none"
        figure.suptitle(f"{report.machine()}. Peers: {against}", wrap=True)
        handles = panels[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside lower center", ncols=len(ways), frameon=False)
