"""From a schedule to a function that can be called."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tulle import _core, _expect, error
from tulle._te.buffer import Buffer, compact_buffer
from tulle.expr import Expr
from tulle.module import Module
from tulle.schedule import Schedule
from tulle.target import Target, _chosen, current_target
from tulle.tensor import Tensor

Arguments = Sequence[Tensor | Buffer | Expr]
Binds = Mapping[Tensor, Buffer] | None


class LoweredFunc:
    """A definition with its schedule applied. It prints as its loop nest, and `build` takes it."""

    def __init__(
        self,
        schedule: Schedule,
        arguments: list[_core.Expr | _core.TensorArgument],
        target: Target,
        name: str,
    ) -> None:
        self._handle = _core.lower(schedule._handle, arguments, target._handle, name)
        self._schedule = schedule
        self._edits = schedule._edits
        self._arguments = arguments
        self._target = target

    @property
    def name(self) -> str:
        return self._handle.name()

    def _for(self, target: Target) -> _core.LoweredFunction:
        """Vector widths and checks are fixed by lowering, so another target starts again."""
        if target == self._target:
            return self._handle
        if self._edits != self._schedule._edits:
            raise error.ValueError(
                f"build: {self.name} was lowered for '{self._target}' and its schedule has changed "
                f"since, so it cannot be built for '{target}'; pass that target to lower"
            )
        return _core.lower(self._schedule._handle, self._arguments, target._handle, self.name)

    def __repr__(self) -> str:
        return self._handle.text().rstrip("\n")


def lower(
    sch: Schedule,
    args: Arguments,
    name: str = "default_function",
    binds: Binds = None,
    simple_mode: bool = False,
    target: str | Target | None = None,
) -> LoweredFunc:
    """Applies a schedule. Print the result to see the loops, with or without `simple_mode`.

    The other parameters are those of `build`. Where neither `target` nor a `with` block names one,
    a schedule for a GPU is lowered for "cuda".
    """
    _expect.flag(simple_mode, "lower: simple_mode")
    schedule = _expect.instance(sch, Schedule, "lower: sch", "a schedule")
    if target is None:
        target = current_target() or schedule._target
    return _lower("lower", schedule, args, name, binds, _chosen(target))


def build(
    inputs: Schedule | LoweredFunc | Sequence[LoweredFunc],
    args: Arguments | None = None,
    target: str | Target | None = None,
    target_host: str | Target | None = None,
    name: str = "default_function",
    binds: Binds = None,
) -> Module:
    """Compiles a schedule, or one or more results of `lower`, into a module that can be called.

    `args` lists the parameters: input tensors, output tensors, which the caller allocates, and
    variables that no shape determines. `binds` maps tensors to layouts from `decl_buffer`. Without
    a `target`, that of the enclosing `with` block is used, or else "llvm". Host code is not
    compiled, so `target_host` has no effect.
    """
    chosen = _chosen(target)
    if target_host is not None:
        _check_host(target_host)
    if isinstance(inputs, Schedule):
        functions = [_lower("build", inputs, args, name, binds, chosen)]
    else:
        functions = [
            _expect.instance(item, LoweredFunc, where, "a schedule or the result of lower")
            for item, where in _expect.each(inputs, "build: inputs")
        ]
        if not functions:
            raise error.ValueError("build: inputs is empty")
        if args is not None or binds is not None:
            raise error.TypeError("build: a lowered function has its args and binds already")
    return _core.build([function._for(chosen) for function in functions], chosen._handle)


def _check_host(target_host: object) -> None:
    """Looks at the kind alone, so that "llvm" is accepted by a build without LLVM."""
    where = "build: target_host"
    text = str(target_host) if isinstance(target_host, Target) else _expect.text(target_host, where)
    _expect.choice(text.strip().partition(" ")[0], ("llvm", "stackvm", "c"), where)


def _lower(
    user: str, schedule: Schedule, args: object, name: object, binds: object, target: Target
) -> LoweredFunc:
    if not isinstance(args, (list, tuple)):
        raise _expect.mismatch(f"{user}: args", "a list of tensors and variables", args)
    layouts = _layouts(binds, f"{user}: binds")
    arguments = [_argument(*item, layouts) for item in _expect.each(args, f"{user}: args")]
    return LoweredFunc(schedule, arguments, target, _expect.text(name, f"{user}: name"))


def _layouts(binds: object, where: str) -> dict[Tensor, Buffer]:
    if binds is None:
        return {}
    if not isinstance(binds, Mapping):
        raise _expect.mismatch(where, "a dict from tensors to buffers", binds)
    for tensor, buffer in binds.items():
        _expect.instance(tensor, Tensor, f"{where}: a key", "a tensor")
        place = f"{where}[{tensor.name}]"
        _expect.instance(buffer, Buffer, place, "a decl_buffer")._check_describes(tensor, place)
    return dict(binds)


def _argument(
    value: object, where: str, layouts: dict[Tensor, Buffer]
) -> _core.Expr | _core.TensorArgument:
    if isinstance(value, Tensor):
        return (layouts.get(value) or compact_buffer(value))._argument(value)
    if isinstance(value, Buffer):
        bound = [tensor for tensor, buffer in layouts.items() if buffer is value]
        if len(bound) != 1:
            raise error.ValueError(
                f"{where} is the buffer {value.name}, so binds must map one tensor to it, "
                f"but maps {len(bound)}"
            )
        return value._argument(bound[0])
    return _expect.instance(value, Expr, where, "a tensor or a variable")._handle
