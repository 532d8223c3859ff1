"""Sparse products that take the mean or an extreme. Of ties, the first term gets it all."""

from __future__ import annotations

from typing import Any

from tulle import ops
from tulle._autograd.rules.sparse import at_entries
from tulle._autograd.table import Step, define
from tulle._jit.trace import apply


def _extreme_matmul(s: Step) -> Any:
    return apply("extreme_matmul_backward", *s.operands, s.dy, **s.attributes)[s.position]


def _shrunk(s: Step) -> Any:
    shrunk = apply("row_lengths", s.x, shrunk_in=s.attributes["dtype"])
    scales = shrunk / ops.maximum(apply("row_lengths", s.x), 1)
    return s.dy * at_entries(s.x, ops.expand_dims(scales, 1))


define("extreme_matmul", _extreme_matmul)
define("shrunk", _shrunk)
define("row_lengths", None)
