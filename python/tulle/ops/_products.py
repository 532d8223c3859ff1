"""Products of matrices, sparse or dense."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, _expect, error, topi
from tulle._jit import context, dtypes
from tulle._jit.graph import Spec
from tulle._jit.operands import leader
from tulle._jit.registry import register
from tulle._jit.sparse_tensor import SparseTensor
from tulle._jit.trace import current, traceable
from tulle._jit.traced import Traced, unsupported
from tulle._matrix import product as matrix_product
from tulle._matrix import spgemm
from tulle._matrix.live import LiveMatrix, watching
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.product import USUAL, Options
from tulle._reuse import block, history
from tulle._tracers import detect
from tulle._tracers.detect import compiled_call, is_compiling, is_recording
from tulle.ops import _aggregation, _elementwise
from tulle.ops._sparse import cast
from tulle.tensor import Tensor


def _product_lengths(
    matrix: Spec, dense: Spec, *alpha: Spec, on_right: bool, **others: Any
) -> tuple[int, ...]:
    """An epilogue joins a product with batch axes if all but the first of those are constants."""
    return (*matrix.shape, *dense.shape[1:]) if on_right and len(dense.shape) > 1 else ()


@register("sparse_matmul", pins=_product_lengths)
def _define_sparse_matmul(
    matrix: SparseTensor,
    dense: Tensor,
    alpha: Tensor | None = None,
    *,
    on_right: bool,
    dtype: str,
    extended: bool = False,
    schedule: str | None = None,
) -> Tensor:
    if alpha is not None and alpha.ndim:
        raise error.ValueError(f"matmul: alpha must be a number, but has shape {list(alpha.shape)}")
    options = Options.checked(extended, schedule, "matmul")
    return matrix.product(
        dense, _expect.flag(on_right, "on_right"), _expect.dtype(dtype, "dtype"), options, alpha
    )


@register("matmul")
def _define_matmul(a: Tensor, b: Tensor) -> Tensor:
    dtype = dtypes.common(a.dtype, b.dtype)
    working = "int64" if dtype == "bool" else dtype
    return cast(topi.matmul(cast(a, working), cast(b, working)), dtype)


@functools.cache
def _empty_matrix(dtype: str) -> _core.Matrix:
    empty = np.zeros((0, 0), np.int8)
    options = _core.MatrixOptions(dtype, "llvm", 0, False, False)
    return _core.Matrix.from_dense(_core.from_dlpack(empty), options)


def _product_type(matrix: Traced, dense: Traced) -> str:
    trace = current()
    node, position = matrix._ref
    # Types promote as they do outside a trace: by the rules of the arrays' library.
    native = trace.operands[position]._native if node < 0 else _empty_matrix(matrix._spec.dtype)
    model = leader(trace.operands)
    return native.result_type(dense._spec.dtype, model is None or arrays.promotes_as_numpy(model))


def _sparse_product(
    matrix: Traced, dense: Traced, on_right: bool, alpha: Any, options: Options
) -> tuple[Any, Any]:
    """Also gives what is left of `alpha`, which an extended product takes inside its rounding."""
    trace, dtype = current(), _product_type(matrix, dense)
    operands = [matrix, dense]
    if options.extended and dtypes.is_floating(dtype) and (isinstance(alpha, Traced) or alpha != 1):
        is_traced = isinstance(alpha, Traced)
        operands.append(alpha if is_traced else trace.add_number(alpha, "float64", "matmul: alpha"))
        alpha = 1
    attributes = {"on_right": on_right, "dtype": dtype, **options.attributes()}
    return trace.record("sparse_matmul", operands, **attributes), alpha


def _misplaced_options() -> error.ValueError:
    return error.ValueError("matmul: extended and schedule need one sparse and one dense factor")


def _known(factor: Traced, name: str) -> SparseMatrix:
    """A product's pattern sets the sizes of what follows, so it is made while tracing."""
    matrix = current().known_matrix(factor)
    if matrix is None:
        raise spgemm.traced_factor(name)
    return matrix


