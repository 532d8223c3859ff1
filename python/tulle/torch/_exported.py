"""One export of a module through ONNX, and the arguments that it holds for."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import logging
import math
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.fx.experimental import _config as shapes_config
from torch.utils._sympy.printers import PythonPrinter

from tulle import error
from tulle.onnx import _arguments, _reading
from tulle.onnx._model import Model
from tulle.torch._flat import Flat, is_cache
from tulle.torch._layer import as_dense


def arguments_of(module: torch.nn.Module, args: Sequence[Any], kwargs: dict[str, Any]) -> Flat:
    """By the names of the parameters, so that it does not matter how they were passed."""
    try:
        return Flat.of(dict(inspect.signature(module.forward).bind(*args, **kwargs).arguments))
    except error.Error:
        raise
    except TypeError as cause:
        raise error.TypeError(f"{type(module).__name__}.forward: {cause}") from None


class _OnTensors(torch.nn.Module):  # type: ignore[misc]
    """It takes and gives a list of tensors, and tells `note` how its results were nested."""

    def __init__(self, module: torch.nn.Module, example: Flat, note: Any) -> None:
        super().__init__()
        self.module = module
        # The exporter must not look inside them.
        self.parts: Callable[[], Any] = lambda: (example, note)

    def forward(self, *tensors: Any) -> list[Any]:
        example, note = self.parts()
        leaves = example.filled(iter(tensors))
        call = inspect.signature(self.module.forward).bind_partial()
        call.arguments.update(example.nested(leaves))
        result = Flat.of(self.module(*call.args, **call.kwargs))
        given = list(filter(is_cache, leaves))
        kept = [cache for cache in given if all(cache is not x for x in result.leaves)]
        results = Flat([*result.leaves, *kept], result.nesting)
        places = [next(i for i, x in enumerate(results.leaves) if x is cache) for cache in given]
        note(results, places)
        return results.tensors()


class _Conditions:
    """What PyTorch's exporter has assumed of the lengths. ONNX keeps none of it.

    Its second step, which simplifies operators, assumes more than its first.
    """

    def __init__(self, program: Any) -> None:
        inputs = set(program.graph_signature.user_inputs)
        shapes = [x.meta["val"].shape for x in program.graph.nodes if x.name in inputs]
        free = {
            (i, axis): length.node
            for i, shape in enumerate(shapes)
            for axis, length in enumerate(shape)
            if isinstance(length, torch.SymInt)
        }
        self._places = {x.expr: place for place, x in reversed(free.items()) if x.expr.is_Symbol}
        spell = PythonPrinter().doprint
        terms = [
            f"shapes[{i}][{axis}] == {spell(x.expr)}"
            for (i, axis), x in free.items()
            if not x.expr.is_Symbol
        ]
        for known in {x.shape_env for x in free.values()}:
            asserts = itertools.chain(known.guards, *known.deferred_runtime_asserts.values())
            claims = (known.replace(x.expr) for x in asserts)
            terms += [spell(x) for x in claims if x.free_symbols <= self._places.keys()]
        code = " and ".join(f"({x})" for x in dict.fromkeys(terms)) or "True"
        self._code = compile(code, "<guards>", "eval")

    def names(self, ports: Sequence[_reading.Port]) -> dict[str, str]:
        """For each of the exporter's symbols, the input and the axis where it first stands."""
        return {str(x): f"{ports[i].name}_axis{axis}" for x, (i, axis) in self._places.items()}

    def __call__(self, shapes: Sequence[Sequence[Any]]) -> None:
        lengths = {str(x): shapes[i][axis] for x, (i, axis) in self._places.items()}
        names = {"math": math, "torch": torch, "shapes": shapes, **lengths}
        with contextlib.suppress(ZeroDivisionError):
            if eval(self._code, names):
                return
        raise error.ValueError("the module takes another path for inputs of these shapes")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter remarks on packages that it lacks, and on its own use of PyTorch."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.filterwarnings("ignore", "The tensor attribute")  # As pruning's hook sets one.
            yield
    finally:
        logger.setLevel(level)


class Exported:
    def __init__(self, module: torch.nn.Module, example: Flat, target: str | None) -> None:
        self.form = example.form()
        # The exporter would take a tensor that is given twice for one input.
        tensors = tuple(
            x.detach().clone(memory_format=torch.contiguous_format) for x in example.tensors()
        )
        free = tuple(dict.fromkeys(range(x.ndim), torch.export.Dim.AUTO) for x in tensors)
        with (
            _quietly(),
            as_dense(module),
            torch.no_grad(),
            shapes_config.patch(backed_size_oblivious=True),
        ):
            flat = _OnTensors(module, example, self._note).eval()
            traced = torch.export.export(flat, tensors, dynamic_shapes=(free,), strict=False)
            program = torch.onnx.export(traced, input_names=example.names(), verbose=False)
        self._conditions = _Conditions(program.exported_program)
        signature = program.exported_program.graph_signature
        changed = [*signature.buffers_to_mutate.values(), *signature.user_inputs_to_mutate.values()]
        if changed:
            raise error.ValueError(
                f"compile: the module changes {changed[0].removeprefix('module.')!r} in place, "
                "but a compiled one keeps no state and leaves its arguments alone"
            )
        with tempfile.TemporaryDirectory(prefix="tulle-") as folder:
            program.save(path := Path(folder, "model.onnx"), external_data=True)
            network = _reading.read(path)
        names = self._conditions.names(network.inputs)
        inputs = [
            port._replace(shape=tuple(names.get(str(n), n) for n in port.shape or ()))
            for port in network.inputs
        ]
        self.model = Model(network._replace(inputs=inputs), target, self._conditions)

    def _note(self, results: Flat, places: list[int]) -> None:
        # The results' own tensors are the exporter's fakes.
        self._results = Flat(results.filled(itertools.repeat(torch.empty(0))), results.nesting)
        # For each cache among the arguments, where its new contents are among the results.
        self._places = places

    def check(self, tensors: list[Any]) -> None:
        """Raises unless it holds for these, which are in its `form`."""
        for port, tensor in zip(self.model.inputs, tensors, strict=True):
            if (found := str(tensor.dtype).removeprefix("torch.")) != port.dtype:
                raise _arguments.wrong_type(port, found)
        shapes = [tuple(x.shape) for x in tensors]
        _arguments.check_shapes(self.model.inputs, shapes)
        self._conditions(shapes)

    def run(self, arguments: Flat) -> Any:
        outputs = self.model(*(x.detach() for x in arguments.tensors()))
        leaves = self._results.filled(iter(outputs if isinstance(outputs, tuple) else [outputs]))
        for cache, place in zip(filter(is_cache, arguments.leaves), self._places, strict=True):
            cache.layers, leaves[place] = leaves[place].layers, cache
        return self._results.nested(leaves[: self._results.nesting.num_leaves])
