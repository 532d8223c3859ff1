"""`ops.matmul` on a SparseMatrix against the best peer, without tuning and with it."""

import argparse
import json
import sys
from collections import ChainMap
from pathlib import Path

import tulle
from arguments import chosen_suites, suite_parser
from tulle._bench import report
from tulle._bench.kernels import PREPARED, TUNED, fresh_cache
from tulle._bench.markdown import ABSENT, ratio, table, verdict
from tulle._bench.peak import Peak, measure_peak
from tulle._bench.peers import Peers
from tulle._bench.race import Suite, run_suites
from tulle._cli import exit_status
from tulle._cli_text import check_output_path, seconds

# By folder and case: the geometric mean of peer time / Tulle time to reach with tuning.
TARGETS = {
    "pruned": {"linear-256": 5.5, "linear-32": 3.8, "linear-1": 1.4, "spmm-256": 3.2},
    "graphs": {"graph-128": 2.3, "graph-32": 2.3, "graph-1": 1.6},
    "science": {"science-1": 1.5},
}
SHARE_OF_TARGET = {PREPARED: 0.9, TUNED: 1.0}
WORST_MATRIX_TARGET = 0.9


def summary_row(suite: Suite, way: str, peak: Peak) -> list[str]:
    suite = suite.led_by(way)
    target = ChainMap(*TARGETS.values())[suite.case.name] * SHARE_OF_TARGET[way]
    verdicts = [ABSENT, ABSENT]
    if suite.worst:
        is_met = (suite.speedup() >= target, suite.worst.speedup() >= WORST_MATRIX_TARGET)
        verdicts = list(map(verdict, is_met))
    return [*report.summary_row(suite, peak), ratio(target), *verdicts]


def run(arguments: argparse.Namespace) -> None:
    if arguments.json:
        check_output_path(arguments.json)
    chosen, rounds = chosen_suites(arguments, TARGETS), arguments.rounds
    tune_seconds = None if arguments.no_tuning else arguments.tune
    peers = Peers(tulle.get_num_threads())
    peak = measure_peak(rounds)
    suites = []
    for files, cases in chosen:
        for suite in run_suites(files, cases, peers, [PREPARED], rounds, tune_seconds):
            print(report.details(suite, peers), end="\n\n", flush=True)
            suites.append(suite)
        peak = max(peak, measure_peak(rounds))

    rows = [summary_row(suite, way, peak) for suite in suites for way in reversed(suite.ways)]
    header = [*report.SUMMARY_HEADER, "Target", "Verdict", f"Worst >= {WORST_MATRIX_TARGET}"]
    print(f"### Geometric means\n\n{report.setting(peers, peak)}\n\n{table(header, rows)}")
    if arguments.json:
        figures = {"tune_seconds": tune_seconds, **report.as_json(suites, peers, peak)}
        arguments.json.write_text(json.dumps(figures, indent=2) + "\n")


def main() -> int:
    parser = suite_parser(__doc__, TARGETS)
    tuning = parser.add_mutually_exclusive_group()
    tuning.add_argument(
        "--tune",
        type=seconds,
        default=1.5,
        metavar="SECONDS",
        help="per matrix and case (default: %(default)s)",
    )
    tuning.add_argument("--no-tuning", action="store_true", help="race only the planner's choice")
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="write the figures here, for speedup_chart.py"
    )
    arguments = parser.parse_args()
    with fresh_cache():
        return exit_status(parser.prog, lambda: run(arguments))


if __name__ == "__main__":
    sys.exit(main())