def _sparse_by_sparse(a: SparseMatrix, b: SparseMatrix, alpha: Any) -> Any:
    product = (spgemm.kept_product if context.is_tracing() else spgemm.multiply)(a, b)
    if live := [x for x in (a, b) if isinstance(x, LiveMatrix) and arrays.records_gradients()]:
        product = watching(product, [origin for x in live for origin in x._origins_of_results()])
    if not isinstance(alpha, Traced) and (alpha := matrix_product.factor(alpha, "alpha")) == 1:
        return product
    if not dtypes.is_floating(product._native.dtype) and type(alpha) is float:
        raise _fractional_factor()
    return _elementwise.multiply(product, alpha)


def _fractional_factor() -> error.TypeError:
    return error.TypeError("matmul: an integer result needs integers as alpha and beta")


@traceable
def _product(
    a: Any,
    b: Any,
    alpha: Any = 1,
    beta: Any = 0,
    previous: Any = None,
    options: Options = USUAL,
    reduce: str = "sum",
) -> Any:
    trace = current()
    for factor, other in ((a, b), (b, a)):
        if type(factor) is not Traced and isinstance(other, SparseMatrix):
            matrix_product.refuse_sparse(factor, "matmul")
    left, right = trace.lift(a, "matmul: a"), trace.lift(b, "matmul: b")
    if options != USUAL and bool(left._pattern) == bool(right._pattern):
        raise _misplaced_options()
    if reduce != "sum":
        if not left._pattern or right._pattern:
            raise error.ValueError(f"matmul: reduce={reduce!r} needs a sparse a and a dense b")
        result = _aggregation.reduced(left, right, reduce, _product_type(left, right), options)
    elif left._pattern and right._pattern:
        product = spgemm.kept_product(_known(left, "a"), _known(right, "b"))
        result = trace.lift(product, "matmul: the product")
    elif left._pattern or right._pattern:
        on_right = right._pattern is not None
        matrix, dense = (right, left) if on_right else (left, right)
        result, alpha = _sparse_product(matrix, dense, on_right, alpha, options)
    else:
        result = trace.record("matmul", [left, right])
    if previous is not None:
        result = _as_out(result, trace.lift(previous, "matmul: out"))
    if not dtypes.is_floating(result._spec.dtype) and float in (type(alpha), type(beta)):
        raise _fractional_factor()
    if isinstance(alpha, Traced) or alpha != 1:
        result = _elementwise.multiply(result, alpha)
    return result if beta == 0 else result + _elementwise.multiply(previous, beta)


def _as_out(result: Traced, out: Traced) -> Any:
    _, shape, dtype, _ = result._spec
    if out._spec.shape != shape:
        raise error.ValueError(f"matmul: out must have shape {shape}, but has {out._spec.shape}")
    if dtypes.common(dtype, out._spec.dtype) != out._spec.dtype:
        raise error.TypeError(f"matmul: out must be {dtype} or wider, but is {out._spec.dtype}")
    return _elementwise.astype(result, out._spec.dtype)


def _product_into(
    out: Any, a: Any, b: Any, alpha: float, beta: float, options: Options, reduce: str
) -> Any:
    arrays.check_writable(out, "matmul: out")
    result = _product(a, b, alpha, beta, out, options, reduce)
    arrays.note_written(out)
    arrays.view(result, "matmul: the result").copyto(arrays.view(out, "matmul: out"))
    history.record_copy(result, out)
    return out


def _takes_gradient(a: Any, b: Any) -> bool:
    """For one sparse factor. The other must then be where it may be in any plain product."""
    matrix, dense = (a, b) if isinstance(a, SparseMatrix) else (b, a)
    if not isinstance(matrix, SparseMatrix) or not matrix._takes_gradient(dense):
        return False
    if arrays.is_torch(dense):
        where = matrix_product.DENSE
        matrix_product.check_device(
            matrix._structure._native, arrays.device_of(dense, where), where
        )
    return True


