"""Scalar expressions.

Mixed types promote as in NumPy, with three exceptions: a Python number takes the type of the other
operand, an integer takes the type of a floating operand, and an axis or size takes the type of an
integer element. On integers `/` truncates, while `//` and `%` round down as in Python.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

from tulle import _core, _expect, error
from tulle._te import coerce
from tulle._te.coerce import ExprLike, Size

__all__ = ["Expr", "IterVar", "Range", "Select", "Var"]


def _operator(name: str) -> Callable[[_Arithmetic, ExprLike], Expr]:
    def apply(self: _Arithmetic, other: ExprLike) -> Expr:
        if isinstance(other, _Arithmetic) and other._has_axes:
            return NotImplemented  # type: ignore[no-any-return]
        return Expr(coerce.operate(name, self, other))

    return apply


def _reflected(name: str) -> Callable[[_Arithmetic, ExprLike], Expr]:
    return lambda self, other: Expr(coerce.operate(name, other, self))


class _Arithmetic(coerce.Operand):
    """The operators that expressions share with tensors of rank 0."""

    __slots__ = ()

    @property
    def _has_axes(self) -> bool:
        """Whether this is a tensor with axes, whose own operators broadcast."""
        return False

    __add__, __radd__ = _operator("+"), _reflected("+")
    __sub__, __rsub__ = _operator("-"), _reflected("-")
    __mul__, __rmul__ = _operator("*"), _reflected("*")
    __truediv__, __rtruediv__ = _operator("/"), _reflected("/")
    __floordiv__, __rfloordiv__ = _operator("//"), _reflected("//")
    __mod__, __rmod__ = _operator("%"), _reflected("%")
    __pow__, __rpow__ = _operator("power"), _reflected("power")
    __and__, __rand__ = _operator("&"), _reflected("&")
    __or__, __ror__ = _operator("|"), _reflected("|")
    __xor__, __rxor__ = _operator("^"), _reflected("^")
    __lshift__, __rlshift__ = _operator("<<"), _reflected("<<")
    __rshift__, __rrshift__ = _operator(">>"), _reflected(">>")
    __lt__, __le__ = _operator("<"), _operator("<=")
    __gt__, __ge__ = _operator(">"), _operator(">=")

    def __neg__(self) -> Expr:
        return Expr(coerce.operate("negate", self))

    def __pos__(self) -> Expr:
        return Expr(self._scalar("the operand of +"))

    def __invert__(self) -> Expr:
        return Expr(coerce.operate("~", self))

    def __abs__(self) -> Expr:
        return Expr(coerce.operate("abs", self))

    def __iter__(self) -> NoReturn:
        # Python would otherwise iterate through __getitem__, without end.
        raise error.TypeError(f"{self!r} is symbolic, and cannot be iterated over")

    def equal(self, other: ExprLike) -> Expr:
        """The condition that both have the same value."""
        return Expr(coerce.operate("==", self, other))

    def astype(self, dtype: _expect.DataType) -> Expr:
        """The value converted to `dtype`."""
        handle = self._scalar("astype: the operand")
        return Expr(handle.cast(_expect.dtype(dtype, "astype: dtype")))


class Expr(_Arithmetic):
    """An immutable expression, made by operators, by subscripting a tensor, or by `tulle.const`.

    `a == b` is a condition. Python's own `if`, `in` and `dict` see in it whether both are the same
    expression, so expressions can be kept in containers.
    """

    __slots__ = ("_handle",)

    def __init__(self, handle: _core.Expr) -> None:
        self._handle = _expect.instance(handle, _core.Expr, "Expr: handle", "made by Tulle")

    def _scalar(self, where: str) -> _core.Expr:
        return self._handle

    @property
    def dtype(self) -> str:
        """The name of the type. Sizes and axes are "int64"."""
        return self._handle.dtype()

    @property
    def value(self) -> int | float:
        """The value of a constant."""
        number = self._handle.number()
        if number is None:
            raise error.ValueError(f"{self} is not a constant")
        return number

    def same_as(self, other: object) -> bool:
        """Whether both are the same expression object, not merely equal in value."""
        return isinstance(other, Expr) and self._handle.identity() == other._handle.identity()

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __index__(self) -> int:
        return _expect.instance(self.value, int, f"as an index, {self}", "an integer")

    def __bool__(self) -> bool:
        number = self._handle.number()
        if number is None:
            raise error.TypeError(
                f"{self} is known only when the built function runs, so Python's if, and, or and "
                "not cannot use it; use tulle.if_then_else, tulle.all or tulle.any"
            )
        return bool(number)

    def __eq__(self, other: object) -> Expr:  # type: ignore[override]
        return _Equality.of(self, "==", other)

    def __ne__(self, other: object) -> Expr:  # type: ignore[override]
        return _Equality.of(self, "!=", other)

    def __hash__(self) -> int:
        number = self._handle.number()
        return self._handle.identity() if number is None else hash(number)

    def __getitem__(self, subscripts: Size | tuple[Size, ...]) -> Expr:
        raise error.TypeError(f"{self} is a single value, and takes no more subscripts")

    def __repr__(self) -> str:
        return self._handle.text()


class _Equality(Expr):
    """`a == b` or `a != b`, which also answers Python's question whether they are the same."""

    __slots__ = ("_answer",)
    _answer: bool | None

    @staticmethod
    def of(left: Expr, symbol: str, right: object) -> Expr:
        is_tensor = isinstance(right, coerce.Operand) and not isinstance(right, Expr)
        if is_tensor or not isinstance(right, (Expr, *coerce.NUMBER_TYPES)):
            return NotImplemented  # type: ignore[no-any-return]
        result = _Equality(coerce.operate(symbol, left, right))
        # Against a number there is no such question: `if i == 0` is a mistake.
        result._answer = None
        if isinstance(right, Expr) and result._handle.number() is None:
            result._answer = left.same_as(right) == (symbol == "==")
        return result

    def __bool__(self) -> bool:
        return super().__bool__() if self._answer is None else self._answer


