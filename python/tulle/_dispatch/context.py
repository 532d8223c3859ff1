"""What takes the place of running an operator at once, in this thread or task."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from tulle._jit.alignment import Join
    from tulle._jit.graph import Graph
    from tulle._jit.run import Place
    from tulle._jit.trace import Trace


class Interceptor(Protocol):
    def __call__(self, graph: Graph, operands: list[Any], place: Place) -> list[Any]: ...
    def multiply(self, *arguments: Any) -> Any: ...
    def note_copy(self, source: Any, copy: Any) -> None: ...
    def note_alignment(self, first: Any, second: Any, join: Join, both: list[Any]) -> None: ...


# Records the operators that are called.
trace: ContextVar[Trace | None] = ContextVar("tulle.trace", default=None)

# Is called in place of `run.execute`, which it may call in turn.
interceptor: ContextVar[Interceptor | None] = ContextVar("tulle.interceptor", default=None)


def is_tracing() -> bool:
    """A task that was started while a function was traced may outlive the trace."""
    found = trace.get()
    return found is not None and found.is_open


def note_copy(source: Any, copy: Any) -> None:
    """Of a result into `out`, which then has its lineage."""
    if (found := interceptor.get()) is not None:
        found.note_copy(source, copy)


def is_traced(value: object) -> bool:
    return hasattr(type(value), "_trace")
