"""Convolutions with PyTorch's semantics, and their gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tulle import _core, _expect, error
from tulle._jit.free_length import FreeLength
from tulle._jit.trace import apply, current, traceable
from tulle._jit.traced import Traced
from tulle.ops import _shapes, _sparse

Lengths = tuple[int, ...]
# For each spatial axis: the stride, the padding before and after, and the dilation.
Axes = tuple[tuple[int, int, int, int], ...]
PerAxis = int | Sequence[int]
Padding = str | int | Sequence[int | Sequence[int]]


def _each_axis(value: object, rank: int, where: str) -> list[Any]:
    items = _expect.listed(value)
    if len(items) not in (1, rank):
        raise error.ValueError(f"{where} must be one value or one for each of {rank} axes")
    return items * (rank // len(items))


def _positive(value: object, rank: int, where: str) -> Lengths:
    numbers = tuple([_expect.integer(item, where) for item in _each_axis(value, rank, where)])
    if min(numbers) < 1:
        raise error.ValueError(f"{where} must be positive, but is {value}")
    return numbers


def _shape(value: object, rank: int, where: str) -> Lengths:
    shape = tuple(
        n.length if isinstance(n, FreeLength) else _expect.integer(n, where, bits=64)
        for n in _expect.listed(value)
    )
    if len(shape) != rank + 2 or min(shape) < 0:
        raise error.ValueError(f"{where} must be {rank + 2} lengths, but is {shape}")
    return shape


def _array(value: Any, rank: int, user: str, role: str) -> Traced:
    array = _sparse.dense(current().lift(value, f"{user}: {role}"), user)
    if array.ndim != rank:
        raise error.ValueError(
            f"{user}: {role} must have {rank} axes, but has shape {array._spec.shape}"
        )
    return array


class _Geometry(NamedTuple):
    """The arguments that the operators share, as they were given."""

    user: str
    rank: int
    stride: PerAxis
    padding: Padding
    dilation: PerAxis
    groups: int

    def checked(self, images: Lengths, filters: Lengths) -> tuple[Axes, int, Lengths]:
        """The axes, the groups and the shape of the forward result."""
        strides = _positive(self.stride, self.rank, f"{self.user}: stride")
        dilations = _positive(self.dilation, self.rank, f"{self.user}: dilation")
        sides = self._sides(filters[2:], strides, dilations)
        axes = tuple([(s, a, b, d) for s, (a, b), d in zip(strides, sides, dilations, strict=True)])
        groups = _expect.integer(self.groups, f"{self.user}: groups")
        shape = _core.convolution_shape(self.user, images, filters, axes, groups)
        return axes, groups, tuple(shape)

    def _sides(self, kernel: Lengths, strides: Lengths, dilations: Lengths) -> list[Lengths]:
        where = f"{self.user}: padding"
        if isinstance(self.padding, str):
            if _expect.choice(self.padding, ("same", "valid"), where) == "valid":
                return [(0, 0)] * self.rank
            if max(strides) > 1:
                raise error.ValueError(f"{where} 'same' needs stride 1, but that is {self.stride}")
            totals = [max(n - 1, 0) * d for n, d in zip(kernel, dilations, strict=True)]
            pairs = [(total // 2, total - total // 2) for total in totals]
        else:
            pairs = _each_axis(self.padding, self.rank, where)
        if any(len(_expect.listed(pair)) not in (1, 2) for pair in pairs):
            raise error.ValueError(f"{where} must have a number or a pair for each axis")
        return [tuple([_expect.integer(n, where) for n in _each_axis(p, 2, where)]) for p in pairs]

    def filters(self, w: Any, kernel_size: PerAxis | None) -> tuple[Traced, Lengths]:
        """`w`, which is still a matrix if it is sparse, and the shape that it stands for."""
        lifted = current().lift(w, f"{self.user}: w")
        shape, where = lifted._spec.shape, f"{self.user}: kernel_size"
        if kernel_size is None:
            if lifted._pattern is not None:
                raise error.ValueError(f"{where} is needed when w is sparse")
            return _array(lifted, self.rank + 2, self.user, "w"), shape
        kernel = _positive(kernel_size, self.rank, where)
        if len(shape) == 2 and shape[1] % math.prod(kernel) == 0:
            shape = (shape[0], shape[1] // math.prod(kernel), *kernel)
            return (_shapes.reshape(lifted, shape) if lifted._pattern is None else lifted), shape
        if shape[2:] != kernel:
            raise error.ValueError(f"{where} is {kernel}, which does not fit w of shape {shape}")
        return lifted, shape

    def gradient(self, dy: Any, shape: Lengths) -> Traced:
        lifted = _array(dy, self.rank + 2, self.user, "dy")
        if lifted._spec.shape != shape:
            raise error.ValueError(
                f"{self.user}: dy must have the result's shape {shape}, "
                f"but has shape {lifted._spec.shape}"
            )
        return lifted


def _forward(geometry: _Geometry, x: Any, w: Any, bias: Any, kernel_size: PerAxis | None) -> Any:
    user, rank = geometry.user, geometry.rank
    images = _array(x, rank + 2, user, "x")
    weights, shape = geometry.filters(w, kernel_size)
    axes, groups, _ = geometry.checked(images._spec.shape, shape)
    added = [] if bias is None else [_array(bias, 1, user, "bias")]
    if added and added[0]._spec.shape != shape[:1]:
        raise error.ValueError(
            f"{user}: bias must have shape {shape[:1]}, but has shape {added[0]._spec.shape}"
        )
    if weights._pattern is None:
        return apply("convolution", images, weights, *added, axes=axes, groups=groups)
    y = apply("sparse_convolution", weights, images, kernel=shape[2:], axes=axes, groups=groups)
    return y + _shapes.expand_dims(added[0], tuple(range(1, rank + 1))) if added else y


def _backward_data(
    geometry: _Geometry, dy: Any, w: Any, input_shape: Sequence[int], kernel_size: PerAxis | None
) -> Any:
    images = _shape(input_shape, geometry.rank, f"{geometry.user}: input_shape")
    weights, shape = geometry.filters(w, kernel_size)
    axes, groups, result = geometry.checked(images, shape)
    dy = geometry.gradient(dy, result)
    if weights._pattern is None:
        name = "convolution_backward_data"
        return apply(name, dy, weights, image=images[1:], axes=axes, groups=groups)
    name = "sparse_convolution_backward_data"
    return apply(name, weights, dy, size=images[2:], kernel=shape[2:], axes=axes, groups=groups)


def _backward_filter(geometry: _Geometry, x: Any, dy: Any, filter_shape: Sequence[int]) -> Any:
    images = _array(x, geometry.rank + 2, geometry.user, "x")
    shape = _shape(filter_shape, geometry.rank, f"{geometry.user}: filter_shape")
    axes, groups, result = geometry.checked(images._spec.shape, shape)
    dy = geometry.gradient(dy, result)
    return apply("convolution_backward_filter", images, dy, shape=shape, axes=axes, groups=groups)


@traceable
def conv1d(
    x: Any,
    w: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    kernel_size: PerAxis | None = None,
) -> Any:
    """`conv2d` for `x` [N, C, L] and `w` [F, C / groups, S]."""
    geometry = _Geometry("conv1d", 1, stride, padding, dilation, groups)
    return _forward(geometry, x, w, bias, kernel_size)


@traceable
def conv1d_backward_data(
    dy: Any,
    w: Any,
    input_shape: Sequence[int],
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    kernel_size: PerAxis | None = None,
) -> Any:
    """The gradient of `conv1d`'s `x`, for the gradient `dy` of its result."""
    geometry = _Geometry("conv1d_backward_data", 1, stride, padding, dilation, groups)
    return _backward_data(geometry, dy, w, input_shape, kernel_size)


