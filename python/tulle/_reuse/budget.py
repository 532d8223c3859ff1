"""The sizes that `tulle.reuse` takes as a budget."""

from __future__ import annotations

import numbers
import re
import sys

from tulle import _expect, error

_SIZE = re.compile(r"\s*(\d{1,30}(?:\.\d{1,30})?)\s*(?:([kmgt])(i?))?b?\s*", re.ASCII | re.I)
_EXPECTED = "a number of bytes, or a size such as '500MB' or '2GiB'"


def to_bytes(budget: object) -> int:
    if isinstance(budget, str):
        match = _SIZE.fullmatch(budget)
        if match is None:
            raise error.ValueError(f"reuse: budget must be {_EXPECTED}, but is {budget!r}")
        number, prefix, binary = match.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        return min(round(float(number) * (1024 if binary else 1000) ** power), sys.maxsize)
    if isinstance(budget, bool) or not isinstance(budget, numbers.Real):
        raise _expect.mismatch("reuse: budget", _EXPECTED, budget)
    size = int(budget) if isinstance(budget, numbers.Integral) else float(budget)
    if not size >= 0:
        raise error.ValueError(f"reuse: budget must be 0 or more, but is {_expect.shown(size)}")
    return int(min(size, sys.maxsize))
