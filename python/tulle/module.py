"""Compiled code."""

from __future__ import annotations

import os
from typing import Literal, NamedTuple

from tulle import _core, _expect, error
from tulle._core import Function, Module

__all__ = ["Function", "Module", "Parameter", "ProfileResult", "enabled", "load"]


class Parameter(NamedTuple):
    """One parameter of a compiled function. `shape` spells each length as the definition does."""

    name: str
    kind: Literal["scalar", "input", "output"]
    dtype: str
    shape: tuple[str, ...]


class ProfileResult(NamedTuple):
    """What a time evaluator returns: the seconds per call of each measurement, and their mean."""

    mean: float
    results: tuple[float, ...]


def load(path: str | bytes | os.PathLike[str], fmt: str = "") -> Module:
    """Load a file that `export_library` wrote. It is native code: load only files you trust.

    `fmt` is TVM's; the one format is "so", whatever the file's name.
    """
    if _expect.text(fmt, "load: fmt") not in ("", "so"):
        raise error.ValueError(f"load: fmt is {fmt!r}, but the only format that loads is 'so'")
    return _core.load_module(path)


def enabled(target: str) -> bool:
    """Whether Tulle can build for the kind of target or device that `target` names.

    Running needs the device too; `tulle.context(target).exist` says whether it is there.
    """
    kind, _, _ = _expect.text(target, "enabled: target").strip().partition(" ")
    if kind in ("llvm", "cpu"):
        return _core.built_with_llvm
    return kind in ("cuda", "gpu") and _core.built_with_cuda
