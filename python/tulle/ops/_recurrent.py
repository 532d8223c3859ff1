"""Recurrent layers."""

from __future__ import annotations

from typing import Any

from tulle import _core, _expect, error
from tulle._jit import dtypes
from tulle._jit.graph import Spec
from tulle._jit.registry import Value, register
from tulle._jit.sparse_tensor import SparseTensor
from tulle._jit.trace import current, traceable
from tulle._jit.traced import Traced
from tulle.ops import _sparse
from tulle.ops._sparse import cast
from tulle.tensor import Tensor

_OPTIONAL = ("bias", "h", "c", "dy", "dh", "dc")


def _weight(weight: Value, dtype: str) -> _core.Tensor | _core.SparseWeight:
    if not isinstance(weight, SparseTensor):
        return cast(weight, dtype)._handle
    matrix = weight
    if dtypes.common(matrix.dtype, dtype) != dtype:
        matrix = matrix.with_values(cast(matrix.values, dtype))

    def product(x: _core.Tensor, on_right: bool, transposed: bool) -> _core.Tensor:
        return (matrix.T if transposed else matrix).product(Tensor(x), on_right, dtype)._handle

    def csr(transposed: bool) -> tuple[_core.Tensor, ...]:
        return tuple(array._handle for array in (matrix.T if transposed else matrix).csr())

    shape = [_core.Expr(length) for length in matrix.shape]
    return _core.SparseWeight(shape, product, csr, lambda axis: matrix.coordinates(axis)._handle)


def _define(
    name: str, x: Tensor, w_ih: Value, w_hh: Value, *others: Tensor, given: str, reverse: bool
) -> list[Tensor]:
    """`given` names the `others`."""
    dtype = dtypes.common(*(value.dtype for value in (x, w_ih, w_hh, *others)))
    if not dtypes.is_floating(dtype):
        raise error.TypeError(
            f"{name}: x or a weight must be floating, but they promote to {dtype}"
        )
    working = dtypes.common(dtype, "float32")
    named = dict(zip(given.split(), (cast(t, working)._handle for t in others), strict=True))
    bias, h, c, dy, dh, dc = map(named.get, _OPTIONAL)
    weights = _weight(w_ih, working), _weight(w_hh, working)
    operands = _core.LstmOperands(cast(x, working)._handle, *weights, bias, h, c, reverse)
    results = _core.lstm(operands) if name == "lstm" else _core.lstm_backward(operands, dy, dh, dc)
    return [cast(Tensor(result), dtype) for result in results]


def _weight_lengths(x: Spec, w_ih: Spec, w_hh: Spec, *others: Spec, **_: Any) -> tuple[int, ...]:
    return (*w_ih.shape, *w_hh.shape)


def _steps(x: Spec, *others: Spec) -> tuple[int, ...]:
    return x.shape[1:2]


@register("lstm", pins=_weight_lengths, turns=_steps)
def _define_forward(*operands: Any, **attributes: Any) -> list[Tensor]:
    return _define("lstm", *operands, **attributes)


@register("lstm_backward", pins=_weight_lengths, turns=_steps)
def _define_backward(*operands: Any, **attributes: Any) -> list[Tensor]:
    return _define("lstm_backward", *operands, **attributes)


def _record(
    name: str, x: Any, weights: list[Traced], bias: Any, state: Any, reverse: Any, *gradients: Any
) -> Any:
    if state is None:
        state = (None, None)
    elif not isinstance(state, (tuple, list)) or len(state) != 2:
        raise _expect.mismatch(f"{name}: state", "a pair (h, c)", state)
    trace = current()
    optional = zip(_OPTIONAL, (bias, *state, *gradients), strict=False)
    given = {role: value for role, value in optional if value is not None}
    first, *others = (
        _sparse.dense(trace.lift(value, f"{name}: {role}"), name)
        for role, value in {"x": x, **given}.items()
    )
    backwards = _expect.flag(reverse, f"{name}: reverse")
    return trace.record(name, [first, *weights, *others], given=" ".join(given), reverse=backwards)


def _lift_weights(name: str, w_ih: Any, w_hh: Any) -> list[Traced]:
    return [current().lift(w_ih, f"{name}: w_ih"), current().lift(w_hh, f"{name}: w_hh")]


@traceable
def lstm(
    x: Any, w_ih: Any, w_hh: Any, bias: Any = None, state: Any = None, reverse: bool = False
) -> Any:
    """A layer of long short-term memory over `x` [N, T, D]. Gives `(y, (h, c))`.

    `w_ih` [4H, D] and `w_hh` [4H, H] are dense or sparse. They and `bias` [4H] hold the input,
    forget, cell and output gates in turn. `state` is the initial `(h, c)`, each [N, H]. With
    `reverse` the steps run from the last position to the first, and `y` keeps the order of `x`.
    """
    y, h, c = _record("lstm", x, _lift_weights("lstm", w_ih, w_hh), bias, state, reverse)
    return y, (h, c)


@traceable
def lstm_backward(
    x: Any,
    w_ih: Any,
    w_hh: Any,
    bias: Any = None,
    state: Any = None,
    reverse: bool = False,
    *,
    dy: Any = None,
    dh: Any = None,
    dc: Any = None,
) -> Any:
    """`(dx, dw_ih, dw_hh, dbias, (dh0, dc0))`, from the gradients of the results of `lstm`.

    Those that are left out are zero. The gradient of a sparse weight has that weight's pattern.
    """
    weights = _lift_weights("lstm_backward", w_ih, w_hh)
    dx, *values, dbias, dh0, dc0 = _record(
        "lstm_backward", x, weights, bias, state, reverse, dy, dh, dc
    )
    dw_ih, dw_hh = (
        value if weight._pattern is None else _sparse.with_values(weight, value)
        for weight, value in zip(weights, values, strict=True)
    )
    return dx, dw_ih, dw_hh, dbias, (dh0, dc0)
