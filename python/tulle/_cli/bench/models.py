"""`tulle bench model.onnx`: a whole model and each of its layers, against ONNX Runtime."""

import argparse
import functools
import importlib.util
import json
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tulle
from tulle._cli import model_inputs
from tulle._cli.bench import markdown
from tulle._cli.bench.problem import Contender, Role
from tulle._cli.bench.report import machine
from tulle._cli.bench.timing import Pace, WrongResultError
from tulle._cli.model_inputs import Inputs
from tulle._cli.text import printable
from tulle._jit.traced import Traced
from tulle._progress import progress

# As a share of an output's largest element. Where values are rounded to 8 or 16 bits on the way,
# the last digit of a sum can move one by a whole step.
_TOLERANCE, _COARSE_TOLERANCE = 1e-3, 0.2


class Times(NamedTuple):
    """In seconds."""

    tulle: float
    onnxruntime: float | None

    def cells(self) -> list[str]:
        speedup = None if self.onnxruntime is None else self.onnxruntime / self.tulle
        return [*map(markdown.duration, self), markdown.ratio(speedup)]


def session(model: Any, optimises: bool = True) -> Callable[[Inputs], Any]:
    """ONNX Runtime, on as many threads as Tulle has."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = tulle.get_num_threads(), 3
    if not optimises:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        runner = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as cause:  # Its errors have no common base.
        raise ValueError(f"ONNX Runtime cannot load the model: {cause}") from None
    return functools.partial(runner.run, None)


def _race(model: Any, peer: Callable[[Inputs], Any] | None, inputs: Inputs, pace: Pace) -> Times:
    calls = [
        functools.partial(model, **inputs),
        *([functools.partial(peer, inputs)] if peer else []),
    ]
    ours, *theirs = pace.times([Contender("", "", call, Role.TULLE) for call in calls])
    return Times(ours, theirs[0] if theirs else None)


def _difference(found: Any, expected: list[Any]) -> float:
    """The largest, as a share of its output's largest element."""
    shares = [0.0]
    for ours, theirs in zip(found if isinstance(found, tuple) else [found], expected, strict=True):
        a, b = (np.nan_to_num(x.astype(np.float64), nan=1e30) for x in (ours, theirs))
        if a.shape != b.shape:
            return np.inf
        shares.append(abs(a - b).max(initial=0) / (abs(b).max(initial=0) or 1))
    return float(max(shares))


def _checked_difference(path: Path, model: Any, peer: Callable[..., Any], inputs: Inputs) -> float:
    expected = peer(inputs)
    difference = _difference(model(**inputs), expected)
    is_coarse = any("Quantize" in node.operator for node in model._network.nodes) or any(
        x.dtype.name.endswith("float16") for x in model._network.constants.values()
    )
    tolerance = _COARSE_TOLERANCE if is_coarse else _TOLERANCE
    if is_coarse and difference > tolerance:
        # A deep model can amplify one such step so much that the peer differs from itself.
        plain = session(os.fspath(path), optimises=False)(inputs)
        tolerance = max(tolerance, 2 * _difference(tuple(plain), expected))
    if difference > tolerance:
        raise WrongResultError(
            f"{path}: Tulle and ONNX Runtime differ by {difference:.2g} of the largest output"
        )
    return difference


def _alone(source: Any, node: Any, values: Mapping[str, Any]) -> tuple[Any, Inputs]:
    """A model of one node, with what makes its constants and dequantises its operands."""
    import onnx

    makers = {name: x for x in source.graph.node for name in x.output}
    stored = {x.name: x for x in source.graph.initializer}
    nodes, constants, inputs = [], {}, {}

    def add(step: Any) -> None:
        for name in filter(None, step.input):
            value, maker = values.get(name), makers.get(name)
            if name in stored:
                constants[name] = stored[name]
            elif maker and (maker.op_type == "DequantizeLinear" or not isinstance(value, Traced)):
                add(maker)
            else:
                inputs[name] = model_inputs.random_array(
                    values[name].shape, values[name].dtype.name
                )
        if step not in nodes:
            nodes.append(step)

    def described(name: str) -> Any:
        kind = onnx.helper.np_dtype_to_tensor_dtype(values[name].dtype)
        return onnx.helper.make_tensor_value_info(name, kind, values[name].shape)

    add(node)
    ends = (list(map(described, names)) for names in (inputs, node.output))
    graph = onnx.helper.make_graph(nodes, "layer", *ends, list(constants.values()))
    versions = {"opset_imports": source.opset_import, "ir_version": source.ir_version}
    return onnx.helper.make_model(graph, **versions), inputs


def _layers(path: Path, model: Any, inputs: Inputs, has_peer: bool) -> list[tuple[Any, int, Times]]:
    """Layers of one shape, density and format are timed once, and counted."""
    import onnx

    values = model._recorded(model._example((), inputs, None)[0])[1]
    nodes = {node.name: node.proto for node in model._network.nodes}
    kinds: dict[object, list[Any]] = {}
    for layer in model.layers(**inputs):
        result = values[nodes[layer.node].output[0]].shape
        kinds.setdefault((layer.shape, round(layer.density, 2), layer.format, result), []).append(
            layer
        )
    source, rows = onnx.inliner.inline_local_functions(onnx.load(path, "protobuf")), []
    with progress("Layers", len(kinds)) as bar:
        for first, *others in kinds.values():
            single, operands = _alone(source, nodes[first.node], values)
            peer = session(single.SerializeToString()) if has_peer else None
            rows.append(
                (first, 1 + len(others), _race(tulle.onnx.load(single), peer, operands, Pace(3)))
            )
            bar.advance()
    return rows


def run(path: Path, arguments: argparse.Namespace) -> None:
    start = time.perf_counter()
    model = model_inputs.load(path, "llvm")
    inputs = model_inputs.example(model, arguments, model)
    loading = time.perf_counter() - start
    peer = session(os.fspath(path)) if importlib.util.find_spec("onnxruntime") else None
    difference = _checked_difference(path, model, peer, inputs) if peer else None
    whole = _race(model, peer, inputs, Pace(arguments.rounds))
    rows = _layers(path, model, inputs, peer is not None)
    shapes = {name: list(array.shape) for name, array in inputs.items()}
    if arguments.json:
        listed = [layer._asdict() | {"count": n, "seconds": t._asdict()} for layer, n, t in rows]
        facts = {"machine": machine(), "inputs": shapes, "loading_seconds": loading}
        figures = {"difference": difference, "seconds": whole._asdict(), "layers": listed}
        print(json.dumps(facts | figures, indent=2))
        return
    columns = ["Tulle", "ONNX Runtime", "Speed-up"]
    given = ", ".join(f"{printable(name)} {shape}" for name, shape in shapes.items())
    print(f"{machine()}. Inputs: {given}. Loading and compiling took {loading:.1f} s.\n")
    print(markdown.table(["Model", *columns], [[printable(path.name), *whole.cells()]]))
    if difference is None:
        print("\nThe results are not checked, and no peer raced: pip install onnxruntime")
    else:
        print(f"\nThe results differ by {difference:.1e} of the largest output.")
    print("\nEach kind of layer is timed alone, with nothing fused and its weight in the cache.\n")
    cells = [
        [printable(x.node), str(n), str(list(x.shape)), f"{x.density:.0%}", x.format, *t.cells()]
        for x, n, t in rows
    ]
    print(markdown.table(["First node", "Count", "Weight", "Density", "Format", *columns], cells))