class Var(Expr):
    """A size or a scalar argument, made by `tulle.var`."""

    __slots__ = ("_name",)

    def __init__(self, name: str, dtype: _expect.DataType) -> None:
        self._name = _expect.text(name, "var: name")
        super().__init__(_core.var(name, _expect.dtype(dtype, "var: dtype")))

    @property
    def name(self) -> str:
        return self._name


class Range(NamedTuple):
    """The `extent` consecutive values that start at `min`."""

    min: Expr
    extent: Expr


class IterVar(Expr):
    """An axis: an expression in a definition, and the handle of a loop in a schedule."""

    __slots__ = ()
    _handle: _core.Axis

    @property
    def name(self) -> str:
        return self._handle.name()

    @property
    def var(self) -> Expr:
        """The loop variable as a plain expression."""
        return Expr(self._handle)

    @property
    def dom(self) -> Range | None:
        """The values it takes. None for a loop made by a schedule: lowering works those out."""
        bounds = self._handle.range()
        if bounds is None:
            return None
        begin, end = map(Expr, bounds)
        return Range(begin, end - begin)


class Select(Expr):
    """`true_value` where `condition` holds, else `false_value`. Only the chosen one is read."""

    __slots__ = ()

    def __init__(self, condition: ExprLike, true_value: ExprLike, false_value: ExprLike) -> None:
        both_literal = type(true_value) is int and type(false_value) is int
        arm = coerce.element if both_literal else coerce.scalar
        operands = [
            coerce.scalar(condition, "select: the condition"),
            arm(true_value, "select: the value if true"),
            arm(false_value, "select: the value if false"),
        ]
        super().__init__(_core.operate("select", operands))


def _same_shape(a: Sequence[Expr], b: Sequence[Expr]) -> bool:
    return len(a) == len(b) and all(
        x._handle.provably_equal(y._handle) for x, y in zip(a, b, strict=True)
    )


def _axis(value: object, where: str) -> _core.Axis:
    return _expect.instance(value, IterVar, where, "an axis")._handle
