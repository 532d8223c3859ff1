"""Python's operators between a tensor and a matrix, which reach the matrix through PyTorch."""

from __future__ import annotations

import sys
from typing import Any

from tulle._dispatch import above

# By PyTorch's name, the function of `tulle.ops`.
_DIRECT = {
    **{name: name for name in ("matmul", "add", "bitwise_and", "bitwise_or", "bitwise_xor")},
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "remainder": "mod",
    "mod": "mod",
    "pow": "power",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}
_METHODS = {
    **{name: (ours, 1) for name, ours in _DIRECT.items()},
    **{f"__{name}__": (ours, 1) for name, ours in _DIRECT.items()},
    **{f"__r{name}__": (ours, -1) for name, ours in _DIRECT.items()},
}


def _dispatch(cls: type, function: Any, types: Any, arguments: Any, keywords: Any = None) -> Any:
    if function.__name__ not in _METHODS or len(arguments) != 2 or keywords:
        return NotImplemented
    name, step = _METHODS[function.__name__]
    return getattr(above.ops, name)(*arguments[::step])


class TorchFunction(classmethod):  # type: ignore[type-arg]
    """A matrix's `__torch_function__`, without which `torch.compile` stops at `A @ x`."""

    def __init__(self) -> None:
        super().__init__(_dispatch)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        # The compiler looks this up first, and `compiling` must be in place before it goes on.
        if "torch._dynamo" in sys.modules and "tulle._tracers.compiling" not in sys.modules:
            above.compiling()
        return super().__get__(instance, owner)
