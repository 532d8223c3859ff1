"""Reduction axes and reducers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tulle import _core, _expect, error
from tulle._te import coerce
from tulle._te.coerce import ExprLike, Size
from tulle._te.definitions import check_arity
from tulle.expr import Expr, IterVar, Range, _axis

Axes = IterVar | Sequence[IterVar]


def reduce_axis(dom: tuple[Size, Size] | list[Size], name: str = "rv") -> IterVar:
    """An axis to reduce over, from `dom[0]` up to but not including `dom[1]`.

    The bounds may read tensors and mention other axes: `(indptr[row], indptr[row + 1])`.
    """
    if isinstance(dom, Range):
        dom = (dom.min, dom.min + dom.extent)
    if not isinstance(dom, (list, tuple)) or len(dom) != 2:
        raise _expect.mismatch("reduce_axis: dom", "a pair (begin, end)", dom)
    begin, end = (coerce.size(*bound) for bound in _expect.each(dom, "reduce_axis: dom"))
    return IterVar(_core.reduce_axis(begin, end, _expect.text(name, "reduce_axis: name")))


def sum(expr: ExprLike, axis: Axes, where: ExprLike | None = None) -> Expr:
    """The sum of `expr` over one or more axes, skipping the points where `where` is false."""
    return Expr(_core.reduce_sum(coerce.element(expr, "sum: expr"), *_domain("sum", axis, where)))


def min(
    expr: ExprLike, axis: Axes | ExprLike, where: ExprLike | None = None, *args: ExprLike
) -> Expr:
    """The least `expr` over axes, as for `sum`; or `min(a, b, ...)`, the least of its arguments.

    NaN if any value is. Over no points, a floating minimum is +infinity.
    """
    return _extremum("min", _core.reduce_min, expr, axis, where, args)


def max(
    expr: ExprLike, axis: Axes | ExprLike, where: ExprLike | None = None, *args: ExprLike
) -> Expr:
    """The greatest `expr` over axes, as for `sum`; or `max(a, b, ...)`, the greatest argument.

    NaN if any value is. Over no points, a floating maximum is -infinity.
    """
    return _extremum("max", _core.reduce_max, expr, axis, where, args)


def comm_reducer(
    fcombine: Callable[[Any, Any], Any], fidentity: Callable[..., Any], name: str = "reduce"
) -> Callable[..., Any]:
    """A reducer that is called like `min`, made from a commutative and associative function.

    `fcombine(a, b)` merges two values, and `fidentity(dtype)` is the value that changes nothing.
    To reduce a tuple of expressions, `fcombine` takes and returns tuples, and `fidentity` takes
    one dtype for each of them and returns a tuple. Any other function is applied to the terms in
    order, and a schedule that would change its result is refused.
    """
    check_arity(fcombine, 2, "comm_reducer: fcombine", "the values to combine")
    _expect.function(fidentity, "comm_reducer: fidentity")
    _expect.text(name, "comm_reducer: name")

    def reducer(expr: Any, axis: Any, where: Any = None, *args: Any) -> Any:
        if not _is_reduction(name, axis, args):
            return functools.reduce(fcombine, _operands(expr, axis, where, args))
        is_tuple = isinstance(expr, (list, tuple))
        values = [coerce.element(*value) for value in _expect.each(expr, f"{name}: expr")]
        check_arity(fidentity, len(values), f"{name}: fidentity", "one dtype per value")

        def wrap(handles: list[_core.Expr]) -> Expr | tuple[Expr, ...]:
            return tuple(map(Expr, handles)) if is_tuple else Expr(handles[0])

        def unwrap(result: object, callback: str) -> list[_core.Expr]:
            items = _expect.each(result, f"{name}: the result of {callback}")
            if len(items) != len(values):
                raise error.ValueError(
                    f"{name}: {callback} must return {len(values)} value(s), "
                    f"but returned {len(items)}"
                )
            return [coerce.scalar(*item) for item in items]

        return wrap(
            _core.reduce(
                lambda a, b: unwrap(fcombine(wrap(a), wrap(b)), "fcombine"),
                lambda dtypes: unwrap(fidentity(*dtypes), "fidentity"),
                values,
                *_domain(name, axis, where),
            )
        )

    return reducer


def _domain(name: str, axis: object, where: object) -> tuple[list[_core.Axis], _core.Expr | None]:
    axes = [_axis(*item) for item in _expect.each(axis, f"{name}: axis")]
    return axes, None if where is None else coerce.scalar(where, f"{name}: where")


def _is_reduction(name: str, axis: object, rest: tuple[object, ...]) -> bool:
    """Tells `name(expr, axis, where)` from `name(a, b, ...)`."""
    if axis is None:
        raise _expect.mismatch(f"{name}: axis", "an axis or a second value", axis)
    if not isinstance(axis, (IterVar, list, tuple)):
        return False
    if rest:
        raise error.TypeError(
            f"{name} over an axis takes expr, axis and where, but got {3 + len(rest)} arguments"
        )
    return True


def _operands(first: object, second: object, third: object, rest: tuple[object, ...]) -> list[Any]:
    return [first, second] if third is None and not rest else [first, second, third, *rest]


def _extremum(
    name: str,
    reduce: Callable[[_core.Expr, list[_core.Axis], _core.Expr | None], _core.Expr],
    expr: object,
    axis: object,
    where: object,
    rest: tuple[object, ...],
) -> Expr:
    if _is_reduction(name, axis, rest):
        return Expr(reduce(coerce.element(expr, f"{name}: expr"), *_domain(name, axis, where)))
    operands = _expect.each(_operands(expr, axis, where, rest), f"{name}: args")
    handles = [coerce.scalar(*operand) for operand in operands]
    return Expr(functools.reduce(lambda a, b: _core.operate(name, [a, b]), handles))
