"""`tulle.torch.sparsify`."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from tulle import _expect, error
from tulle.torch import _distributed, _gain, _kinds, _masks, _optimisers, _patterns, _weights
from tulle.torch._attention import SparseMultiheadAttention
from tulle.torch._convolution import SparseConv2d
from tulle.torch._layer import SparseLayer
from tulle.torch._linear import SparseConv1D, SparseLinear
from tulle.torch._patterns import Pattern
from tulle.torch._report import Decision, Report, written
from tulle.torch._survey import Survey

_SPARSE_KINDS = (SparseLinear, SparseConv1D, SparseConv2d, SparseMultiheadAttention)


class _Request(NamedTuple):
    """What is asked for one layer."""

    sparsity: float | None
    mask: Tensor | None

    @property
    def prunes(self) -> bool:
        return bool(self.sparsity) or self.mask is not None

    def count(self, shape: Sequence[int]) -> int:
        """The most entries that the weight may keep."""
        if self.mask is not None:
            return int(self.mask.sum())
        return math.prod(shape) - round((self.sparsity or 0) * math.prod(shape))


def _share(entries: int, shape: Sequence[int]) -> str:
    return f"{entries / max(math.prod(shape), 1):.1%} of the weights are kept"


def _kept(layer: nn.Module, weight: Tensor, request: _Request) -> Tensor:
    """The mask that is given, or else the layer's entries, less the smallest."""
    if request.mask is not None:
        return request.mask.to(weight.device)
    kept = _weights.masked_entries(layer, weight)
    if kept is None:
        # Zeros that a checkpoint marked as entries may fill the share that was asked.
        kept = _patterns.entries(weight) if request.sparsity else weight != 0
    if (count := request.count(weight.shape)) >= int(kept.sum()):
        return kept
    return kept.masked_scatter(kept, _weights.largest(weight[kept], count))


def _prune_sparse(layer: SparseLayer, request: _Request) -> str:
    pattern = layer._pattern
    if request.mask is not None:
        layer._take_pattern(Pattern.of(request.mask))
    elif (count := request.count(pattern.shape)) < pattern.nnz and not layer.values.is_meta:
        kept = _weights.largest(layer._checked_values().detach(), count).cpu()
        layer._take_pattern(Pattern.at(pattern.positions()[kept], pattern.shape))
    return _share(layer.nnz, pattern.shape)


def _clear_regrown(
    layer: nn.Module, weight: Tensor, kept: Tensor, optimisers: list[Optimizer]
) -> None:
    """A dense parameter and its optimisers still have numbers from before it was pruned."""
    before = _weights.masked_entries(layer, weight)
    parameter = _weights.source(layer, _kinds.weight_name(layer))
    if before is not None and parameter is not None and (grown := kept & ~before).any():
        parameter.data.masked_fill_(grown, 0)
        _optimisers.forget(optimisers, parameter, grown)


def _prune_dense(layer: nn.Module, kept: Tensor | None) -> None:
    name = _kinds.weight_name(layer)
    if (masked := _weights.masked(layer, name)) is None:
        held = _masks.attach(layer)
        if kept is not None:
            held.keep(kept)
    elif kept is not None:
        mask = masked.mask
        setattr(masked.holder, masked.name, mask.masked_fill(mask == 0, 1) * kept)
        if masked.holder is layer:
            setattr(layer, name, _weights.current(layer, name))


def _sparse(layer: nn.Module, weight: Tensor, kept: Tensor | None) -> SparseLayer:
    kind = _kinds.kind_of(layer)
    assert kind is not None
    sparse_kind = next(each for each in _SPARSE_KINDS if each._replaces(kind))
    return sparse_kind._from_entries(layer, weight, kept)


def _evaluated(layer: nn.Module, weight: Tensor) -> nn.Module:
    """A parametrized layer as a plain one. An attention keeps its `out_proj`."""
    return SparseLayer.to_dense(_sparse(layer, weight, torch.ones_like(weight, dtype=torch.bool)))


def _convert(
    layer: nn.Module, survey: Survey, request: _Request, optimisers: list[Optimizer]
) -> tuple[nn.Module, str]:
    """Prunes the layer or makes another for its place. Gives that one, and the reason."""
    if untouchable := survey.why_not_prune(layer):
        return layer, untouchable + "; it is not pruned" * request.prunes
    name = _kinds.weight_name(layer)
    weight: Tensor = _weights.current(layer, name)
    if weight.is_meta and request.mask is None:
        kept, entries = None, 0 if request.sparsity is None else request.count(weight.shape)
        outcome = "it has no entries until it is loaded"
    else:
        has_mask = request.mask is not None or _weights.masked_entries(layer, weight) is not None
        if not has_mask and not weight.any():
            return layer, "its weights are all zero, so it has none to choose by"
        kept = _kept(layer, weight, request)
        outcome = _share(entries := int(kept.sum()), weight.shape)
    obstacle = survey.why_not_swap(layer)
    reason = obstacle or _gain.why_none(layer, weight, entries)
    if reason is not None and not request.prunes:
        return layer, f"{reason}; {outcome}"
    if reason is not None and (harm := survey.why_not_prune_in_place(layer)):
        return layer, f"{reason}, and {harm}; it is not pruned"
    if request.mask is not None:
        _clear_regrown(layer, weight, kept, optimisers)
    if reason is None:
        return _sparse(layer, weight, kept), outcome
    if _weights.source(layer, name) is None:  # It is parametrized.
        layer = _evaluated(layer, weight)
    _prune_dense(layer, kept)
    return layer, f"{reason}; {outcome}"


