"""Chooses the cells of the sweep and their order, and reports the worst."""

import itertools
import math
import random
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from benchmarks.options import Options
from benchmarks.race import Section
from benchmarks.sweep import grid, matrices, operators
from benchmarks.sweep.cells import Cell, Fault, Place, measure
from tulle._cli.bench.markdown import ABSENT, duration, ratio, table
from tulle._cli.bench.timing import WrongResultError
from tulle._progress import progress

T = TypeVar("T")

# Under this, a call's fixed cost decides, so those cells are listed apart.
MANY_ELEMENTS = 100_000
LISTED = 40
_PLACE = ["Job", "Size", "Density", "Type", "Interface"]


class Heat(NamedTuple):
    """One race, in which all interfaces take turns."""

    job: int
    size: str
    density: float | None
    dtype: str


def jobs() -> list[grid.Job]:
    return [*operators.jobs(), *matrices.jobs()]


def _among(values: Iterable[T], wanted: Collection[T]) -> list[T]:
    return [value for value in values if not wanted or value in wanted]


def _heats(chosen: Sequence[grid.Job], options: Options) -> list[Heat]:
    """Shuffled, with a turn for every operator before any has another, so that a part is a sample.

    A narrow type comes straight after float32, with which it is compared.
    """
    sizes = _among(grid.SCALES, options.size or options.sized([], ["small"]))
    heats = []
    for number, job in enumerate(chosen):
        densities = _among(
            grid.DENSITIES, options.density or options.sized([], grid.DENSITIES[-1:])
        )
        types = _among(job.types, options.type or options.some(job.types))
        if not job.is_sparse:
            densities = [] if options.density else [None]
        if _among(job.interfaces, options.interface):
            heats += [Heat(number, *point) for point in itertools.product(sizes, densities, types)]
    random.Random(options.seed).shuffle(heats)
    counts, turns = Counter(), {}
    for heat in heats:
        counts[chosen[heat.job].operator] += 1
        turns[heat] = counts[chosen[heat.job].operator]
    ordered = []
    for heat in sorted(heats, key=turns.__getitem__):
        if heat.dtype in grid.NARROW and "float32" in chosen[heat.job].types:
            ordered.append(heat._replace(dtype="float32"))
        ordered.append(heat)
    return list(dict.fromkeys(ordered))


def _words(place: Place) -> list[str]:
    density = f"{place.density:.0%}" if place.density else ABSENT
    return [place.job, place.size, density, place.type, place.interface or ABSENT]


def _listing(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[Section]:
    """Of rows that differ only in their interface, it keeps the first."""
    firsts: dict[tuple[str, ...], Sequence[str]] = {}
    for row in rows:
        firsts.setdefault(tuple(row[: _PLACE.index("Interface")]), row)
    if rows := list(firsts.values()):
        count = f"{min(len(rows), LISTED)} of {len(rows)}"
        yield Section(f"### {title}: {count}\n\n{table([*_PLACE, *header], rows[:LISTED])}")


def _row(cell: Cell) -> list[str]:
    peer = min(cell.peers, key=cell.peers.__getitem__)
    times = [duration(cell.seconds), peer, duration(cell.peers[peer]), f"{cell.speedup:.3f}x"]
    return [*_words(cell.place), f"{cell.elements:,}", *times]


def report(cells: Sequence[Cell], faults: Sequence[Fault]) -> Iterator[Section]:
    ranked = sorted(cells, key=lambda cell: cell.speedup or math.inf)
    header = ["Elements", "Tulle", "Best peer", "Its time", "Speed-up"]
    for is_large, words in ((True, "at least"), (False, "under")):
        rows = [_row(c) for c in ranked if c.peers and (c.elements >= MANY_ELEMENTS) == is_large]
        yield from _listing(f"The worst cells of {words} {MANY_ELEMENTS:,} elements", header, rows)

    seconds = {cell.place: cell.seconds for cell in cells}
    costs = {
        place: own / single
        for place, own in seconds.items()
        if place.type in grid.NARROW and (single := seconds.get(place._replace(type="float32")))
    }
    slowest = sorted(costs, key=costs.__getitem__, reverse=True)
    rows = [[*_words(place), duration(seconds[place]), ratio(costs[place])] for place in slowest]
    yield from _listing("The slowest narrow types", ["Tulle", "Time over float32's"], rows)

    rows = [[*_words(cell.place), duration(cell.seconds)] for cell in cells if not cell.peers]
    yield from _listing("Without a peer", ["Tulle"], rows)
    for is_wrong, title in ((False, "Refused"), (True, "Wrong")):
        rows = [[*_words(f.place), f.message] for f in faults if f.is_wrong == is_wrong]
        yield from _listing(title, ["Error"], rows)

    def flat(item: Cell | Fault) -> dict[str, object]:
        fields = item._asdict()
        return fields.pop("place")._asdict() | fields

    figures = [
        flat(cell) | {"speedup": cell.speedup, "over_float32": costs.get(cell.place)}
        for cell in ranked
    ]
    legend = "In a job's name, S is a sparse operand and d a dense one."
    yield Section(legend, {"cells": figures, "faults": list(map(flat, faults))})


def sweep(options: Options) -> Iterator[Section]:
    chosen = grid.named(jobs(), options.operator)
    if not (heats := _heats(chosen, options)):
        raise ValueError("no cell of the sweep passes all these filters")
    deadline = time.monotonic() + (options.seconds or math.inf)
    found: list[Cell | Fault] = []
    done = 0
    with progress("Sweeping", len(heats)) as bar, np.errstate(all="ignore"):
        while done < len(heats) and time.monotonic() < deadline:
            number, *point = heats[done]
            job = chosen[number]
            bar.describe(job.name)
            found += measure(job, *point, _among(job.interfaces, options.interface), options.pace)
            done += 1
            bar.advance()
    faults = [item for item in found if isinstance(item, Fault)]
    yield Section(f"{done} of {len(heats)} races ran.")
    yield from report([item for item in found if isinstance(item, Cell)], faults)
    if wrong := [fault for fault in faults if fault.is_wrong]:
        raise WrongResultError(wrong[0].message)
