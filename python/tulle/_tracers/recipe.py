"""A call of Tulle's as text and tensors, which is all that a graph of PyTorch's can hold."""

from __future__ import annotations

import functools
import json
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from tulle import _core, error
from tulle._jit.graph import Graph, Listing, Spec
from tulle._jit.run import Place, choose
from tulle._matrix import state as matrix_state
from tulle._matrix.matrix import SparseMatrix
from tulle._reuse import literals, trace_format

VERSION = 1

_ARRAYS = ("data", "indices", "indptr")

# The position of a tensor among the operator's, and one of its axes.
Axis = tuple[int, int]

# By the storage of a tensor that holds a matrix's bytes, and then by the rest of its state. Those
# are what a call reads; this only spares it from checking and preparing them again.
_matrices: weakref.WeakKeyDictionary[Any, dict[str, SparseMatrix]] = weakref.WeakKeyDictionary()


def packed(matrix: SparseMatrix) -> tuple[Any, str]:
    """The matrix's arrays as one tensor of bytes, and the rest of its state as text."""
    if "packed" not in matrix._derived:
        twin = matrix._alike(matrix._native, None)  # It must not lead back to the tensor.
        state = matrix_state.save(twin)
        contents = bytearray().join(state[name] for name in _ARRAYS)
        text = json.dumps(state | {name: len(state[name]) for name in _ARRAYS})
        tensor = torch.frombuffer(contents, dtype=torch.uint8)
        _matrices[tensor.untyped_storage()] = {text: twin}
        matrix._derived["packed"] = tensor, text
    found: tuple[Any, str] = matrix._derived["packed"]
    return found


def _unpacked(tensor: Any, text: str) -> SparseMatrix:
    known = _matrices.setdefault(tensor.untyped_storage(), {})
    if text not in known:
        state, contents = json.loads(text), np.from_dlpack(tensor.cpu())
        parts = np.split(contents, np.cumsum([state[name] for name in _ARRAYS[:-1]]))
        matrix = SparseMatrix.__new__(SparseMatrix)
        matrix.__setstate__(state | {k: x.tobytes() for k, x in zip(_ARRAYS, parts, strict=True)})
        known[text] = matrix
    return known[text]


class Recipe(NamedTuple):
    """The operator takes a tensor for each array and each matrix among the graph's inputs."""

    # Its outputs are dense.
    graph: Listing
    # For each input: a number's value, the text of a `packed` matrix, or None for an array.
    constants: tuple[Any, ...]
    target: str | None
    # The axes that may have other lengths than in the graph.
    free: tuple[Axis, ...]
    # The type and the shape of each result, where a length may be that of a free axis.
    results: tuple[tuple[str, tuple[int | Axis, ...]], ...]

    def text(self) -> str:
        rest = {name: literals.encode(getattr(self, name)) for name in self._fields[1:]}
        return json.dumps(
            {"version": VERSION, "graph": trace_format.encode_graph(self.graph), **rest}
        )

    @property
    def positions(self) -> list[int]:
        """Where each tensor is among the graph's inputs."""
        return [i for i, spec in enumerate(self.graph.inputs) if spec.kind != "number"]

    def bound(self, tensors: Sequence[Any]) -> tuple[Graph, list[Any], Place]:
        """What `run` takes."""
        inputs, operands = list(self.graph.inputs), list(self.constants)
        for index, (position, tensor) in enumerate(zip(self.positions, tensors, strict=True)):
            if inputs[position].kind == "matrix":
                operands[position] = _unpacked(tensor, operands[position])
            else:
                inputs[position] = self._checked(index, tensor, inputs[position])
                operands[position] = tensor.detach().resolve_neg()
        graph = self.graph._replace(inputs=tuple(inputs)).built()
        return graph, operands, choose(operands, self.target)

    def _checked(self, index: int, tensor: Any, traced: Spec) -> Spec:
        shape = tuple(tensor.shape)
        fits = len(shape) == len(traced.shape) and all(
            now == then or (index, axis) in self.free
            for axis, (now, then) in enumerate(zip(shape, traced.shape, strict=True))
        )
        if not fits or tensor.dtype != getattr(torch, traced.dtype):
            raise error.ValueError(
                f"a call of Tulle's was traced for an operand of {traced.dtype}{list(traced.shape)}"
                f", but got {tensor.dtype}{list(shape)}. Trace it again with such an operand."
            )
        return traced._replace(shape=shape)


@functools.lru_cache(maxsize=1024)
def parsed(text: str) -> Recipe:
    fields = json.loads(text)
    if fields["version"] != VERSION:
        raise error.ValueError(
            f"the traced call has format version {fields['version']}, but Tulle {_core.version} "
            f"reads version {VERSION}. A later Tulle may read it."
        )
    rest = (literals.decode(fields[name]) for name in Recipe._fields[1:])
    return Recipe(trace_format.decode_graph(fields["graph"]), *rest)
