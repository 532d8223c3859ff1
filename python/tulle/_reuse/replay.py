"""`tulle.replay`."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tulle import _arrays as arrays
from tulle import _expect, error, ops
from tulle._arrays import HOST
from tulle._jit import alignment, run
from tulle._jit.graph import INPUT, Listing, Ref
from tulle._jit.operands import empty_like, readable
from tulle._jit.run import Place, choose
from tulle._matrix import product
from tulle._matrix.matrix import SparseMatrix
from tulle._reuse import direct, history
from tulle._reuse.history import Contents
from tulle._reuse.lineage import Lineage, describe, input_name
from tulle._reuse.trace_format import Steps
from tulle.target import Target, _given


def _readable(value: Any, where: str) -> Any:
    return value if isinstance(value, SparseMatrix) else readable(value, where)


def _by_name(inputs: Mapping[Any, Any], count: int) -> list[Any]:
    names = [input_name(position) for position in range(count)]
    if missing := [name for name in names if name not in inputs]:
        raise error.ValueError(f"replay: inputs lacks {missing[0]}")
    if len(inputs) > count:
        extra = next(iter(inputs.keys() - set(names)))
        raise error.ValueError(f"replay: inputs has {extra!r}, which is no input of the trace")
    return [inputs[name] for name in names]


def _by_contents(values: list[Any], found: list[Contents], wanted: Sequence[Contents]) -> list[Any]:
    """Those that are wanted, in that order; or none if one is missing."""
    offered = dict(zip(found, values, strict=True))
    for value in values:
        if isinstance(value, SparseMatrix):
            for other in (value.T, *(value._edges.parts(value) if value._edges else ())):
                offered.setdefault(history.matrix_contents(other), other)
    return [offered[contents] for contents in wanted] if offered.keys() >= set(wanted) else []


def _checked(inputs: object, wanted: Sequence[Contents], same_contents: bool) -> list[Any]:
    given = _by_name(inputs, len(wanted)) if isinstance(inputs, Mapping) else _expect.listed(inputs)
    values = [_readable(value, f"replay: {input_name(i)}") for i, value in enumerate(given)]
    found = [history.contents_of(x, f"replay: {input_name(i)}") for i, x in enumerate(values)]
    may_reorder = same_contents and not isinstance(inputs, Mapping)
    if may_reorder and (ordered := _by_contents(values, found, wanted)):
        return ordered
    if len(values) != len(wanted):
        raise error.ValueError(
            f"replay: the trace has {len(wanted)} inputs, but got {len(values)}. "
            "trace.inputs lists them."
        )
    for position, (have, want) in enumerate(zip(found, wanted, strict=True)):
        where = f"replay: {input_name(position)}"
        if have.spec != want.spec:
            raise error.ValueError(
                f"{where} must be the {describe(want.spec)}, but got the {describe(have.spec)}"
            )
        # A graph may rely on two matrices having one pattern.
        if have != want and (same_contents or want.spec.kind == "matrix"):
            raise error.ValueError(
                f"{where} has other contents than were traced: its fingerprint is "
                f"{have.fingerprint.hex()}, not {want.fingerprint.hex()}. "
                "Pass same_contents=False to run the trace on other dense arrays."
            )
    return values


def _moved(value: Any, place: Place) -> Any:
    """Arrays on the host serve every target, so the result stays in their library."""
    if isinstance(value, SparseMatrix):
        is_there = (value.target, value._structure._native.device) == place
        return (
            value
            if is_there
            else value._wrap(value._native.to(place.target, place.device.device_id))
        )
    if arrays.device_of(value, "replay") in (HOST, place.device):
        return value
    if arrays.is_torch(value):
        return value.cpu()
    return value.get() if arrays.is_cupy(value) else value.copyto(HOST)


def _run_direct(graph: Listing, operands: Sequence[Any]) -> Any:
    """It leaves the old `out` as it is."""
    matrix, node = operands[0], graph.nodes[0]
    if node.operator == direct.ALIGN:
        attributes = dict(node.attributes)
        both = alignment.aligned(matrix, operands[1], alignment.Join(*attributes["join"]))
        if both[0].nnz != attributes["entries"]:
            raise error.ValueError("replay: the trace does not fit the patterns of its matrices")
        return both[attributes["side"]]
    if node.operator == direct.TRANSPOSE:
        return matrix.T
    dense, alpha, beta, *old = operands[1:]
    if not old and beta != 0:
        raise product.nothing_to_scale(beta)
    out = empty_like(dense, direct.result_of(graph))
    if old:
        arrays.view(old[0], "replay").copyto(arrays.view(out, "replay"))
    factors = (dense, matrix) if dict(node.attributes)["on_right"] else (matrix, dense)
    options = product.Options.among(dict(node.attributes))
    return ops.matmul(*factors, out=out, alpha=alpha, beta=beta, **options.attributes())


def _run(trace: Steps, inputs: Sequence[Any], target: str | None) -> Any:
    values: dict[Ref, Any] = {(INPUT, position): value for position, value in enumerate(inputs)}
    built = functools.cache(Listing.built)
    last_use = {x: i for i, step in enumerate(trace.steps) for x in step.operands}
    last_use[trace.result] = len(trace.steps)
    for position, step in enumerate(trace.steps):
        graph = trace.graphs[step.graph]
        operands = [values[x] if isinstance(x, tuple) else x for x in step.operands]
        for spec, operand in zip(graph.inputs, operands, strict=True):
            if isinstance(operand, SparseMatrix) and operand.nnz != spec.entries:
                raise error.ValueError(
                    f"replay: step {position} was traced on a matrix of {spec.entries} entries, "
                    f"but with these inputs it gets one of {operand.nnz}"
                )
        is_direct = direct.is_direct(graph)
        results = (
            [_run_direct(graph, operands)] if is_direct else run.run(built(graph), operands, target)
        )
        values.update(
            {(position, i): x for i, x in enumerate(results) if (position, i) in last_use}
        )
        for operand in step.operands:
            if isinstance(operand, tuple) and last_use[operand] == position:
                values.pop(operand, None)
    return values[trace.result]


def replay(
    trace: Lineage | str,
    inputs: Any,
    target: str | Target | None = None,
    *,
    same_contents: bool = True,
) -> Any:
    """Computes the result of a `Lineage`, or of its JSON, again.

    `inputs` has the arrays and matrices of `trace.inputs`: a list, or a dict by their names. Each
    must have the contents that were traced, by which a list may be in any order. With
    `same_contents=False` the dense arrays need only have the same shapes and types.

    Without a `target` each step runs where its operands are.
    """
    if isinstance(trace, (str, bytes)):
        trace = Lineage.from_json(trace)
    steps = _expect.instance(trace, Lineage, "replay: trace", "a Lineage or its JSON")._steps
    values = _checked(inputs, steps.inputs, _expect.flag(same_contents, "replay: same_contents"))
    if target is None:
        return _run(steps, values, None)
    place = choose(values, str(_given(target, "replay: target")))
    return _run(steps, [_moved(value, place) for value in values], place.target)
