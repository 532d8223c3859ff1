"""The results of a benchmark, as Markdown and as JSON."""

import platform
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import tulle
from tulle._cli.bench.kernels import ALLOCATING, PREPARED, RAW, TUNED
from tulle._cli.bench.markdown import ABSENT, duration, ratio, table
from tulle._cli.bench.peak import Peak
from tulle._cli.bench.peers import DENSE_PEERS, Peers
from tulle._cli.bench.race import Series, Standings

WAY_TITLES = {TUNED: "tuned", PREPARED: "prepared", ALLOCATING: "allocating", RAW: "raw CSR"}

_SUMMARY_HEADER = (
    "Case",
    "Work",
    "Tulle",
    "Over best peer",
    "Worst matrix",
    "GFLOP/s",
    "Of peak",
    "Preparation",
)


def _processor() -> str:
    found = re.search(r"^model name\s*:\s*(.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


def machine() -> str:
    return f"{_processor()}, {tulle.get_num_threads()} threads"


def peer_title(name: str) -> str:
    return "NumPy dense" if name == "dense" else name


def raced(all_series: Sequence[Series], peers: Peers) -> list[str]:
    """The peers that were timed on some matrix."""
    return [name for name in peers.names if any(series.speedup(name) for series in all_series)]


def field(all_series: Sequence[Series], peers: Peers) -> str:
    """Who took part and who did not, without which a speed-up means nothing."""
    versions = ", ".join(f"{name} ({version})" for name, version in peers.versions.items())
    names = ", ".join(map(peer_title, raced(all_series, peers)))
    lines = [f"Raced: {names}. Versions: {versions}." if names else "Raced: no peer."]
    lines += [f"Not installed: {absence}." for absence in peers.absences]
    if peers.unwanted:
        lines.append(f"Not asked for: {', '.join(peers.unwanted)}.")
    if peers.missing or peers.unwanted:
        lines.append("A peer that did not race may be faster than those that did.")
    return "\n".join(lines)


def left_out(races: Sequence[Standings], peers: Peers) -> list[str]:
    """A sentence for each reason why a peer that is installed has no time."""
    notes = [
        f"Left out for a wrong result on {race.matrix}: {'; '.join(race.disqualified)}."
        for race in races
        if race.disqualified
    ]
    if dense := set(DENSE_PEERS).intersection(peers.names):
        too_large = [
            race.matrix
            for race in races
            if not any(race.fastest(name) or name in race.disqualified for name in dense)
        ]
        if too_large:
            notes.append(f"Too large for a dense product: {', '.join(too_large)}.")
    return notes


def _race_row(race: Standings, ways: Sequence[str], libraries: Sequence[str]) -> list[str]:
    others = map(race.fastest, libraries)
    return [
        race.matrix,
        f"{race.shape[0]} x {race.shape[1]}",
        str(race.nnz),
        *(duration(race.led_by(way).tulle.seconds) for way in ways),
        *(duration(other.seconds if other else None) for other in others),
        race.peer.name if race.peer else ABSENT,
        ratio(race.speedup()),
        f"{race.gflops:.1f}",
    ]


def _plan_rows(series: Series) -> list[list[str]]:
    return [
        [
            race.matrix,
            WAY_TITLES[race.tulle.name],
            ratio(race.speedup()),
            duration(race.tulle.preparation_seconds),
            race.tulle.plan,
        ]
        for race in (race.led_by(way) for race in series.races for way in series.ways)
        if race.tulle.plan
    ]


def details(series: Series, peers: Peers) -> str:
    """One row per matrix, with the fastest variant of each library."""
    libraries = peers.names
    header = ["Matrix", "Shape", "Entries", *series.ways, *libraries, "Best peer"]
    header += ["Speed-up", "GFLOP/s"]
    parts = [
        f"### {series.case.name}: {series.case.work}",
        table(header, (_race_row(race, series.ways, libraries) for race in series.races)),
    ]
    if plans := _plan_rows(series):
        parts.append(table(["Matrix", "Tulle", "Speed-up", "Preparation", "Plan"], plans))
    return "\n\n".join([*parts, *left_out(series.races, peers)])


def _summary_row(series: Series, peak: Peak) -> list[str]:
    worst = series.worst
    return [
        series.case.name,
        series.case.work,
        WAY_TITLES[series.ways[0]],
        ratio(series.speedup()),
        f"{ratio(worst.speedup())} {worst.matrix}" if worst else ABSENT,
        f"{series.gflops:.1f}",
        f"{series.gflops / peak.gflops:.0%}",
        duration(series.preparation_seconds),
    ]


def summary(all_series: Sequence[Series], peers: Peers, peak: Peak) -> str:
    """The geometric means, and what a reader needs to know to compare them with others."""
    led = [series.led_by(way) for series in all_series for way in series.ways]
    parts = [
        "### Geometric means",
        f"{machine()}, float32. Peak: {peak.gflops:.0f} GFLOP/s, by {peak.measured_by}.\n"
        + field(all_series, peers),
        table(_SUMMARY_HEADER, (_summary_row(series, peak) for series in led)),
    ]
    if names := raced(all_series, peers):
        rows = (
            [series.case.name, WAY_TITLES[series.ways[0]], *map(ratio, map(series.speedup, names))]
            for series in led
        )
        parts += ["Over each peer, where it ran:", table(["Case", "Tulle", *names], rows)]
    return "\n\n".join(parts)


def as_markdown(all_series: Sequence[Series], peers: Peers, peak: Peak) -> str:
    return "\n\n".join(
        [*(details(series, peers) for series in all_series), summary(all_series, peers, peak)]
    )


def _race_as_json(race: Standings) -> dict[str, object]:
    return {
        "matrix": race.matrix,
        "shape": race.shape,
        "nnz": race.nnz,
        "speedup": race.speedup(),
        "best_peer": race.peer.name if race.peer else None,
        "gflops": race.gflops,
        "seconds": {timing.name: timing.seconds for timing in race.timings},
        "preparation_seconds": {timing.name: timing.preparation_seconds for timing in race.timings},
        "plans": {timing.name: timing.plan for timing in race.timings if timing.plan},
        "disqualified": race.disqualified,
    }


def _figures(series: Series, peers: Peers, peak: Peak) -> dict[str, object]:
    worst = series.worst
    return {
        "speedup": series.speedup(),
        "speedup_over_mkl": series.speedup("MKL"),
        "speedup_over": {name: series.speedup(name) for name in raced([series], peers)},
        "worst_matrix": worst.matrix if worst else None,
        "worst_speedup": worst.speedup() if worst else None,
        "gflops": series.gflops,
        "share_of_peak": series.gflops / peak.gflops,
        "preparation_seconds": series.preparation_seconds,
    }


def as_json(all_series: Sequence[Series], peers: Peers, peak: Peak) -> dict[str, object]:
    return {
        "processor": _processor(),
        "threads": tulle.get_num_threads(),
        "peak": asdict(peak),
        "peers": peers.versions,
        "missing_peers": peers.missing,
        "cases": {
            series.case.name: {
                "work": series.case.work,
                **_figures(series, peers, peak),
                "ways": {way: _figures(series.led_by(way), peers, peak) for way in series.ways},
                "matrices": [_race_as_json(race) for race in series.races],
            }
            for series in all_series
        },
    }
