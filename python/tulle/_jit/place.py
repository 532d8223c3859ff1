"""Where a graph runs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from tulle import _core, error
from tulle._arrays import HOST
from tulle._jit.operands import PLAIN, device_of, is_array
from tulle._matrix.matrix import SparseMatrix
from tulle.target import Target, current_target


class Place(NamedTuple):
    """A target string, and the device that runs its code. That of the CPU is `HOST` itself."""

    target: str
    device: _core.Context


_CPU = Place("llvm", HOST)


@functools.lru_cache(maxsize=64)
def _is_cuda(target: str) -> bool:
    return Target(target).target_name == "cuda"


def choose(operands: Sequence[Any], target: str | Target | None = None) -> Place:
    """The target given; else that of what is on a GPU, the enclosing one, or the first matrix's."""
    gpu, gpu_target, cpu_target = None, None, None
    for operand in operands:
        if type(operand) in PLAIN:
            continue
        if isinstance(operand, SparseMatrix):
            if operand._on_host:
                cpu_target = cpu_target or operand.target
                continue
            device, gpu_target = operand._native.device, gpu_target or operand.target
        elif not is_array(operand) or (device := device_of(operand)) == HOST:
            continue
        if gpu is not None and device != gpu:
            raise error.ValueError(
                f"the operands must be on one GPU, but are on {gpu} and {device}"
            )
        gpu = device
    chosen = target or gpu_target
    if chosen is None:
        chosen = current_target() or cpu_target
        if gpu is not None and (chosen is None or not _is_cuda(str(chosen))):
            chosen = "cuda"
    if chosen is None:
        return _CPU
    text = str(chosen)
    return Place(text, (gpu or _core.context("cuda", 0)) if _is_cuda(text) else HOST)
