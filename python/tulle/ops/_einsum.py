"""Index notation, on any mix of sparse and dense operands."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, _expect, error
from tulle._dispatch import context
from tulle._dispatch.detect import is_recording
from tulle._jit.graph import INPUT
from tulle._jit.run import run
from tulle._jit.trace import Trace, apply, current, traceable
from tulle._jit.traced import Traced
from tulle._matrix import tensor as tensors
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.tensor import SparseTensor
from tulle._te.semiring import Semiring
from tulle.ops import _parallel

PLAIN = "plus_times"
_OUTPUTS = (None, "dense", "sparse")

# A tensor, traced values, or both; and whether the tensor has a last axis for parallel edges.
_Parts = tuple[_core.SparseTensor | None, Traced | None, bool]

_named = functools.lru_cache(maxsize=16)(_core.Semiring)


class Call(NamedTuple):
    subscripts: str
    operands: Sequence[Any]
    semiring: str | Semiring = PLAIN
    output: str | None = None
    mask: Any = None
    complement: bool = False
    top_k: int | None = None

    def options(self) -> tuple[_core.Semiring, int, bool, int | None]:
        if isinstance(self.semiring, Semiring):
            semiring = self.semiring._native
        elif isinstance(self.semiring, str):
            semiring = _named(_expect.text(self.semiring, "einsum: semiring"))
        else:
            raise _expect.mismatch("einsum: semiring", "a name or a tulle.Semiring", self.semiring)
        if self.output is not None:
            _expect.choice(self.output, ("dense", "sparse"), "einsum: output")
        top_k = None if self.top_k is None else _expect.integer(self.top_k, "einsum: top_k", 64)
        complement = _expect.flag(self.complement, "einsum: complement")
        return semiring, _OUTPUTS.index(self.output), complement, top_k


def _tensor_of(matrix: SparseMatrix, is_turned: bool = False) -> _core.SparseTensor:
    if "tensor" not in matrix._derived:
        matrix._derived["tensor"] = _core.SparseTensor.of_matrix(matrix._native)
    tensor: _core.SparseTensor = matrix._derived["tensor"]
    return tensor.transposed() if is_turned else tensor


def _with_edges_apart(matrix: Traced) -> _Parts:
    """A third axis has the number of each edge, so the entries are in the order of those."""
    edges, (base, _) = matrix._edges, matrix._pattern  # type: ignore[misc]
    assert edges is not None
    assert edges.list is not None
    is_known = type(edges.terms) is SparseMatrix
    holder = edges.terms if is_known else base
    key = "edges apart", edges.list, edges.is_turned, is_known
    if key not in holder._derived:
        ends = edges.list.ends(edges.is_turned)
        shape = (*matrix._spec.shape, len(ends[0]))
        data, is_pattern = (holder._csr[0], holder._is_pattern) if is_known else (None, False)
        source = tensors.Coordinates(data, (*ends, np.arange(shape[2])), shape, is_pattern)
        layout = tensors.Layout() if is_known else tensors.Layout((2, 0, 1))
        holder._derived[key] = tensors.build(source, None, base._native.target, True, layout)
    return holder._derived[key], None if is_known else _parallel.terms(matrix), True


def _parts(operand: Any, where: str, keeps_terms: bool, is_mask: bool = False) -> _Parts:
    """With `keeps_terms`, it matters how many terms an element has, and not just their sum."""
    if type(operand) is SparseTensor and type(operand._last) is SparseMatrix:
        return operand._native, None, False
    if type(operand) is SparseMatrix and not (keeps_terms and operand._parallel_edges):
        return _tensor_of(operand), None, False
    trace = current()
    if type(operand) is SparseTensor:
        return operand._native, apply("values", trace.lift(operand._last, where)), False
    x = trace.lift(operand, where)
    if x._pattern is None:
        is_stopped = trace.heeds_no_grad and trace._stops_gradients()
        return None, trace._detached(x) if is_stopped else x, False
    if keeps_terms and _parallel.has_terms(x, where):
        return _with_edges_apart(x)
    if is_mask and x._has_spare_entries:
        _parallel.has_terms(x, where)
    if (known := trace.known_matrix(x)) is not None:
        return _tensor_of(known), None, False
    return _tensor_of(*x._pattern), apply("values", x), False


def _evaluate(trace: Trace, x: Traced) -> _core.NDArray:
    node, position = x._ref
    array = trace.operands[position] if node == INPUT else None
    if array is None or isinstance(array, (int, float)):
        array = run(trace.graph((x,)), trace.operands, None, trace.is_plain)[0]
    return arrays.shared(arrays.detached(array), "einsum: a partial result")


def _limiting(call: Call, is_alone: bool) -> Any:
    """A dense mask of a product of sparse operands limits its work only once it is sparse."""
    mask = call.mask
    sparse = [x for x in call.operands if isinstance(x, (SparseMatrix, SparseTensor))]
    is_product = len(sparse) == len(call.operands) > 1
    if not (is_alone and is_product and getattr(mask, "ndim", 0) > 1) or call.complement:
        return mask
    if isinstance(mask, (SparseMatrix, SparseTensor)) or str(mask.dtype) not in (
        "bool",
        "torch.bool",
    ):
        return mask
    source = tensors.of_dense(mask, "einsum: mask")
    return SparseTensor._wrap(tensors.build(source, None, sparse[0].target))


def _hand_over(call: Call, is_alone: bool, explains: bool) -> Any:
    """`is_alone` if the trace is the call's own, and so runs at once."""
    trace, options = current(), call.options()
    # Parallel edges are true if any is, and otherwise act as their sum does.
    keeps_terms = call.semiring != PLAIN
    parts = [
        _parts(x, f"einsum: operand {i}", keeps_terms and not _only_counts(x, call))
        for i, x in enumerate(call.operands)
    ]
    mask = _limiting(call, is_alone)
    masking = None if mask is None else _parts(mask, "einsum: mask", False, is_mask=True)
    trains = not trace.is_plain and any(map(arrays.needs_gradient, trace.operands))
    evaluate = functools.partial(_evaluate, trace) if is_alone else None
    text = _expect.text(call.subscripts, "einsum: subscripts")
    return _core.einsum(trace, text, parts, masking, options, evaluate, trains, explains)


