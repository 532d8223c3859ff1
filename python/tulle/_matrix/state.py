"""What a pickle holds of a sparse matrix.

The state has only built-in types, so it does not depend on the version of NumPy. Arrays are their
little-endian bytes. Layouts and kernels are left out: they depend on the machine.
"""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from tulle import _core, error
from tulle._arrays import HOST
from tulle._matrix.edge_list import MERGED, EdgeList, Edges

if TYPE_CHECKING:
    from tulle._matrix.matrix import SparseMatrix

# Version 1 has no booleans and no "edges".
VERSION = 2


def _save_edges(edges: Edges) -> dict[str, Any] | str:
    if edges.list is None:
        return "merged"
    ends = edges.list.ends(edges.is_turned)
    terms = None if edges.terms is None else edges.terms._native
    return {
        "index_dtype": ends[0].dtype.name,
        "rows": ends[0].tobytes(),
        "columns": ends[1].tobytes(),
        "is_given": edges.list.is_given,
        "dtype": terms and terms.dtype,
        "data": terms and terms.csr_bytes()[0],
    }


def save(matrix: SparseMatrix) -> dict[str, Any]:
    native, edges = matrix._native, matrix._edges
    data, indices, indptr = native.csr_bytes()
    return {
        "version": VERSION,
        "shape": matrix.shape,
        "dtype": native.dtype,
        "index_dtype": native.index_arrays()[0].dtype,
        "data": data,
        "indices": indices,
        "indptr": indptr,
        "is_pattern": native.is_pattern,
        "target": native.target,
        "device_id": native.device.device_id,
        "prepare": native.prepares,
        "edges": edges and _save_edges(edges),
    }


def place_here(target: str, device_id: int) -> tuple[str, int]:
    """The target and device as saved if this machine has them, or else its CPU."""
    try:
        device = _core.context(target, device_id)
        if device.exist:
            _core.Target(target)
            return target, device_id
        reason = f"there is no {device}"
    except error.Error as cause:
        reason = str(cause)
    warnings.warn(
        f"a matrix that was pickled for the target {target!r} now runs on 'llvm': {reason}",
        RuntimeWarning,
        stacklevel=4,
    )
    return "llvm", HOST.device_id


def _restore_edges(matrix: SparseMatrix, state: Any) -> Edges:
    if state == "merged":
        return MERGED
    rows, columns = (
        np.asarray(_core.array_from_bytes(state[name], state["index_dtype"]))
        for name in ("rows", "columns")
    )
    pattern = matrix._from_coo(None, rows, columns, matrix.shape)._native
    if pattern.csr_bytes()[1:] != matrix._native.csr_bytes()[1:]:
        raise ValueError("its edges are not those of its entries")
    edges = EdgeList(rows, columns, matrix.shape, bool(state["is_given"]))
    if state["data"] is None:
        return Edges(edges)
    values = _core.array_from_bytes(state["data"], state["dtype"])
    return Edges(edges, terms=edges.part("list", False, matrix).with_values(values))


def restore(matrix: SparseMatrix, state: Any) -> None:
    """Fills a new object. The arrays are checked like any other source's."""
    version = state.get("version") if isinstance(state, dict) else None
    if version not in (1, VERSION):
        raise error.ValueError(
            f"the pickled matrix has format version {version!r}, but Tulle {_core.version} reads "
            f"up to version {VERSION}. A later Tulle may read it."
        )
    try:
        rows, columns = state["shape"]
        place = place_here(state["target"], state["device_id"])
        native = _core.Matrix.from_csr(
            rows,
            columns,
            _core.array_from_bytes(state["data"], state["dtype"]),
            _core.array_from_bytes(state["indices"], state["index_dtype"]),
            _core.array_from_bytes(state["indptr"], state["index_dtype"]),
            _core.MatrixOptions(None, *place, state["prepare"], state["is_pattern"]),
        )
        matrix._hold(native)
        if state.get("edges") is not None:
            matrix._edges = _restore_edges(matrix, state["edges"])
    except (KeyError, TypeError, ValueError) as cause:
        # The extension's own refusal goes on to print all its arguments.
        detail = f"it lacks {cause}" if isinstance(cause, KeyError) else str(cause).split("\n")[0]
        raise error.ValueError(f"the pickled matrix is damaged: {detail}") from None
