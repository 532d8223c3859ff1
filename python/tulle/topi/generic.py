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
    "schedule_broadcast",
    "schedule_dense",
    "schedule_elemwise",
    "schedule_injective",
    "schedule_reduce",
    "schedule_scan",
    "schedule_sparse_add",
    "schedule_sparse_dense",
    "schedule_sparse_transpose",
    "schedule_spmm",
]


def schedule_sparse_dense(outs: Tensor | Sequence[Tensor]) -> Schedule:
    """For `nn.sparse_dense` and `sparse.dense`."""
    return _default("schedule_sparse_dense", outs)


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


def _with_choices(outs: Tensor | Sequence[Tensor], choices: Mapping[str, int]) -> Schedule:
    """The default schedule, with these values for a GPU's parameters in place of its own."""
    return _default("_with_choices", outs, choices)


def _default(user: str, outs: object, choices: Mapping[str, int] | None = None) -> Schedule:
    outputs = _tensors(outs, f"{user}: outs")
    if not outputs:
        raise error.ValueError(f"{user}: outs is empty")
    return Schedule(_core.default_schedule(outputs, _chosen()._handle, dict(choices or {})))
