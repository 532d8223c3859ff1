"""Finds the layers whose weight a module reads, instead of calling them."""

from __future__ import annotations

import dis
import inspect
import itertools
from collections.abc import Iterator
from types import CodeType


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _definitions(kind: type, name: str) -> Iterator[CodeType]:
    """Those of the base classes too, which `super()` reaches."""
    for base in kind.__mro__:
        member = vars(base).get(name)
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
            steps = (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
            for first, second in itertools.pairwise(steps):
                if (second.opname, second.argval) == ("LOAD_ATTR", "weight"):
                    found.add(str(first.argval))
    return found
