"""Schedules: how a definition's loops are ordered, stored and run.

docs/schedules.md shows the loops before and after each primitive. A primitive that raises leaves
the schedule as it was.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, overload

from tulle import _core, _expect, error
from tulle._te import coerce
from tulle._te.buffer import Buffer
from tulle._te.coerce import ExprLike, Size
from tulle._te.gpu_axes import ThreadAxis
from tulle.expr import IterVar, _axis
from tulle.tensor import Operation, Tensor, _one_or_all, _operation, _tensor, _tensors

__all__ = ["Buffer", "Schedule", "Stage", "ThreadAxis", "create_schedule"]

_Definition = Tensor | Operation
_Tail = Literal["auto", "guard", "peel", "mask", "halve"]


def create_schedule(ops: _Definition | Sequence[_Definition]) -> Schedule:
    """The plain schedule of these outputs: every stage at the root, with serial loops."""
    outputs = _operations(ops, "create_schedule: ops")
    if not outputs:
        raise error.ValueError("create_schedule: ops is empty")
    return Schedule(_core.Schedule(outputs))


class Schedule:
    """One stage for each operation that the outputs need. `schedule[tensor]` finds it."""

    __slots__ = ("_edits", "_handle", "_target")

    def __init__(self, handle: _core.Schedule, target: str = "llvm") -> None:
        self._handle = _expect.instance(
            handle, _core.Schedule, "Schedule: handle", "made by create_schedule"
        )
        self._edits = 0
        # What `lower` takes if it is given none.
        self._target = target

    def _edit(self) -> _core.Schedule:
        self._edits += 1
        return self._handle

    def __getitem__(self, key: _Definition) -> Stage:
        return Stage(self, self._handle.stage(_operation_of(key, "a schedule's key")))

    @property
    def stages(self) -> list[Stage]:
        """Producers before their consumers."""
        return [Stage(self, stage) for stage in self._handle.stages()]

    def normalize(self) -> Schedule:
        """The schedule itself: Tulle's schedules need no preparation before lowering."""
        return self

    def cache_read(
        self,
        tensor: Tensor,
        scope: str,
        readers: _Definition | Sequence[_Definition],
        order: Sequence[int] | None = None,
    ) -> Tensor:
        """Makes `readers` read a copy of `tensor`, and returns the copy.

        Axis d of the copy is axis `order[d]` of `tensor`. On a GPU, `scope` says who shares
        the copy: "global" is the device, "shared" a block, "warp" the threads that differ only in
        threadIdx.x, and "local" one thread. Barriers are inserted.
        """
        return Tensor(
            self._edit().cache_read(
                _tensor(tensor, "cache_read: tensor"),
                _expect.text(scope, "cache_read: scope"),
                _operations(readers, "cache_read: readers"),
                _order(order, "cache_read: order"),
            )
        )

    @overload
    def cache_write(
        self, tensor: Tensor, scope: str, order: Sequence[int] | None = None
    ) -> Tensor: ...
    @overload
    def cache_write(
        self, tensor: Sequence[Tensor], scope: str, order: Sequence[int] | None = None
    ) -> list[Tensor]: ...
    def cache_write(
        self, tensor: Tensor | Sequence[Tensor], scope: str, order: Sequence[int] | None = None
    ) -> Tensor | list[Tensor]:
        """Computes `tensor` in a new stage, laid out by `order`, and copies it from there.

        Returns the new tensor; for several outputs of one operation, a list.
        """
        tensors = _tensors(tensor, "cache_write: tensor")
        if len({handle.op().identity() for handle in tensors}) != 1:
            raise error.ScheduleError("cache_write: the tensors must be outputs of one operation")
        made = self._edit().cache_write(
            tensors[0],
            _expect.text(scope, "cache_write: scope"),
            _order(order, "cache_write: order"),
        )
        caches = [Tensor(made[handle.output_index()]) for handle in tensors]
        return caches[0] if isinstance(tensor, Tensor) else caches

    def rfactor(self, tensor: Tensor, axis: IterVar, factor_axis: int = 0) -> Any:
        """Moves a reduction to a new stage, in which `axis` is output axis `factor_axis`.

        What remains reduces over that axis. Returns the new tensor; for a tuple reduction, a tuple.
        """
        return _one_or_all(
            self._edit().rfactor(
                _tensor(tensor, "rfactor: tensor"),
                _axis(axis, "rfactor: axis"),
                _expect.integer(factor_axis, "rfactor: factor_axis"),
            )
        )

    def segment(self, tensor: Tensor, length: int) -> Any:
        """Bounds the work of one row of a reduction that runs from one offset to the next.

        Positions are cut into segments of `length`. A row keeps its entries up to the end of its
        second segment. A new stage, [segments, the other axes...], reduces each later segment, and
        the row merges those results in order. Returns the new tensor; for a tuple, a tuple.
        """
        return _one_or_all(
            self._edit().segment(
                _tensor(tensor, "segment: tensor"),
                _expect.integer(length, "segment: length", bits=64),
            )
        )

    def __repr__(self) -> str:
        return f"Schedule({', '.join(stage.op.name for stage in self.stages)})"


