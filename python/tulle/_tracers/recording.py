"""Turns a call of Tulle's into the operator that `make_fx` and `torch.export` can record."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode, has_proxy_slot
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils._python_dispatch import _disable_current_modes

from tulle import _arrays as arrays
from tulle import error
from tulle._autograd.function import as_tensor, sparse_results
from tulle._jit.graph import Graph, Listing, Spec, result_specs, unused_length
from tulle._jit.trace import Trace
from tulle._jit.traced import Traced
from tulle._tracers import operators
from tulle._tracers.recipe import Axis, Recipe, packed

# Calls a function on a trace, and gives what it returned.
Follow = Callable[[Trace], Any]

# Of the sets of axes of one length that might vary together.
_MOST_TRIALS = 16


def is_active() -> bool:
    return torch._guards.active_fake_mode() is not None or get_proxy_mode() is not None


def as_number(argument: Any) -> Any:
    """A length that is passed as a number is fixed in PyTorch's graph."""
    return (
        guard_scalar(argument) if isinstance(argument, (torch.SymInt, torch.SymFloat)) else argument
    )


def _example(length: Any) -> int:
    """The length in the call that is being traced. Unlike `int`, this leaves a symbol free."""
    is_known = isinstance(length, torch.SymInt) and length.node.hint is not None
    return int(length.node.hint if is_known else length)


class _Recording(Trace):
    """Pretends that the inputs have the length `other` on `axes`, which name inputs by position."""

    def __init__(self, axes: Collection[Axis] = (), other: int = 0) -> None:
        super().__init__()
        self._axes, self._other = axes, other

    def add_input(self, operand: Any, spec: Spec, /) -> Traced:
        position = len(self.operands)
        shape = (
            self._other if (position, axis) in self._axes else _example(length)
            for axis, length in enumerate(spec.shape)
        )
        return super().add_input(operand, spec._replace(shape=tuple(shape)))


def _result_specs(graph: Graph) -> list[Spec]:
    return result_specs(graph.densely())


def _numbers(trace: Trace) -> str:
    return repr([x for x in trace.operands if isinstance(x, (int, float))])


class _Call(NamedTuple):
    follow: Follow
    trace: Trace
    graph: Graph

    def followers(self, axes: Collection[Axis]) -> list[Axis] | None:
        """The results' axes that take the length of these. None if the graph depends on it."""
        trace = _Recording(axes, other := unused_length(self.graph))
        try:
            graph = trace.graph(trace.outputs(self.follow(trace)))
        except error.Error:
            return None
        if Listing.of(graph)[1:] != Listing.of(self.graph)[1:] or _numbers(trace) != _numbers(
            self.trace
        ):
            return None
        changes = [
            ((result, axis), now)
            for result, specs in enumerate(
                zip(*map(_result_specs, (graph, self.graph)), strict=True)
            )
            for axis, (now, then) in enumerate(zip(specs[0].shape, specs[1].shape, strict=True))
            if now != then
        ]
        return [axis for axis, _ in changes] if all(n == other for _, n in changes) else None

    def free_axes(self) -> Iterator[tuple[Collection[Axis], list[Axis]]]:
        """Axes of one length that may vary together, or else one of them, with their followers."""
        by_length: dict[int, list[Axis]] = {}
        for position, spec in enumerate(self.graph.inputs):
            if arrays.is_torch(self.trace.operands[position]):
                for axis, length in enumerate(spec.shape):
                    by_length.setdefault(length, []).append((position, axis))
        for alike in by_length.values():
            counts = range(len(alike), 0, -1)
            subsets = (subset for n in counts for subset in itertools.combinations(alike, n))
            for axes in itertools.islice(subsets, _MOST_TRIALS):
                if (followers := self.followers(axes)) is not None:
                    yield axes, followers
                    break


def stand_in(tensor: Any) -> Any:
    """`torch.export` puts fakes in place of a module's parameters, but not in its matrices."""
    fakes, proxies = torch._guards.active_fake_mode(), get_proxy_mode()
    if fakes is None or proxies is None or type(tensor) is not torch.nn.Parameter:
        return tensor
    with _disable_current_modes():
        fake = fakes.from_tensor(tensor, static_shapes=True)
    return fake if has_proxy_slot(fake, proxies.tracer) else tensor


def _tensor_and_constant(operand: Any, spec: Spec) -> tuple[Any, Any]:
    if spec.kind == "number":
        return None, operand
    if arrays.is_torch(operand):
        return stand_in(operand), None
    with _disable_current_modes():
        return packed(operand) if spec.kind == "matrix" else (as_tensor(operand), None)


def _record(call: _Call, target: str | None, repeats: bool) -> list[Any]:
    operands, graph = call.trace.operands, call.graph.densely()
    if any(sheds_zeros for _, _, sheds_zeros in filter(None, call.graph.patterns)):
        raise error.ValueError(
            "the entries of this sparse result depend on a comparison of traced values, so "
            "PyTorch's tracers cannot follow it. Compute on A.torch_values(), and use with_values."
        )
    tensors, constants = zip(*map(_tensor_and_constant, operands, graph.inputs), strict=True)
    positions = [position for position, x in enumerate(tensors) if x is not None]
    free: list[Axis] = []
    shapes: list[list[int | Axis]] = [list(spec.shape) for spec in _result_specs(graph)]
    for axes, followers in call.free_axes() if repeats else ():
        free += [(positions.index(position), axis) for position, axis in axes]
        for result, axis in followers:
            shapes[result][axis] = free[-1]
    given = [tensors[position] for position in positions]
    for index, tensor in enumerate(given):
        for axis, length in enumerate(tensor.shape):
            if (index, axis) not in free:
                int(length)  # Tells the tracer that its graph holds for this length alone.
    types = [spec.dtype for spec in _result_specs(graph)]
    results = tuple(zip(types, map(tuple, shapes), strict=True))
    if (mode := torch._guards.active_fake_mode()) is not None:
        mode.allow_non_fake_inputs = True  # Matrices are real tensors, at every later stage too.
    recipe = Recipe(Listing.of(graph), constants, target, tuple(free), results)
    values = operators.call(given, recipe.text())
    return sparse_results(values, call.graph, operands)


def evaluate(follow: Follow, target: str | None, repeats: bool) -> Any:
    """As `Trace.evaluate`. With `repeats`, it may follow again to see which lengths are free."""
    trace = _Recording()
    result = follow(trace)
    if not any(map(arrays.is_torch, trace.operands)):
        return trace.evaluate(result, target)
    graph = trace.graph(trace.outputs(result))
    values = _record(_Call(follow, trace, graph), target, repeats) if graph.outputs else ()
    return trace.filled(result, graph, values)
