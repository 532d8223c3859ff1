"""The jobs of the sweep that come from the list of operators."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

import operator_list
import tulle
from benchmarks.race import Call
from benchmarks.sweep.counterparts import EMBEDDING_BAG, PYTORCH, PYTORCH_CSR, SCIPY, Function
from benchmarks.sweep.grid import FLOATS, Job, Point, Trial
from benchmarks.sweep.operands import as_csr_tensor, as_tensor, random_array, widened
from operator_list import Entry
from tulle._cli.bench.matrices import Array

# These and the shapes also run in int8, since small integers neither overflow nor turn into floats.
_INTEGER_NAMES = """add subtract multiply maximum minimum negative abs relu sum min max
argmin argmax matmul dot equal not_equal less greater where bitwise_and bitwise_or bitwise_xor
right_shift invert"""
# NaN and numbers near underflow take slow paths in some libraries.
_OF_POSITIVES = ("sqrt", "rsqrt", "log")
_OF_SIGNS = ("prod", "cumprod")

_entries = cache(operator_list.entries)


def _arrays(entry: Entry, point: Point) -> list[Array]:
    rng, arrays = np.random.default_rng(0), []
    for i, shape in enumerate(entry.shapes):
        array = random_array(
            rng, shape, point.dtype, point.density if i in entry.matrices else None
        )
        if entry.name in _OF_POSITIVES + _OF_SIGNS:
            (np.abs if entry.name in _OF_POSITIVES else np.sign)(array, out=array)
        if entry.group == "Recurrent" and i in (1, 2):
            array /= shape[1] ** 0.5  # Larger weights make the steps chaotic.
        arrays.append(array)
    return arrays


def _stored(call: Call) -> Any:
    """Tulle's dense results are new arrays, so a peer's view is copied."""
    result = call()
    if isinstance(result, np.ndarray) and not result.flags.owndata:
        return result.copy()
    if isinstance(result, torch.Tensor) and not result.is_sparse_csr and result._is_view():
        return result.clone(memory_format=torch.contiguous_format)
    return result


def _on_values(function: Function, matrix: csr_array) -> csr_array:
    return csr_array((function(matrix.data), matrix.indices, matrix.indptr), matrix.shape)


def _peers_of(entry: Entry, arrays: Sequence[Array]) -> Iterator[tuple[str, Call]]:
    """Every candidate. A dense one is given the matrix with its zeros filled in."""

    def given(sparse: Function, dense: Function = np.asarray) -> list[Any]:
        return [(sparse if i in entry.matrices else dense)(x) for i, x in enumerate(arrays)]

    name = entry.name
    in_pytorch = PYTORCH.get(name) or getattr(torch, name.removeprefix("linalg."), None)
    yield "NumPy", partial(entry.reference, *arrays)
    if in_pytorch:
        yield "PyTorch", partial(entry.use, in_pytorch, *map(as_tensor, arrays))
    if not entry.matrices:
        return
    tensors = given(as_csr_tensor, as_tensor)
    if function := PYTORCH_CSR.get(name, in_pytorch):
        yield "PyTorch CSR", partial(entry.use, function, *tensors)
    if name in EMBEDDING_BAG:
        yield "embedding_bag", partial(entry.use, EMBEDDING_BAG[name], *tensors)
    with contextlib.suppress(ValueError):  # SciPy has no 16-bit floats.
        matrices = given(csr_array)
        if name in SCIPY:
            yield "SciPy", partial(entry.use, SCIPY[name], *matrices)
        if len(matrices) == 1:
            yield "SciPy", partial(_on_values, entry.reference, *matrices)


def _operands_of(entry: Entry, arrays: Sequence[Array]) -> list[Any]:
    return [tulle.sparse(x) if i in entry.matrices else x for i, x in enumerate(arrays)]


def trial_of(entry: Entry, point: Point) -> Trial:
    arrays = _arrays(entry, point)
    peers: dict[str, list[Call]] = {}
    for name, call in _peers_of(entry, arrays):
        peers.setdefault(name, []).append(
            partial(_stored, call) if entry.group == "Shapes" else call
        )
    # A dense product of integers wraps as NumPy's does, while a sparse one has a wider result.
    wraps = "int" in point.dtype and not entry.matrices
    expected = entry.reference(*(arrays if wraps else map(widened, arrays)))
    return Trial(entry.call, _operands_of(entry, arrays), expected, peers)


def _trial(number: int, point: Point) -> Trial:
    entry = _entries(point.scale)[number]
    return trial_of(entry if point.density else entry._replace(sparse=()), point)


def _types(entry: Entry) -> list[str]:
    has_int8 = entry.group == "Shapes" or entry.name in _INTEGER_NAMES.split()
    types = FLOATS if entry.dtype == "float32" else [entry.dtype]
    return [*types, "int8"] if has_int8 and entry.variant != "mean" else [*types]


def jobs() -> Iterator[Job]:
    """In a variant, S stands for a sparse operand and d for a dense one."""
    for number, entry in enumerate(_entries(1)):
        if entry.use is None:
            continue
        forms = [[]] if entry.dense else []
        for matrices in [*forms, entry.matrices] if entry.matrices else forms:
            form = "".join("S" if i in matrices else "d" for i in range(len(entry.shapes)))
            variant = ", ".join(filter(None, [form, entry.variant]))
            yield Job(entry.name, variant, partial(_trial, number), bool(matrices), _types(entry))
