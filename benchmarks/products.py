"""The race of `tulle bench` on pruned layers, graphs and scientific matrices, from a cold cache."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import tulle
from arguments import chosen_suites, suite_parser
from tulle._bench import report
from tulle._bench.kernels import ALLOCATING, PREPARED, RAW, UNTUNED_WAYS, fresh_cache
from tulle._bench.markdown import ratio, table
from tulle._bench.peak import Peak, measure_peak
from tulle._bench.peers import Peers
from tulle._bench.race import Suite, run_suites
from tulle._cli import exit_status
from tulle._cli_text import check_output_path, seconds

SUITES = {
    "pruned": ["linear-256", "linear-32", "linear-1", "spmm-256"],
    "graphs": ["graph-128", "graph-32", "graph-1"],
    "science": ["science-1"],
}


def with_worst(suite: Suite) -> str:
    return f"{ratio(suite.speedup())} ({ratio(suite.worst.speedup() if suite.worst else None)})"


def overview(suites: Sequence[Suite], peers: Peers, peak: Peak) -> str:
    """The two tables of docs/benchmarks.md: over the best peer, and over each one."""
    names = report.raced(suites, peers)
    best, each = [], []
    for suite in suites:
        case, prepared = f"`{suite.case.name}`", suite.led_by(PREPARED)
        speedups = [with_worst(suite.led_by(way)) for way in (PREPARED, ALLOCATING, RAW)]
        rate = [f"{prepared.gflops:.1f}", f"{prepared.gflops / peak.gflops:.0%}"]
        best.append([case, *speedups, *rate])
        each.append([case, *(ratio(prepared.speedup(name)) for name in names)])
    header = ["Case", "Prepared", "Allocating", "Raw CSR", "GFLOP/s", "Of peak"]
    titles = ["Case", *map(report.peer_title, names)]
    return f"### Overview\n\n{table(header, best)}\n\n{table(titles, each)}"


def run(arguments: argparse.Namespace) -> None:
    if arguments.json:
        check_output_path(arguments.json)
    chosen, rounds = chosen_suites(arguments, SUITES), arguments.rounds
    peers = Peers(tulle.get_num_threads())
    peak = measure_peak(rounds)
    suites = []
    for files, cases in chosen:
        for suite in run_suites(files, cases, peers, UNTUNED_WAYS, rounds, arguments.tune):
            print(report.details(suite, peers), end="\n\n", flush=True)
            suites.append(suite)
        peak = max(peak, measure_peak(rounds))

    print(report.summary(suites, peers, peak), overview(suites, peers, peak), sep="\n\n")
    if arguments.json:
        figures = {"tune_seconds": arguments.tune, **report.as_json(suites, peers, peak)}
        arguments.json.write_text(json.dumps(figures, indent=2) + "\n")


def main() -> int:
    parser = suite_parser(__doc__, SUITES)
    parser.add_argument(
        "--tune",
        type=seconds,
        metavar="SECONDS",
        help="also race a plan found by measuring for this long per matrix and case",
    )
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="write the figures here, for speedup_chart.py"
    )
    arguments = parser.parse_args()
    with fresh_cache():
        return exit_status(parser.prog, lambda: run(arguments))


if __name__ == "__main__":
    sys.exit(main())
