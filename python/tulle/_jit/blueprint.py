"""A recorded graph, as a module with its weights inside."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tulle._jit.traced import Traced


class FreeAxis(NamedTuple):
    """An axis of an argument. Those of one name have one length, which is often `typical`."""

    argument: int
    axis: int
    name: str
    typical: int


class Blueprint(NamedTuple):
    """What the extension compiles or describes. Its names must be `symbol`s."""

    name: str
    outputs: list[Traced]
    operands: list[Any]
    # So many inputs are the module's arguments, and the others its constants.
    arguments: int
    target: str
    free_axes: Sequence[FreeAxis] = ()
    # Otherwise it is an error if an operator needs to know the length of one.
    may_fix_axes: bool = False
    input_names: Sequence[str] = ()
    # Otherwise the module is for this machine alone, and may call cuBLAS.
    is_portable: bool = True


def symbol(name: str) -> str:
    """A name as an identifier of C."""
    letters = re.sub(r"[^0-9A-Za-z_]", "_", name.strip("<>"))
    return letters if re.match(r"[A-Za-z_]", letters) else f"_{letters}"
