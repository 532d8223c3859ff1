"""Pooling of images. `pool_type` is "max" or "avg", and `layout` is "NCHW" or "NHWC"."""

from __future__ import annotations

from collections.abc import Sequence

from tulle import _core, _expect
from tulle.tensor import Tensor, _tensor
from tulle.topi.nn.util import _Padding, get_pad_tuple

_Lengths = int | Sequence[int]


def _kind(user: str, pool_type: str, layout: str) -> tuple[str, bool, int]:
    is_max = _expect.choice(pool_type, ("max", "avg"), f"{user}: pool_type") == "max"
    return user, is_max, _expect.choice(layout, ("NCHW", "NHWC"), f"{user}: layout").index("H")


def _sliding(
    kind: tuple[str, bool, int],
    kernel: _Lengths,
    stride: _Lengths,
    padding: _Padding,
    ceil_mode: bool,
    count_include_pad: bool,
) -> _core.Pooling:
    user = kind[0]
    size = _expect.pair(kernel, f"{user}: kernel")
    sides = get_pad_tuple(padding, size)
    return _core.Pooling(
        *kind,
        (size, _expect.pair(stride, f"{user}: stride"), sides[:2], sides[2:]),
        "padded" if _expect.flag(ceil_mode, f"{user}: ceil_mode") else "dropped",
        _expect.flag(count_include_pad, f"{user}: count_include_pad"),
    )


def pool(
    data: Tensor,
    kernel: _Lengths,
    stride: _Lengths,
    padding: _Padding,
    pool_type: str,
    ceil_mode: bool = False,
    layout: str = "NCHW",
    count_include_pad: bool = True,
) -> Tensor:
    """`padding` is (top, left, bottom, right). `ceil_mode` adds more, to hold one more window."""
    kind = _kind("pool", pool_type, layout)
    pooling = _sliding(kind, kernel, stride, padding, ceil_mode, count_include_pad)
    return Tensor(_core.pool(_tensor(data, "pool: data"), pooling))


def pool_grad(
    grads: Tensor,
    data: Tensor,
    kernel: _Lengths,
    stride: _Lengths,
    padding: _Padding,
    pool_type: str,
    ceil_mode: bool = False,
    layout: str = "NCHW",
    count_include_pad: bool = True,
) -> Tensor:
    """The gradient for `data`, from `grads`, that for the result of `pool`."""
    kind = _kind("pool_grad", pool_type, layout)
    pooling = _sliding(kind, kernel, stride, padding, ceil_mode, count_include_pad)
    operands = _tensor(data, "pool_grad: data"), _tensor(grads, "pool_grad: grads")
    return Tensor(_core.pool_gradient(*operands, pooling))


def global_pool(data: Tensor, pool_type: str, layout: str = "NCHW") -> Tensor:
    """One window for each image. The height and the width stay, with length 1."""
    pooling = _core.Pooling(*_kind("global_pool", pool_type, layout), (1, 1))
    return Tensor(_core.pool(_tensor(data, "global_pool: data"), pooling))


def adaptive_pool(
    data: Tensor, output_size: _Lengths, pool_type: str, layout: str = "NCHW"
) -> Tensor:
    """Window i of n runs from ⌊i · length / n⌋ up to ⌈(i + 1) · length / n⌉."""
    size = _expect.pair(output_size, "adaptive_pool: output_size")
    pooling = _core.Pooling(*_kind("adaptive_pool", pool_type, layout), size)
    return Tensor(_core.pool(_tensor(data, "adaptive_pool: data"), pooling))
