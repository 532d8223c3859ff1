"""Convolutions whose filter is a sparse matrix. `_convolutions` records them."""

from __future__ import annotations

from typing import Any

from tulle import _core
from tulle._jit import dtypes
from tulle._jit.graph import Spec
from tulle._jit.registry import register
from tulle._jit.sparse_tensor import SparseTensor
from tulle.ops._sparse import cast
from tulle.target import _chosen
from tulle.tensor import Tensor

Lengths = tuple[int, ...]
# For each spatial axis: the stride, the padding before and after, and the dilation.
Axes = tuple[tuple[int, int, int, int], ...]


def _all_but_batch(w: Spec, images: Spec, **attributes: Any) -> Lengths:
    return (*w.shape, *images.shape[1:], *attributes.get("size", ()))


def _promoted(images: Tensor, w: SparseTensor) -> _core.Tensor:
    return cast(images, dtypes.common(images.dtype, w.dtype))._handle


@register("sparse_convolution", pins=_all_but_batch)
def _define(w: SparseTensor, x: Tensor, kernel: Lengths, axes: Axes, groups: int) -> Tensor:
    arranged = w.as_filter(kernel, groups, backward=False)
    return Tensor(arranged.forward(_promoted(x, w), axes, _chosen()._handle))


@register("sparse_convolution_backward_data", pins=_all_but_batch)
def _define_data(
    w: SparseTensor, dy: Tensor, size: Lengths, kernel: Lengths, axes: Axes, groups: int
) -> Tensor:
    arranged = w.as_filter(kernel, groups, backward=True)
    return Tensor(arranged.backward_data(_promoted(dy, w), size, axes, _chosen()._handle))
