"""`tulle.torch.sparsify`."""

from __future__ import annotations

import numbers
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.utils import parametrize, prune

from tulle import _expect, error
from tulle.torch import _readers, _weights
from tulle.torch._linear import SparseLinear

# With fewer weights, a call's overhead outweighs what is saved on a hundred rows.
_FEWEST_WEIGHTS = 1 << 17
# Here a training step is level with the dense layer's. Inference gains somewhat beyond.
_HIGHEST_DENSITY = 0.3


class Decision(NamedTuple):
    """What `sparsify` did with one `nn.Linear`, under its first name in the model."""

    name: str
    swapped: bool
    reason: str


class Report(str):
    """What `sparsify` did, as text. `layers` has a `Decision` for each `nn.Linear`."""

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


def _memory(tensor: Tensor) -> object:
    """Equal for tied tensors, even if they are different objects."""
    return id(tensor) if _is_unset(tensor) else (tensor.device, tensor.data_ptr())


def _is_unset(tensor: Tensor) -> bool:
    """Also true of a subclass, such as a quantised or sharded weight."""
    is_plain = type(tensor) in (Tensor, nn.Parameter) and not tensor.is_sparse
    return not is_plain or tensor.is_meta or tensor.numel() == 0


def _has_hooks(layer: nn.Module) -> bool:
    before = layer._forward_pre_hooks.values()
    return any(not isinstance(hook, prune.BasePruningMethod) for hook in before) or bool(
        layer._forward_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
        or "forward" in vars(layer)
    )


class _Survey:
    """Where a model's linear layers are, and what else depends on them."""

    def __init__(self, model: nn.Module) -> None:
        self._modules = dict(model.named_modules(remove_duplicate=False))
        self.paths: dict[nn.Linear, list[str]] = defaultdict(list)
        for path, module in self._modules.items():
            if isinstance(module, nn.Linear):
                self.paths[module].append(path)
        self._read = {kind: _readers.weights_read(kind) for kind in set(map(type, model.modules()))}
        self._holders = Counter(
            _memory(part) for module in model.modules() for part in module.parameters(recurse=False)
        )

    def _readers_of(self, layer: nn.Linear) -> Iterator[type]:
        for path in self.paths[layer]:
            steps = path.split(".")
            for depth in reversed(range(len(steps))):
                kind = type(self._modules[".".join(steps[:depth])])
                if steps[-1] in self._read[kind]:
                    yield kind

    def obstacle(self, layer: nn.Linear) -> str | None:
        """Why the model might not compute the same with another layer in this one's place."""
        if reader := next(self._readers_of(layer), None):
            return f"{reader.__name__} reads its weight directly"
        if (kind := parametrize.type_before_parametrizations(layer)) is not nn.Linear:
            return f"it is of the subclass {kind.__name__}"
        if any(_is_unset(part) or part.dtype not in _weights.FLOATS for part in layer.parameters()):
            return "its parameters are not plain floating-point numbers"
        if any(self._holders[_memory(part)] > 1 for part in layer.parameters()):
            return "its parameters are tied to another module's"
        if _has_hooks(layer):
            return "it has hooks"
        if _weights.mask_of(layer, "bias") is not None or parametrize.is_parametrized(
            layer, "bias"
        ):
            return "its bias is pruned or parametrized"
        return None

    def swap(self, layer: nn.Linear, replacement: SparseLinear) -> None:
        for path in filter(None, self.paths[layer]):
            parent, _, name = path.rpartition(".")
            setattr(self._modules[parent], name, replacement)


def _convert(layer: nn.Linear, sparsity: float | None) -> tuple[SparseLinear | None, str]:
    if layer.in_features * layer.out_features < _FEWEST_WEIGHTS:
        return None, f"too small, with fewer than {_FEWEST_WEIGHTS:,} weights"
    weight: Tensor = _weights.current(layer, "weight")
    kept = _weights.entries(layer, weight, sparsity)
    density = round(int(kept.sum()) / kept.numel(), 3)
    if density > _HIGHEST_DENSITY:
        return None, f"too dense, at {density:.1%}; the limit is {_HIGHEST_DENSITY:.0%}"
    return SparseLinear._from_entries(layer, weight, kept), f"{density:.1%} of the weights are kept"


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

    With `sparsity`, that share of each layer's weights, the smallest in magnitude, is dropped
    first. A layer that is not swapped stays as it was. `report` is called with what was done.
    """
    _expect.instance(model, nn.Module, "sparsify: model", "an nn.Module")
    if sparsity is not None:
        _check_sparsity(sparsity)
    if report is not None:
        _expect.function(report, "sparsify: report")
    survey, decisions, replacements = _Survey(model), [], {}
    for layer, paths in survey.paths.items():
        obstacle = survey.obstacle(layer)
        replacement, reason = (None, obstacle) if obstacle else _convert(layer, sparsity)
        decisions.append(Decision(paths[0], replacement is not None, reason))
        if replacement is not None:
            replacements[layer] = replacement
    for layer, replacement in replacements.items():
        survey.swap(layer, replacement)
    if report is not None:
        report(_report(decisions))
    return replacements.get(model, model)