def matmul(
    a: Any,
    b: Any,
    *,
    out: Any = None,
    alpha: float = 1,
    beta: float = 0,
    extended: bool = False,
    reduce: str = "sum",
    schedule: str | None = None,
) -> Any:
    """`alpha * (a @ b) + beta * out`, where either factor may be a `SparseMatrix`.

    Two of them give another, and take no `out`.

    A dense factor is a NumPy, PyTorch, CuPy or `tulle.nd` array with any strides and leading batch
    axes. The result is `out`, or else a new array of that factor's kind, on its device.

    `out` has the result's shape, and its type or a wider one. Beside a sparse factor, it must not
    overlap the dense one. With `beta=0` it is never read. An integer result needs integers as
    `alpha` and `beta`. A jit function cannot write into `out`.

    For one sparse and one dense factor: with `extended`, the result is as if all of it were
    computed in twice the precision and rounded once. `schedule` names the loop nest: "vector" gives
    each row several lanes, and "adaptive" bins the rows by length. None leaves it to the planner.

    For a sparse `a` and a dense `b`, `reduce` may be "mean", "max" or "min" of the terms
    `a[i, k] * b[k, j]` over the stored entries of row i. An empty row gives zeros.
    """
    # Being `visible` would cost a fifth of a small product with a NumPy array.
    if type(a) is not np.ndarray and type(b) is not np.ndarray and is_compiling():
        scaling = {"out": out, "alpha": alpha, "beta": beta}
        how = {"extended": extended, "reduce": reduce, "schedule": schedule}
        return compiled_call(_MATMUL, (a, b), {**scaling, **how})
    is_sum = _expect.choice(reduce, _aggregation.REDUCTIONS, "matmul: reduce") == "sum"
    options = USUAL
    if extended is not False or schedule is not None:
        options = Options.checked(extended, schedule, "matmul")
        if options != USUAL and isinstance(a, SparseMatrix) and isinstance(b, SparseMatrix):
            raise _misplaced_options()
    if is_sum and isinstance(a, SparseMatrix) and isinstance(b, SparseMatrix):
        spgemm.refuse_output(out, beta)
        return _sparse_by_sparse(a, b, alpha)
    is_traced = context.is_tracing()
    # A scaled product never becomes a graph, as which it might give other bits.
    is_scaled = out is not None or type(alpha) is not int or alpha != 1
    is_plain = context.interceptor.get() is None
    is_recorded = out is None and not is_traced and (is_recording() or _takes_gradient(a, b))
    if is_sum and not (is_traced or is_recorded) and (is_scaled or is_plain):
        multiply = SparseMatrix._multiply_now if is_plain else block.multiply
        if isinstance(a, SparseMatrix):
            return multiply(a, False, b, out, alpha, beta, options)
        if isinstance(b, SparseMatrix):
            return multiply(b, True, a, out, alpha, beta, options)
    if not isinstance(alpha, Traced):
        alpha = matrix_product.factor(alpha, "alpha")
    beta = matrix_product.factor(beta, "beta")
    if out is None and beta != 0:
        raise matrix_product.nothing_to_scale(beta)
    if out is None:
        return _product(a, b, alpha, 0, None, options, reduce)
    if is_traced:
        raise unsupported("matmul with out=")
    return _product_into(out, a, b, alpha, beta, options, reduce)


_MATMUL = detect.register(matmul)


def dot(a: Any, b: Any) -> Any:
    """`a @ b` for vectors and matrices, and `a * b` if either has no axis."""
    are_sparse = isinstance(a, SparseMatrix) and isinstance(b, SparseMatrix)
    return matmul(a, b) if are_sparse else _dot(a, b)


@traceable
def _dot(a: Any, b: Any) -> Any:
    left, right = current().lift(a, "dot: a"), current().lift(b, "dot: b")
    if right.ndim > 2:
        raise error.ValueError(f"dot: b has {right.ndim} axes, but at most 2 can be; use matmul")
    return _product(left, right) if left.ndim and right.ndim else _elementwise.multiply(a, b)
