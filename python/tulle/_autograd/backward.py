"""From a graph to the graph of its gradients."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

from tulle import ops
from tulle._autograd import rules  # noqa: F401  It fills the table.
from tulle._autograd.table import Step, rule_for
from tulle._jit import dtypes
from tulle._jit.graph import INPUT, Graph, Ref, Spec
from tulle._jit.registry import specs_of
from tulle._jit.trace import Trace
from tulle._jit.traced import Traced

_MOST_KEPT = 1024

# An input or an output of the forward graph or that output's gradient, by position; or a number.
Source = tuple[Literal["input", "output", "gradient", "number"], Any]


class Backward(NamedTuple):
    """`graph` computes again what it needs of the forward values, other than the outputs."""

    graph: Graph
    # What each of its inputs is.
    sources: tuple[Source, ...]
    # For each of its outputs, the forward input whose gradient that is.
    targets: tuple[int, ...]
    # The forward outputs that vary with the inputs in question.
    varying: tuple[int, ...]


class _BackwardTrace(Trace):
    def __init__(self) -> None:
        super().__init__()
        self.sources: list[Source] = []
        self._numbers: dict[tuple[str, str], Traced] = {}

    def add_source(self, source: Source, spec: Spec, operand: Any = None) -> Traced:
        self.sources.append(source)
        value = super().add_input(operand, spec)
        if spec.kind == "matrix":
            value._pattern = (operand, False)
        return value

    def add_input(self, operand: Any, spec: Spec) -> Traced:
        """Equal numbers are one input, so that rules share what they compute alike."""
        assert spec.kind == "number", "a rule must not bring arrays or matrices of its own"
        key = repr(operand), spec.dtype
        if key not in self._numbers:
            self._numbers[key] = self.add_source(("number", operand), spec, operand)
        return self._numbers[key]


def _varying(graph: Graph, wanted: Collection[int]) -> set[Ref]:
    """The floating values that vary with those inputs. Raises if one lacks a rule."""
    results: dict[int, list[Ref]] = {}
    for ref, spec in specs_of(graph).items():
        if dtypes.is_floating(spec.dtype):
            results.setdefault(ref[0], []).append(ref)
    found = {(INPUT, position) for position in wanted}
    for position, node in graph.live_nodes():
        if position in results and any(
            ref in found and rule_for(node.operator, i) for i, ref in enumerate(node.operands)
        ):
            found.update(results[position])
    return found


def _replay(trace: _BackwardTrace, graph: Graph, operands: Sequence[Any]) -> dict[Ref, Traced]:
    """The forward values, of which the outputs are read instead of computed."""
    values = {
        (INPUT, i): trace.add_source(("input", i), spec, operands[i])
        for i, spec in enumerate(graph.inputs)
    }
    for position, (name, refs, attributes) in graph.live_nodes():
        arguments = [values[ref] for ref in refs]
        if name == "sparse_transpose":  # That also turns the pattern.
            results = arguments[0].T
        else:
            results = trace.record(name, arguments, **dict(attributes))
        for index, value in enumerate(results if isinstance(results, tuple) else [results]):
            if (position, index) in graph.outputs:
                source: Source = ("output", graph.outputs.index((position, index)))
                saved = trace.add_source(source, value._spec.elements())
                value = trace.record("with_values", [value, saved]) if value._pattern else saved
            values[position, index] = value
    return values


def _fitted(gradient: Any, spec: Spec) -> Any:
    """Sums over what was broadcast, and gives the operand's type."""
    _, shape, dtype, _ = spec.elements()
    added = gradient.ndim - len(shape)
    stretched = [added + i for i, n in enumerate(shape) if n != gradient.shape[added + i]]
    if axes := (*range(added), *stretched):
        total = ops.sum(gradient, axes, keepdims=bool(stretched))
        gradient = ops.squeeze(total, tuple(range(added))) if stretched else total
    assert gradient.shape == shape
    return gradient if gradient._spec.dtype == dtype else ops.astype(gradient, dtype)


def _propagate(
    graph: Graph, values: dict[Ref, Traced], varying: set[Ref], seeds: list[tuple[Ref, Traced]]
) -> dict[Ref, Any]:
    gradients: dict[Ref, Any] = {}

    def add(ref: Ref, gradient: Any) -> None:
        gradients[ref] = gradients[ref] + gradient if ref in gradients else gradient

    for seed in seeds:
        add(*seed)
    for position, (name, refs, attributes) in reversed(graph.live_nodes()):
        own = [ref for ref in values if ref[0] == position]
        if not any(ref in gradients for ref in own):
            continue
        operands, results = [values[ref] for ref in refs], [values[ref] for ref in own]
        given = [gradients.get(ref) for ref in own]
        for i, ref in enumerate(refs):
            if ref in varying and (rule := rule_for(name, i)):
                step = Step(name, operands, dict(attributes), results, given, i)
                add(ref, _fitted(rule(step), values[ref]._spec))
    return gradients


def _derive(
    graph: Graph, operands: Sequence[Any], wanted: tuple[int, ...], seeded: tuple[int, ...] | None
) -> Backward:
    varying, trace = _varying(graph, wanted), _BackwardTrace()
    outputs = tuple(i for i, ref in enumerate(graph.outputs) if ref in varying)

    def record() -> dict[Ref, Any]:
        values = _replay(trace, graph, operands)
        seeds = [
            (ref, trace.add_source(("gradient", i), values[ref]._spec.elements()))
            for i, ref in enumerate(graph.outputs)
            if i in outputs and (seeded is None or i in seeded)
        ]
        return _propagate(graph, values, varying, seeds)

    gradients = trace.follow(record, (), {})
    targets = tuple(i for i in wanted if (INPUT, i) in gradients)
    pruned, used = trace.graph([gradients[INPUT, i] for i in targets]).pruned()
    return Backward(pruned, tuple(trace.sources[i] for i in used), targets, outputs)


_kept: dict[Any, Backward] = {}


def backward_of(
    graph: Graph,
    operands: Sequence[Any],
    wanted: tuple[int, ...],
    seeded: tuple[int, ...] | None = None,
) -> Backward:
    """For the inputs `wanted`, from the gradients of the outputs `seeded`, by default all."""
    key = graph, wanted, seeded
    found = _kept.get(key)
    if found is None:
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        found = _kept[key] = _derive(graph, operands, wanted, seeded)
    return found
