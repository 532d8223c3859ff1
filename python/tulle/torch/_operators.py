"""A layer's arithmetic as PyTorch operators, which autograd and `torch.compile` understand.

W is the matrix of `values`, `indices` and `indptr`. Dense operands have two axes. Each gradient is
made of these operators again, so it has a gradient too.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from tulle import ops
from tulle.ops._attention import entry_dots
from tulle.torch._products import inspected

Gradients = tuple[Tensor | None, ...]


def _compact(tensor: Tensor) -> Tensor:
    return tensor.detach().resolve_neg().contiguous()


def _linear(
    x: Tensor,
    values: Tensor,
    bias: Tensor | None,
    indices: Tensor,
    indptr: Tensor,
    width: int,
    transposed: bool,
    is_training: bool,
) -> Tensor:
    """x·Wᵀ + bias, or if `transposed`, x·W + bias. The result has `width` columns.

    `is_training` is a hint that the values change before the next call.
    """
    shape = (x.shape[1], width) if transposed else (width, x.shape[1])
    pattern = inspected(indices, indptr, shape, x.device)
    x, values = _compact(x), _compact(values)
    biases = () if bias is None else (_compact(bias),)
    if is_training or transposed or not x.is_cpu or x.numel() * width * values.numel() == 0:
        return pattern.multiply(transposed, x, values, *biases)
    return pattern.arranged(values).multiply(x, *biases)


def _sampled(dy: Tensor, x: Tensor, indices: Tensor, indptr: Tensor) -> Tensor:
    """The elements of dyᵀ·x at W's entries."""
    matrix = inspected(indices, indptr, (dy.shape[1], x.shape[1]), x.device).matrix
    return entry_dots(matrix, dy.detach().T.contiguous(), x.detach().T.contiguous()).to(x.dtype)


def _column_sums(x: Tensor) -> Tensor:
    return ops.sum(x.detach(), axis=0)


linear = torch.library.custom_op("tulle::sparse_linear", _linear, mutates_args=())
sampled = torch.library.custom_op("tulle::sampled_product", _sampled, mutates_args=())
column_sums = torch.library.custom_op("tulle::column_sums", _column_sums, mutates_args=())

linear.register_fake(
    lambda x, values, bias, indices, indptr, width, *_: x.new_empty(x.shape[0], width)
)
sampled.register_fake(lambda dy, x, indices, indptr: x.new_empty(indices.shape))
column_sums.register_fake(lambda x: x.new_empty(x.shape[1]))


def _save_linear(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, values, _, indices, indptr, _, ctx.transposed, _ = inputs
    ctx.width = x.shape[1]
    ctx.save_for_backward(x if values.requires_grad else None, values, indices, indptr)


def _linear_backward(ctx: Any, dy: Tensor) -> Gradients:
    x, values, *where = ctx.saved_tensors
    dx = dvalues = dbias = None
    if ctx.needs_input_grad[0]:
        dx = linear(dy, values, None, *where, ctx.width, not ctx.transposed, True)
    if ctx.needs_input_grad[1]:
        dvalues = sampled(x, dy, *where) if ctx.transposed else sampled(dy, x, *where)
    if ctx.needs_input_grad[2]:
        dbias = column_sums(dy)
    return dx, dvalues, dbias, None, None, None, None, None


def _save_sampled(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _sampled_backward(ctx: Any, dvalues: Tensor) -> Gradients:
    dy, x, *where = ctx.saved_tensors
    for_dy = linear(x, dvalues, None, *where, dy.shape[1], False, True)
    return for_dy, linear(dy, dvalues, None, *where, x.shape[1], True, True), None, None


def _save_rows(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.rows = inputs[0].shape[0]


linear.register_autograd(_linear_backward, setup_context=_save_linear)
sampled.register_autograd(_sampled_backward, setup_context=_save_sampled)
column_sums.register_autograd(lambda ctx, d: d.expand(ctx.rows, -1), setup_context=_save_rows)
