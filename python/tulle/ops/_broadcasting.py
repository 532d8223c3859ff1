"""What the element-wise operators share: the types of operands, and sparse operands."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle._jit import dtypes
from tulle._jit.registry import register
from tulle._jit.trace import NUMBERS, apply, current
from tulle._jit.traced import Traced
from tulle.ops import _joins, _parallel, _sparse

# The operators whose result is zero wherever either operand is, or wherever the first is.
_FACTORS = ("multiply", "logical_and", "bitwise_and")
_QUOTIENTS = ("divide", "floor_divide", "mod", "fmod", "left_shift", "right_shift", "leaky_relu")
_POWERS = ("power", "constant_power")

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
    """Whether zeros in the matrices give zero, for all that is known of the other operands."""
    values = [0 if x._pattern else current().known_number(x) for x in operands]
    if name == "where" and values[0] is None:
        return values[1:] == [0, 0]
    if name == "where" and values[0] == 0:
        return bool(values[2] == 0)
    if None in values:
        return False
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


def _acts_on_entries(name: str, operands: list[Traced]) -> bool:
    """As in SciPy, an entry that is not stored then takes no part, even beside Inf or NaN."""
    if name in _FACTORS:
        return True
    if operands[0]._pattern is None or any(x._pattern for x in operands[1:]):
        return False
    return name in _QUOTIENTS or (name in _POWERS and not any(x.ndim for x in operands[1:]))


def _fits(x: Traced, matrix: Traced) -> bool:
    """Whether `x` broadcasts to the matrix's shape."""
    pairs = zip(x._spec.shape[::-1], matrix._spec.shape[::-1], strict=False)
    return x.ndim <= 2 and all(length in (1, full) for length, full in pairs)


def _stays_sparse(
    name: str, operands: list[Traced], matrix: Traced, attributes: dict[str, Any]
) -> bool:
    shape = matrix._spec.shape
    return all(x._spec.shape == shape if x._pattern else _fits(x, matrix) for x in operands) and (
        _acts_on_entries(name, operands) or _keeps_zero(name, operands, attributes)
    )


def _times_sparse_vector(name: str, operands: list[Traced]) -> Any:
    """A matrix times a sparse row or column, where both have an entry; else None."""
    if name not in _FACTORS or not all(x._pattern for x in operands):
        return None
    matrix, vector = operands if _fits(operands[1], operands[0]) else operands[::-1]
    if not _fits(vector, matrix):
        return None
    ones = apply("full_like", apply("values", vector), value=1, dtype="bool")
    is_stored = _sparse.to_dense(apply("with_values", vector, ones))
    product = record_elementwise(name, [matrix, _sparse.to_dense(vector)])
    zero = current().add_number(0, product._spec.dtype, name)
    result = record_elementwise("where", [is_stored, product, zero])
    result._has_spare_entries = True
    return result


def _record_dense(name: str, operands: list[Traced], attributes: dict[str, Any]) -> Any:
    with contextlib.suppress(ValueError):  # The definition words a misfit.
        shape = np.broadcast_shapes(*(x._spec.shape for x in operands))
        stored = sum(math.prod(x._spec.elements().shape) for x in operands)
        _sparse.check_dense_size(name, shape, stored)
    return current().record(name, list(map(_sparse.to_dense, operands)), **attributes)


def _record_sparse(
    name: str, operands: list[Traced], matrix: Traced, attributes: dict[str, Any]
) -> Any:
    trace = current()
    if name == "subtract" and all(x._pattern and x._spec.dtype == "bool" for x in operands):
        name = "logical_xor"  # As in SciPy.
    if not _stays_sparse(name, operands, matrix, attributes):
        result = _times_sparse_vector(name, operands)
        return _record_dense(name, operands, attributes) if result is None else result
    joined = _joins.on_one_pattern(name in _FACTORS, operands)
    matrix = next(x for x in joined if x._pattern)
    at_entries = [_sparse.at_entries(x, matrix) for x in joined]
    result = trace.record("with_values", [matrix, trace.record(name, at_entries, **attributes)])
    is_boolean = result._spec.dtype == "bool"
    # As in SciPy, a comparison stores only what is true.
    result._has_spare_entries = (is_boolean and name != "astype") or any(
        x._has_spare_entries for x in joined
    )
    if not is_boolean and any(x._edges for x in operands):
        result._edges = _parallel.after_elementwise(name, joined, at_entries, attributes)
    return result
