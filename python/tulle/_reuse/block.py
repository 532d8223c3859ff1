"""`tulle.reuse`: the block that records lineage, and looks results up before they are computed."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tulle import _arrays as arrays
from tulle import _core, error
from tulle._arrays import HOST
from tulle._dispatch import context
from tulle._jit import run
from tulle._jit.graph import Graph, Spec
from tulle._jit.operands import device_of, empty_like, leader
from tulle._jit.run import Place
from tulle._matrix import product
from tulle._matrix.matrix import SparseMatrix
from tulle._reuse import budget as budgets
from tulle._reuse import cost, direct, history, literals
from tulle._reuse.history import Call, Contents, Number, Origin
from tulle._reuse.summary import Summary, summarise, summarise_direct

_OPERAND = "an operand"
_RESULT = "a result"


class _Job(NamedTuple):
    """One call that is to be made."""

    summary: Summary
    # One for each input of the summary's graph.
    operands: Sequence[Any]
    place: Place
    compute: Callable[[], list[Any]]
    # The array whose library and device new results take.
    model: Any
    # Where the one result goes instead.
    out: Any = None


def _layout(value: Any) -> object:
    """What chooses a kernel, and so the bits, beside the contents."""
    if isinstance(value, SparseMatrix):
        return value._native.prepares
    view = arrays.view(value, _OPERAND)
    return None if _core.is_compact(view) else _core.strides(view)


def _key(job: _Job, origins: Sequence[Origin | Number]) -> bytes:
    operands = [
        (origin.contents.fingerprint, _layout(value))
        if isinstance(origin, Origin)
        else literals.encode(origin)
        for value, origin in zip(job.operands, origins, strict=True)
    ]
    setting = (
        job.place,
        HOST if job.model is None else device_of(job.model),
        None if job.out is None else _layout(job.out),
        _core.get_num_threads(),
        _core.plan_epoch(),
    )
    return history.digest(repr((job.summary.fingerprint, operands, setting)).encode())


def _is_unchanged(job: _Job, origins: Sequence[Origin | Number]) -> bool:
    """False if another thread wrote an operand while it was read."""
    return all(
        history.contents_of(value, _OPERAND) == origin.contents
        for value, origin in zip(job.operands, origins, strict=True)
        if isinstance(origin, Origin) and value is not job.out
    )


def _deliver(job: _Job, kept: _core.NDArray, fingerprint: str) -> tuple[Any, Contents]:
    spec = Spec("array", kept.shape, kept.dtype)
    result = empty_like(job.model, spec) if job.out is None else job.out
    _core.copy_in_parallel(kept, arrays.view(result, _RESULT))
    return result, Contents(spec, bytes.fromhex(fingerprint))


def _is_out_of_memory(failure: Exception) -> bool:
    # PyTorch's is no MemoryError.
    return isinstance(failure, MemoryError) or type(failure).__name__ == "OutOfMemoryError"


class Block:
    """Takes the place of `run.execute`. It finds the results of the blocks around it too."""

    def __init__(self, budget: int, outer: Block | None) -> None:
        self.cache = _core.ResultCache(budget)
        self.is_open = True
        self._outer = outer
        self._caches: list[_core.ResultCache] = [self.cache, *(outer._caches if outer else ())]

    def innermost_open(self) -> Block | None:
        block: Block | None = self
        while block is not None and not block.is_open:
            block = block._outer
        return block

    note_copy = staticmethod(history.record_copy)
    note_alignment = staticmethod(history.record_alignment)

    def __call__(self, graph: Graph, operands: list[Any], place: Place) -> list[Any]:
        if not self.is_open:  # A task has outlived it.
            return run.execute(graph, operands, place)
        summary = summarise(graph)
        used = [operands[position] for position in summary.positions]
        job = _Job(
            summary, used, place, lambda: run.execute(graph, operands, place), leader(operands)
        )
        return self.run(job)

    def multiply(
        self,
        matrix: SparseMatrix,
        on_right: bool,
        dense: Any,
        out: Any,
        alpha: Any = 1,
        beta: Any = 0,
        options: product.Options = product.USUAL,
    ) -> Any:
        """`alpha * product + beta * out` in this block. The matrix runs it by itself."""

        def compute() -> list[Any]:
            return [matrix._multiply_now(on_right, dense, out, alpha, beta, options)]

        job = None
        with contextlib.suppress(error.Error):  # The product words its own refusals.
            job = _product_job(matrix, on_right, dense, out, (alpha, beta), options, compute)
        return (self.run(job) if job and self.is_open else compute())[0]

    def run(self, job: _Job) -> list[Any]:
        origins = [
            value if spec.kind == "number" else history.origin_of(value, _OPERAND)
            for spec, value in zip(job.summary.graph.inputs, job.operands, strict=True)
        ]
        try:
            results = self._results(job, origins)
        except Exception as failure:
            # Tulle's allocators evict by themselves, but those of the results' library cannot.
            may_retry = job.out is None and _is_out_of_memory(failure)
            if not may_retry or not sum(cache.evict_all() for cache in self._caches):
                raise
            results = self._results(job, origins)
        call = Call(job.summary.graph, origins)
        for position, (result, contents) in enumerate(results):
            history.record(result, Origin(contents, call, position))
        return [result for result, _ in results]

    def _results(self, job: _Job, origins: Sequence[Origin | Number]) -> list[tuple[Any, Contents]]:
        if not job.summary.work:
            return [(x, history.contents_of(x, _RESULT)) for x in job.compute()]
        key = _key(job, origins)
        for cache in self._caches:
            if found := cache.find(key):
                kept, note = found
                return [_deliver(job, *pair) for pair in zip(kept, note.split(), strict=True)]
        start = time.perf_counter()
        results = job.compute()
        if job.place.device != HOST:
            job.place.device.sync()
        seconds = cost.plausible_seconds(time.perf_counter() - start, job.summary.work)
        views = [arrays.view(result, _RESULT) for result in results]
        contents = [history.array_contents(view) for view in views]
        if _is_unchanged(job, origins):
            self.cache.keep(key, views, " ".join(x.fingerprint.hex() for x in contents), seconds)
        return list(zip(results, contents, strict=True))


def _product_job(
    matrix: SparseMatrix,
    on_right: bool,
    operand: Any,
    out: Any,
    factors: tuple[Any, Any],
    options: product.Options,
    compute: Callable[[], list[Any]],
) -> _Job | None:
    """A hit skips the product, so this refuses all that its key would not tell apart."""
    native = matrix._native
    if isinstance(operand, SparseMatrix):
        return None
    dense = arrays.readable(operand, _OPERAND)
    source = arrays.view(dense, _OPERAND)
    alpha, beta = (product.factor(factor, "a factor") for factor in factors)
    shape = tuple(native.result_shape(on_right, source.shape))
    if out is None:
        dtype = native.result_type(source.dtype, arrays.promotes_as_numpy(dense))
    else:
        arrays.check_writable(out, _RESULT)
        destination = arrays.view(out, _RESULT)
        if (destination.shape, destination.ctx) != (shape, source.ctx):
            return None
        _core.check_product_output(destination, source)
        arrays.note_written(out)
        dtype = destination.dtype
    if out is None and beta != 0:
        return None
    graph = direct.multiplying(
        history.matrix_contents(matrix).spec,
        on_right,
        Spec("array", source.shape, source.dtype),
        Spec("array", shape, dtype),
        reads_out=beta != 0,
        options=options,
    )
    operands = [matrix, dense, alpha, beta, out][: len(graph.inputs)]
    place = Place(native.target, native.device)
    return _Job(summarise_direct(graph), operands, place, compute, dense, out)


def current() -> Block | None:
    """The innermost block of this thread or task."""
    found = context.interceptor.get()
    return found if isinstance(found, Block) else None


@contextlib.contextmanager
def _entered(budget: int) -> Iterator[None]:
    block = Block(budget, current())
    context.interceptor.set(block)
    try:
        yield
    finally:
        block.is_open = False
        # A generator may leave its block out of turn, or on another thread.
        if (innermost := current()) is not None:
            context.interceptor.set(innermost.innermost_open())
        block.cache.close()


def reuse(budget: int | float | str = "1GB") -> contextlib.AbstractContextManager[None]:
    """In this `with` block, equal work is done once, and each result has a `tulle.lineage`.

    Work is equal if its operators, literals and the contents of its operands are. Arrays may be
    changed in place as ever: they are fingerprinted at each use, and a hit gives a new copy.

    `budget` bounds the kept results of the host and all GPUs together: a number of bytes, or a size
    such as "500MB" or "2GiB". Leaving the block frees them. It applies to this thread or task.
    """
    return _entered(budgets.to_bytes(budget))
