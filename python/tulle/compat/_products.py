"""TVM's products of a `contrib.sparse.placeholder`. They call cuSPARSE as `spmm` does."""

from __future__ import annotations

from tulle import _core, _expect, error
from tulle._te import coerce
from tulle.compat._contrib.sparse import CSRPlaceholderOp
from tulle.target import _chosen
from tulle.tensor import Tensor, _tensor
from tulle.topi.sparse.formats import _compressed_rows


def csrmv(a: CSRPlaceholderOp, x: Tensor, y: Tensor | None = None) -> Tensor:
    """a · x for `x` [K, 1], plus one value of `y` per row."""
    matrix, dense = _shaped(a, "csrmv", "a"), _tensor(x, "csrmv: x")
    return Tensor(_core.csrmv(matrix, dense, _bias(y, "csrmv: y"), _chosen()._handle))


def csrmm(a: CSRPlaceholderOp, b: Tensor, c: Tensor | None = None) -> Tensor:
    """a · b for `b` [K, n], plus one value of `c` per row."""
    matrix, dense = _shaped(a, "csrmm", "a"), _tensor(b, "csrmm: b")
    return Tensor(_core.csrmm(matrix, dense, _bias(c, "csrmm: c"), _chosen()._handle))


def dense(
    data: Tensor | CSRPlaceholderOp, weight: Tensor | CSRPlaceholderOp, bias: Tensor | None = None
) -> Tensor:
    """data · weightᵀ, plus one value of `bias` per row of `weight`. One of the two is sparse."""
    added, target = _bias(bias, "dense: bias"), _chosen()._handle
    if isinstance(data, CSRPlaceholderOp):
        left = _shaped(data, "dense", "data")
        right = _tensor(weight, "dense: with sparse data, weight")
        return Tensor(_core.dense(left, right, added, target))
    operand = _tensor(data, "dense: data")
    return Tensor(_core.dense(operand, _shaped(weight, "dense", "weight"), added, target))


def _shaped(value: object, user: str, argument: str) -> _core.SparseOperand:
    where = f"{user}: {argument}"
    matrix = _expect.instance(value, CSRPlaceholderOp, where, "a contrib.sparse.placeholder")
    shape = coerce.shape(matrix.shape, f"{where}.shape")
    if len(shape) != 2:
        raise error.ValueError(f"{where} must have 2 axes, but has shape {matrix.shape}")
    parts = _compressed_rows(user, f"{argument}.", matrix.data, matrix.indices, matrix.indptr)
    return _core.SparseOperand(parts, shape[0], shape[1])


def _bias(value: object, where: str) -> _core.Tensor | None:
    return None if value is None else _tensor(value, where)