@traceable
def conv1d_backward_filter(
    x: Any,
    dy: Any,
    filter_shape: Sequence[int],
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Any:
    """The gradient of `conv1d`'s `w`, as a dense array."""
    geometry = _Geometry("conv1d_backward_filter", 1, stride, padding, dilation, groups)
    return _backward_filter(geometry, x, dy, filter_shape)


@traceable
def conv2d(
    x: Any,
    w: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    kernel_size: PerAxis | None = None,
) -> Any:
    """Correlates `x` [N, C, H, W] with the filters `w` [F, C / groups, R, S], and adds `bias` [F].

    With `kernel_size`, `w` may be a matrix [F, C / groups * R * S], dense or sparse. `padding` is
    "same", "valid", a number, or for each axis a number or a pair (before, after).
    """
    geometry = _Geometry("conv2d", 2, stride, padding, dilation, groups)
    return _forward(geometry, x, w, bias, kernel_size)


@traceable
def conv2d_backward_data(
    dy: Any,
    w: Any,
    input_shape: Sequence[int],
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    kernel_size: PerAxis | None = None,
) -> Any:
    """The gradient of `conv2d`'s `x`, for the gradient `dy` of its result."""
    geometry = _Geometry("conv2d_backward_data", 2, stride, padding, dilation, groups)
    return _backward_data(geometry, dy, w, input_shape, kernel_size)


@traceable
def conv2d_backward_filter(
    x: Any,
    dy: Any,
    filter_shape: Sequence[int],
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Any:
    """The gradient of `conv2d`'s `w`, as a dense array."""
    geometry = _Geometry("conv2d_backward_filter", 2, stride, padding, dilation, groups)
    return _backward_filter(geometry, x, dy, filter_shape)
