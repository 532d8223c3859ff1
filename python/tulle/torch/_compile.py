"""`tulle.torch.compile`."""

from __future__ import annotations

import copy
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from tulle import _expect, error
from tulle._jit.explain import Explanation
from tulle._jit.function import target_text
from tulle.target import Target
from tulle.torch._flat import Flat

if TYPE_CHECKING:
    from tulle.onnx._layer_table import Layer
    from tulle.torch._exported import Exported


def _snapshot(module: torch.nn.Module) -> torch.nn.Module:
    """A pruning hook leaves a weight that is no leaf, which PyTorch would refuse to copy."""
    attributes = (x for layer in module.modules() for x in vars(layer).values())
    memo = {id(x): x.detach().clone() for x in attributes if torch.is_tensor(x) and not x.is_leaf}
    return copy.deepcopy(module, memo).eval()


class Compiled:
    """A module for inference, as one compiled function. `compile` makes one."""

    def __init__(self, module: torch.nn.Module, target: str | None) -> None:
        self._module, self._target = _snapshot(module), target
        self._exports: list[Exported] = []

    def _prepared(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Exported, Flat]:
        """A module may take another path for other arguments, and is then exported again."""
        from tulle.torch import _exported  # It needs onnx, which the rest of this package does not.

        arguments = _exported.arguments_of(self._module, args, kwargs)
        form, tensors, misfit = arguments.form(), arguments.tensors(), None
        if not tensors:
            raise error.ValueError("compile: there is no tensor among the arguments")
        for export in self._exports:
            if export.form == form:
                try:
                    export.check(tensors)
                    return export, arguments
                except error.Error as mistake:
                    misfit = misfit or mistake
        try:
            export = _exported.Exported(self._module, arguments, self._target)
        except error.Error:
            raise
        except Exception as cause:  # It runs the user's code.
            reason = str(cause).strip().partition("\n")[0]
            raise misfit or error.ValueError(f"compile: PyTorch cannot export: {reason}") from cause
        self._exports.append(export)
        return export, arguments

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """What the module returns in evaluation mode, without gradients."""
        export, arguments = self._prepared(args, kwargs)
        return export.run(arguments)

    def layers(self, /, *args: Any, **kwargs: Any) -> list[Layer]:
        """As `tulle.onnx.Model.layers`."""
        export, arguments = self._prepared(args, kwargs)
        return export.model.layers(*(x.detach() for x in arguments.tensors()))

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """As `tulle.onnx.Model.explain`."""
        export, arguments = self._prepared(args, kwargs)
        return export.model.explain(*(x.detach() for x in arguments.tensors()))

    def export(
        self,
        path: str | bytes | os.PathLike[str],
        /,
        *args: Any,
        target: str | Target | None = None,
        **kwargs: Any,
    ) -> None:
        """As `tulle.onnx.Model.export`. The function takes the tensors among the arguments, in the
        order of the module's parameters, and then one for each tensor among its results."""
        export, arguments = self._prepared(args, kwargs)
        export.model.export(path, *(x.detach() for x in arguments.tensors()), target=target)


def compile(
    module: torch.nn.Module,
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
    *,
    target: str | Target | None = None,
) -> Compiled:
    """Makes one Tulle graph of `module(*args, **kwargs)`, from a copy of its present weights.

    Zeros in the weights are taken as pruned. Lengths of the tensors stay free, where the module
    allows it. `target` is as in `tulle.onnx.load`.
    """
    _expect.instance(module, torch.nn.Module, "compile: module", "a torch.nn.Module")
    compiled = Compiled(module, target_text(target, "compile: target"))
    compiled._prepared(_expect.listed(args), kwargs or {})
    return compiled
