"""Makes `AveragedModel` average weights that are at the same place.

It pairs the parameters of two models, number by number, which is right only while their patterns
are equal. It has no hook, so its method is wrapped. Other models go straight through.
"""

from __future__ import annotations

import contextlib
import copy
import functools

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from tulle.torch._linear import SparseLinear
from tulle.torch._patterns import Pattern

_update_parameters = AveragedModel.update_parameters


def _linear_layers(model: nn.Module) -> list[nn.Module]:
    return [each for each in model.modules() if isinstance(each, (nn.Linear, SparseLinear))]


def _aligned(average: nn.Module, source: nn.Module, is_first: bool) -> Tensor | None:
    """The source's weight in the form of the average's, or None if it has that already.

    As in a dense average, a weight that the source has lost fades, so the average keeps its entry.
    """
    if not isinstance(average, SparseLinear):
        return source._pattern.dense(source.values)
    if isinstance(source, SparseLinear):
        pattern, values = source._pattern, source.values
    else:
        pattern = Pattern.of(source.weight != 0)
        values = pattern.gathered(source.weight)
    if not average._pattern.equals(pattern):
        average._take_pattern(copy.copy(pattern) if is_first else average._pattern.union(pattern))
        return average._pattern.carried(values, pattern)[None]
    return None if isinstance(source, SparseLinear) else values[None]


@functools.wraps(_update_parameters)
def _update(self: AveragedModel, model: nn.Module) -> None:
    pairs = zip(_linear_layers(self.module), _linear_layers(model), strict=False)
    with contextlib.ExitStack() as restore:
        for average, source in pairs:
            is_sparse = isinstance(average, SparseLinear) or isinstance(source, SparseLinear)
            if not is_sparse or "weight" not in source._parameters.keys() & average._parameters:
                continue
            with torch.no_grad():
                weight = _aligned(average, source, not self.n_averaged)
            if weight is not None:
                restore.callback(source._parameters.update, weight=source._parameters["weight"])
                source._parameters["weight"] = weight
        _update_parameters(self, model)


AveragedModel.update_parameters = _update
