"""Finds the layers whose weight a module reads, instead of calling them."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Iterator
from types import CodeType

from torch import nn

# They hand their layers' weights to a fused function only if those are plain tensors.
_HARMLESS = (nn.TransformerEncoder, nn.TransformerEncoderLayer)
_WEIGHTS = ("weight", "in_proj_weight")
# A sparse layer's weight tells these without being made dense.
_OUTLINE = ("device", "dtype", "ndim", "shape", "size")


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _definitions(kind: type, name: str) -> Iterator[CodeType]:
    """Those of the base classes too, which `super()` reaches."""
    for base in kind.__mro__:
        member = None if base in _HARMLESS else vars(base).get(name)
        function = member.fget if isinstance(member, property) else member
        if inspect.isfunction(function) and inspect.isfunction(inner := inspect.unwrap(function)):
            yield from _with_nested(inner.__code__)


def weights_read(kind: type) -> set[str]:
    """Each `name` of a `name.weight` in `forward`, or in the methods that it mentions."""
    found: set[str] = set()
    seen, waiting = {"forward"}, ["forward"]
    while waiting:
        for code in _definitions(kind, waiting.pop()):
            waiting += set(code.co_names) - seen
            seen.update(code.co_names)
            steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
            for first, second, third in zip(steps, steps[1:], steps[2:], strict=False):
                is_weight = second.opname == "LOAD_ATTR" and second.argval in _WEIGHTS
                if is_weight and not (third.opname == "LOAD_ATTR" and third.argval in _OUTLINE):
                    found.add(str(first.argval))
    return found
