"""Whether one of PyTorch's tracers is at work on this thread."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from tulle._core import Recorded
from tulle._dispatch import above

F = TypeVar("F", bound=Callable[..., Any])

# The `visible` functions, by a name that a compiled graph can hold.
FUNCTIONS: dict[str, Callable[..., Any]] = {}


def is_recording() -> bool:
    """Whether `make_fx`, `torch.export` or their like record what is done with tensors.

    They see PyTorch's operators alone, and their tensors may have no memory.
    """
    torch: Any = sys.modules.get("torch")
    if not hasattr(torch, "compiler"):  # It is absent, or still being imported.
        return False
    if torch._C._len_torch_dispatch_stack() or torch._C._len_torch_function_stack():
        return bool(above.recording().is_active())
    return bool(torch._C._is_tracing())


def is_compiling() -> bool:
    """Whether `torch.compile` is reading this code, instead of Python running it."""
    torch: Any = sys.modules.get("torch")
    return hasattr(torch, "compiler") and torch.compiler.is_dynamo_compiling()


def compiled_call(name: str, arguments: Any, keywords: Any) -> Any:
    return above.compiling().call(name, arguments, keywords)


def register(function: Callable[..., Any]) -> str:
    name = f"{function.__name__}.{len(FUNCTIONS)}"
    FUNCTIONS[name] = function
    return name


def visible(function: F) -> F:
    """Makes a public function one step for `torch.compile`, which cannot follow Tulle's code."""
    name = register(function)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        # With a traced value, this is a jit function that Python runs.
        if not (arguments and isinstance(arguments[0], Recorded)) and is_compiling():
            return compiled_call(name, arguments, keywords)
        return function(*arguments, **keywords)

    return cast(F, call)


def publish(namespace: dict[str, Any], names: set[str]) -> None:
    """Makes those functions of a module `visible`. Tulle's own code calls them as they were."""
    published = {namespace[name]: visible(namespace[name]) for name in sorted(names)}
    for function in published.values():
        function.__module__ = namespace["__name__"]  # Where a pickle looks for it.
    namespace.update({name: published[namespace[name]] for name in names})
