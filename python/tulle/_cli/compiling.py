"""The command `tulle compile`."""

import argparse
import json
from pathlib import Path

import tulle
from tulle._cli.text import add_matrix_arguments, aligned, check_output_path, printable

SUMMARY = "export a prepared matrix and its kernel as one module"

_PRODUCTS = {"linear": "x @ A.T", "spmm": "A @ x", "spmv": "A @ x, for a vector"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_matrix_arguments(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT.so", help="the module to write"
    )
    parser.add_argument(
        "--product",
        choices=_PRODUCTS,
        default="linear",
        help="; ".join(f"{name} is {work}" for name, work in _PRODUCTS.items())
        + " (default: %(default)s)",
    )
    parser.add_argument("--name", default="layer", help="of the function (default: %(default)s)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def _spell(parameter: tulle.module.Parameter) -> str:
    return f"{parameter.name}: {parameter.kind} {parameter.dtype}[{', '.join(parameter.shape)}]"


def run(arguments: argparse.Namespace) -> None:
    output: Path = arguments.output
    check_output_path(output)
    if output.exists() and output.samefile(arguments.file):
        raise ValueError(f"{output}: the module would replace the matrix; name another output")
    matrix = tulle.sparse(arguments.file, dtype=arguments.dtype, target=arguments.target)
    # Width 1 stands for a vector, which has one axis fewer.
    width = 1 if arguments.product == "spmv" else max(arguments.width, 2)
    is_linear = arguments.product == "linear"
    module = matrix._module(matrix._native.dtype, is_linear, width, arguments.name)
    module.export_library(output)

    function, size = module.entry_func, output.stat().st_size
    if arguments.json:
        report = {
            "output": str(output),
            "bytes": size,
            "target": module.target,
            "product": arguments.product,
            "function": function.name,
            "parameters": [parameter._asdict() for parameter in function.signature],
        }
        print(json.dumps(report, indent=2))
        return
    rows, columns = matrix.shape
    _, result = function.signature
    facts = [
        ("Wrote", f"{printable(str(output))}, {size:,} bytes"),
        ("Target", module.target),
        ("Matrix", f"A, {rows:,} x {columns:,} with {matrix.nnz:,} entries"),
        ("Computes", f"{result.name} = {_PRODUCTS[arguments.product]}"),
        ("Signature", f"{function.name}({', '.join(map(_spell, function.signature))})"),
    ]
    print(aligned(facts))
