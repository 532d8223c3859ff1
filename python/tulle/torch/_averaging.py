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

from tulle.torch import _kinds
from tulle.torch._layer import SparseLayer, is_layer
from tulle.torch._patterns import Pattern

_update_parameters = AveragedModel.update_parameters


def _aligned(average: nn.Module, source: nn.Module, is_first: bool) -> Tensor | None:
    """The source's weight in the form of the average's, or None if it has that already.

    As in a dense average, a weight that the source has lost fades, so the average keeps its entry.
    """
    if not isinstance(average, SparseLayer):
        return source._pattern.dense(source.values)
    if isinstance(source, SparseLayer):
        pattern, values = source._pattern, source.values
    else:
        weight = source._parameters[_kinds.weight_name(source)]
        pattern = Pattern.of(weight != 0)
        values = pattern.gathered(weight)
    if not average._pattern.equals(pattern):
        average._take_pattern(copy.copy(pattern) if is_first else average._pattern.union(pattern))
        return average._pattern.carried(values, pattern)[None]
    return None if isinstance(source, SparseLayer) else values[None]


@functools.wraps(_update_parameters)
def _update(self: AveragedModel, model: nn.Module) -> None:
    pairs = zip(*(filter(is_layer, each.modules()) for each in (self.module, model)), strict=False)
    with contextlib.ExitStack() as restore:
        for average, source in pairs:
            is_sparse = isinstance(average, SparseLayer) or isinstance(source, SparseLayer)
            name = _kinds.weight_name(source)
            if not is_sparse or name not in source._parameters.keys() & average._parameters:
                continue
            with torch.no_grad():
                weight = _aligned(average, source, not self.n_averaged)
            if weight is not None:
                restore.callback(source._parameters.update, {name: source._parameters[name]})
                source._parameters[name] = weight
        _update_parameters(self, model)


AveragedModel.update_parameters = _update