def _hand_over(optimisers: list[Optimizer], old: nn.Module, new: nn.Module) -> None:
    """The new layer gets the old one's gradients, and its place in the optimisers."""
    for name, parameter in new.named_parameters(recurse=False):
        source = _weights.source(old, name)
        assert source is not None
        if (gradient := source.grad) is not None:
            is_weight = parameter is new.values
            parameter.grad = new._pattern.gathered(gradient)[None] if is_weight else gradient
            source.grad = None
        _optimisers.hand_over(optimisers, source, new, parameter)


def _check_sparsity(sparsity: object) -> None:
    if isinstance(sparsity, bool) or not isinstance(sparsity, numbers.Real):
        raise _expect.mismatch("sparsify: sparsity", "a number or None", sparsity)
    if not 0 <= float(sparsity) <= 1:
        raise error.ValueError(f"sparsify: sparsity must be from 0 to 1, but is {sparsity}")


def _checked_mask(mask: object, layer: nn.Module, survey: Survey, where: str) -> Tensor:
    tensor = _expect.instance(mask, Tensor, where, "a tensor")
    if tensor.is_meta or tensor.layout != torch.strided:
        raise error.ValueError(f"{where} must be a dense tensor that has data")
    if not isinstance(layer, SparseLayer) and (cause := survey.why_not_mask(layer)):
        raise error.ValueError(f"{where} cannot be applied to this layer, since {cause}")
    if tensor.shape != (shape := getattr(layer, _kinds.weight_name(layer)).shape):
        raise error.ValueError(
            f"{where} must have the weight's shape {tuple(shape)}, but has {tuple(tensor.shape)}"
        )
    if not ((tensor == 0) | (tensor == 1)).all():
        raise error.ValueError(f"{where} must hold booleans, or only zeros and ones")
    return tensor != 0


def _masks_by_layer(masks: Mapping[str, Tensor], survey: Survey) -> dict[nn.Module, Tensor]:
    """All are checked before any layer changes."""
    layers = {
        name: layer
        for layer, paths in survey.paths.items()
        for path in paths
        for name in (path, _kinds.weight_path(path, layer))
    }
    if unknown := [repr(name) for name in masks if name not in layers]:
        raise error.ValueError(
            f"sparsify: masks names {', '.join(unknown)}, but the model has no such weight that "
            "can be pruned. Name each as the state_dict does, such as 'encoder.linear1.weight'."
        )
    found: dict[nn.Module, Tensor] = {}
    for name, given in masks.items():
        mask = _checked_mask(given, layers[name], survey, f"sparsify: masks[{name!r}]")
        if not torch.equal(found.setdefault(layers[name], mask), mask):
            raise error.ValueError(
                f"sparsify: masks[{name!r}] differs from the mask for another name of that weight"
            )
    return found


def sparsify(
    model: nn.Module,
    sparsity: float | None = None,
    *,
    masks: Mapping[str, Tensor] | None = None,
    report: Callable[[Report], object] | None = print,
) -> nn.Module:
    """Swaps each layer that gains from it for a sparse one, and returns the model.

    With `sparsity`, the smallest weights of each layer are dropped until that share is gone,
    whether or not the layer is swapped. A weight that `masks` names gets the entries where its mask
    is true instead, and those that it lacked start at zero. `report` is called with what was done.
    """
    _expect.instance(model, nn.Module, "sparsify: model", "an nn.Module")
    if sparsity is not None:
        _check_sparsity(sparsity)
    if masks is not None and not isinstance(masks, Mapping):
        raise _expect.mismatch("sparsify: masks", "a dictionary of tensors by name", masks)
    if report is not None:
        _expect.function(report, "sparsify: report")
    survey, optimisers, decisions, result = Survey(model), _optimisers.existing(), [], model
    with torch.inference_mode(False), torch.no_grad():
        given, others = _masks_by_layer(masks or {}, survey), survey.other_weights()
    left: dict[str, str] = {}
    _optimisers.note(optimisers, [each for each in survey.paths if isinstance(each, SparseLayer)])
    wrappers = _distributed.watch_wrappers_of(set(survey.paths))
    for layer, paths in survey.paths.items():
        with torch.inference_mode(False), torch.no_grad():
            if (mask := given.get(layer)) is not None and layer in wrappers:
                mask = _distributed.first_rank_mask(mask, layer, wrappers[layer])
            if isinstance(layer, SparseLayer):
                new, reason = layer, _prune_sparse(layer, _Request(sparsity, mask))
            else:
                new, reason = _convert(layer, survey, _Request(sparsity, mask), optimisers)
        decisions.append(Decision(paths[0], isinstance(new, SparseLayer), reason))
        if not isinstance(new, SparseLayer):
            left[_kinds.weight_path(paths[0], layer)] = reason
        if new is layer:
            continue
        # The caller still has a bare layer, and may go on training it.
        is_bare = layer is model and not isinstance(layer, nn.MultiheadAttention)
        if is_bare or _weights.source(layer, _kinds.weight_name(layer)) is None:
            _optimisers.warn_off(optimisers, list(layer.parameters()), list(new.parameters()))
        else:
            _hand_over(optimisers, layer, new)
        survey.swap(layer, new)
        result = new if is_bare else result
    if report is not None:
        are_linear = all(isinstance(each, (nn.Linear, SparseLinear)) for each in survey.paths)
        report(
            written(
                "sparsify", decisions, "linear layers" if are_linear else "layers", left, others
            )
        )
    return result
