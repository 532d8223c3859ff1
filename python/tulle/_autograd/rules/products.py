"""Products of matrices, sparse or dense."""

from __future__ import annotations

import math
from typing import Any

from tulle import ops
from tulle._autograd.table import Step, define
from tulle._jit.trace import apply


def _lines(x: Any, axis: int) -> Any:
    """A matrix with a row for each position along `axis`."""
    others = [i for i in range(x.ndim) if i != axis]
    moved = ops.transpose(x, [axis, *others])
    if x.ndim < 3:
        return moved if others else ops.expand_dims(x, 1)
    return ops.reshape(moved, (x.shape[axis], math.prod(x.shape[i] for i in others)))


def _matmul(s: Step) -> Any:
    (a, b), dy = s.operands, s.dy
    if b.ndim == 1:
        b, dy = ops.expand_dims(b, 1), ops.expand_dims(dy, -1)
    if a.ndim == 1:
        a, dy = ops.expand_dims(a, 0), ops.expand_dims(dy, -2)
    # A factor without batch axes gets one product over the whole batch.
    if s.position == 0:
        if a.ndim == 2:
            return _lines(dy, dy.ndim - 2) @ _lines(b, b.ndim - 2).T
        return dy @ ops.swapaxes(b, -1, -2)
    if b.ndim == 2:
        gradient = _lines(a, a.ndim - 1) @ _lines(dy, dy.ndim - 1).T
        return gradient if s.x.ndim == 2 else ops.squeeze(gradient, 1)
    return ops.swapaxes(a, -1, -2) @ dy


define("matmul", _matmul)


def _scaled(s: Step, x: Any) -> Any:
    """An extended product has its alpha as a third operand."""
    return x * s.operands[2] if len(s.operands) > 2 else x


def _stored_values(s: Step) -> Any:
    matrix, dense = s.operands[:2]
    on_right = s.attributes["on_right"]
    axis = max(dense.ndim - (1 if on_right else 2), 0)
    left, right = (dense, s.dy) if on_right else (s.dy, dense)
    factors = (_lines(ops.astype(x, s.attributes["dtype"]), axis) for x in (left, right))
    return _scaled(s, apply("entry_dots", matrix, *factors))


def _dense_factor(s: Step) -> Any:
    return apply("sparse_matmul", s.other.T, s.dy, *s.operands[2:], **s.attributes)


def _alpha(s: Step) -> Any:
    return s.dy * apply("sparse_matmul", *s.operands[:2], **s.attributes)


define("sparse_matmul", _stored_values, _dense_factor, _alpha)