def _only_counts(operand: Any, call: Call) -> bool:
    return call.semiring == "or_and" and type(operand) is SparseMatrix and operand._is_pattern


@traceable
def _record(call: Call, is_alone: bool) -> Any:
    tensor, values = _hand_over(call, is_alone, explains=False)
    if tensor is None:
        return values.copy() if values._ref[0] == INPUT else values
    last = SparseMatrix._wrap(tensor.last_level())
    last._edges = None
    last = last if values is None else apply("with_values", last, values)
    return last if len(tensor.order) == 2 else SparseTensor._wrap(tensor, last)


def einsum(
    subscripts: str,
    *operands: Any,
    semiring: str | Semiring = PLAIN,
    output: str | None = None,
    mask: Any = None,
    complement: bool = False,
    top_k: int | None = None,
) -> Any:
    """NumPy's `einsum`, for any mix of sparse and dense operands.

    An entry that is not stored takes no part. `semiring` may also be "min_plus", "max_plus",
    "max_times", "max_min", "or_and" or a `tulle.Semiring`. A dense result has the reducer's
    identity where no term falls.

    The result is sparse if it has axes, each of them indexes a sparse operand, and it is not a
    vector made with a dense operand. `output` may be "dense" or "sparse" instead.

    `mask` has the result's shape. It selects the entries that it stores, or its true elements, and
    with `complement` all others. With `top_k`, each row of a product of two sparse matrices keeps
    that many of its largest entries.

    `einsum.explain` takes the same arguments, and describes the stages without running any.
    """
    call = Call(subscripts, operands, semiring, output, mask, complement, top_k)
    return _record(call, not context.is_tracing() and not is_recording())


def _explain(subscripts: str, *operands: Any, **options: Any) -> str:
    """The stages of `einsum` for these arguments, with the method and the loops of each."""
    if unknown := options.keys() - Call._fields[2:]:
        raise error.TypeError(f"einsum.explain has no argument {min(unknown)!r}")
    call = Call(subscripts, operands, **options)
    if context.is_tracing():
        return str(_hand_over(call, False, True))
    return str(Trace().follow(_hand_over, (call, True, True), {}))


einsum.explain = _explain  # type: ignore[attr-defined]


def as_product(a: Any, b: Any) -> str:
    """The subscripts of `a @ b`."""
    left, right = (x.ndim if hasattr(x, "ndim") else np.ndim(x) for x in (a, b))
    if 0 in (left, right):
        raise error.ValueError("matmul: a factor has no axis")
    rows, columns = "i" * (left > 1), "k" * (right > 1)
    batches = ["..." * (rank > 2) for rank in (left, right, max(left, right))]
    return f"{batches[0]}{rows}j,{batches[1]}j{columns}->{batches[2]}{rows}{columns}"
