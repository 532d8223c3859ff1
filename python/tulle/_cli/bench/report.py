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
from tulle._cli.bench.race import Race, Suite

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


def raced(suites: Sequence[Suite], peers: Peers) -> list[str]:
    """The peers that were timed on some matrix."""
    return [name for name in peers.names if any(suite.speedup(name) for suite in suites)]


def field(suites: Sequence[Suite], peers: Peers) -> str:
    """Who took part and who did not, without which a speed-up means nothing."""
    versions = ", ".join(f"{name} ({version})" for name, version in peers.versions.items())
    names = ", ".join(map(peer_title, raced(suites, peers)))
    lines = [f"Raced: {names}. Versions: {versions}." if names else "Raced: no peer."]
    lines += [f"Not installed: {absence}." for absence in peers.absences]
    if peers.unwanted:
        lines.append(f"Not asked for: {', '.join(peers.unwanted)}.")
    if peers.missing or peers.unwanted:
        lines.append("A peer that did not race may be faster than those that did.")
    return "\n".join(lines)


def left_out(races: Sequence[Race], peers: Peers) -> list[str]:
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


def _race_row(race: Race, ways: Sequence[str], libraries: Sequence[str]) -> list[str]:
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


def _plan_rows(suite: Suite) -> list[list[str]]:
    return [
        [
            race.matrix,
            WAY_TITLES[race.tulle.name],
            ratio(race.speedup()),
            duration(race.tulle.preparation_seconds),
            race.tulle.plan,
        ]
        for race in (race.led_by(way) for race in suite.races for way in suite.ways)
        if race.tulle.plan
    ]


def details(suite: Suite, peers: Peers) -> str:
    """One row per matrix, with the fastest variant of each library."""
    libraries = peers.names
    header = ["Matrix", "Shape", "Entries", *suite.ways, *libraries, "Best peer"]
    header += ["Speed-up", "GFLOP/s"]
    parts = [
        f"### {suite.case.name}: {suite.case.work}",
        table(header, (_race_row(race, suite.ways, libraries) for race in suite.races)),
    ]
    if plans := _plan_rows(suite):
        parts.append(table(["Matrix", "Tulle", "Speed-up", "Preparation", "Plan"], plans))
    return "\n\n".join([*parts, *left_out(suite.races, peers)])


def _summary_row(suite: Suite, peak: Peak) -> list[str]:
    worst = suite.worst
    return [
        suite.case.name,
        suite.case.work,
        WAY_TITLES[suite.ways[0]],
        ratio(suite.speedup()),
        f"{ratio(worst.speedup())} {worst.matrix}" if worst else ABSENT,
        f"{suite.gflops:.1f}",
        f"{suite.gflops / peak.gflops:.0%}",
        duration(suite.preparation_seconds),
    ]


def summary(suites: Sequence[Suite], peers: Peers, peak: Peak) -> str:
    """The geometric means, and what a reader needs to know to compare them with others."""
    led = [suite.led_by(way) for suite in suites for way in suite.ways]
    parts = [
        "### Geometric means",
        f"{machine()}, float32. Peak: {peak.gflops:.0f} GFLOP/s, by {peak.measured_by}.\n"
        + field(suites, peers),
        table(_SUMMARY_HEADER, (_summary_row(suite, peak) for suite in led)),
    ]
    if names := raced(suites, peers):
        rows = (
            [suite.case.name, WAY_TITLES[suite.ways[0]], *map(ratio, map(suite.speedup, names))]
            for suite in led
        )
        parts += ["Over each peer, where it ran:", table(["Case", "Tulle", *names], rows)]
    return "\n\n".join(parts)


def as_markdown(suites: Sequence[Suite], peers: Peers, peak: Peak) -> str:
    return "\n\n".join([*(details(suite, peers) for suite in suites), summary(suites, peers, peak)])


def _race_as_json(race: Race) -> dict[str, object]:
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


def _figures(suite: Suite, peers: Peers, peak: Peak) -> dict[str, object]:
    worst = suite.worst
    return {
        "speedup": suite.speedup(),
        "speedup_over_mkl": suite.speedup("MKL"),
        "speedup_over": {name: suite.speedup(name) for name in raced([suite], peers)},
        "worst_matrix": worst.matrix if worst else None,
        "worst_speedup": worst.speedup() if worst else None,
        "gflops": suite.gflops,
        "share_of_peak": suite.gflops / peak.gflops,
        "preparation_seconds": suite.preparation_seconds,
    }


def as_json(suites: Sequence[Suite], peers: Peers, peak: Peak) -> dict[str, object]:
    return {
        "processor": _processor(),
        "threads": tulle.get_num_threads(),
        "peak": asdict(peak),
        "peers": peers.versions,
        "missing_peers": peers.missing,
        "cases": {
            suite.case.name: {
                "work": suite.case.work,
                **_figures(suite, peers, peak),
                "ways": {way: _figures(suite.led_by(way), peers, peak) for way in suite.ways},
                "matrices": [_race_as_json(race) for race in suite.races],
            }
            for suite in suites
        },
    }
