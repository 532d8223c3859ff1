"""Finds the objects that depend on a model, of which PyTorch keeps no list."""

from __future__ import annotations

import gc
from typing import Any


def instances(kind: type) -> list[Any]:
    """It takes some tens of milliseconds, so it is for `sparsify` and never for a call."""
    kinds, waiting = set(), [kind]
    while waiting:
        kinds.add(found := waiting.pop())
        waiting += type.__subclasses__(found)
    return [each for each in gc.get_objects() if type(each) in kinds]
