"""What a pickle holds of a sparse matrix.

The state has only built-in types, so it does not depend on the version of NumPy. Arrays are their
little-endian bytes. Layouts and kernels are left out: they depend on the machine.
"""

from __future__ import annotations

import warnings
from typing import Any

from tulle import _core, error
from tulle._matrix_arrays import HOST

VERSION = 1


def save(matrix: _core.Matrix) -> dict[str, Any]:
    data, indices, indptr = matrix.csr_bytes()
    return {
        "version": VERSION,
        "shape": (matrix.rows, matrix.columns),
        "dtype": matrix.dtype,
        "index_dtype": matrix.csr_arrays()[1].dtype,
        "data": data,
        "indices": indices,
        "indptr": indptr,
        "is_pattern": matrix.is_pattern,
        "target": matrix.target,
        "device_id": matrix.device.device_id,
        "prepare": matrix.prepares,
    }


def _place_here(target: str, device_id: int) -> tuple[str, int]:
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


def restore(state: Any) -> _core.Matrix:
    """Checks the arrays like any other source's."""
    version = state.get("version") if isinstance(state, dict) else None
    if version != VERSION:
        raise error.ValueError(
            f"the pickled matrix has format version {version!r}, but Tulle {_core.version} reads "
            f"version {VERSION}. A later Tulle may read it."
        )
    try:
        rows, columns = state["shape"]
        place = _place_here(state["target"], state["device_id"])
        return _core.Matrix.from_csr(
            rows,
            columns,
            _core.array_from_bytes(state["data"], state["dtype"]),
            _core.array_from_bytes(state["indices"], state["index_dtype"]),
            _core.array_from_bytes(state["indptr"], state["index_dtype"]),
            _core.MatrixOptions(None, *place, state["prepare"], state["is_pattern"]),
        )
    except (KeyError, TypeError, ValueError) as cause:
        # The extension's own refusal goes on to print all its arguments.
        detail = f"it lacks {cause}" if isinstance(cause, KeyError) else str(cause).split("\n")[0]
        raise error.ValueError(f"the pickled matrix is damaged: {detail}") from None
