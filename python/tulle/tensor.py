"""Tensors, and the operations that define them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any

from tulle import _core, _expect, error
from tulle._te import coerce
from tulle._te.coerce import ExprLike, Size
from tulle.expr import Expr, IterVar, _Arithmetic

__all__ = ["ComputeOp", "ExternOp", "Operation", "PlaceholderOp", "ScanOp", "Tensor"]


def _broadcasting(method: str, name: str) -> Callable[..., Any]:
    """The method `__method__` of a tensor, which is topi's `name` unless no operand has axes."""
    scalar = getattr(_Arithmetic, f"__{method}__")

    def apply(*operands: ExprLike) -> Any:
        if not any(isinstance(operand, Tensor) and operand.ndim for operand in operands):
            return scalar(*operands)
        return _elementwise(name, **dict(zip(("lhs", "rhs"), operands, strict=False)))

    return apply


def _both_ways(method: str, name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    apply = _broadcasting(method, name)
    return apply, lambda self, other: apply(other, self)


class Tensor(_Arithmetic):
    """One output of an operation. `A[i, j]`, `A[i][j]` and `A(i, j)` all read an element.

    A tensor of rank 0 can stand for its one element. On others, arithmetic and ordering operators
    are those of `tulle.topi`, which broadcast.
    """

    __slots__ = ("_handle",)

    __add__, __radd__ = _both_ways("add", "add")
    __sub__, __rsub__ = _both_ways("sub", "subtract")
    __mul__, __rmul__ = _both_ways("mul", "multiply")
    __truediv__, __rtruediv__ = _both_ways("truediv", "divide")
    __floordiv__, __rfloordiv__ = _both_ways("floordiv", "floor_divide")
    __mod__, __rmod__ = _both_ways("mod", "floor_mod")
    __pow__, __rpow__ = _both_ways("pow", "power")
    __and__, __rand__ = _both_ways("and", "bitwise_and")
    __or__, __ror__ = _both_ways("or", "bitwise_or")
    __xor__, __rxor__ = _both_ways("xor", "bitwise_xor")
    __lshift__, __rlshift__ = _both_ways("lshift", "left_shift")
    __rshift__, __rrshift__ = _both_ways("rshift", "right_shift")
    __lt__, __le__ = _broadcasting("lt", "less"), _broadcasting("le", "less_equal")
    __gt__, __ge__ = _broadcasting("gt", "greater"), _broadcasting("ge", "greater_equal")
    __neg__, __abs__ = _broadcasting("neg", "negative"), _broadcasting("abs", "abs")
    __invert__ = _broadcasting("invert", "bitwise_not")

    def __init__(self, handle: _core.Tensor) -> None:
        self._handle = _expect.instance(handle, _core.Tensor, "Tensor: handle", "made by Tulle")

    @property
    def name(self) -> str:
        return self._handle.name()

    @property
    def shape(self) -> tuple[Expr, ...]:
        """One expression per axis. `int()` gives the value of a constant one."""
        return tuple(map(Expr, self._handle.shape()))

    @property
    def ndim(self) -> int:
        return self._handle.rank()

    @property
    def dtype(self) -> str:
        return self._handle.dtype()

    @property
    def op(self) -> Operation:
        """The operation that makes it."""
        return _operation(self._handle.op())

    @property
    def value_index(self) -> int:
        """Its place among the outputs of `op`."""
        return self._handle.output_index()

    def __call__(self, *subscripts: Size) -> Expr:
        if len(subscripts) != self.ndim:
            raise self._wrong_count(len(subscripts))
        return Expr(self._handle.element(self._sizes(subscripts)))

    def __getitem__(self, subscripts: Size | tuple[Size, ...]) -> Expr:
        given = _expect.listed(subscripts)
        return _Slice(self, given) if len(given) < self.ndim else self(*given)

    def astype(self, dtype: _expect.DataType) -> Any:
        """The tensor of the elements converted to `dtype`; for rank 0, that one value."""
        if self.ndim == 0:
            return super().astype(dtype)
        return Tensor(_core.cast_elements(self._handle, _expect.dtype(dtype, "astype: dtype")))

    @property
    def _has_axes(self) -> bool:
        return self.ndim != 0

    def _scalar(self, where: str) -> _core.Expr:
        if self.ndim != 0:
            raise error.TypeError(
                f"{where} must be one value, but is the whole tensor {self.name}; subscript it"
            )
        return self._handle.element([])

    def _sizes(self, subscripts: Iterable[Size]) -> list[_core.Expr]:
        return [
            coerce.size(subscript, f"{self.name}: subscript {position}")
            for position, subscript in enumerate(subscripts)
        ]

    def _wrong_count(self, count: int) -> error.ValueError:
        return error.ValueError(f"{self.name} needs {self.ndim} subscript(s), but got {count}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor) and self._handle.identity() == other._handle.identity()

    def __hash__(self) -> int:
        return self._handle.identity()

    def __repr__(self) -> str:
        return f"Tensor({self.name}, shape={list(self.shape)}, dtype={self.dtype})"


class _Slice(Expr):
    """The `A[i]` in `A[i][j]`. Any use of it as a value reports the missing subscripts."""

    __slots__ = ("_subscripts", "_tensor")

    def __init__(self, tensor: Tensor, subscripts: list[Size]) -> None:
        self._tensor = tensor
        self._subscripts = [Expr(size) for size in tensor._sizes(subscripts)]

    @property
    def _handle(self) -> _core.Expr:  # type: ignore[override]
        raise self._tensor._wrong_count(len(self._subscripts))

    def __getitem__(self, subscripts: Size | tuple[Size, ...]) -> Expr:
        return self._tensor[(*self._subscripts, *_expect.listed(subscripts))]

    def __repr__(self) -> str:
        return f"{self._tensor.name}{self._subscripts}"


class Operation:
    """What defines one or more tensors."""

    __slots__ = ("_handle",)

    def __init__(self, handle: _core.Operation) -> None:
        self._handle = _expect.instance(
            handle, _core.Operation, "Operation: handle", "made by Tulle"
        )

    @property
    def name(self) -> str:
        return self._handle.name()

    @property
    def tag(self) -> str:
        return self._handle.tag()

    @property
    def attrs(self) -> Mapping[str, Any]:
        """What the definition passed as `attrs`. The compiler never looks at it."""
        return MappingProxyType(self._handle.attributes() or {})

    @property
    def axis(self) -> list[IterVar]:
        """A compute's output axes, or a scan's time axis."""
        return [IterVar(axis) for axis in self._handle.axes()]

    @property
    def reduce_axis(self) -> list[IterVar]:
        return [IterVar(axis) for axis in self._handle.reduce_axes()]

    @property
    def body(self) -> list[Expr]:
        """A compute's value for each output."""
        return [Expr(value) for value in self._handle.body()]

    @property
    def input_tensors(self) -> list[Tensor]:
        """The tensors it reads, each once."""
        return [Tensor(tensor) for tensor in self._handle.inputs()]

    @property
    def num_outputs(self) -> int:
        return len(self._handle.outputs())

    def output(self, index: int) -> Tensor:
        outputs = self._handle.outputs()
        if not 0 <= _expect.integer(index, "output: index") < len(outputs):
            raise error.ValueError(
                f"output: index is {index}, but {self.name} has {len(outputs)} output(s)"
            )
        return Tensor(outputs[index])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Operation) and self._handle.identity() == other._handle.identity()

    def __hash__(self) -> int:
        return self._handle.identity()

    def __repr__(self) -> str:
        return f"{self._handle.kind()}({self.name})"


class PlaceholderOp(Operation):
    """An input."""

    __slots__ = ()


class ComputeOp(Operation):
    """Gives each element by a formula."""

    __slots__ = ()


class ScanOp(Operation):
    """A recurrence along axis 0."""

    __slots__ = ()

    @property
    def scan_axis(self) -> IterVar:
        """The time axis."""
        return self.axis[0]


class ExternOp(Operation):
    """Runs a statement that no schedule can change."""

    __slots__ = ()


_KINDS = {"placeholder": PlaceholderOp, "compute": ComputeOp, "scan": ScanOp, "extern": ExternOp}


def _operation(handle: _core.Operation) -> Operation:
    return _KINDS[handle.kind()](handle)


def _tensor(value: object, where: str) -> _core.Tensor:
    return _expect.instance(value, Tensor, where, "a tensor")._handle


def _tensors(value: object, where: str) -> list[_core.Tensor]:
    """A tensor, or a list or tuple of them."""
    return [_tensor(item, place) for item, place in _expect.each(value, where)]


def _elementwise(name: str, **operands: object) -> Tensor | Expr:
    """Applies topi's operator `name`. Without a tensor among the operands, it is an expression."""
    handles = [
        value._handle if isinstance(value, Tensor) else coerce.scalar(value, f"{name}: {role}")
        for role, value in operands.items()
    ]
    values = [handle for handle in handles if isinstance(handle, _core.Expr)]
    if len(values) == len(handles):
        return Expr(_core.elementwise_value(name, values))
    return Tensor(_core.elementwise(name, handles))


def _one_or_all(handles: list[_core.Tensor]) -> Tensor | tuple[Tensor, ...]:
    return Tensor(handles[0]) if len(handles) == 1 else tuple(map(Tensor, handles))
