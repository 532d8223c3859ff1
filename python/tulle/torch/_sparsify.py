"""`tulle.torch.sparsify`."""

from __future__ import annotations

import numbers
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.optim import Optimizer

from tulle import _expect, error
from tulle.torch import _distributed, _masks, _optimisers, _patterns, _weights
from tulle.torch._linear import SparseLinear
from tulle.torch._patterns import Pattern
from tulle.torch._survey import Survey

# With fewer weights, a call's overhead outweighs what is saved on a hundred rows.
_FEWEST_WEIGHTS = 1 << 17
# Here a training step is level with the dense layer's. Inference gains somewhat beyond.
_HIGHEST_DENSITY = 0.3


class Decision(NamedTuple):
    """What `sparsify` did with one linear layer, under its first name in the model."""

    name: str
    swapped: bool
    reason: str


class Report(str):
    """What `sparsify` did, as text. `layers` has a `Decision` for each linear layer."""

    layers: tuple[Decision, ...]


def _report(decisions: Sequence[Decision]) -> Report:
    swapped = sum(decision.swapped for decision in decisions)
    lines = [f"sparsify: swapped {swapped} of {len(decisions)} linear layers"]
    groups = defaultdict(list)
    for name, is_swapped, reason in decisions:
        groups["swapped" if is_swapped else "left", reason].append(name or "the model")
    for (verb, reason), names in groups.items():
        more = f" and {len(names) - 3} more" * (len(names) > 3)
        lines.append(f"  {verb} {', '.join(names[:3])}{more}: {reason}")
    report = Report("\n".join(lines))
    report.layers = tuple(decisions)
    return report


def _count(shape: Sequence[int], sparsity: float | None) -> int:
    """The most entries that a weight may keep."""
    size = shape[0] * shape[1]
    return size - round((sparsity or 0) * size)


def _share(entries: int, shape: Sequence[int]) -> str:
    return f"{entries / max(shape[0] * shape[1], 1):.1%} of the weights are kept"


def _kept(layer: nn.Linear, weight: Tensor, sparsity: float | None) -> Tensor:
    """The layer's entries, less the smallest."""
    kept = _weights.masked_entries(layer, weight)
    if kept is None:
        # Zeros that a checkpoint marked as entries may fill the share that was asked.
        kept = _patterns.entries(weight) if sparsity else weight != 0
    if (count := _count(weight.shape, sparsity)) >= int(kept.sum()):
        return kept
    return kept.masked_scatter(kept, _weights.largest(weight[kept], count))


def _prune_sparse(layer: SparseLinear, sparsity: float | None) -> str:
    pattern = layer._pattern
    if (count := _count(pattern.shape, sparsity)) < pattern.nnz and not layer.values.is_meta:
        kept = _weights.largest(layer._checked_values().detach(), count).cpu()
        layer._take_pattern(Pattern.at(pattern.positions()[kept], pattern.shape))
    return _share(layer.nnz, pattern.shape)


def _prune_dense(layer: nn.Linear, kept: Tensor | None) -> None:
    if (mask := _weights.mask_of(layer, "weight")) is None:
        held = _masks.attach(layer)
        if kept is not None:
            held.keep(kept)
    elif kept is not None:
        layer.weight_mask = mask * kept
        layer.weight = _weights.current(layer, "weight")


def _evaluated(layer: nn.Linear, weight: Tensor) -> nn.Linear:
    """A parametrized layer as a plain one."""
    plain = nn.Linear(layer.in_features, layer.out_features, bias=False, device="meta")
    plain.weight = nn.Parameter(weight.clone(), _weights.is_trained(layer, "weight"))
    plain.bias = layer.bias
    return plain.train(layer.training)


def _no_gain(shape: Sequence[int], entries: int) -> str | None:
    if (size := shape[0] * shape[1]) < _FEWEST_WEIGHTS:
        return f"too small, with fewer than {_FEWEST_WEIGHTS:,} weights"
    if round(entries / size, 3) > _HIGHEST_DENSITY:
        return f"too dense, as the limit is {_HIGHEST_DENSITY:.0%}"
    return None


