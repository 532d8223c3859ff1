"""Describes the kernels of a graph."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tulle import _core
from tulle._jit import place
from tulle._jit.definition import Definition
from tulle._jit.graph import Graph
from tulle._jit.plan import plan_for
from tulle._jit.run import arrange
from tulle.tensor import ExternOp, Operation, PlaceholderOp, ScanOp, Tensor


class Kernel(NamedTuple):
    """A parallel loop, a run of serial code or a GPU launch. It names tensors in memory."""

    computes: tuple[str, ...]
    reads: tuple[str, ...]
    stores: tuple[str, ...]


class Explanation(str):
    """The text that describes a function's kernels, with its parts as attributes."""

    kernels: list[Kernel]
    ir: str

    def __repr__(self) -> str:
        return str(self)


def _upstream(tensors: Iterable[Tensor], ends: Iterable[Operation] = ()) -> list[Operation]:
    """The operations that make `tensors`, producers first, without going into `ends`."""
    seen, found = set(ends), []
    pending = [(tensor.op, False) for tensor in tensors]
    while pending:
        op, is_ready = pending.pop()
        if is_ready:
            found.append(op)
        elif op not in seen:
            seen.add(op)
            pending += [(op, True), *((tensor.op, False) for tensor in op.input_tensors[::-1])]
    return found


class _Describer:
    def __init__(self, definition: Definition) -> None:
        self._defined = set(_upstream(definition.outputs))
        self._names = {tensor: f"result{i}" for i, tensor in enumerate(definition.outputs)}
        self._uses: Counter[str] = Counter()
        self._stored: set[Tensor] = set()

    def _source(self, tensor: Tensor) -> Tensor:
        """A scan's result is stored by its init, and from then on by its update."""
        if not isinstance(tensor.op, ScanOp):
            return tensor
        first = tensor.op.num_outputs if tensor in self._stored else 0
        return tensor.op.input_tensors[first + tensor.value_index]

    def _name(self, tensor: Tensor) -> str:
        if tensor not in self._names:
            self._uses[tensor.name] += 1
            count = self._uses[tensor.name]
            self._names[tensor] = tensor.name if count == 1 else f"{tensor.name}#{count}"
        return self._names[tensor]

    def kernel(self, reads: list[Tensor], stores: list[Tensor]) -> Kernel:
        # A tensor that the schedule made, such as partial sums, stands for what it was made of.
        made = [tensor for tensor in reads if tensor.op not in self._defined]
        ends = [x.op for x in (*reads, *map(self._source, reads))] + _upstream(made)
        sources = list(map(self._source, stores))
        self._stored.update(stores)
        steps = _upstream(sources, set(ends) - {tensor.op for tensor in sources})
        computes = [op.name for op in steps if not _is_input(op)]
        return Kernel(
            tuple(computes), tuple(map(self._name, reads)), tuple(map(self._name, stores))
        )


def _is_input(op: Operation) -> bool:
    """An array, or the tensor that holds a number."""
    return isinstance(op, PlaceholderOp) or bool(re.fullmatch(r"input\d+", op.name))


def _text(name: str, target: str, kernels: list[Kernel], calls: list[str]) -> str:
    lines = [f"{name} on {target!r}: {len(kernels)} kernel{'s' * (len(kernels) != 1)}"]
    for number, kernel in enumerate(kernels, start=1):
        computes = ", ".join(kernel.computes) or "no tensor: it checks, or divides the work"
        lines.append(f"{number:>3}. computes {computes}")
        for verb, names in (("reads", kernel.reads), ("stores", kernel.stores)):
            lines += [f"     {verb:<8} {', '.join(names)}"] * bool(names)
    return "\n".join(lines + [f"     a library computes {call}" for call in calls])


def explain(name: str, graph: Graph, operands: Sequence[Any], target: str | None) -> Explanation:
    where = place.choose(operands, target)
    plan = plan_for(graph, arrange(graph, operands)[1], where.target)
    kernels, calls, ir = [], [], ""
    if not plan.is_empty:
        definition = plan.define(plan.parts(operands, where, runs=False))
        lowered, describer = definition.lower("jit"), _Describer(definition)
        written: set[Operation] = set()
        for _, *handles in _core.kernel_traffic(lowered._handle):
            reads, stores = ([Tensor(handle) for handle in part] for part in handles)
            kernels.append(describer.kernel(reads, stores))
            written.update(tensor.op for tensor in stores)
        externs = [op for op in _upstream(definition.outputs) if isinstance(op, ExternOp)]
        calls, ir = [op.name for op in externs if op not in written], repr(lowered)
    result = Explanation(_text(name, where.target, kernels, calls))
    result.kernels, result.ir = kernels, ir
    return result
