"""The command `tulle bench`."""

import argparse
import json
from pathlib import Path

import tulle
from tulle._cli import model_inputs, plot
from tulle._cli.bench import chart, models, report
from tulle._cli.bench.cases import Case
from tulle._cli.bench.kernels import UNTUNED_WAYS
from tulle._cli.bench.matrices import find_files
from tulle._cli.bench.peak import measure_peak
from tulle._cli.bench.peers import LIBRARIES, Peers
from tulle._cli.bench.race import run_series
from tulle._cli.bench.timing import ROUNDS
from tulle._cli.text import positive, seconds

SUMMARY = "race Tulle against the installed libraries on your matrices or model"

_DEFAULT_CASES = ("linear-256", "spmm-32", "spmm-1")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="a matrix file, a folder of them, or one ONNX model",
    )
    parser.add_argument(
        "--case",
        action="append",
        help="linear-N is X[N,K] @ A.T; spmm-N, graph-N and science-N are A @ B[K,N]; "
        f"may be repeated (default: {', '.join(_DEFAULT_CASES)})",
    )
    parser.add_argument(
        "--peer",
        action="append",
        type=str.lower,
        choices=[name.lower() for name in LIBRARIES],
        help="race only against this library; may be repeated (default: all that are installed)",
    )
    parser.add_argument(
        "--rounds",
        type=positive,
        default=ROUNDS,
        help="turns per contender, of which the best counts (default: %(default)s)",
    )
    parser.add_argument(
        "--tune",
        type=seconds,
        metavar="SECONDS",
        help="also race a plan found by measuring for this long per matrix and case, and keep it",
    )
    plot.add_argument(parser, "the speed-ups")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    model_inputs.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    if any(map(model_inputs.is_model, arguments.files)):
        if len(arguments.files) > 1:
            raise ValueError("a model must be the only file")
        unused = dict.fromkeys(("case", "peer", "tune", "plot"))
        model_inputs.refuse_unused(arguments, unused, "a model")
        models.run(arguments.files[0], arguments)
        return
    model_inputs.refuse_unused(arguments, dict.fromkeys(("length", "inputs")), "a matrix")
    if arguments.plot:
        plot.check(arguments.plot)
    cases = [Case.parse(name) for name in dict.fromkeys(arguments.case or _DEFAULT_CASES)]
    files = find_files(arguments.files)
    names = [name for name in LIBRARIES if not arguments.peer or name.lower() in arguments.peer]
    peers = Peers(tulle.get_num_threads(), names)
    peak = measure_peak(arguments.rounds)
    all_series = run_series(files, cases, peers, UNTUNED_WAYS, arguments.rounds, arguments.tune)
    peak = max(peak, measure_peak(arguments.rounds))
    if arguments.json:
        print(json.dumps(report.as_json(all_series, peers, peak), indent=2))
    else:
        print(report.as_markdown(all_series, peers, peak))
    if arguments.plot:
        chart.draw(arguments.plot, all_series, peers)