def _convert(layer: nn.Linear, survey: Survey, sparsity: float | None) -> tuple[nn.Module, str]:
    """Prunes the layer or makes another for its place. Gives that one, and the reason."""
    if untouchable := survey.why_not_prune(layer):
        return layer, untouchable + "; it is not pruned" * bool(sparsity)
    weight: Tensor = _weights.current(layer, "weight")
    if weight.is_meta:
        kept, entries = None, _count(weight.shape, 1 if sparsity is None else sparsity)
        outcome = "it has no entries until it is loaded"
    else:
        if not weight.any() and _weights.masked_entries(layer, weight) is None:
            return layer, "its weights are all zero, so it has none to choose by"
        kept = _kept(layer, weight, sparsity)
        outcome = _share(entries := int(kept.sum()), weight.shape)
    obstacle = survey.why_not_swap(layer)
    if (reason := obstacle or _no_gain(weight.shape, entries)) is None:
        return SparseLinear._from_entries(layer, weight, kept), outcome
    if sparsity:
        if survey.is_tied_to_an_embedding(layer):
            return layer, f"{reason}, and its weight is also an embedding's; it is not pruned"
        if parametrize.is_parametrized(layer, "weight"):
            if obstacle:
                return layer, f"{obstacle}, and its weight is parametrized; it is not pruned"
            layer = _evaluated(layer, weight)
        _prune_dense(layer, kept)
    return layer, f"{reason}; {outcome}"


def _hand_over(optimisers: list[Optimizer], old: nn.Linear, new: nn.Module) -> None:
    """The new layer gets the old one's gradients, and its place in the optimisers."""
    is_pruned = _weights.mask_of(old, "weight") is not None
    pairs = [(old.weight_orig if is_pruned else old.weight, new.values), (old.bias, new.bias)]
    for source, parameter in pairs:
        if source is None:
            continue
        if (gradient := source.grad) is not None:
            is_bias = parameter is new.bias
            parameter.grad = gradient if is_bias else new._pattern.gathered(gradient)[None]
            source.grad = None
        _optimisers.hand_over(optimisers, source, new, parameter)


def _check_sparsity(sparsity: object) -> None:
    if isinstance(sparsity, bool) or not isinstance(sparsity, numbers.Real):
        raise _expect.mismatch("sparsify: sparsity", "a number or None", sparsity)
    if not 0 <= float(sparsity) <= 1:
        raise error.ValueError(f"sparsify: sparsity must be from 0 to 1, but is {sparsity}")


def sparsify(
    model: nn.Module,
    sparsity: float | None = None,
    *,
    report: Callable[[Report], object] | None = print,
) -> nn.Module:
    """Swaps each `nn.Linear` that gains from it for a `SparseLinear`, and returns the model.

    With `sparsity`, the smallest weights of each linear layer are dropped until that share is
    gone, whether or not the layer is swapped. `report` is called with what was done.
    """
    _expect.instance(model, nn.Module, "sparsify: model", "an nn.Module")
    if sparsity is not None:
        _check_sparsity(sparsity)
    if report is not None:
        _expect.function(report, "sparsify: report")
    survey, optimisers, decisions, result = Survey(model), _optimisers.existing(), [], model
    _optimisers.note(optimisers, [each for each in survey.paths if isinstance(each, SparseLinear)])
    _distributed.watch_wrappers_of(set(survey.paths))
    for layer, paths in survey.paths.items():
        with torch.inference_mode(False), torch.no_grad():
            if isinstance(layer, SparseLinear):
                new, reason = layer, _prune_sparse(layer, sparsity)
            else:
                new, reason = _convert(layer, survey, sparsity)
        decisions.append(Decision(paths[0], isinstance(new, SparseLinear), reason))
        if new is layer:
            continue
        survey.swap(layer, new)
        # The caller still has a bare layer, and may go on training it.
        if layer is model or parametrize.is_parametrized(layer):
            _optimisers.warn_off(optimisers, list(layer.parameters()), list(new.parameters()))
        else:
            _hand_over(optimisers, layer, new)
        result = new if layer is model else result
    if report is not None:
        report(_report(decisions))
    return result
