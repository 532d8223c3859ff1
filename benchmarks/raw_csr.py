"""Raw CSR kernels against the best peer, on pruned layers, graphs and scientific matrices."""

import argparse
import sys
from collections import ChainMap

import tulle
from arguments import chosen_suites, suite_parser
from tulle._bench import report
from tulle._bench.kernels import RAW, fresh_cache
from tulle._bench.markdown import ABSENT, ratio, table, verdict
from tulle._bench.peak import measure_peak
from tulle._bench.peers import Peers
from tulle._bench.race import run_suites
from tulle._cli import exit_status

# By folder and case: the geometric mean of peer time / Tulle time to reach.
TARGETS = {
    "pruned": {"linear-256": 3.2, "linear-32": 2.3, "linear-1": 0.9, "spmm-256": 2.0},
    "graphs": {"graph-128": 1.8, "graph-32": 1.8, "graph-1": 0.9},
    "science": {"science-1": 0.9},
}


def run(arguments: argparse.Namespace) -> None:
    chosen, rounds = chosen_suites(arguments, TARGETS), arguments.rounds
    peers = Peers(tulle.get_num_threads())
    peak = measure_peak(rounds)
    suites = []
    for files, cases in chosen:
        for suite in run_suites(files, cases, peers, [RAW], rounds):
            print(report.details(suite, peers), end="\n\n", flush=True)
            suites.append(suite)
        peak = max(peak, measure_peak(rounds))

    targets = ChainMap(*TARGETS.values())
    rows = []
    for suite in suites:
        speedup, target = suite.speedup(), targets[suite.case.name]
        outcome = verdict(speedup >= target) if speedup else ABSENT
        rows.append([*report.summary_row(suite, peak), ratio(target), outcome])
    print(f"### Geometric means\n\n{report.setting(peers, peak)}\n")
    print(table([*report.SUMMARY_HEADER, "Target", "Verdict"], rows))


def main() -> int:
    parser = suite_parser(__doc__, TARGETS)
    arguments = parser.parse_args()
    with fresh_cache():
        return exit_status(parser.prog, lambda: run(arguments))


if __name__ == "__main__":
    sys.exit(main())
