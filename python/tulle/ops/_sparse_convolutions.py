"""Convolutions whose filter is a sparse matrix. `_convolutions` has checked the arguments."""

from __future__ import annotations

from typing import Any

from tulle._jit import dtypes
from tulle._jit.graph import Spec
from tulle._jit.registry import register
from tulle._jit.sparse_tensor import SparseTensor
from tulle._jit.trace import apply
from tulle.ops._sparse import cast
from tulle.target import _chosen
from tulle.tensor import Tensor

Pair = tuple[int, int]
# The stride, the padding before and after, and the dilation.
Axis = tuple[int, int, int, int]


def _lengths(w: Spec, images: Spec, **attributes: Any) -> tuple[int, ...]:
    return (*w.shape, *images.shape[1:], *attributes.get("input_size", ()))


@register("sparse_convolution", pins=_lengths)
def _define_forward(
    w: SparseTensor, x: Tensor, *, kernel_size: Pair, axes: tuple[Axis, ...], groups: int
) -> Tensor:
    arranged = w.as_filter(kernel_size, groups, backward=False)
    images = cast(x, dtypes.common(x.dtype, w.dtype))
    return Tensor(arranged.forward(images._handle, axes, _chosen()._handle))


@register("sparse_convolution_backward_data", pins=_lengths)
def _define_backward_data(
    w: SparseTensor,
    dy: Tensor,
    *,
    input_size: Pair,
    kernel_size: Pair,
    axes: tuple[Axis, ...],
    groups: int,
) -> Tensor:
    arranged = w.as_filter(kernel_size, groups, backward=True)
    images = cast(dy, dtypes.common(dy.dtype, w.dtype))
    return Tensor(arranged.backward_data(images._handle, input_size, axes, _chosen()._handle))


def _axes(stride: Pair, padding: tuple[int, ...], dilation: Pair) -> tuple[Axis, ...]:
    return tuple(zip(stride, padding[:2], padding[2:], dilation, strict=True))


def convolve(
    x: Any,
    w: Any,
    kernel: Pair,
    stride: Pair,
    padding: tuple[int, ...],
    dilation: Pair,
    groups: int,
) -> Any:
    """For `x` [N, C, H, W]. `padding` is top, left, bottom and right."""
    axes = _axes(stride, padding, dilation)
    return apply("sparse_convolution", w, x, kernel_size=kernel, axes=axes, groups=groups)


def convolve_backward_data(
    dy: Any,
    w: Any,
    input_shape: tuple[int, ...],
    kernel: Pair,
    stride: Pair,
    padding: tuple[int, ...],
    dilation: Pair,
    groups: int,
) -> Any:
    """The gradient of `convolve`'s `x`."""
    name, axes = "sparse_convolution_backward_data", _axes(stride, padding, dilation)
    return apply(
        name, w, dy, input_size=input_shape[2:], kernel_size=kernel, axes=axes, groups=groups
    )
