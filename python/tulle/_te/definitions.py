"""Placeholders, computes and scans."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

from tulle import _core, _expect, error
from tulle._expect import DataType
from tulle._te import coerce
from tulle._te.coerce import ExprLike, ShapeLike
from tulle.expr import Expr
from tulle.tensor import Tensor, _one_or_all, _tensors

Attributes = Mapping[str, Any] | None


def label(user: str, name: object, tag: object, attrs: object) -> _core.Label:
    """The name, tag and attrs that the function `user` was given."""
    if attrs is not None and not isinstance(attrs, Mapping):
        raise _expect.mismatch(f"{user}: attrs", "a dict", attrs)
    return _core.Label(
        _expect.text(name, f"{user}: name"),
        _expect.text(tag, f"{user}: tag"),
        dict(attrs) if attrs else None,
    )


def check_arity(function: Callable[..., object], count: int, where: str, what: str) -> None:
    """Raises unless a user's callback takes `count` arguments, which `what` describes."""
    signature = _signature(_expect.function(function, where))
    try:
        signature.bind(*range(count))
    except TypeError:
        raise error.TypeError(
            f"{where} must take {count} argument(s), {what}, but takes {signature}"
        ) from None


def _signature(function: Callable[..., object]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return inspect.signature(lambda *i: None)


def _axis_names(fcompute: Callable[..., object], rank: int) -> list[str]:
    names = []
    for parameter in _signature(fcompute).parameters.values():
        if parameter.kind is parameter.VAR_POSITIONAL:
            names += [f"{parameter.name}{position}" for position in range(rank)]
        else:
            names.append(parameter.name)
    return names[:rank]


def placeholder(
    shape: ShapeLike, dtype: DataType | None = None, name: str = "placeholder"
) -> Tensor:
    """An input tensor, float32 by default. Its shape may hold variables."""
    return Tensor(
        _core.placeholder(
            coerce.shape(shape, "placeholder: shape"),
            _expect.dtype("float32" if dtype is None else dtype, "placeholder: dtype"),
            _expect.text(name, "placeholder: name"),
        )
    )


@overload
def compute(
    shape: ShapeLike,
    fcompute: Callable[..., ExprLike],
    name: str = ...,
    tag: str = ...,
    attrs: Attributes = ...,
) -> Tensor: ...
@overload
def compute(
    shape: ShapeLike,
    fcompute: Callable[..., Sequence[ExprLike]],
    name: str = ...,
    tag: str = ...,
    attrs: Attributes = ...,
) -> tuple[Tensor, ...]: ...
def compute(
    shape: ShapeLike,
    fcompute: Callable[..., object],
    name: str = "compute",
    tag: str = "",
    attrs: Attributes = None,
) -> Tensor | tuple[Tensor, ...]:
    """The tensor whose element (i, j, ...) is `fcompute(i, j, ...)`.

    The axes are named after the parameters of `fcompute`. If it returns several values, the result
    is a tuple of tensors. A reduction must be the whole of a value.
    """
    described = label("compute", name, tag, attrs)
    extents = coerce.shape(shape, "compute: shape")
    check_arity(fcompute, len(extents), "compute: fcompute", "one per axis of the shape")
    axes = _core.make_axes(extents, _axis_names(fcompute, len(extents)))
    body = _expect.each(fcompute(*map(Expr, axes)), "compute: the result of fcompute")
    if not body:
        raise error.ValueError("compute: fcompute returned no value")
    values = [coerce.element(value, where) for value, where in body]
    return _one_or_all(_core.compute(axes, values, described))


def scan(
    init: Tensor | Sequence[Tensor],
    update: Tensor | Sequence[Tensor],
    state_placeholder: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor] | None = None,
    name: str = "scan",
    tag: str = "",
    attrs: Attributes = None,
) -> Any:
    """A recurrence along axis 0: one tensor, or a tuple with one for each state.

    The result starts with the rows of `init`. Every later row t is row t of `update`, which reads
    earlier rows through `state_placeholder`. `inputs` is only a hint, and is never needed.
    """
    if inputs is not None:
        _tensors(inputs, "scan: inputs")
    return _one_or_all(
        _core.scan(
            _tensors(init, "scan: init"),
            _tensors(update, "scan: update"),
            _tensors(state_placeholder, "scan: state_placeholder"),
            label("scan", name, tag, attrs),
        )
    )
