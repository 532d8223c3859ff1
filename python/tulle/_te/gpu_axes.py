"""The blocks and threads of a GPU, as places to bind a loop to."""

from __future__ import annotations

from tulle import _core, _expect, error
from tulle._te import coerce
from tulle._te.coerce import Size
from tulle.expr import Expr, Range, _Arithmetic

_THREADS = ("threadIdx.x", "threadIdx.y", "threadIdx.z")
_BLOCKS = ("blockIdx.x", "blockIdx.y", "blockIdx.z")
_VIRTUAL = ("vthread", "cthread")

Domain = Range | tuple[Size, Size] | list[Size]


def thread_axis(dom: Domain | str | None = None, tag: str = "", name: str = "") -> ThreadAxis:
    """A place for `Stage.bind`. The tag may come first: `thread_axis("threadIdx.x")`.

    `tag` is "blockIdx" or "threadIdx" with ".x", ".y" or ".z"; "vthread" and "cthread" leave a loop
    serial. `dom`, a pair (0, extent), has no effect: the bound loops decide how many threads run.
    """
    if isinstance(dom, str):
        if _expect.text(tag, "thread_axis: tag"):
            raise error.TypeError(f"thread_axis: got two tags, {dom!r} and {tag!r}")
        return ThreadAxis(None, dom, name)
    return ThreadAxis(dom, tag, name)


class ThreadAxis(_Arithmetic):
    """Made by `thread_axis`. In a store predicate, one of threadIdx stands for its `var`."""

    __slots__ = ("_dom", "_name", "_tag")

    def __init__(self, dom: Domain | None, tag: str, name: str) -> None:
        self._dom = None if dom is None else _range(dom)
        self._tag = _expect.choice(tag, (*_BLOCKS, *_THREADS, *_VIRTUAL), "thread_axis: tag")
        self._name = _expect.text(name, "thread_axis: name") or tag

    @property
    def thread_tag(self) -> str:
        return self._tag

    @property
    def name(self) -> str:
        return self._name

    @property
    def dom(self) -> Range | None:
        """What `thread_axis` was given."""
        return self._dom

    @property
    def var(self) -> Expr:
        """The thread's number in its block along this axis, for `Stage.set_store_predicate`."""
        return Expr(self._scalar("var"))

    @property
    def _is_virtual(self) -> bool:
        return self._tag in _VIRTUAL

    def _scalar(self, where: str) -> _core.Expr:
        if self._tag not in _THREADS:
            raise error.ValueError(
                f"{where}: only threadIdx.x, .y and .z have a value, but this is {self._tag}; "
                "use the stage's output axes"
            )
        return _core.thread_index(self._tag)

    # By identity, `axis == 0` would be False, a predicate that never stores.
    def __eq__(self, other: object) -> Expr | bool:  # type: ignore[override]
        return self is other if isinstance(other, ThreadAxis) else self.var == other

    def __ne__(self, other: object) -> Expr | bool:  # type: ignore[override]
        return self is not other if isinstance(other, ThreadAxis) else self.var != other

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return f"thread_axis({self._tag!r})"


def _range(dom: object) -> Range:
    where = "thread_axis: dom"
    if not isinstance(dom, (list, tuple)) or len(dom) != 2:
        raise _expect.mismatch(where, "a pair (0, extent)", dom)
    begin, extent = map(Expr, coerce.shape(dom, where))
    if begin._handle.number() != 0:
        raise error.ValueError(f"{where} must start at 0, but starts at {begin}")
    return Range(begin, extent)
