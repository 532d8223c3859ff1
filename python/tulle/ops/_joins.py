"""Element-wise operators on sparse matrices whose patterns differ."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tulle import _core
from tulle._jit import alignment, context, dtypes
from tulle._jit.registry import register
from tulle._jit.sparse_tensor import SparseTensor
from tulle._jit.trace import current
from tulle._jit.traced import Traced
from tulle._matrix.edge_list import MERGED
from tulle._matrix.matrix import SparseMatrix
from tulle._reuse import history
from tulle.ops._sparse import same_pattern
from tulle.target import current_target
from tulle.tensor import Tensor

Binary = Callable[[Any, Any], Any]

_COMPARISONS = ("less", "greater", "not_equal")


@register("spread")
def _spread(numbers: SparseTensor, matrix: SparseTensor) -> SparseTensor:
    """The matrix on the pattern of `numbers`, which is one of `alignment.aligned`."""
    values = _core.take_or_zero(matrix.values._handle, numbers.values._handle)
    return numbers.with_values(Tensor(values))


def _numbers(a: Traced, b: Traced, intersects: bool) -> list[Traced]:
    assert a._pattern is not None
    assert b._pattern is not None
    (first, first_turned), (second, second_turned) = a._pattern, b._pattern
    join = alignment.Join(first_turned, second_turned, intersects)
    both = alignment.aligned(first, second, join)
    if context.interceptor.get() is not None:
        history.record_alignment(first, second, join, both)
    return [current().lift(numbers, "an operand") for numbers in both]


def on_one_pattern(intersects: bool, operands: list[Traced]) -> list[Traced]:
    """Puts the matrices among the operands on their intersection, or else on their union."""
    trace, result = current(), list(operands)
    places = [i for i, x in enumerate(operands) if x._pattern]
    for count, place in enumerate(places[1:], 1):
        if not same_pattern(result[places[0]], result[place]):
            earlier, own = _numbers(result[places[0]], result[place], intersects)
            for i in places[: count + 1]:
                result[i] = trace.record("spread", [own if i == place else earlier, result[i]])
    return result


def _merges_at_once(a: SparseMatrix, b: SparseMatrix) -> bool:
    x, y = a._native, b._native
    return (
        not context.is_tracing()
        and context.interceptor.get() is None
        and current_target() is None
        and (a.shape, x.target, x.device) == (b.shape, y.target, y.device)
        and not x.shares_pattern(y)
    )


def _merged_in(name: str, a: str, b: str) -> str | None:
    """The type that topi applies the operator in, if any gives what a graph would."""
    if name.startswith("logical_"):
        return "bool"
    common = dtypes.common(a, b)
    # Arithmetic on booleans sheds zeros, and float64 cannot compare all integers.
    is_rounded = name in _COMPARISONS and dtypes.kind(common) > max(map(dtypes.kind, (a, b)))
    return None if is_rounded or common == "bool" else common


def merging(operator: Binary) -> Binary:
    """Lets a lone call on two matrices compute as it merges them, and so keep no alignment.

    The operator has the same name in topi, and gives zero for two zeros.
    """
    name = operator.__name__

    @functools.wraps(operator)
    def call(a: Any, b: Any) -> Any:
        if type(a) is SparseMatrix and type(b) is SparseMatrix and _merges_at_once(a, b):
            x, y = a._native, b._native
            if dtype := _merged_in(name, x.dtype, y.dtype):
                has_parallel = any(m._edges is not None and m._edges.are_parallel for m in (a, b))
                c = _core.matrix_combine(name, x, y, name in ("multiply", "logical_and"), dtype)
                return a._alike(c, MERGED if has_parallel and c.dtype != "bool" else None)
        return operator(a, b)

    return call
