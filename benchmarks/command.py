"""The command line, which runs each suite in a process of its own, with an empty kernel cache."""

import argparse
import contextlib
import dataclasses
import importlib
import json
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import tulle
from benchmarks import race, report
from benchmarks.options import CASE_NAMES, CASES, Options
from benchmarks.processes import in_new_process
from benchmarks.suites import SUITES
from benchmarks.sweep import grid
from tulle._cli import plot
from tulle._cli.bench import pytorch
from tulle._cli.bench.kernels import fresh_cache
from tulle._cli.bench.report import machine
from tulle._cli.bench.timing import Pace, WrongResultError
from tulle._cli.main import exit_status
from tulle._cli.text import aligned, check_output_path, positive, seconds


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Runs Tulle's benchmarks. docs/benchmarks.md gives the method.",
        epilog="suites:\n" + aligned([(f"  {name}", s.summary) for name, s in SUITES.items()]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="+", choices=SUITES, metavar="SUITE")
    add(
        "--data",
        type=Path,
        default=os.environ.get("TULLE_DATA"),
        metavar="FOLDER",
        help=f"it holds the folders {', '.join(CASES)} (default: $TULLE_DATA)",
    )
    add(
        "--matrix",
        default="",
        metavar="TEXT",
        help="only the files or models with this name in theirs",
    )
    add("--rounds", type=positive, help="turns per contender (default: the suite's own)")
    add("--seconds", type=seconds, help="stop the sweep or a GPU suite after this long")
    add("--json", type=Path, metavar="FILE", help="also write every figure to this file")
    add("--tiny", action="store_true", help="only see that a suite works, on tiny seeded inputs")

    many = {"action": "extend", "nargs": "+", "default": []}
    add = parser.add_argument_group("products").add_argument
    add("--case", **many, choices=CASE_NAMES, metavar="CASE", help="such as graph-32")
    add("--tune", type=seconds, metavar="SECONDS", help="also race a plan tuned for this long")
    add("--plot", type=Path, metavar="FILE", help="draw the README's chart, as .svg or .png")
    add("--sets", type=Path, metavar="FILE", help="for gpu_sweep: JSON in place of gpu/sets.py")

    add = parser.add_argument_group("models").add_argument
    add("--deepsparse", type=Path, metavar="PYTHON", help="of an environment that has DeepSparse")

    add = parser.add_argument_group("sweep").add_argument
    add("--operator", **many, metavar="NAME", help="such as matmul or 'conv*'; also for streams")
    add("--interface", **many, choices=grid.INTERFACES)
    add("--type", **many, choices=grid.TOLERANCES)
    add("--size", **many, choices=grid.SCALES)
    add("--density", **many, type=float, choices=grid.DENSITIES)
    add("--seed", type=int, default=0, help="chooses the sample")
    return parser


@contextlib.contextmanager
def _tiny_data() -> Iterator[Path]:
    """In each folder, a positive definite matrix whose diagonal varies."""
    matrix = np.diag(np.arange(3.0, 63)) - np.eye(60, k=1) - np.eye(60, k=-1)
    with tempfile.TemporaryDirectory() as data:
        for folder in CASES:
            Path(data, folder).mkdir()
            tulle.write(Path(data, folder, f"{folder}.mtx.gz"), tulle.sparse(matrix))
        yield Path(data)


def measure(name: str, options: Options) -> tuple[list[report.Measured], str | None]:
    """What the suite has measured, and the wrong result that ended it, if one did."""
    declare = getattr(importlib.import_module(f"benchmarks.{SUITES[name].module}"), name)
    warnings.filterwarnings("ignore", "Sparse")  # PyTorch's, that its CSR tensors are in beta.
    if "torch" in sys.modules:
        pytorch.start(tulle.get_num_threads())
    measured: list[report.Measured] = []
    try:
        for item in declare(options):
            measured.append(race.run(item, options.pace) if isinstance(item, race.Race) else item)
    except WrongResultError as error:
        return measured, str(error)
    return measured, None


def _options(arguments: argparse.Namespace, name: str, data: Path | None) -> Options:
    suite = SUITES[name]
    pace = Pace(1, 0) if arguments.tiny else suite.pace
    given = vars(arguments) | {"data": data}
    given["pace"] = pace._replace(rounds=arguments.rounds or pace.rounds)
    return Options(**{field.name: given[field.name] for field in dataclasses.fields(Options)})


def _run(arguments: argparse.Namespace) -> None:
    if arguments.json:
        check_output_path(arguments.json)
    if arguments.plot:
        plot.check(arguments.plot)
    figures: dict[str, object] = {"machine": machine()}
    with _tiny_data() if arguments.tiny else contextlib.nullcontext(arguments.data) as data:
        for name in dict.fromkeys(arguments.suites):
            print(f"## {name}\n\n{SUITES[name].summary}. {machine()}.\n", flush=True)
            # Peers bring thread pools that cannot be unloaded, and suites change the process.
            with fresh_cache():
                measured, fault = in_new_process(measure, name, _options(arguments, name, data))
            for part in report.as_markdown(measured):
                print(part, end="\n\n", flush=True)
            if arguments.json:
                figures[name] = report.as_json(measured)
                arguments.json.write_text(json.dumps(figures, indent=2) + "\n")
            if fault:
                raise WrongResultError(fault)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    return exit_status("benchmarks", lambda: _run(arguments))
