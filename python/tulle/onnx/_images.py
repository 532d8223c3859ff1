"""Converters of convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tulle import error, ops
from tulle.onnx._nodes import Node
from tulle.onnx._sizes import apply, shape_of
from tulle.onnx._table import converts
from tulle.onnx._weights import factor

Numbers = Sequence[int] | None

PLANAR = {
    "kernel_shape": lambda kernel: len(kernel) <= 2,
    "auto_pad": ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER").__contains__,
}


def _sides(
    x: Any, spans: Sequence[int], strides: Sequence[int], pads: Numbers, auto_pad: str
) -> list[tuple[int, int]]:
    """The padding before and after each axis, for windows that reach over `spans`."""
    rank = x.ndim - 2
    if rank not in (1, 2):
        raise error.ValueError(f"images of {rank} axes are not supported")
    if not auto_pad.startswith("SAME"):
        given = pads if pads and auto_pad == "NOTSET" else [0] * 2 * rank
        return list(zip(given[:rank], given[rank:], strict=True))
    triples = zip(map(int, shape_of(x)[2:]), spans, strides, strict=True)
    totals = [max((n - 1) // stride * stride + span - n, 0) for n, span, stride in triples]
    halves = [(total // 2, total - total // 2) for total in totals]
    return halves if auto_pad == "SAME_UPPER" else [(b, a) for a, b in halves]


@converts("Conv", weights=(1,), accepts=PLANAR)
def convolution(
    x: Any,
    w: Any,
    bias: Any = None,
    auto_pad: str = "NOTSET",
    dilations: Numbers = None,
    group: int = 1,
    kernel_shape: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Any:
    kernel = w.shape[2:]
    steps, gaps = strides or [1] * len(kernel), dilations or [1] * len(kernel)
    spans = [(n - 1) * gap + 1 for n, gap in zip(kernel, gaps, strict=True)]
    sides = _sides(x, spans, steps, pads, auto_pad)
    function = ops.conv1d if len(kernel) == 1 else ops.conv2d
    return function(x, factor(w), bias, steps, sides, gaps, group, kernel_shape or kernel)


@converts("MaxPool", "AveragePool", accepts=PLANAR | {"dilations": lambda gaps: set(gaps) == {1}})
def _pool(
    x: Any,
    node: Node,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Numbers = None,
    pads: Numbers = None,
    storage_order: int = 0,
    strides: Numbers = None,
) -> Any:
    steps = strides or [1] * len(kernel_shape)
    before, after = zip(*_sides(x, kernel_shape, steps, pads, auto_pad), strict=True)
    pairs: list[Sequence[int]] = [kernel_shape, steps, before, after]
    if is_line := x.ndim == 3:
        x = ops.expand_dims(x, 2)
        pairs = [(first, *given) for first, given in zip((1, 1, 0, 0), pairs, strict=True)]
    overhang = "cut" if ceil_mode and auto_pad == "NOTSET" else "dropped"
    windows = (pairs, overhang, bool(count_include_pad))
    y = apply("pool", [x], user=node.operator, is_max=node.operator == "MaxPool", windows=windows)
    return ops.squeeze(y, 2) if is_line else y


@converts("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(x: Any, node: Node) -> Any:
    function = ops.max if node.operator == "GlobalMaxPool" else ops.mean
    return function(x, tuple(range(2, x.ndim)), keepdims=True)
