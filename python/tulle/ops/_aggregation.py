"""Sparse products that take the mean, the largest or the smallest of a row's terms."""

from __future__ import annotations

from typing import Any

from tulle import _core, _expect, error, topi
from tulle._jit import dtypes
from tulle._jit.registry import register
from tulle._jit.sparse_tensor import SparseTensor
from tulle._jit.trace import current
from tulle._jit.traced import Traced
from tulle._matrix.product import USUAL, Options
from tulle.expr import _same_shape
from tulle.ops import _elementwise, _parallel, _shapes
from tulle.ops._sparse import cast
from tulle.tensor import Tensor

REDUCTIONS = ("sum", "mean", "max", "min")


def _by_rows(matrix: SparseTensor, dtype: str) -> list[_core.Tensor]:
    return [x._handle for x in matrix.with_values(cast(matrix.values, dtype)).csr()]


def _extreme_arguments(matrix: SparseTensor, x: Tensor, reduce: str, dtype: str) -> list[Any]:
    if x.ndim < 2 or not matrix.has_length(1, x.shape[-2]):
        raise error.ValueError(
            f"matmul: the shapes {list(matrix.shape)} and {list(x.shape)} do not fit"
        )
    is_maximum = _expect.choice(reduce, ("max", "min"), "reduce") == "max"
    return [is_maximum, *_by_rows(matrix, dtype), cast(x, dtype)._handle]


@register("row_lengths")
def _row_lengths(matrix: SparseTensor, shrunk_in: str | None = None) -> Any:
    """With `shrunk_in`, what the sums of the shrunk rows are divided by, in that type."""
    lengths = Tensor(_core.row_lengths(matrix.offsets._handle))
    if shrunk_in is None:
        return lengths
    counts = cast(topi.maximum(lengths, 1), _expect.dtype(shrunk_in, "shrunk_in"))
    return topi.multiply(counts, matrix.scales(matrix.transposed))


@register("extreme_matmul")
def _extreme_matmul(matrix: SparseTensor, x: Tensor, *, reduce: str, dtype: str) -> Tensor:
    return Tensor(_core.extreme_product(*_extreme_arguments(matrix, x, reduce, dtype)))


def _winners(matrix: SparseTensor, x: Tensor, dy: Tensor, reduce: str, dtype: str) -> _core.Tensor:
    winners = _core.extreme_columns(*_extreme_arguments(matrix, x, reduce, dtype))
    shape = Tensor(winners).shape
    if not _same_shape(shape, dy.shape):
        raise error.ValueError(f"matmul: dy must have shape {list(shape)}, but has {dy.shape}")
    return winners


@register("extreme_matmul_backward")
def _backward(
    matrix: SparseTensor, x: Tensor, dy: Tensor, *, reduce: str, dtype: str
) -> tuple[Tensor, Tensor]:
    """The gradients of the matrix's values and of `x`. One that is not used is not computed."""
    winners, gradient = _winners(matrix, x, dy, reduce, dtype), cast(dy, dtype)._handle
    rows, columns = (matrix.coordinates(axis)._handle for axis in (0, 1))
    of_values = _core.extreme_backward_values(
        rows, columns, cast(x, dtype)._handle, winners, gradient
    )
    data, indices, indptr = _by_rows(matrix.T, dtype)
    of_x = _core.extreme_backward_dense(data, indices, indptr, winners, gradient)
    return cast(Tensor(of_values), dtype), Tensor(of_x)


@register("shrunk")
def _shrunk(matrix: SparseTensor, *, dtype: str) -> SparseTensor:
    return matrix.shrunk(_expect.choice(dtype, ("float32", "float64"), "dtype"))


def _mean(matrix: Traced, x: Traced, dtype: str, options: Options) -> Any:
    """The rows are shrunk first, because a sum may overflow where the mean does not."""
    trace = current()
    result = dtype if dtypes.is_floating(dtype) else "float64"
    wide = dtypes.common(result, "float32")  # A count may be beyond half precision.
    shrunk = trace.record("shrunk", [matrix], dtype=wide)
    sums = trace.record(
        "sparse_matmul", [shrunk, x], on_right=False, dtype=wide, **options.attributes()
    )
    divisors = trace.record("row_lengths", [matrix], shrunk_in=wide)
    means = sums / (divisors if x.ndim == 1 else _shapes.expand_dims(divisors, 1))
    return means if result == wide else _elementwise.astype(means, result)


def reduced(matrix: Traced, x: Traced, reduce: str, dtype: str, options: Options) -> Any:
    """`matrix @ x`, which would have the type `dtype`, with another reduction than the sum."""
    if _parallel.has_terms(matrix, "matmul"):
        x = _parallel.repeated(matrix, x, max(x.ndim - 2, 0), "matmul: b")
        matrix = _parallel.unfolded(matrix)
    if reduce == "mean":
        return _mean(matrix, x, dtype, options)
    if options != USUAL:
        raise error.ValueError(f"matmul: reduce={reduce!r} takes neither extended nor schedule")
    columns = _shapes.expand_dims(x, 1) if x.ndim == 1 else x
    working = "int32" if dtype == "bool" else dtype
    result = current().record("extreme_matmul", [matrix, columns], reduce=reduce, dtype=working)
    if working != dtype:
        result = _elementwise.astype(result, dtype)
    return _shapes.squeeze(result, 1) if x.ndim == 1 else result
