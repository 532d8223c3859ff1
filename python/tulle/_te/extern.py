"""Operations that call a registered function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from tulle import _core, _expect, error
from tulle._expect import DataType
from tulle._te import coerce
from tulle._te.buffer import Buffer, compact_buffer
from tulle._te.coerce import ExprLike, ShapeLike
from tulle._te.definitions import Attributes, check_arity, label
from tulle.tensor import Tensor, _one_or_all, _tensors

F = TypeVar("F", bound=Callable[..., object])


@dataclass(frozen=True, eq=False)
class PackedCall:
    """The body of an extern operation."""

    _function: str
    _arguments: tuple[Buffer | _core.Tensor | _core.Expr | str, ...]


def call_packed(name: str, *args: Buffer | ExprLike | str) -> PackedCall:
    """For `extern`: a call of the function that is registered as `name` when the code runs."""

    def operand(value: object, where: str) -> Buffer | _core.Tensor | _core.Expr | str:
        if isinstance(value, Buffer):
            return value
        if isinstance(value, Tensor):
            return value._handle
        if isinstance(value, str):
            return _expect.text(value, where)
        if isinstance(value, float):
            return coerce.constant(value, "float64", where)
        return coerce.scalar(value, where)

    arguments = tuple(operand(*item) for item in _expect.each(args, "call_packed: args"))
    return PackedCall(_expect.text(name, "call_packed: name"), arguments)


def extern(
    shape: ShapeLike,
    inputs: Sequence[Tensor],
    fcompute: Callable[[list[Buffer], list[Buffer]], PackedCall],
    name: str = "extern",
    dtype: DataType | Sequence[DataType] | None = None,
    in_buffers: Buffer | Sequence[Buffer] | None = None,
    out_buffers: Buffer | Sequence[Buffer] | None = None,
    tag: str = "",
    attrs: Attributes = None,
) -> Any:
    """A tensor that a registered function fills; for a list of shapes, a tuple of them.

    `fcompute(ins, outs)` gets one buffer per input and output, and returns a `call_packed` of
    them. Without `dtype`, the outputs take the type of `out_buffers`, or that of the inputs.
    """
    described = label("extern", name, tag, attrs)
    check_arity(fcompute, 2, "extern: fcompute", "the input and the output buffers")
    sources = [Tensor(handle) for handle in _tensors(inputs, "extern: inputs")]
    shapes = _shapes(shape)
    if dtype is None and out_buffers is not None:
        dtype = [buffer.dtype for buffer in _declared(out_buffers, len(shapes), "out_buffers")]
    results = [
        Tensor(_core.placeholder(extents, kind, name))
        for extents, kind in zip(shapes, _dtypes(dtype, len(shapes), sources), strict=True)
    ]
    ins = _buffers(in_buffers, sources, "in_buffers")
    outs = _buffers(out_buffers, results, "out_buffers")
    tensors = dict(zip([*ins, *outs], [*sources, *results], strict=True))
    if len(tensors) != len(ins) + len(outs):
        raise error.ValueError("extern: each input and output needs a buffer of its own")

    call = _expect.instance(
        fcompute(ins, outs), PackedCall, "extern: the result of fcompute", "a call_packed"
    )
    for item in call._arguments:
        if isinstance(item, Buffer) and item not in tensors:
            raise error.ValueError(f"extern: {item} is none of the buffers that fcompute was given")
    return _one_or_all(
        _core.extern_call(
            [tensor._handle for tensor in sources],
            [tensor._handle for tensor in results],
            call._function,
            [tensors[a]._handle if isinstance(a, Buffer) else a for a in call._arguments],
            described,
        )
    )


def _shapes(shape: object) -> list[list[_core.Expr]]:
    items = _expect.each(shape, "extern: shape")
    if items and isinstance(items[0][0], (list, tuple)):
        return [coerce.shape(*item) for item in items]
    return [coerce.shape(shape, "extern: shape")]


def _dtypes(dtype: object, count: int, inputs: list[Tensor]) -> list[str]:
    if dtype is None:
        found = sorted({tensor.dtype for tensor in inputs})
        if len(found) != 1:
            raise error.TypeError(f"extern: dtype is needed, since the inputs have types {found}")
        return found * count
    names = [_expect.dtype(*item) for item in _expect.each(dtype, "extern: dtype")]
    if len(names) not in (1, count):
        raise error.ValueError(f"extern: got {len(names)} dtypes for {count} shape(s)")
    return names * (count // len(names))


def _declared(given: object, count: int, argument: str) -> list[Buffer]:
    items = _expect.each(given, f"extern: {argument}")
    if len(items) != count:
        raise error.ValueError(f"extern: got {len(items)} {argument} for {count} tensor(s)")
    return [_expect.instance(item, Buffer, where, "a decl_buffer") for item, where in items]


def _buffers(given: object, tensors: list[Tensor], argument: str) -> list[Buffer]:
    if given is None:
        return [compact_buffer(tensor) for tensor in tensors]
    buffers = _declared(given, len(tensors), argument)
    for position, (buffer, tensor) in enumerate(zip(buffers, tensors, strict=True)):
        buffer._check_describes(tensor, f"extern: {argument}[{position}]")
    return buffers


@overload
def register_func(func_name: str, f: None = None, override: bool = False) -> Callable[[F], F]: ...
@overload
def register_func(func_name: str, f: F, override: bool = False) -> F: ...
@overload
def register_func(func_name: F, f: None = None, override: bool = False) -> F: ...
def register_func(func_name: Any, f: Any = None, override: bool = False) -> Any:
    """Makes `f` the function that `call_packed(func_name, ...)` calls. Also a decorator.

    `f` gets `tulle.nd` arrays and Python values. What it raises reaches the module's caller.
    """
    if callable(func_name) and f is None:
        func_name, f = getattr(func_name, "__name__", None), func_name
    _expect.text(func_name, "register_func: func_name")
    replace = _expect.flag(override, "register_func: override")

    def register(function: F) -> F:
        _core.register_extern(func_name, function, replace)
        return function

    return register if f is None else register(f)


def get_global_func(name: str, allow_missing: bool = False) -> Callable[..., Any] | None:
    """The function that is registered as `name`."""
    function = _core.find_extern(name)
    if function is None and not allow_missing:
        known = ", ".join(_core.extern_names()) or "none"
        raise error.ValueError(f"get_global_func: {name!r} is not registered (registered: {known})")
    return function
