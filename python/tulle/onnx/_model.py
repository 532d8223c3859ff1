"""`tulle.onnx.load`, and the model that it gives."""

from __future__ import annotations

import bisect
import contextlib
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, _expect, error
from tulle._jit.explain import Explanation, explanation
from tulle._jit.function import target_text
from tulle._jit.graph import Spec
from tulle._jit.operands import device_of, empty_like, leader
from tulle._jit.run import choose
from tulle.onnx import _arguments, _layer_table, _reading
from tulle.onnx._layer_table import Layer
from tulle.onnx._reading import Network
from tulle.onnx._variants import Conditions, Example, free_axes
from tulle.target import Target

# A sparse product has other formats and tiles from so many rows on.
_ROW_CLASSES = (8, 48)
# Each module has its own copy of the weights.
_MOST_MODULES = 6


def _compact(array: Any, device: _core.Context) -> Any:
    if type(array) is np.ndarray and device == arrays.HOST:
        return array if array.flags.c_contiguous else array.copy()
    if arrays.is_torch(array) and device_of(array) == device:
        return array.contiguous()
    return arrays.view(array, "an input").copyto(device)


class Model:
    """A whole network as one compiled function. `load` makes one.

    `inputs` and `outputs` list the name, the type and the shape of each.
    """

    def __init__(
        self, network: Network, target: str | None, conditions: Conditions | None = None
    ) -> None:
        self.inputs, self.outputs = tuple(network.inputs), tuple(network.outputs)
        self._network, self._target, self._conditions = network, target, conditions
        # Each with what it is compiled for, the latest first.
        self._modules: list[tuple[object, _core.Module]] = []

    def _example(
        self, given: Sequence[Any], named: Mapping[str, Any], target: str | None
    ) -> tuple[Example, list[Any]]:
        """Also gives the inputs as arrays."""
        values, specs = _arguments.checked(
            self.inputs, _arguments.in_order(self.inputs, given, named)
        )
        passed, steering = [], {}
        for i, port in enumerate(self.inputs):
            if port.name not in self._network.needed:
                passed.append(i)
            elif math.prod(specs[i].shape) > _reading.MOST_STEERING_ELEMENTS:
                raise _reading.shapes_from_data(port)
            else:
                steering[port.name] = arrays.view(values[i], port.name).asnumpy()
        ports, kept = [self.inputs[i] for i in passed], [specs[i] for i in passed]
        place = choose(values, target or self._target)
        example = Example(self._network, "model", place, ports, kept, steering, self._conditions)
        return example, values

    def _passed(self, example: Example, values: list[Any], device: _core.Context) -> list[Any]:
        """The module's arguments."""
        pairs = zip(self.inputs, values, strict=True)
        return [_compact(x, device) for port, x in pairs if port.name not in example.steering]

    def _recorded(self, example: Example) -> tuple[Any, dict[str, Any]]:
        try:
            blueprint, values = example.recorded(example.lengths())
            return blueprint._replace(is_portable=False), values
        except error.ValueError as cause:
            pairs = zip(example.ports, example.specs, strict=True)
            shapes = ", ".join(f"{port.name} {list(spec.shape)}" for port, spec in pairs)
            raise error.ValueError(f"{cause}. The inputs are {shapes}") from None

    def _module(self, example: Example, arguments: list[Any]) -> tuple[_core.Module, list[Any]]:
        """One that fits the arguments, and the shapes of its outputs."""
        axes = [
            (i, example.specs[i].shape[d]) for i, d, _ in free_axes(example.ports, example.specs)
        ]
        rows = math.prod(length for i, length in axes if i == 0)
        key = (
            example.place.target,
            bisect.bisect(_ROW_CLASSES, rows),
            [min(length, 2) for _, length in axes],
            [(x.shape, x.tobytes()) for x in example.steering.values()],
        )
        modules = self._modules  # Another thread may replace it.
        for entry in modules:
            if entry[0] == key:
                with contextlib.suppress(error.ValueError):
                    shapes = entry[1].entry_func.output_shapes(*arguments)
                    if entry is not modules[0]:
                        self._modules = [entry, *(x for x in modules if x is not entry)]
                    return entry[1], shapes
        module = _core.compile_module(self._recorded(example)[0])
        self._modules = [(key, module), *self._modules[: _MOST_MODULES - 1]]
        return module, module.entry_func.output_shapes(*arguments)

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """The output, or a tuple of several, in the library of the first input.

        The first call compiles, and so does one with lengths of another kind, such as a single
        token after a prompt.
        """
        example, values = self._example(inputs, named, None)
        device = example.place.device
        arguments = self._passed(example, values, device)
        module, shapes = self._module(example, arguments)
        model = leader(values)
        specs = [Spec("array", n, port.dtype) for port, n in zip(self.outputs, shapes, strict=True)]
        results = [empty_like(model, spec) for spec in specs]
        if device_of(results[0]) == device:
            module(*arguments, *results)
        else:
            written = [_core.empty(spec.shape, spec.dtype, device) for spec in specs]
            module(*arguments, *written)
            for result, array in zip(results, written, strict=True):
                array.copyto(arrays.view(result, "an output"))
        return results[0] if len(results) == 1 else tuple(results)

    def layers(self, /, *inputs: Any, **named: Any) -> list[Layer]:
        """The density of each weight, and its format for these inputs. It compiles nothing."""
        example, _ = self._example(inputs, named, None)
        return list(
            _layer_table.layers(self._network, self._recorded(example)[1], example.place.target)
        )

    def explain(self, /, *inputs: Any, **named: Any) -> Explanation:
        """Describes the kernels that a call with these inputs runs, and its `layers`.

        It compiles nothing. The result is text, whose parts are also `kernels` and `ir`.
        """
        example, _ = self._example(inputs, named, None)
        blueprint, values = self._recorded(example)
        table = _layer_table.text(
            list(_layer_table.layers(self._network, values, example.place.target))
        )
        return explanation(
            "model", example.place.target, _core.describe_module(blueprint), f"\n{table}"
        )

    def export(
        self,
        path: str | bytes | os.PathLike[str],
        /,
        *inputs: Any,
        target: str | Target | None = None,
        **named: Any,
    ) -> None:
        """Writes a module that `tulle.module.load` and the C and C++ runtimes run.

        Its function, `model`, takes the inputs and then the outputs. Free axes stay free, and the
        formats are chosen for the lengths of these inputs.
        """
        file = _expect.path(path, "export: path")
        chosen = target_text(target, "export: target")
        self._exportable(inputs, named, chosen, "model").export_library(file)

    def _exportable(
        self, inputs: Sequence[Any], named: Mapping[str, Any], target: str | None, function: str
    ) -> _core.Module:
        example, values = self._example(inputs, named, target)
        example, arguments = (
            example._replace(name=function),
            self._passed(example, values, arrays.HOST),
        )
        self._recorded(example)
        own, fixed = example.lengths(), set[str]()
        while True:
            module = _core.compile_module(example.with_all_free(fixed))
            signature = module.entry_func.signature
            constants = {
                name: int(length)
                for position, axis, name in free_axes(example.ports, example.specs)
                if (length := signature[position].shape[axis]).isdigit()
            }
            try:
                module.entry_func.output_shapes(*arguments)
                break
            except error.ValueError:
                # It was recorded for longer axes, and those take another path than the example.
                short = [name for name, n in own.items() if n < 2 and name not in fixed]
                if not short:
                    raise
                fixed.update([name for name in short if name in constants] or short[-1:])
        if constants:
            listed = ", ".join(f"{name} = {length}" for name, length in constants.items())
            warnings.warn(f"export: the module takes only {listed}", stacklevel=3)
        return module

    def __reduce__(self) -> Any:
        raise error.TypeError("a model cannot be pickled; load its file again, or export it")

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return f"<tulle.onnx.Model ({inputs}) -> ({outputs})>"


def load(model: Any, target: str | Target | None = None) -> Model:
    """Makes one Tulle graph of an ONNX file, or of a ModelProto.

    Zeros in the weights are taken as pruned, so they take no part in a product. Without `target`,
    the model runs on the GPU if an input is there, and else for the enclosing target or this CPU.
    """
    chosen = target_text(target, "load: target")
    try:
        return Model(_reading.read(model), chosen)
    except (error.ValueError, error.OSError) as cause:
        label = os.fsdecode(model) if isinstance(model, (str, bytes, os.PathLike)) else "the model"
        raise type(cause)(f"{label}: {cause}") from None
