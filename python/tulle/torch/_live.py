"""Finds the objects that depend on a model, of which PyTorch keeps no list."""

from __future__ import annotations

import gc
from typing import Any


def instances(*bases: type) -> list[Any]:
    """It takes some tens of milliseconds, so it is for `sparsify` and never for a call."""
    kinds, waiting = set(), list(bases)
    while waiting:
        kinds.add(found := waiting.pop())
        waiting += type.__subclasses__(found)
    # Each instance refers to its class.
    return [each for each in gc.get_referrers(*kinds) if type(each) in kinds]
