"""Convolutions with dense filters, in TVM's layouts."""

from __future__ import annotations

from collections.abc import Sequence

from tulle import _core, _expect, error
from tulle.tensor import Tensor, _tensor
from tulle.topi._elementwise import cast
from tulle.topi._transform import reshape, transpose
from tulle.topi.nn.util import _Padding, get_pad_tuple

_Pair = int | Sequence[int]
_Type = _expect.DataType | None

_LAYOUTS = ("NCHW", "NHWC", "HWCN")


def _arranged(tensor: Tensor, layout: str, wanted: str, where: str) -> Tensor:
    _tensor(tensor, where)
    if len(tensor.shape) != 4:
        raise error.ValueError(f"{where} must have rank 4, but has rank {len(tensor.shape)}")
    return tensor if layout == wanted else transpose(tensor, [layout.index(a) for a in wanted])


def _convolve(
    user: str,
    data: Tensor,
    weight: Tensor,
    stride: _Pair,
    padding: _Padding,
    dilation: _Pair,
    layout: str,
    out_dtype: _Type,
    groups: int | None = 1,
) -> Tensor:
    """Without `groups` it is depthwise, and the filter has a channel and a multiplier."""
    x = _arranged(data, layout, "NCHW", f"{user}: the input")
    w = _arranged(weight, "OIHW" if layout == "NCHW" else "HWIO", "OIHW", f"{user}: the filter")
    lengths = [int(n) for size in w.shape if (n := size._handle.number()) is not None]
    if len(lengths) != 4:
        raise error.ValueError(f"{user}: the filter's shape must be constant")
    kernel = lengths[2:]
    if groups is None:
        w = w if layout == "NCHW" else transpose(w, (1, 0, 2, 3))
        groups = int(w.shape[0])
        w = reshape(w, (lengths[0] * lengths[1], 1, *kernel))
    strides, dilations = (
        _expect.pair(stride, f"{user}: stride"),
        _expect.pair(dilation, f"{user}: dilation"),
    )
    spans = [(n - 1) * d + 1 for n, d in zip(kernel, dilations, strict=True)]
    sides = get_pad_tuple(padding, [max(span, 1) for span in spans])
    axes = list(zip(strides, sides[:2], sides[2:], dilations, strict=True))
    if out_dtype is not None:
        dtype = _expect.dtype(out_dtype, f"{user}: out_dtype")
        x, w = (t if t.dtype == dtype else cast(t, dtype) for t in (x, w))
    y = Tensor(_core.convolution(x._handle, w._handle, None, axes, groups))
    return _arranged(y, "NCHW", layout, user)


def conv2d(
    input: Tensor,
    filter: Tensor,
    strides: _Pair,
    padding: _Padding,
    dilation: _Pair,
    layout: str = "NCHW",
    out_dtype: _Type = None,
) -> Tensor:
    """The filter is [F, C, R, S] for "NCHW", and [R, S, C, F] for "NHWC" and "HWCN".

    With `out_dtype`, the operands are first converted to it.
    """
    layout = _expect.choice(layout, _LAYOUTS, "conv2d: layout")
    return _convolve("conv2d", input, filter, strides, padding, dilation, layout, out_dtype)


def conv2d_nchw(
    Input: Tensor,
    Filter: Tensor,
    stride: _Pair,
    padding: _Padding,
    dilation: _Pair,
    out_dtype: _Type = None,
) -> Tensor:
    """`conv2d` in the layout "NCHW"."""
    return _convolve("conv2d_nchw", Input, Filter, stride, padding, dilation, "NCHW", out_dtype)


def conv2d_nhwc(
    Input: Tensor,
    Filter: Tensor,
    stride: _Pair,
    padding: _Padding,
    dilation: _Pair,
    out_dtype: _Type = None,
) -> Tensor:
    """`conv2d` in the layout "NHWC"."""
    return _convolve("conv2d_nhwc", Input, Filter, stride, padding, dilation, "NHWC", out_dtype)


def conv2d_hwcn(
    Input: Tensor,
    Filter: Tensor,
    stride: _Pair,
    padding: _Padding,
    dilation: _Pair,
    out_dtype: _Type = None,
) -> Tensor:
    """`conv2d` in the layout "HWCN"."""
    return _convolve("conv2d_hwcn", Input, Filter, stride, padding, dilation, "HWCN", out_dtype)


def group_conv2d_nchw(
    Input: Tensor,
    Filter: Tensor,
    stride: _Pair,
    padding: _Padding,
    dilation: _Pair,
    groups: int,
    out_dtype: _Type = None,
) -> Tensor:
    """The filter is [F, C / groups, R, S]."""
    count = _expect.integer(groups, "group_conv2d_nchw: groups")
    return _convolve(
        "group_conv2d_nchw", Input, Filter, stride, padding, dilation, "NCHW", out_dtype, count
    )


def depthwise_conv2d_nchw(
    Input: Tensor,
    Filter: Tensor,
    stride: _Pair,
    padding: _Padding,
    dilation: _Pair,
    out_dtype: _Type = None,
) -> Tensor:
    """The filter is [C, multiplier, R, S]."""
    return _convolve(
        "depthwise_conv2d_nchw", Input, Filter, stride, padding, dilation, "NCHW", out_dtype, None
    )


def depthwise_conv2d_nhwc(
    Input: Tensor,
    Filter: Tensor,
    stride: _Pair,
    padding: _Padding,
    dilation: _Pair,
    out_dtype: _Type = None,
) -> Tensor:
    """The filter is [R, S, C, multiplier]."""
    return _convolve(
        "depthwise_conv2d_nhwc", Input, Filter, stride, padding, dilation, "NHWC", out_dtype, None
    )
