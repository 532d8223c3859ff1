"""A model's graph for example inputs, with its free axes as variables."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tulle import _arrays as arrays
from tulle import error
from tulle._jit.blueprint import Blueprint, FreeAxis, symbol
from tulle._jit.graph import Spec
from tulle._jit.run import Place
from tulle._jit.traced import Traced
from tulle.onnx._nodes import Array
from tulle.onnx._reading import Network, Port
from tulle.onnx._recording import follow, operand
from tulle.onnx._sizes import Length, Recording, shape_of

# It states, by comparing them, what the lengths of each input must satisfy.
Conditions = Callable[[list[list[Length]]], object]

# An axis that the first input lacks, such as that of a cache, is scheduled for at least this.
_LEAST_TYPICAL_LENGTH = 64
# What stands in for a free length of 0 or 1.
_SOME_LENGTH = 5
# A sum of lengths is looked for among the first axes: a mask comes before the cache.
_MOST_SUMS = 6
_MOST_TRIALS = 100


def free_axes(ports: Sequence[Port], specs: Sequence[Spec]) -> Iterator[tuple[int, int, str]]:
    """The position of the input, the axis and its name."""
    for position, (port, spec) in enumerate(zip(ports, specs, strict=True)):
        for axis, length in enumerate(port.shape or [None] * len(spec.shape)):
            if not isinstance(length, int):
                yield position, axis, length or f"{port.name}_{axis}"


class Example(NamedTuple):
    """The inputs that a graph is recorded for."""

    network: Network
    name: str
    place: Place
    # Those that are the module's arguments.
    ports: list[Port]
    specs: list[Spec]
    # The others, whose elements steer shapes.
    steering: Mapping[str, Array]
    conditions: Conditions | None

    def lengths(self) -> dict[str, int]:
        axes = free_axes(self.ports, self.specs)
        return {name: self.specs[position].shape[axis] for position, axis, name in axes}

    def _typical(self, axis: int, length: int) -> int:
        is_given = axis == 0 or length in self.specs[0].shape
        return max(length, 1 if is_given else _LEAST_TYPICAL_LENGTH)

    def recorded(self, lengths: Mapping[str, int]) -> tuple[Blueprint, dict[str, Any]]:
        """The module, and every value of the model.

        The free axes that have `lengths` above 1 are variables, and are recorded with those.
        """
        trace, network = Recording(), self.network
        shapes = [list(spec.shape) for spec in self.specs]
        symbols: dict[str, str] = {}
        free = []
        for position, axis, name in free_axes(self.ports, self.specs):
            if lengths.get(name, 0) > 1:
                own = symbol(name)
                own = symbols.setdefault(name, own + f"_{len(symbols)}" * (own in symbols.values()))
                free.append(
                    FreeAxis(position, axis, own, self._typical(axis, shapes[position][axis]))
                )
                shapes[position][axis] = lengths[name]
        values: dict[str, Any] = {**network.constants, **self.steering}
        for port, spec, shape in zip(self.ports, self.specs, shapes, strict=True):
            # Only its shape is read, to plan the sparse products.
            planned = [n or int(n != m) for n, m in zip(spec.shape, shape, strict=True)]
            stand_in = np.broadcast_to(np.zeros((), arrays.numpy_dtype(spec.dtype)), planned)
            values[port.name] = trace.add_input(stand_in, spec._replace(shape=tuple(shape)))

        def record() -> list[Traced]:
            if self.conditions is not None:
                self.conditions([shape_of(values[port.name]) for port in self.ports])
            follow(network.nodes, values, network.needed, network.weights)
            outputs = [_output(trace, port, values[port.name]) for port in network.outputs]
            if trace.equal or trace.ordered:
                outputs[0] = trace.checked(outputs[0])
            return outputs

        outputs = trace.follow(record, (), {})
        names = {id(array): name for name, array in network.constants.items()}
        names |= {id(weight.value): name for name, weight in network.weights.items()}
        names |= {id(trace.operands[i]): port.name for i, port in enumerate(self.ports)}
        known = [symbol(names[id(x)]) if id(x) in names else "" for x in trace.operands]
        given = (trace.operands, len(self.ports), self.place.target, free, True, known)
        return Blueprint(symbol(self.name), outputs, *given), values

    def with_all_free(self, fixed: Collection[str]) -> Blueprint:
        """The module in which as many free axes as can be are variables, but for those `fixed`."""
        own = {name: n for name, n in self.lengths().items() if name not in fixed}
        for lengths in itertools.islice(_longer_examples(own), _MOST_TRIALS):
            with contextlib.suppress(error.ValueError):
                return self.recorded(lengths)[0]
        return self.recorded(own)[0]


def _longer_examples(own: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """Lengths in which those of 0 or 1 have grown, perhaps but for one.

    A length that is a sum of others, as that of a decoder's mask, has to grow with them. The model
    does not say which that is.
    """
    for kept in [None, *(name for name, n in own.items() if n < 2)]:
        longer = {name: n if n > 1 or name == kept else _SOME_LENGTH for name, n in own.items()}
        yield longer
        growths = {longer[name] - n for name, n in own.items()}
        for more in sorted({a + b for a in growths for b in growths} - {0}):
            yield from (longer | {name: own[name] + more} for name in list(own)[:_MOST_SUMS])


def _output(trace: Recording, port: Port, value: Any) -> Traced:
    result = trace.lift(operand(value), f"the output {port.name!r}")
    if result._spec.dtype != port.dtype:
        raise error.ValueError(
            f"the output {port.name!r} is declared as {port.dtype}, but is {result._spec.dtype}"
        )
    return result
