"""Recurrent layers."""

from __future__ import annotations

from typing import Any

from tulle import _expect
from tulle._jit.trace import current, traceable
from tulle._jit.traced import Traced
from tulle.ops import _sparse

_OPTIONAL = ("bias", "h", "c", "dy", "dh", "dc")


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
