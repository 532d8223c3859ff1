"""The results of a benchmark, as Markdown and as JSON."""

import platform
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import tulle
from tulle._bench.kernels import PREPARED, RAW, TUNED
from tulle._bench.markdown import ABSENT, duration, ratio, table
from tulle._bench.peak import Peak
from tulle._bench.peers import Peers
from tulle._bench.race import Race, Suite

WAY_TITLES = {TUNED: "tuned", PREPARED: "prepared", RAW: "raw CSR"}

SUMMARY_HEADER = (
    "Case",
    "Work",
    "Tulle",
    "Over best peer",
    "Over MKL",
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


def setting(peers: Peers, peak: Peak) -> str:
    """What a reader needs to know to compare these figures with others."""
    versions = ", ".join(f"{name} ({version})" for name, version in peers.versions.items())
    lines = [
        f"{machine()}, float32. Peak: {peak.gflops:.0f} GFLOP/s, by {peak.measured_by}.",
        f"Against: {versions or 'nothing'}. Dense GEMM is shown for scale, and is never the peer.",
    ]
    if peers.missing:
        lines.append(f"Not installed: {', '.join(peers.missing)}. The best of the rest stands in.")
    return "\n".join(lines)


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
    libraries = list(peers.versions)
    header = ["Matrix", "Shape", "Entries", *suite.ways, *libraries, "Best peer"]
    header += ["Speed-up", "GFLOP/s"]
    parts = [
        f"### {suite.case.name}: {suite.case.work}",
        table(header, (_race_row(race, suite.ways, libraries) for race in suite.races)),
    ]
    if plans := _plan_rows(suite):
        parts.append(table(["Matrix", "Tulle", "Speed-up", "Preparation", "Plan"], plans))
    parts += [
        f"Left out for a wrong result on {race.matrix}: {'; '.join(race.disqualified)}."
        for race in suite.races
        if race.disqualified
    ]
    return "\n\n".join(parts)


def summary_row(suite: Suite, peak: Peak) -> list[str]:
    worst = suite.worst
    return [
        suite.case.name,
        suite.case.work,
        WAY_TITLES[suite.ways[0]],
        ratio(suite.speedup()),
        ratio(suite.speedup("MKL")),
        f"{ratio(worst.speedup())} {worst.matrix}" if worst else ABSENT,
        f"{suite.gflops:.1f}",
        f"{suite.gflops / peak.gflops:.0%}",
        duration(suite.preparation_seconds),
    ]


def as_markdown(suites: Sequence[Suite], peers: Peers, peak: Peak) -> str:
    rows = (summary_row(suite.led_by(way), peak) for suite in suites for way in suite.ways)
    return "\n\n".join(
        [
            setting(peers, peak),
            *(details(suite, peers) for suite in suites),
            "### Geometric means",
            table(SUMMARY_HEADER, rows),
        ]
    )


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


def _figures(suite: Suite, peak: Peak) -> dict[str, object]:
    worst = suite.worst
    return {
        "speedup": suite.speedup(),
        "speedup_over_mkl": suite.speedup("MKL"),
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
                **_figures(suite, peak),
                "ways": {way: _figures(suite.led_by(way), peak) for way in suite.ways},
                "matrices": [_race_as_json(race) for race in suite.races],
            }
            for suite in suites
        },
    }
