"""Where each value came from.

An array may change at any time, so what is known of it counts only while its fingerprint matches.
Nothing here keeps an array alive.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tulle import _arrays as arrays
from tulle import _core
from tulle._jit.alignment import Join
from tulle._jit.graph import Listing, Spec
from tulle._matrix.matrix import SparseMatrix
from tulle._reuse import direct

Number = bool | int | float

# A result whose lineage reaches back over more calls counts as an input, so loops stay bounded.
MAX_CALLS = 10_000

_serials = itertools.count()


class Contents(NamedTuple):
    """What a value holds."""

    spec: Spec
    fingerprint: bytes


class Call:
    """One run of a graph. Calls form a DAG, so they are compared by identity and never printed."""

    __slots__ = ("first", "graph", "operands", "size")

    def __init__(self, graph: Listing, operands: Sequence[Origin | Number]) -> None:
        self.graph = graph
        self.operands = list(operands)
        # Two bounds on the calls behind this one: how many if none were shared, and how long ago.
        self.size = 1
        self.first = serial = next(_serials)
        for position, operand in enumerate(operands):
            if not isinstance(operand, Origin) or operand.call is None:
                continue
            size = min(self.size + operand.call.size, MAX_CALLS + 1)
            first = min(self.first, operand.call.first)
            if size > MAX_CALLS and serial - first >= MAX_CALLS:
                self.operands[position] = Origin(operand.contents)
            else:
                self.size, self.first = size, first


class Origin(NamedTuple):
    """A result of `call`, or without one, an input."""

    contents: Contents
    call: Call | None = None
    position: int = 0


def digest(data: bytes) -> bytes:
    return _core.fingerprint(_core.from_dlpack(np.frombuffer(data, np.uint8)))


def array_contents(view: _core.NDArray) -> Contents:
    return Contents(Spec("array", view.shape, view.dtype), _core.fingerprint(view))


def matrix_contents(matrix: SparseMatrix) -> Contents:
    """A matrix and its transposes are read once between them, and no transpose is made for it."""
    native, notes = matrix._native, matrix._shared_notes
    if "fingerprint" not in notes:
        parts = (native.transposed() if matrix._is_transpose else native).csr_arrays()
        form = f"{parts[1].dtype} {native.is_pattern}".encode()
        notes["fingerprint"] = digest(b"".join([*map(_core.fingerprint, parts), form]))
    found = digest(notes["fingerprint"]) if matrix._is_transpose else notes["fingerprint"]
    return Contents(Spec("matrix", matrix.shape, native.dtype, native.entries), found)


def contents_of(value: Any, where: str) -> Contents:
    if isinstance(value, SparseMatrix):
        return matrix_contents(value)
    return array_contents(arrays.shared(value, where))


# By the id of the array. An entry leaves with its array.
_results: dict[int, tuple[weakref.ref[Any], Origin]] = {}


def record(value: Any, origin: Origin) -> None:
    if isinstance(value, SparseMatrix):
        value._shared_notes.setdefault(value._is_transpose, origin)
        return
    key, results = id(value), _results
    try:
        results[key] = weakref.ref(value, lambda _: results.pop(key, None)), origin
    except TypeError:  # An array of a library that has no weak references stays an input.
        return


def record_copy(source: Any, copy: Any) -> None:
    if (origin := recorded(source)) is not None:
        record(copy, origin)


def record_alignment(
    first: SparseMatrix, second: SparseMatrix, join: Join, both: Sequence[SparseMatrix]
) -> None:
    """Of what `alignment.aligned` gave, so that a replay needs only the two matrices."""
    origins = [_matrix_origin(first), _matrix_origin(second)]
    specs = origins[0].contents.spec, origins[1].contents.spec
    for side, numbers in enumerate(both):
        call = Call(direct.aligning(*specs, join, side, numbers.nnz), origins)
        record(numbers, Origin(matrix_contents(numbers), call))


def recorded(value: Any) -> Origin | None:
    """What was last recorded of `value`, whose contents may have changed since."""
    if isinstance(value, SparseMatrix):
        return _matrix_origin(value)
    reference, origin = _results.get(id(value), (None, None))
    return origin if reference is not None and reference() is value else None


def _matrix_origin(matrix: SparseMatrix) -> Origin:
    notes, side = matrix._shared_notes, matrix._is_transpose
    origin: Origin | None = notes.get(side)
    if origin is None:
        origin = Origin(matrix_contents(matrix))
        if side or (not side) in notes:
            other = _matrix_origin(matrix.T)
            origin = Origin(origin.contents, Call(direct.transposing(other.contents.spec), [other]))
        notes[side] = origin
    return origin


def origin_of(value: Any, where: str) -> Origin:
    """Of an array or a matrix as it is now."""
    origin = recorded(value)
    if origin is not None and isinstance(value, SparseMatrix):
        return origin
    contents = contents_of(value, where)
    return origin if origin is not None and origin.contents == contents else Origin(contents)
