"""Default schedules, for the enclosing target or else this machine's CPU.

Each takes the tensor or tensors that the built function will write, and schedules all that they
need. Element-wise operations after a product, such as bias and ReLU, are fused into it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tulle import _core, error
from tulle.schedule import Schedule
from tulle.target import _chosen
from tulle.tensor import Tensor, _tensors

__all__ = [
    "schedule_adaptive_pool",
    "schedule_broadcast",
    "schedule_conv2d_hwcn",
    "schedule_conv2d_nchw",
    "schedule_conv2d_nhwc",
    "schedule_dense",
    "schedule_depthwise_conv2d_nchw",
    "schedule_depthwise_conv2d_nhwc",
    "schedule_elemwise",
    "schedule_global_pool",
    "schedule_group_conv2d_nchw",
    "schedule_injective",
    "schedule_pool",
    "schedule_pool_grad",
    "schedule_reduce",
    "schedule_scan",
    "schedule_softmax",
    "schedule_sparse_add",
    "schedule_sparse_conv2d",
    "schedule_sparse_dense",
    "schedule_sparse_transpose",
    "schedule_spmm",
]


def schedule_sparse_dense(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.sparse_dense` and `sparse.dense`."""
    return _default("schedule_sparse_dense", outs)


def schedule_sparse_conv2d(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.sparse_conv2d`."""
    return _default("schedule_sparse_conv2d", outs)


def schedule_spmm(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `sparse.spmm`, `sparse.csrmm` and `sparse.csrmv`."""
    return _default("schedule_spmm", outs)


def schedule_sparse_transpose(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.sparse_transpose`."""
    return _default("schedule_sparse_transpose", outs)


def schedule_sparse_add(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.sparse_add`."""
    return _default("schedule_sparse_add", outs)


def schedule_injective(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For computes without a reduction."""
    return _default("schedule_injective", outs)


def schedule_elemwise(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For element-wise operators."""
    return _default("schedule_elemwise", outs)


def schedule_broadcast(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For element-wise operators that broadcast."""
    return _default("schedule_broadcast", outs)


def schedule_reduce(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For reductions."""
    return _default("schedule_reduce", outs)


def schedule_dense(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.dense` and `matmul`."""
    return _default("schedule_dense", outs)


def schedule_scan(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `cumsum`, `cumprod`, `cummin`, `cummax` and `cumsumprod`."""
    return _default("schedule_scan", outs)


def schedule_conv2d_hwcn(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.conv2d_hwcn`."""
    return _default("schedule_conv2d_hwcn", outs)


def schedule_conv2d_nchw(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.conv2d_nchw`."""
    return _default("schedule_conv2d_nchw", outs)


def schedule_conv2d_nhwc(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.conv2d_nhwc`."""
    return _default("schedule_conv2d_nhwc", outs)


def schedule_depthwise_conv2d_nchw(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.depthwise_conv2d_nchw`."""
    return _default("schedule_depthwise_conv2d_nchw", outs)


def schedule_depthwise_conv2d_nhwc(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.depthwise_conv2d_nhwc`."""
    return _default("schedule_depthwise_conv2d_nhwc", outs)


def schedule_group_conv2d_nchw(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.group_conv2d_nchw`."""
    return _default("schedule_group_conv2d_nchw", outs)


def schedule_softmax(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.softmax` and `nn.log_softmax`."""
    return _default("schedule_softmax", outs)


def schedule_pool(outs: Tensor | Sequence[Tensor], layout: str = "NCHW") -> Schedule:
    """For `nn.pool`. The definition already tells the layout."""
    return _default("schedule_pool", outs)


def schedule_pool_grad(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.pool_grad`."""
    return _default("schedule_pool_grad", outs)


def schedule_global_pool(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.global_pool`."""
    return _default("schedule_global_pool", outs)


def schedule_adaptive_pool(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.adaptive_pool`."""
    return _default("schedule_adaptive_pool", outs)


def _with_choices(outs: Tensor | Sequence[Tensor], choices: Mapping[str, int]) -> Schedule:
    """The default schedule, with these values for a GPU's parameters in place of its own."""
    return _default("_with_choices", outs, choices)


def _default(user: str, outs: object, choices: Mapping[str, int] | None = None) -> Schedule:
    outputs = _tensors(outs, f"{user}: outs")
    if not outputs:
        raise error.ValueError(f"{user}: outs is empty")
    target = _chosen()
    handle = _core.default_schedule(outputs, target._handle, dict(choices or {}))
    return Schedule(handle, str(target) if target.target_name == "cuda" else "llvm")
