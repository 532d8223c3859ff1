"""Products of matrices, sparse or dense."""

from __future__ import annotations

from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle import _dtypes as dtypes
from tulle import _expect, error
from tulle._dispatch import above, context, detect
from tulle._dispatch.detect import compiled_call, is_compiling, is_recording
from tulle._files.from_any import with_own_matrices
from tulle._jit.trace import apply, current, traceable
from tulle._jit.traced import Traced, unsupported
from tulle._matrix import product as matrix_product
from tulle._matrix import spgemm
from tulle._matrix.live import LiveMatrix, watching
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.product import USUAL, Options
from tulle._matrix.tensor import SparseTensor
from tulle._te.semiring import Semiring
from tulle.ops import _einsum, _elementwise, _parallel
from tulle.ops._messages import REDUCTIONS


def _reduced(a: Traced, b: Traced, reduce: str, options: Options) -> Any:
    if a._pattern and not b._pattern and _parallel.has_terms(a, "matmul"):
        a, b = _parallel.unfolded(a), _parallel.repeated(a, b, max(b.ndim - 2, 0), "matmul: b")
    return apply("matmul", a, b, reduce=reduce, **options.attributes())


def _scaled_inside(a: Traced, b: Traced, alpha: Any, options: Options) -> Any:
    """An extended product takes `alpha` inside its rounding."""
    if not isinstance(alpha, Traced):
        alpha = current().add_number(alpha, "float64", "matmul: alpha")
    return apply("matmul", a, b, alpha, **options.attributes())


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
    if not dtypes.is_inexact(product._native.dtype) and type(alpha) is float:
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
    is_scaled = isinstance(alpha, Traced) or alpha != 1
    if reduce != "sum":
        result = _reduced(left, right, reduce, options)
    elif left._pattern and right._pattern and options == USUAL:
        product = spgemm.kept_product(_known(left, "a"), _known(right, "b"))
        result = trace.lift(product, "matmul: the product")
    else:
        result = apply("matmul", left, right, **options.attributes())
        if is_scaled and options.extended and dtypes.is_inexact(result._spec.dtype):
            result, is_scaled = _scaled_inside(left, right, alpha, options), False
    if previous is not None:
        result = _as_out(result, trace.lift(previous, "matmul: out"))
    if not dtypes.is_inexact(result._spec.dtype) and float in (type(alpha), type(beta)):
        raise _fractional_factor()
    if is_scaled:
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
    context.note_copy(result, out)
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


@traceable
def with_gradient(matrix: SparseMatrix, on_right: bool, dense: Any) -> Any:
    """The operator @, for a tensor that requires a gradient."""
    where = matrix_product.DENSE
    if arrays.is_torch_sparse(dense):
        raise matrix_product.two_sparse_factors("matmul")
    if not dense.is_cpu:
        matrix_product.check_device(matrix._native, arrays.device_of(dense, where), where)
    return apply("matmul", dense, matrix) if on_right else apply("matmul", matrix, dense)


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
    semiring: str | Semiring = _einsum.PLAIN,
    mask: Any = None,
    complement: bool = False,
    top_k: int | None = None,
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

    `semiring`, `mask`, `complement` and `top_k` are those of `einsum`, which also takes a
    `SparseTensor` as a factor. They go with none of the other options.
    """
    is_plain = semiring == "plus_times" and mask is None and top_k is None and complement is False
    if not is_plain or type(a) is SparseTensor or type(b) is SparseTensor:
        if out is not None or (alpha, beta, extended, reduce, schedule) != (
            1,
            0,
            False,
            "sum",
            None,
        ):
            raise error.ValueError(
                "matmul: a semiring, a mask, top_k and a SparseTensor go with none of out, alpha, "
                "beta, extended, reduce and schedule"
            )
        how = {"semiring": semiring, "mask": mask, "complement": complement, "top_k": top_k}
        return above.ops.einsum(_einsum.as_product(a, b), a, b, **how)
    # Being `visible` would cost a fifth of a small product with a NumPy array.
    if type(a) is not np.ndarray and type(b) is not np.ndarray and is_compiling():
        scaling = {"out": out, "alpha": alpha, "beta": beta}
        how = {"extended": extended, "reduce": reduce, "schedule": schedule}
        return compiled_call(_MATMUL, (a, b), {**scaling, **how})
    if type(b) is not np.ndarray or type(a) is not SparseMatrix:
        a, b = (a, b) if context.is_tracing() else with_own_matrices(a, b)
    is_sum = _expect.choice(reduce, REDUCTIONS, "matmul: reduce") == "sum"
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
    block = context.interceptor.get()
    is_recorded = out is None and not is_traced and (is_recording() or _takes_gradient(a, b))
    if is_sum and not (is_traced or is_recorded) and (is_scaled or block is None):
        multiply = SparseMatrix._multiply_now if block is None else block.multiply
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
