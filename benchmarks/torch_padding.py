"""PyTorch's padding of the last two axes and its gradient, for NumPy's widths and modes."""

from collections.abc import Callable, Sequence
from functools import partial

import torch

Widths = Sequence[tuple[int, int]]

MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect"}


def _sides(widths: Widths) -> list[int]:
    return [*widths[-1], *widths[-2]]


def forward(widths: Widths, mode: str) -> Callable[[torch.Tensor], torch.Tensor]:
    return partial(torch.nn.functional.pad, pad=_sides(widths), mode=MODES[mode])


def backward(dy: torch.Tensor, widths: Widths, mode: str) -> Callable[[], torch.Tensor]:
    """The operator that autograd calls, without autograd's overhead."""
    if mode == "constant":
        return partial(torch.constant_pad_nd, dy, [-width for width in _sides(widths)])
    x = dy.new_empty(*dy.shape[:-2], *(dy.shape[d] - sum(widths[d]) for d in (-2, -1)))
    aten = torch.ops.aten
    gradient = aten.replication_pad2d_backward if mode == "edge" else aten.reflection_pad2d_backward
    return partial(gradient.default, dy, x, _sides(widths))
