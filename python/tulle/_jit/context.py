"""What takes the place of running an operator at once, in this thread or task."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tulle._jit.graph import Graph
    from tulle._jit.place import Place
    from tulle._jit.trace import Trace

Interceptor = Callable[["Graph", Sequence[Any], "Place"], list[Any]]

# Records the operators that are called.
trace: ContextVar[Trace | None] = ContextVar("tulle.trace", default=None)

# Is called in place of `run.execute`, which it may call in turn.
interceptor: ContextVar[Interceptor | None] = ContextVar("tulle.interceptor", default=None)


def is_tracing() -> bool:
    """A task that was started while a function was traced may outlive the trace."""
    found = trace.get()
    return found is not None and found.is_open


def is_traced(value: object) -> bool:
    return hasattr(type(value), "_trace")
