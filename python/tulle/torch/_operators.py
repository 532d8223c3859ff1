"""A layer's arithmetic as PyTorch operators, for its tracers, compilers and transforms.

W is the matrix of `values`, `indices` and `indptr`. Dense operands have two axes. Each gradient is
made of these operators again, so it has a gradient too.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from tulle import ops
from tulle._autograd.function import Call
from tulle._core import tensor_signature
from tulle._jit.trace import apply, traceable
from tulle.ops._attention import entry_dots
from tulle.torch._patterns import positions
from tulle.torch._products import Affine, inspected

Gradients = tuple[Tensor | None, ...]


# Beyond this density, the whole gradient of a large weight takes less time than its entries alone.
_MOST_SAMPLED = 0.22


def has_dense_gradient(entries: int, shape: Sequence[int]) -> bool:
    return entries > max(_MOST_SAMPLED * math.prod(shape), 1 << 14)


def are_needed(tensors: tuple[Tensor, ...]) -> bool:
    """False if only autograd has to see a call. An operator costs more than a small product."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or tensor_signature(tensors) is None
    )


def compact(tensor: Tensor) -> Tensor:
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
    tensors = tuple([compact(each) for each in (x, values, bias) if each is not None])
    return pattern.multiply(tensors, Affine(transposed), is_training)


@traceable
def _at_entries(matrix: Any, dense: Any) -> Any:
    return apply("at_entries", matrix, dense)


def _gathered(dense: Tensor, indices: Tensor, indptr: Tensor) -> Tensor:
    """The elements of a matrix at W's entries."""
    matrix = inspected(indices, indptr, tuple(dense.shape), dense.device).matrix
    return _at_entries(matrix, compact(dense))


def _sampled(dy: Tensor, x: Tensor, indices: Tensor, indptr: Tensor) -> Tensor:
    """The elements of dyᵀ·x at W's entries."""
    matrix = inspected(indices, indptr, (dy.shape[1], x.shape[1]), x.device).matrix
    if has_dense_gradient(matrix.nnz, matrix.shape):
        return _at_entries(
            matrix, torch.mm(dy.detach().T, x.detach(), out=x.new_empty(matrix.shape))
        )
    return entry_dots(matrix, dy.detach().T.contiguous(), x.detach().T.contiguous()).to(x.dtype)


def _column_sums(x: Tensor) -> Tensor:
    return ops.sum(x.detach(), axis=0)


linear = torch.library.custom_op("tulle::sparse_linear", _linear, mutates_args=())
sampled = torch.library.custom_op("tulle::sampled_product", _sampled, mutates_args=())
gathered = torch.library.custom_op("tulle::gathered", _gathered, mutates_args=())
column_sums = torch.library.custom_op("tulle::column_sums", _column_sums, mutates_args=())

linear.register_fake(
    lambda x, values, bias, indices, indptr, width, *_: x.new_empty(x.shape[0], width)
)
sampled.register_fake(lambda dy, x, indices, indptr: x.new_empty(indices.shape))
gathered.register_fake(lambda dense, indices, indptr: dense.new_empty(indices.shape))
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


def _gradients_of_call(
    transposed: bool, call: Call, saved: dict[int, Any], dy: Tensor
) -> list[Tensor | None]:
    """The same for a product that has run without these operators."""
    _, x_spec, values_spec, *bias = call.graph.inputs
    notes = saved[0]._derived
    if "index tensors" not in notes:
        with _disable_current_modes():
            arrays = saved[0].indices, saved[0].indptr
            notes["index tensors"] = [torch.tensor(array, device="cpu") for array in arrays]
    where = notes["index tensors"]
    dx = dvalues = dbias = None
    if 1 in call.devices:
        dx = linear(dy, saved[2].flatten(), None, *where, x_spec.shape[1], not transposed, True)
    if 2 in call.devices:
        factors = (saved[1], dy) if transposed else (dy, saved[1])
        dvalues = sampled(*factors, *where).view(values_spec.shape)
    if 3 in call.devices:
        dbias = column_sums(dy)
    return [None, dx, dvalues, *[dbias] * len(bias)]


# By whether the product is transposed.
gradients_of_call = [functools.partial(_gradients_of_call, each) for each in (False, True)]


def _save_sampled(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _sampled_backward(ctx: Any, dvalues: Tensor) -> Gradients:
    dy, x, *where = ctx.saved_tensors
    for_dy = linear(x, dvalues, None, *where, dy.shape[1], False, True)
    return for_dy, linear(dy, dvalues, None, *where, x.shape[1], True, True), None, None


def _save_gathered(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.shape = inputs[0].shape
    ctx.save_for_backward(*inputs[1:])


def _gathered_backward(ctx: Any, dvalues: Tensor) -> Gradients:
    indices, indptr = ctx.saved_tensors
    places = positions(indices, indptr, ctx.shape).to(dvalues.device)
    return dvalues.new_zeros(ctx.shape).put(places, dvalues), None, None


def _save_rows(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.rows = inputs[0].shape[0]


linear.register_autograd(_linear_backward, setup_context=_save_linear)
sampled.register_autograd(_sampled_backward, setup_context=_save_sampled)
gathered.register_autograd(_gathered_backward, setup_context=_save_gathered)
column_sums.register_autograd(lambda ctx, d: d.expand(ctx.rows, -1), setup_context=_save_rows)
