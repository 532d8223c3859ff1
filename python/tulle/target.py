"""What to compile for."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar

from tulle import _core, _expect, error

__all__ = ["Target", "create", "cuda", "current_target"]

_enclosing: ContextVar[tuple[Target, ...]] = ContextVar("tulle.target", default=())


class Target:
    """A parsed target string. In a `with` block it is the default of this thread or task."""

    __slots__ = ("_handle",)

    def __init__(self, text: str) -> None:
        self._handle = _core.Target(_expect.text(text, "target"))

    @property
    def target_name(self) -> str:
        """The kind: "llvm" or "cuda"."""
        return self._handle.kind

    @property
    def libs(self) -> list[str]:
        """The libraries named by -libs."""
        return self._handle.libs

    @property
    def max_num_threads(self) -> int:
        """The most threads that a block can have; 1 on a CPU."""
        return self._handle.max_block_threads

    @property
    def thread_warp_size(self) -> int:
        """The threads of a warp; 1 on a CPU."""
        return self._handle.warp_size

    def vector_lanes(self, dtype: _expect.DataType = "float32") -> int:
        """How many values of `dtype` one vector register holds; on a GPU, one load."""
        return self._handle.vector_lanes(_expect.dtype(dtype, "vector_lanes: dtype"))

    def __enter__(self) -> Target:
        _enclosing.set((*_enclosing.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _enclosing.set(_enclosing.get()[:-1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and str(self).split() == str(other).split()

    def __reduce__(self) -> tuple[type[Target], tuple[str]]:
        return Target, (str(self),)

    def __hash__(self) -> int:
        return hash(tuple(str(self).split()))

    def __str__(self) -> str:
        return self._handle.text

    def __repr__(self) -> str:
        return f"Target({str(self)!r})"


def create(target_str: str | Target) -> Target:
    """Reads a string such as "llvm -mcpu=znver3" or "cuda -arch=sm_90 -libs=cusparse".

    Plain "llvm" is this machine's CPU, and plain "cuda" its GPU.
    """
    return target_str if isinstance(target_str, Target) else Target(target_str)


def cuda(model: str = "unknown", options: str | Sequence[str] | None = None) -> Target:
    """The target "cuda" with `options`, such as "-libs=cusparse". `model` has no effect."""
    _expect.text(model, "cuda: model")
    given = [] if options is None else _expect.each(options, "cuda: options")
    return Target(" ".join(["cuda", *(_expect.text(*option) for option in given)]))


def current_target(allow_none: bool = True) -> Target | None:
    """The target of the innermost `with` block."""
    if targets := _enclosing.get():
        return targets[-1]
    if allow_none:
        return None
    raise error.ValueError("there is no current target; use `with tulle.target.create(...):`")


def _given(target: object, where: str) -> Target:
    if not isinstance(target, (str, Target)):
        raise _expect.mismatch(where, "a target such as 'llvm' or 'cuda'", target)
    return create(target)


def _chosen(target: str | Target | None = None) -> Target:
    """The target given, else the enclosing one, else this machine's CPU."""
    return create(target) if target is not None else current_target() or Target("llvm")
