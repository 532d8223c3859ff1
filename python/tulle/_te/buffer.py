"""Declared layouts of tensor arguments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tulle import _core, _expect, error
from tulle._expect import DataType
from tulle._te import coerce
from tulle._te.coerce import ShapeLike, Size
from tulle.expr import Expr, Var
from tulle.tensor import Tensor


@dataclass(frozen=True, eq=False, repr=False)
class Buffer:
    """How a tensor lies in memory. `tulle.decl_buffer` makes one and describes the fields."""

    shape: tuple[Expr, ...]
    dtype: str
    name: str
    strides: tuple[Expr, ...] = ()
    elem_offset: Expr | None = None
    data_alignment: int = -1
    buffer_type: str = ""

    def __repr__(self) -> str:
        return f"Buffer({self.name}, shape={list(self.shape)}, dtype={self.dtype})"

    def _check_describes(self, tensor: Tensor, where: str) -> None:
        if self.dtype != tensor.dtype:
            raise error.TypeError(f"{where} is {self.dtype}, but {tensor.name} is {tensor.dtype}")
        if len(self.shape) != tensor.ndim or any(map(_differ, self.shape, tensor.shape)):
            raise error.ValueError(
                f"{where} has shape {self.shape}, but {tensor.name} has shape {tensor.shape}"
            )

    def _argument(self, tensor: Tensor) -> _core.TensorArgument:
        return _core.TensorArgument(
            tensor._handle,
            [length._handle for length in self.shape],
            [stride._handle for stride in self.strides],
            None if self.elem_offset is None else self.elem_offset._handle,
            max(self.data_alignment, 0),
            self.buffer_type == "auto_broadcast",
        )


def _differ(a: Expr, b: Expr) -> bool:
    """Whether two lengths are different constants."""
    lengths = a._handle.number(), b._handle.number()
    return None not in lengths and lengths[0] != lengths[1]


def compact_buffer(tensor: Tensor) -> Buffer:
    """The layout that a tensor has unless it is bound to another."""
    return Buffer(tensor.shape, tensor.dtype, tensor.name)


def decl_buffer(
    shape: ShapeLike,
    dtype: DataType | None = None,
    name: str = "buffer",
    data: Var | None = None,
    strides: Sequence[Size] | None = None,
    elem_offset: Size | None = None,
    scope: str = "",
    data_alignment: int = -1,
    offset_factor: int = 0,
    buffer_type: str = "",
) -> Buffer:
    """A layout for an argument, to be given as `binds={tensor: buffer}` to `build`.

    A constant in `shape` fixes a length that is a variable in the tensor's.
    `strides` count elements, and a variable among them takes the array's own stride.
    `data_alignment` is in bytes. With `buffer_type="auto_broadcast"`, an input axis of length 1
    stands for any length. An array's address already includes its offset, so `elem_offset` is 0 or
    a variable that will be 0, and `data` and `offset_factor` have no effect.
    """
    extents = coerce.shape(shape, "decl_buffer: shape")
    if data is not None:
        _expect.instance(data, Var, "decl_buffer: data", "a variable")
    _expect.choice(scope, ("", "global"), "decl_buffer: scope")
    _expect.integer(offset_factor, "decl_buffer: offset_factor")
    return Buffer(
        tuple(map(Expr, extents)),
        _expect.dtype("float32" if dtype is None else dtype, "decl_buffer: dtype"),
        _expect.text(name, "decl_buffer: name"),
        _strides(strides, len(extents)),
        _offset(elem_offset),
        _alignment(data_alignment),
        _expect.choice(buffer_type, ("", "auto_broadcast"), "decl_buffer: buffer_type"),
    )


def _strides(strides: object, rank: int) -> tuple[Expr, ...]:
    given = [] if strides is None else _expect.each(strides, "decl_buffer: strides")
    if given and len(given) != rank:
        raise error.ValueError(f"decl_buffer: got {len(given)} strides for {rank} axes")
    return tuple(Expr(coerce.size(*stride)) for stride in given)


def _offset(offset: object) -> Expr | None:
    if offset is None or isinstance(offset, Var):
        return offset
    handle = coerce.size(offset, "decl_buffer: elem_offset")
    if handle.number() != 0:
        raise error.ValueError(
            f"decl_buffer: elem_offset must be 0 or a variable, but is {handle.text()}; "
            "pass a view that starts at the offset instead"
        )
    return None


def _alignment(alignment: object) -> int:
    value = _expect.integer(alignment, "decl_buffer: data_alignment")
    if value != -1 and (value < 0 or value & (value - 1)):
        raise error.ValueError(
            f"decl_buffer: data_alignment must be a power of two or -1, but is {value}"
        )
    return value
