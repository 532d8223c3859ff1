"""Sparse products that take the largest or the smallest term. Of ties, the first gets it all."""

from __future__ import annotations

from typing import Any

from tulle._autograd.table import Step, define
from tulle._jit.trace import apply


def _extreme_matmul(s: Step) -> Any:
    return apply("extreme_matmul_backward", *s.operands, s.dy, **s.attributes)[s.position]


define("extreme_matmul", _extreme_matmul)
define("row_lengths", None)
