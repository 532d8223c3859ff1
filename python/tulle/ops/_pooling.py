"""Pooling of images [N, C, H, W] or [C, H, W], as in PyTorch.

A length is one number or a pair, and `stride` defaults to `kernel_size`. Each `_backward` gives the
gradient for `x` from `dy`, that for the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tulle import _expect, error
from tulle._jit.trace import apply, traceable
from tulle.ops import _shapes, _sparse

Lengths = int | Sequence[int]


def _pool(user: str, windows: tuple[Any, ...], x: Any, *dy: Any) -> Any:
    operands = [_sparse.dense(operand, user) for operand in (x, *dy)]
    rank = operands[0].ndim
    if rank not in (3, 4):
        raise error.ValueError(f"{user}: x must have 3 or 4 axes, but has {rank}")
    if rank == 3:
        operands = [_shapes.expand_dims(operand, 0) for operand in operands]
    name = "pool_backward" if dy else "pool"
    result = apply(name, *operands, user=user, is_max="max" in user, windows=windows)
    return _shapes.squeeze(result, 0) if rank == 3 else result


def _sliding(
    user: str,
    operands: tuple[Any, ...],
    kernel_size: Lengths,
    stride: Lengths | None,
    padding: Lengths,
    ceil_mode: bool,
    count_include_pad: bool = True,
) -> Any:
    size = _expect.pair(kernel_size, f"{user}: kernel_size")
    step = size if stride is None else _expect.pair(stride, f"{user}: stride")
    sides = _expect.pair(padding, f"{user}: padding")
    if min(size) < 1:
        raise error.ValueError(f"{user}: kernel_size must be positive, but is {kernel_size}")
    if any(2 * side > length for side, length in zip(sides, size, strict=True)):
        raise error.ValueError(
            f"{user}: padding is {padding}, but may be at most half of kernel_size {kernel_size}"
        )
    overhang = "cut" if _expect.flag(ceil_mode, f"{user}: ceil_mode") else "dropped"
    counts = _expect.flag(count_include_pad, f"{user}: count_include_pad")
    return _pool(user, ((size, step, sides, sides), overhang, counts), *operands)


def _adaptive(user: str, output_size: Lengths, *operands: Any) -> Any:
    return _pool(user, (_expect.pair(output_size, f"{user}: output_size"),), *operands)


@traceable
def max_pool2d(
    x: Any,
    kernel_size: Lengths,
    stride: Lengths | None = None,
    padding: Lengths = 0,
    *,
    ceil_mode: bool = False,
) -> Any:
    """The greatest element of each window, or NaN if any is."""
    return _sliding("max_pool2d", (x,), kernel_size, stride, padding, ceil_mode)


@traceable
def max_pool2d_backward(
    x: Any,
    dy: Any,
    kernel_size: Lengths,
    stride: Lengths | None = None,
    padding: Lengths = 0,
    *,
    ceil_mode: bool = False,
) -> Any:
    """A window's gradient goes to its last NaN, or else to the first of its greatest elements."""
    return _sliding("max_pool2d_backward", (x, dy), kernel_size, stride, padding, ceil_mode)


@traceable
def avg_pool2d(
    x: Any,
    kernel_size: Lengths,
    stride: Lengths | None = None,
    padding: Lengths = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Any:
    """The mean of each window."""
    return _sliding("avg_pool2d", (x,), kernel_size, stride, padding, ceil_mode, count_include_pad)


@traceable
def avg_pool2d_backward(
    x: Any,
    dy: Any,
    kernel_size: Lengths,
    stride: Lengths | None = None,
    padding: Lengths = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Any:
    """Only the shape and the type of `x` matter."""
    user = "avg_pool2d_backward"
    return _sliding(user, (x, dy), kernel_size, stride, padding, ceil_mode, count_include_pad)


@traceable
def adaptive_max_pool2d(x: Any, output_size: Lengths) -> Any:
    """The maxima of `output_size` windows that are spread evenly; 1 is global pooling."""
    return _adaptive("adaptive_max_pool2d", output_size, x)


@traceable
def adaptive_max_pool2d_backward(x: Any, dy: Any, output_size: Lengths) -> Any:
    """Ties and NaN are as in `max_pool2d_backward`."""
    return _adaptive("adaptive_max_pool2d_backward", output_size, x, dy)


@traceable
def adaptive_avg_pool2d(x: Any, output_size: Lengths) -> Any:
    """The means of `output_size` windows that are spread evenly; 1 is global pooling."""
    return _adaptive("adaptive_avg_pool2d", output_size, x)


@traceable
def adaptive_avg_pool2d_backward(x: Any, dy: Any, output_size: Lengths) -> Any:
    """Only the shape and the type of `x` matter."""
    return _adaptive("adaptive_avg_pool2d_backward", output_size, x, dy)