class Stage:
    """The loops of one operation."""

    __slots__ = ("_handle", "_schedule")

    def __init__(self, schedule: Schedule, handle: _core.Stage) -> None:
        self._schedule = schedule
        self._handle = _expect.instance(handle, _core.Stage, "Stage: handle", "made by a schedule")

    def _edit(self) -> _core.Stage:
        self._schedule._edit()
        return self._handle

    @property
    def op(self) -> Operation:
        """What the stage computes now, after any cache_read, cache_write, rfactor or segment."""
        return _operation(self._handle.op())

    @property
    def leaf_iter_vars(self) -> list[IterVar]:
        """The current loops, outermost first."""
        return [IterVar(loop) for loop in self._handle.loops()]

    def split(
        self,
        parent: IterVar,
        factor: Size | None = None,
        nparts: Size | None = None,
        tail: _Tail = "auto",
    ) -> tuple[IterVar, IterVar]:
        """Returns (outer, inner): `factor` inner iterations, or `nparts` outer ones.

        `tail` says how the last chunk runs when `factor` does not divide the extent.
        """
        axis = _axis(parent, "split: parent")
        policy = _expect.text(tail, "split: tail")
        if (factor is None) == (nparts is None):
            raise error.TypeError("split: give either factor or nparts")
        if factor is not None:
            outer, inner = self._edit().split(axis, coerce.size(factor, "split: factor"), policy)
        elif policy in ("auto", "guard"):
            outer, inner = self._edit().split_into(axis, coerce.size(nparts, "split: nparts"))
        else:
            raise error.ScheduleError(
                f"split: with nparts, tail must be 'auto' or 'guard', but is {policy!r}"
            )
        return IterVar(outer), IterVar(inner)

    def tile(
        self, x_parent: IterVar, y_parent: IterVar, x_factor: Size, y_factor: Size
    ) -> tuple[IterVar, IterVar, IterVar, IterVar]:
        """Returns (x outer, y outer, x inner, y inner), which is also their order."""
        x_outer, y_outer, x_inner, y_inner = self._edit().tile(
            _axis(x_parent, "tile: x_parent"),
            _axis(y_parent, "tile: y_parent"),
            coerce.size(x_factor, "tile: x_factor"),
            coerce.size(y_factor, "tile: y_factor"),
        )
        return IterVar(x_outer), IterVar(y_outer), IterVar(x_inner), IterVar(y_inner)

    def fuse(self, *axes: IterVar) -> IterVar:
        """Makes one loop of adjacent ones."""
        return IterVar(self._edit().fuse(_axes(axes, "fuse: axes")))

    def balance(
        self, parent: IterVar, cost: Size, nparts: Size | None = None
    ) -> tuple[IterVar, IterVar]:
        """Returns (part, item): `nparts` contiguous ranges of about equal cost.

        `cost` is that of all iterations before `parent`, as an expression of it, such as
        `indptr[i] + 2 * i`. It is also evaluated one past the last iteration. The default is four
        parts per thread.
        """
        part, item = self._edit().balance(
            _axis(parent, "balance: parent"),
            coerce.size(cost, "balance: cost"),
            None if nparts is None else coerce.size(nparts, "balance: nparts"),
        )
        return IterVar(part), IterVar(item)

    def reorder(self, *axes: IterVar) -> None:
        """Puts `axes` in this order, in the places that they take now."""
        self._edit().reorder(_axes(axes, "reorder: axes"))

    def vectorize(self, var: IterVar) -> None:
        """Runs the loop's iterations as the lanes of vectors. It never falls back to scalars."""
        self._edit().vectorize(_axis(var, "vectorize: var"))

    def unroll(self, var: IterVar) -> None:
        """Replaces the loop by one copy of its body per iteration."""
        self._edit().unroll(_axis(var, "unroll: var"))

    def parallel(self, var: IterVar) -> None:
        """Shares the loop's iterations among threads."""
        self._edit().parallel(_axis(var, "parallel: var"))

    def partial_reduce(self, axis: IterVar) -> None:
        """Gives each iteration of a reduction axis of constant extent its own accumulator.

        A fixed tree merges them. The axis can then be vectorized.
        """
        self._edit().partial_reduce(_axis(axis, "partial_reduce: axis"))

    def accumulate(
        self, dtype: Any = "float64", method: Literal["widened", "compensated"] = "widened"
    ) -> None:
        """Does the stage's sum, additions and products in `dtype`, and rounds the result once.

        With "compensated" their rounding errors are summed too, which doubles the precision.
        """
        self._edit().accumulate(
            _expect.dtype(dtype, "accumulate: dtype"), _expect.text(method, "accumulate: method")
        )

    def bind(self, ivar: IterVar, thread_ivar: ThreadAxis) -> None:
        """Spreads the loop over the blocks or threads of a GPU that `thread_axis` names.

        A reduction axis of constant extent may go to threads, which then merge their results.
        """
        axis = _axis(ivar, "bind: ivar")
        place = _expect.instance(thread_ivar, ThreadAxis, "bind: thread_ivar", "a thread_axis")
        if not place._is_virtual:
            self._edit().bind(axis, place.thread_tag)
            if not self._schedule._target.startswith("cuda"):
                self._schedule._target = "cuda"
        elif not any(map(ivar.same_as, self.leaf_iter_vars)):
            raise error.ScheduleError(
                f"bind: {ivar} is not a loop of {self.op.name} (its loops: {self.leaf_iter_vars})"
            )

    def tensor_cores(self, rows: IterVar, columns: IterVar, terms: IterVar) -> None:
        """Runs the three innermost loops of a sum of 16-bit products on a warp's tensor cores."""
        self._edit().tensor_cores(
            _axis(rows, "tensor_cores: rows"),
            _axis(columns, "tensor_cores: columns"),
            _axis(terms, "tensor_cores: terms"),
        )

    def set_store_predicate(self, predicate: ExprLike) -> None:
        """Stores the result only where `predicate`, of threadIdx and the output axes, holds.

        A stage that is no argument is stored whole.
        """
        self._edit().set_store_predicate(coerce.scalar(predicate, "set_store_predicate: predicate"))

    def cover(self, var: IterVar) -> None:
        """With `compute_at`: computes the whole of an output axis, however little of it is read."""
        self._edit().cover(_axis(var, "cover: var"))

    def double_buffer(self) -> None:
        """Fills a second copy of this shared stage for the next iteration while one is read."""
        self._edit().double_buffer()

    def prefetch(self, tensor: Tensor, var: IterVar, offset: int) -> None:
        """In each iteration of `var`, asks for what iteration `var + offset` reads of `tensor`."""
        self._edit().prefetch(
            _tensor(tensor, "prefetch: tensor"),
            _axis(var, "prefetch: var"),
            _expect.integer(coerce.whole(offset), "prefetch: offset"),
        )

    def permute(self, var: IterVar, order: Tensor, turns: Tensor) -> None:
        """Turn k of the output axis `var` computes element `order[k]`. `turns` is its inverse."""
        self._edit().permute(
            _axis(var, "permute: var"),
            _tensor(order, "permute: order"),
            _tensor(turns, "permute: turns"),
        )

    def stream_stores(self) -> None:
        """Stores whole, aligned vectors past a CPU's caches, without reading their lines first."""
        self._edit().stream_stores()

    def compute_at(self, parent: Stage, scope: IterVar) -> None:
        """Computes, in each iteration of the loop `scope` of `parent`, just what it reads."""
        consumer = _expect.instance(parent, Stage, "compute_at: parent", "a stage, such as s[C]")
        self._edit().compute_at(consumer._handle, _axis(scope, "compute_at: scope"))

    def compute_inline(self) -> None:
        """Stores nothing: each reader computes the elements that it needs."""
        self._edit().compute_inline()

    def compute_root(self) -> None:
        """Computes the whole tensor before its readers, as a new schedule does."""
        self._edit().compute_root()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stage) and self._handle.same_as(other._handle)

    def __hash__(self) -> int:
        return hash((self._schedule, self.op.name))

    def __repr__(self) -> str:
        return f"Stage({self.op.name}, loops={self.leaf_iter_vars})"


def _operation_of(value: object, where: str) -> _core.Operation:
    if isinstance(value, Tensor):
        return value._handle.op()
    return _expect.instance(value, Operation, where, "a tensor or an operation")._handle


def _operations(value: object, where: str) -> list[_core.Operation]:
    return [_operation_of(*item) for item in _expect.each(value, where)]


def _axes(value: object, where: str) -> list[_core.Axis]:
    return [_axis(*item) for item in _expect.each(value, where)]


def _order(value: object, where: str) -> list[int]:
    return [] if value is None else [_expect.integer(*item) for item in _expect.each(value, where)]
