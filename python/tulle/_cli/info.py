"""The command `tulle info`."""

import argparse
import json
import textwrap
from dataclasses import asdict

import tulle
from tulle._cli import info_drawing, plot
from tulle._cli.info_structure import RowLengths, histogram, symmetry
from tulle._cli.text import add_matrix_arguments, aligned, plan_summary, printable
from tulle._files.matrix_file import read_arrays
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.product import Explanation

SUMMARY = "describe a matrix file, and how Tulle would multiply by it"

_PLAN_FIELDS = ("format", "parameters", "choices", "reason")
_SYMMETRIES = {"pattern only": "the pattern is symmetric, but not the values"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_matrix_arguments(parser)
    plot.add_argument(parser, "the entries and the row lengths")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def _plans(matrix: SparseMatrix, width: int) -> dict[str, Explanation]:
    dtype = matrix._native.dtype
    return {
        "A @ x": matrix._plan(dtype, False, 1),
        f"A @ B[K,{width}]": matrix._plan(dtype, False, width),
        f"X[{width},K] @ A.T": matrix._plan(dtype, True, width),
    }


def _describe_plan(work: str, plan: Explanation) -> str:
    reason = textwrap.fill(plan.reason, 80, initial_indent="    ", subsequent_indent="    ")
    return f"  {work}: {plan_summary(plan)}\n{reason}"


def _describe_rows(lengths: RowLengths) -> str:
    return (
        f"{lengths.shortest:,} to {lengths.longest:,}; median {lengths.median:,.10g}, "
        f"mean {lengths.mean:,.1f}, deviation {lengths.deviation:,.1f}"
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.plot:
        plot.check(arguments.plot)
    stored = read_arrays(arguments.file, arguments.dtype)
    arrays = (stored.data, stored.indices, stored.indptr)
    matrix = tulle.sparse(arrays, stored.shape, target=arguments.target)
    rows, columns = matrix.shape
    density = matrix.nnz / max(rows * columns, 1)
    lengths, bins, kind = RowLengths.of(matrix), histogram(matrix), symmetry(matrix)
    plans = _plans(matrix, arguments.width) if matrix.nnz else {}
    size = f"{rows:,} x {columns:,}"

    if arguments.json:
        report = {
            "file": str(arguments.file),
            "format": stored.format,
            "is_pattern": stored.is_pattern,
            "shape": matrix.shape,
            "nnz": matrix.nnz,
            "dtype": matrix._native.dtype,
            "density": density,
            "symmetry": kind,
            "row_lengths": {**asdict(lengths), "histogram": [entry._asdict() for entry in bins]},
            "target": arguments.target,
            "plans": {
                work: {field: getattr(plan, field) for field in _PLAN_FIELDS}
                for work, plan in plans.items()
            },
        }
        print(json.dumps(report, indent=2))
    else:
        facts = [
            ("File", printable(str(arguments.file))),
            ("Format", stored.format),
            ("Shape", size),
            ("Entries", f"{matrix.nnz:,}"),
            ("Density", f"{100 * density:.3g}%"),
            ("Type", f"{matrix._native.dtype}{', from a pattern' if stored.is_pattern else ''}"),
            ("Symmetry", _SYMMETRIES.get(kind, kind)),
            ("Row lengths", _describe_rows(lengths)),
            ("Empty rows", f"{lengths.empty:,}"),
        ]
        print(aligned(facts))
        if matrix.nnz:
            print(f"\nPlans for {arguments.target}")
            print("\n".join(_describe_plan(work, plan) for work, plan in plans.items()))
            print(f"\n{info_drawing.spy_text(matrix)}\n\n{info_drawing.histogram_text(bins)}")
    if arguments.plot:
        title = f"{printable(arguments.file.name)}\n{size}, {matrix.nnz:,} entries"
        info_drawing.draw(arguments.plot, title, matrix, bins)
