"""Default schedules, for the enclosing target or else this machine's CPU.

Each takes the tensor or tensors that the built function will write, and schedules all that they
need. Element-wise operations after a product, such as bias and ReLU, are fused into it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from tulle import _core, error
from tulle.schedule import Schedule
from tulle.target import _chosen
from tulle.tensor import Tensor, _tensors

# What follows `schedule_` in each name. They all give the same schedule.
_OPERATORS = (
    *("injective", "elemwise", "broadcast", "reduce", "scan", "dense", "softmax"),
    *("spmm", "sparse_dense", "sparse_conv2d", "sparse_transpose", "sparse_add"),
    *("conv2d_hwcn", "conv2d_nchw", "conv2d_nhwc", "group_conv2d_nchw"),
    *("depthwise_conv2d_nchw", "depthwise_conv2d_nhwc"),
    *("pool_grad", "global_pool", "adaptive_pool"),
)


class _Scheduler(Protocol):
    def __call__(self, outs: Tensor | Sequence[Tensor]) -> Schedule: ...


def _scheduler(name: str) -> _Scheduler:
    def schedule(outs: Tensor | Sequence[Tensor]) -> Schedule:
        """The default schedule for these outputs, and all that they are computed from."""
        return _default(name, outs)

    schedule.__name__ = schedule.__qualname__ = name
    return schedule


def schedule_pool(outs: Tensor | Sequence[Tensor], layout: str = "NCHW") -> Schedule:
    """For `nn.pool`. The definition already tells the layout."""
    return _default("schedule_pool", outs)


_SCHEDULERS = {f"schedule_{name}": _scheduler(f"schedule_{name}") for name in _OPERATORS}
globals().update(_SCHEDULERS)
__all__ = ["schedule_pool"]
__all__ += _SCHEDULERS

if TYPE_CHECKING:

    def __getattr__(name: str) -> _Scheduler: ...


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
