"""`tulle.torch.SparseConv2d`, and its arithmetic as PyTorch operators."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tulle import error, ops
from tulle.torch import _linear, _operators, _patterns, _products
from tulle.torch._layer import SparseLayer

Pair = tuple[int, ...]

# The kernel's vectors run along a row of the result. In a narrower one, most lanes would be idle.
_NARROWEST = 4
# From this stride on, gathering its lanes costs more than copying whole patches.
_PATCH_STRIDE = 4
# The gradient of the images does a stride's area times the work of its entries.
_MOST_WORK_FOR_IMAGES = 0.5


class _Correlation(NamedTuple):
    """What a filter does to images, or with the `size` of those, to a result's gradient."""

    shape: tuple[int, ...]
    stride: Pair
    padding: Pair
    dilation: Pair
    groups: int
    size: Pair | None = None

    @staticmethod
    def of(numbers: list[int]) -> _Correlation:
        """An operator takes the fields as one list."""
        shape, stride, padding, dilation, size = (
            tuple(numbers[a:b]) for a, b in ((0, 4), (4, 6), (6, 8), (8, 10), (11, 13))
        )
        return _Correlation(shape, stride, padding, dilation, numbers[10], size or None)

    def result_shape(self, x: Tensor) -> tuple[int, ...]:
        if self.size is not None:
            return x.shape[0], self.shape[1] * self.groups, *self.size
        axes = zip(x.shape[2:], self.shape[2:], *self[1:4], strict=True)
        size = [(n + 2 * pad - gap * (k - 1) - 1) // step + 1 for n, k, step, pad, gap in axes]
        return x.shape[0], self.shape[0], *size

    def __call__(self, matrix: Any, x: Any, bias: Any = None) -> Any:
        if self.size is None:
            return ops.conv2d(x, matrix, bias, *self[1:5], self.shape[2:])
        return ops.conv2d_backward_data(x, matrix, self.result_shape(x), *self[1:5], self.shape[2:])


def _convolve(
    x: Tensor,
    values: Tensor,
    bias: Tensor | None,
    indices: Tensor,
    indptr: Tensor,
    geometry: list[int],
    is_training: bool,
) -> Tensor:
    correlation = _Correlation.of(geometry)
    shape = _patterns.as_matrix(correlation.shape)
    tensors = tuple([_operators.compact(each) for each in (x, values, bias) if each is not None])
    pattern = _products.inspected(indices, indptr, shape, x.device)
    return pattern.multiply(tensors, correlation, is_training)


convolve = torch.library.custom_op("tulle::sparse_conv2d", _convolve, mutates_args=())
convolve.register_fake(
    lambda x, values, bias, indices, indptr, geometry, _: x.new_empty(
        _Correlation.of(geometry).result_shape(x)
    )
)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, values, _, indices, indptr, ctx.geometry, _ = inputs
    ctx.size = x.shape[2:]
    ctx.save_for_backward(x if values.requires_grad else None, values, indices, indptr)


def _spreads_densely(correlation: _Correlation, values: Tensor) -> bool:
    area, density = math.prod(correlation.stride), values.shape[0] / math.prod(correlation.shape)
    return bool(area > 1 and area * density > _MOST_WORK_FOR_IMAGES)


def _backward(ctx: Any, dy: Tensor) -> _operators.Gradients:
    """A convolution and the gradient of its images are each other's gradients."""
    x, values, indices, indptr = ctx.saved_tensors
    correlation, dx, dvalues, dbias = _Correlation.of(ctx.geometry), None, None, None
    is_forward = correlation.size is None
    if ctx.needs_input_grad[0]:
        opposite = [*ctx.geometry, *ctx.size] if is_forward else ctx.geometry[:-2]
        if is_forward and _spreads_densely(correlation, values):
            places = _patterns.positions(indices, indptr, correlation.shape).to(dy.device)
            weight = values.new_zeros(correlation.shape).put(places, values)
            shape = (dy.shape[0], correlation.shape[1] * correlation.groups, *ctx.size)
            dx = nn.grad.conv2d_input(shape, weight, dy, *correlation[1:5])
        else:
            dx = convolve(dy, values, None, indices, indptr, opposite, True)
    if ctx.needs_input_grad[1]:
        images, result = (x, dy) if is_forward else (dy, x)
        dense = nn.grad.conv2d_weight(images, correlation.shape, result, *correlation[1:5])
        dvalues = _operators.gathered(dense.flatten(1), indices, indptr)
    if ctx.needs_input_grad[2]:
        dbias = dy.sum((0, 2, 3))
    return dx, dvalues, dbias, None, None, None, None


convolve.register_autograd(_backward, setup_context=_save)


class SparseConv2d(SparseLayer):
    """As `nn.Conv2d`, where the filters have entries at some places only."""

    _dense_kind = nn.Conv2d
    _DENSE_NAME = "an nn.Conv2d"
    _SETTINGS = (
        *("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups"),
        *("padding_mode", "transposed", "output_padding", "_reversed_padding_repeated_twice"),
    )

    weight = property(SparseLayer._weight)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input(input)
        channels = self._pattern.shape[1] * self.groups
        if input.is_nested:
            raise error.TypeError("SparseConv2d: input must not be a nested tensor")
        if input.ndim not in (3, 4) or input.shape[-3] != channels:
            raise error.ValueError(
                f"SparseConv2d: input must have the shape (N, {channels}, H, W) or "
                f"({channels}, H, W), but has {tuple(input.shape)}"
            )
        if (weight := self._dense_operand()) is not None:
            return nn.Conv2d._conv_forward(self, input, weight, self.bias)
        x, padding = self._padded(input[None] if input.ndim == 3 else input)
        stride, dilation = _pair(self.stride), _pair(self.dilation)
        correlation = _Correlation(self._pattern.shape, stride, padding, dilation, self.groups)
        height, width = correlation.result_shape(x)[2:]
        if height < 1 or width < 1:
            raise error.ValueError(
                f"SparseConv2d: input of shape {tuple(input.shape)} is smaller than the kernel"
            )
        is_product = self.groups == 1 and (width < _NARROWEST or stride[1] >= _PATCH_STRIDE)
        compute = self._multiplied if is_product else self._convolved
        y = compute(correlation, *self._operands(x, self.bias))
        return y[0] if input.ndim == 3 else y

    def _padded(self, x: Tensor) -> tuple[Tensor, Pair]:
        """The images, and the zeros that are still to be added on both sides of each axis."""
        sides = self._reversed_padding_repeated_twice
        if self.padding_mode != "zeros":
            return nn.functional.pad(x, sides, self.padding_mode), (0, 0)
        if not isinstance(self.padding, str):
            return x, _pair(self.padding)
        if sides[::2] == sides[1::2]:
            return x, (sides[2], sides[0])
        return nn.functional.pad(x, sides), (0, 0)

    def _multiplied(
        self, correlation: _Correlation, x: Tensor, values: Tensor, bias: Tensor | None
    ) -> Tensor:
        """As a linear layer, with a row for the patch that each place of the result reads."""
        shape, stride, padding, dilation, *_ = correlation
        if any(padding):
            x = nn.functional.pad(x, (padding[1], padding[1], padding[0], padding[0]))
        for axis in (0, 1):
            x = x.unfold(2 + axis, (shape[2 + axis] - 1) * dilation[axis] + 1, stride[axis])
        patches = x[..., :: dilation[0], :: dilation[1]].permute(0, 2, 3, 1, 4, 5).flatten(3)
        y = _linear.multiply(self._pattern, patches, values, bias)
        return y.permute(0, 3, 1, 2).contiguous()

    def _convolved(
        self, correlation: _Correlation, x: Tensor, values: Tensor, bias: Tensor | None
    ) -> Tensor:
        tensors = tuple([each.contiguous() for each in (x, values, bias) if each is not None])
        is_recorded = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
        if not (is_recorded or _operators.are_needed(tensors)):
            return _products.of_pattern(self._pattern, x.device).multiply(tensors, correlation)
        shape, stride, padding, dilation, groups, _ = correlation
        geometry = [*shape, *stride, *padding, *dilation, groups]
        is_training = is_recorded and values.requires_grad
        return convolve(x, values.flatten(), bias, *self._pattern.arrays(), geometry, is_training)

    def extra_repr(self) -> str:
        return f"{nn.Conv2d.extra_repr(self)}, nnz={self.nnz}"


def _pair(setting: int | Pair) -> Pair:
    """A user may have set it to one number."""
    return (setting, setting) if isinstance(setting, int) else tuple(setting)
