"""What a suite has measured, as Markdown and as JSON."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from benchmarks.race import Figure, Result, Section
from tulle._cli.bench.markdown import ABSENT, duration, ratio, table

Measured = Result | Figure | Section

_BEST = "the best peer"


def _speedups(result: Result, way: str) -> dict[str, float]:
    others = {**result.peers, **result.for_scale}
    if result.peers:
        others[_BEST] = min(result.peers.values())
    return {name: seconds / result.tulle[way] for name, seconds in others.items()}


def _race_table(title: str, way: str, results: Sequence[Result]) -> str:
    """A row for each input, and then their geometric mean, their worst and their best."""
    peers = list(dict.fromkeys(name for result in results for name in result.peers))
    for_scale = dict.fromkeys(name for result in results for name in result.for_scale)
    columns = [*([_BEST] if len(peers) > 1 else []), *peers, *for_scale]
    lines = [(one.name, duration(one.tulle[way]), _speedups(one, way)) for one in results]
    if len(results) > 1:
        ratios = {name: [each[name] for *_, each in lines if name in each] for name in columns}
        for label, fold in (("Geometric mean", geometric_mean), ("Worst", min), ("Best", max)):
            lines.append((label, ABSENT, {name: fold(ratios[name]) for name in columns}))
    heading, power = ("Time over", -1) if results[0].as_cost else ("Over", 1)
    rows = [
        [label, time, *(ratio(each[name] ** power if name in each else None) for name in columns)]
        for label, time, each in lines
    ]
    return table([title, way, *(f"{heading} {name}" for name in columns)], rows)


def _quantity(value: float, unit: str) -> str:
    if unit in ("s", "x"):
        return duration(value) if unit == "s" else ratio(value)
    digits = 0 if float(value).is_integer() or abs(value) >= 100 else 2
    return f"{value:,.{digits}f} {unit}".strip()


def as_markdown(measured: Sequence[Measured]) -> Iterator[str]:
    races, figures, notes = defaultdict(list), defaultdict(list), []
    for item in measured:
        if isinstance(item, Section):
            notes.append(item.text)
        elif isinstance(item, Figure):
            figures[item.table].append([item.name, _quantity(item.value, item.unit)])
        else:
            for way in item.tulle:
                races[item.table, way].append(item)
            if names := ", ".join(item.left_out):
                notes.append(f"Left out for a wrong result in {item.table}, {item.name}: {names}.")
    yield from (_race_table(*key, results) for key, results in races.items())
    yield from (table([title, "Measured"], rows) for title, rows in figures.items())
    yield from notes


def as_json(measured: Sequence[Measured]) -> dict[str, object]:
    found: dict[str, object] = {
        key: [item._asdict() for item in measured if isinstance(item, kind)]
        for key, kind in (("races", Result), ("figures", Figure))
    }
    for item in measured:
        if isinstance(item, Section):
            found.update(item.data)
    return found
