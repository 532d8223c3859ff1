"""What the element-wise operators share: the types of operands, and sparse operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tulle import _matrix_arrays as arrays
from tulle._jit import dtypes
from tulle._jit.registry import register
from tulle._jit.trace import NUMBERS, current
from tulle._jit.traced import Traced
from tulle.ops import _joins, _sparse

# Each operator's value for NumPy scalars, which says whether it keeps a zero zero.
_ON_SCALARS: dict[str, Callable[..., Any]] = {}


def register_elementwise(
    name: str, define: Callable[..., Any], on_scalars: Callable[..., Any]
) -> None:
    """Of `on_scalars`, only whether it gives zero for a zero matters."""
    register(name, is_elementwise=True)(define)
    _ON_SCALARS[name] = on_scalars


def _widened(dtype: str, number: float) -> str:
    return next(
        wide for wide in (dtype, "int64", "uint64", "float64") if dtypes.holds(wide, number)
    )


def lift_together(name: str, operands: Sequence[Any], widens: bool = False) -> list[Traced]:
    """A Python number takes the type of the others; with `widens`, a wider one if it must."""
    trace, where = current(), f"{name}: an operand"
    lifted: list[Any] = [x if type(x) in NUMBERS else trace.lift(x, where) for x in operands]
    dtype = None
    for position, x in enumerate(lifted):
        if type(x) is not Traced:
            dtype = dtype or dtypes.common(
                *[y._spec.dtype if type(y) is Traced else type(y) for y in lifted]
            )
            lifted[position] = trace.add_number(x, _widened(dtype, x) if widens else dtype, where)
    return lifted


def record_elementwise(name: str, operands: list[Traced], **attributes: Any) -> Any:
    for operand in operands:
        if operand._pattern is not None:
            return _record_sparse(name, operands, operand, attributes)
    return current().record(name, operands, **attributes)


def _keeps_zero(name: str, operands: list[Traced], attributes: dict[str, Any]) -> bool:
    known = current().operands
    values = [0 if x._pattern else known[x._ref[1]] for x in operands]
    with np.errstate(all="ignore"):
        typed = [
            np.array(value, arrays.numpy_dtype(x._spec.dtype)).astype(np.float64)
            if dtypes.is_floating(x._spec.dtype)
            else np.array(value, x._spec.dtype)
            for value, x in zip(values, operands, strict=True)
        ]
        try:
            return bool(_ON_SCALARS[name](*typed, **attributes) == 0)
        except (TypeError, ValueError):  # The definition will say what is wrong, if anything is.
            return False


def _stays_sparse(
    name: str, operands: list[Traced], matrix: Traced, attributes: dict[str, Any]
) -> bool:
    if any(x._spec.shape != matrix._spec.shape for x in operands if x._pattern):
        return False
    dense = [x for x in operands if x._spec.kind == "array"]
    if not dense:
        return _keeps_zero(name, operands, attributes)
    # An entry that is not stored takes no part, whatever it would be multiplied or divided by.
    scales = name == "multiply" or (name == "divide" and operands[0] is matrix)
    shape = dense[0]._spec.shape
    pairs = zip(shape[::-1], matrix._spec.shape[::-1], strict=False)
    return scales and len(shape) <= 2 and all(length in (1, full) for length, full in pairs)


def _record_sparse(
    name: str, operands: list[Traced], matrix: Traced, attributes: dict[str, Any]
) -> Any:
    trace = current()
    if not _stays_sparse(name, operands, matrix, attributes):
        return trace.record(name, [_sparse.dense(x, name) for x in operands], **attributes)
    operands = _joins.on_one_pattern(name, operands)
    matrix = next(x for x in operands if x._pattern)
    values = trace.record(name, [_sparse.at_entries(x, matrix) for x in operands], **attributes)
    return trace.record("with_values", [matrix, values])
