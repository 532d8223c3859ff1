"""The command `tulle compile`."""

import argparse
import json
import warnings
from pathlib import Path
from typing import Any

import tulle
from tulle._cli import model_inputs
from tulle._cli.text import add_matrix_arguments, aligned, check_output_path, printable

SUMMARY = "export a matrix and its kernel, or an ONNX model, as one module"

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
    parser.add_argument("--name", help="of the function (default: layer, or model for a model)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    model_inputs.add_arguments(parser)
    parser.set_defaults(
        for_matrices={x: parser.get_default(x) for x in ("dtype", "width", "product")}
    )


def _spell(parameter: tulle.module.Parameter) -> str:
    return f"{parameter.name}: {parameter.kind} {parameter.dtype}[{', '.join(parameter.shape)}]"


# The module, and what to say of it: lines of text, and items for JSON.
Compiled = tuple[tulle.module.Module, list[tuple[str, str]], dict[str, Any]]


def _of_matrix(arguments: argparse.Namespace) -> Compiled:
    model_inputs.refuse_unused(arguments, dict.fromkeys(("length", "inputs")), "a matrix")
    matrix = tulle.sparse(arguments.file, dtype=arguments.dtype, target=arguments.target)
    # Width 1 stands for a vector, which has one axis fewer.
    width = 1 if arguments.product == "spmv" else max(arguments.width, 2)
    is_linear = arguments.product == "linear"
    name = "layer" if arguments.name is None else arguments.name
    module = matrix._module(matrix._native.dtype, is_linear, width, name)
    rows, columns = matrix.shape
    facts = [
        ("Matrix", f"A, {rows:,} x {columns:,} with {matrix.nnz:,} entries"),
        ("Computes", f"{module.entry_func.signature[1].name} = {_PRODUCTS[arguments.product]}"),
    ]
    return module, facts, {"product": arguments.product}


def _of_model(arguments: argparse.Namespace) -> Compiled:
    model_inputs.refuse_unused(arguments, arguments.for_matrices, "a model")
    model = model_inputs.load(arguments.file, arguments.target)
    inputs = model_inputs.example(model, arguments, model.layers)
    with warnings.catch_warnings(action="ignore"):  # The signature shows which axes are fixed.
        module = model._exportable((), inputs, None, arguments.name or "model")
    layers, outputs = model.layers(**inputs), [port.name for port in model.outputs]
    sparse = sum(layer.format != "dense" for layer in layers)
    facts = [
        ("Layers", f"{len(layers)} with weights, of which {sparse} are sparse"),
        ("Computes", printable(", ".join(outputs))),
    ]
    return module, facts, {"outputs": outputs, "layers": [x._asdict() for x in layers]}


def run(arguments: argparse.Namespace) -> None:
    output: Path = arguments.output
    check_output_path(output)
    is_model = model_inputs.is_model(arguments.file)
    if output.exists() and output.samefile(arguments.file):
        source = "model" if is_model else "matrix"
        raise ValueError(f"{output}: the module would replace the {source}; name another output")
    module, facts, items = (_of_model if is_model else _of_matrix)(arguments)
    module.export_library(output)

    function, size = module.entry_func, output.stat().st_size
    if arguments.json:
        report = {
            "output": str(output),
            "bytes": size,
            "target": module.target,
            **items,
            "function": function.name,
            "parameters": [parameter._asdict() for parameter in function.signature],
        }
        print(json.dumps(report, indent=2))
        return
    wrote = ("Wrote", f"{printable(str(output))}, {size:,} bytes")
    signature = ("Signature", f"{function.name}({', '.join(map(_spell, function.signature))})")
    print(aligned([wrote, ("Target", module.target), *facts, signature]))
