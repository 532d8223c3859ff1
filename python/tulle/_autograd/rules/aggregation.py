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
    return s.dy * at_entries(s.x, ops.expand_dims(apply("row_scales", s.x), 1))


define("extreme_matmul", _extreme_matmul)
define("shrunk", _shrunk)
define("row_lengths", None)
define("row_scales", None)
