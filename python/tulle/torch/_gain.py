"""Which layers run faster when they are sparse."""

from __future__ import annotations

from torch import Tensor, nn

# Here inference on a hundred rows, or on one image, gains. A training step is about level.
_HIGHEST_DENSITY = 0.5
# A stride spaces out what a convolution reads, which costs the same at any density.
_HIGHEST_STRIDED_DENSITY = 0.4

# With fewer weights, a call's overhead outweighs what is saved. A filter is used at many places.
_FEWEST_WEIGHTS, _FEWEST_IN_FILTERS = 1 << 15, 1 << 11
# A linear layer that is smaller than this has to be sparser in proportion.
_ENOUGH_WEIGHTS = 1 << 17
# Dense products are much faster on a GPU, and no gain nearer to them has been measured there.
_HIGHEST_DENSITY_ON_A_GPU = 0.3


def _limits(layer: nn.Module, size: int, is_on_a_gpu: bool) -> tuple[int, float]:
    """The fewest weights, and the highest density."""
    if is_on_a_gpu:
        return _ENOUGH_WEIGHTS, _HIGHEST_DENSITY_ON_A_GPU
    if not isinstance(layer, nn.Conv2d):
        return _FEWEST_WEIGHTS, _HIGHEST_DENSITY * min(size / _ENOUGH_WEIGHTS, 1)
    is_strided = layer.stride not in (1, (1, 1))
    return _FEWEST_IN_FILTERS, _HIGHEST_STRIDED_DENSITY if is_strided else _HIGHEST_DENSITY


def why_none(layer: nn.Module, weight: Tensor, entries: int) -> str | None:
    """Why the sparse form of a layer with so many entries would be no faster."""
    size, is_on_a_gpu = weight.numel(), not (weight.is_cpu or weight.is_meta)
    if is_on_a_gpu and isinstance(layer, nn.Conv2d):
        return "a convolution is swapped only on a CPU"
    fewest, highest = _limits(layer, size, is_on_a_gpu)
    if size < fewest:
        return f"too small, with fewer than {fewest:,} weights"
    if round(entries / size, 3) > highest:
        return f"too dense, as the limit is {highest:.0%}"
    return None
