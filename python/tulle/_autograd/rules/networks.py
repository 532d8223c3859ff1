"""Softmax, convolution, pooling and the LSTM, by way of their `_backward` operators."""

from __future__ import annotations

from typing import Any

from tulle import ops
from tulle._autograd.rules.sparse import at_entries
from tulle._autograd.table import Rule, Step, define, missing
from tulle._jit.trace import apply


def _blended(name: str, *rules: Rule) -> None:
    """For an operator whose further operands are alpha, beta and the former contents of out."""
    count = len(rules)

    def gradient(s: Step) -> Any:
        own, blend = s.operands[:count], s.operands[count:]
        if not blend:
            return rules[s.position](s)
        plain = apply(name, *own, **s.attributes)
        if s.position >= count:
            return s.dy * [plain, *blend[:0:-1]][s.position - count]
        dy = ops.astype(s.dy * blend[0], s.y._spec.dtype)
        return rules[s.position](s._replace(operands=own, results=[plain], gradients=[dy]))

    define(name, gradient)


def _total(s: Step, x: Any) -> Any:
    return ops.sum(x, s.attributes["axes"], keepdims=True)


def _softmax_backward_y(s: Step) -> Any:
    y, dy = s.operands
    if s.attributes["algorithm"] == "log":
        return -s.dy * ops.exp(y) * _total(s, dy)
    return s.dy * (dy - _total(s, y * dy)) - dy * _total(s, s.dy * y)


def _softmax_backward_dy(s: Step) -> Any:
    if s.attributes["algorithm"] == "log":
        return s.dy - _total(s, s.dy * ops.exp(s.other))
    return apply("softmax_backward", s.other, s.dy, **s.attributes)


_blended("softmax", lambda s: apply("softmax_backward", s.y, s.dy, **s.attributes))
_blended("softmax_backward", _softmax_backward_y, _softmax_backward_dy)


def _geometry(s: Step) -> dict[str, Any]:
    return {name: s.attributes[name] for name in ("axes", "groups")}


def _convolved(s: Step, x: Any, w: Any) -> Any:
    return apply("convolution", x, w, **_geometry(s))


def _images(s: Step, dy: Any, w: Any) -> Any:
    return apply("convolution_backward_data", dy, w, image=s.x.shape[1:], **_geometry(s))


def _filters(s: Step, x: Any, dy: Any) -> Any:
    if s.x._pattern is None:
        return apply("convolution_backward_filter", x, dy, shape=s.x.shape, **_geometry(s))
    shape = (dy.shape[1], x.shape[1] // s.attributes["groups"], *s.attributes["kernel"])
    dense = apply("convolution_backward_filter", x, dy, shape=shape, **_geometry(s))
    return at_entries(s.x, ops.reshape(dense, s.x.shape))


def _sparse_images(s: Step) -> Any:
    name = "sparse_convolution_backward_data"
    return apply(name, s.other, s.dy, size=s.x.shape[2:], **s.attributes)


def _sparse_convolved(s: Step) -> Any:
    return apply("sparse_convolution", s.other, s.dy, kernel=s.attributes["kernel"], **_geometry(s))


define(
    "convolution",
    lambda s: _images(s, s.dy, s.other),
    lambda s: _filters(s, s.other, s.dy),
    lambda s: ops.sum(s.dy, (0, *range(2, s.dy.ndim))),
)
define(
    "convolution_backward_data",
    lambda s: _convolved(s, s.dy, s.other),
    lambda s: _filters(s, s.dy, s.other),
)
define(
    "convolution_backward_filter",
    lambda s: _images(s, s.other, s.dy),
    lambda s: _convolved(s, s.other, s.dy),
)
define("sparse_convolution", lambda s: _filters(s, s.other, s.dy), _sparse_images)
define("sparse_convolution_backward_data", lambda s: _filters(s, s.dy, s.other), _sparse_convolved)


def _pool_backward(s: Step) -> Any:
    if s.attributes["is_max"]:
        raise missing("the gradient of max pooling")
    return apply("pool", s.dy, **s.attributes)


define("pool", lambda s: apply("pool_backward", s.x, s.dy, **s.attributes))
define("pool_backward", None, _pool_backward)

# The operands whose gradients `lstm_backward` gives, in its order.
_LSTM_ROLES = ("x", "w_ih", "w_hh", "bias", "h", "c")


def _lstm(s: Step) -> Any:
    optional = s.attributes["given"].split()
    roles = zip(("dy", "dh", "dc"), s.gradients, strict=True)
    seeds = {role: x for role, x in roles if x is not None}
    attributes = {**s.attributes, "given": " ".join([*optional, *seeds])}
    gradients = apply("lstm_backward", *s.operands, *seeds.values(), **attributes)
    return gradients[_LSTM_ROLES.index([*_LSTM_ROLES[:3], *optional][s.position])]


define("lstm", _lstm)
