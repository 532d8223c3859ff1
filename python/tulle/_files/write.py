"""`tulle.write`."""

from typing import Any

from tulle import _expect
from tulle._files.from_any import matrix_of
from tulle._files.matrix_file import Path, memory_reported
from tulle._files.replacing import replacing
from tulle._matrix.matrix import SparseMatrix


def write(path: Path, A: Any) -> None:
    """Writes whatever `tulle.sparse` takes as .mtx, .mtx.gz or .npz, by the end of `path`.

    Values survive exactly. An existing file keeps its permissions, and if writing fails, its
    contents.
    """
    path = _expect.path(path, "write: path")
    with memory_reported(path, "write"):
        from tulle._files import writing

        writer = writing.writer_for(path)
        matrix = A if isinstance(A, SparseMatrix) else matrix_of(A, prepare=False)
        with replacing(path) as file:
            writer(file, matrix)
