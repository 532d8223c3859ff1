"""Files that hold one vector: NumPy's .npy, Matrix Market, or plain text."""

import codecs
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tulle import _matrix_arrays, error
from tulle._matrix_file import read

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([ed][+-]?[0-9]+)?", re.IGNORECASE)
_HEADING = re.compile(r"(?!nan?$|inf(inity)?$|null$|none$)[^\W\d]\w*", re.IGNORECASE)
_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
_COMMENT = re.compile(r"[#%].*")
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_HEAD_BYTES = 4096


def _decoded(content: bytes) -> str:
    return content.decode("utf-16" if content.startswith(_UTF16_MARKS) else "utf-8-sig", "replace")


def _number(cell: str, where: str) -> float:
    if not _NUMBER.fullmatch(cell):
        raise error.ValueError(f"{where}: expected a finite number, but found {cell[:40]!r}")
    value = float(cell.lower().replace("d", "e"))
    if math.isinf(value):
        raise error.ValueError(f"{where}: {cell[:40]} is outside the range of float64")
    return value


def _read_text(path: Path, text: str) -> NDArray[Any]:
    """One number on each line, perhaps under a heading, or all on one line."""
    lines = [
        (number, [cell.strip('"') for cell in _SEPARATOR.split(content)])
        for number, line in enumerate(re.split(r"\r\n|\r|\n", text), start=1)
        if (content := _COMMENT.sub("", line).strip().rstrip(",; \t"))
    ]
    if lines and len(lines[0][1]) == 1 and _HEADING.fullmatch(lines[0][1][0]):
        del lines[0]
    values: list[float] = []
    for number, cells in lines:
        where = f"{path}, line {number}"
        if len(cells) > 1 and len(lines) > 1:
            raise error.ValueError(f"{where}: expected one number, but found {len(cells)} cells")
        values += (_number(cell, where) for cell in cells)
    return np.array(values)


def _read_npy(path: Path) -> NDArray[Any]:
    try:
        # Mapped, so that nothing is allocated on the word of a header.
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception as cause:  # NumPy lets through whatever parsing the header raises.
        raise error.ValueError(f"{path}: this .npy file cannot be read: {cause}") from None
    return _matrix_arrays.to_numpy(array, str(path))


def _check_shape(path: Path, shape: tuple[int, ...], length: int) -> None:
    if shape not in ((length,), (length, 1), (1, length)):
        found = f"{shape[0]:,}" if len(shape) == 1 else f"an array of shape {shape}"
        raise error.ValueError(f"{path}: expected a vector of {length:,} values, but found {found}")


def read_vector(path: Path, length: int) -> NDArray[np.float64]:
    """The content decides the format. Packed files hold a matrix of one column or row."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        start = _decoded(head).lstrip().lower()
        if head.startswith(np.lib.format.MAGIC_PREFIX):
            values = _read_npy(path)
        elif "\0" in start or re.match(r"%+\s*matrixmarket|bzh[1-9]", start):
            matrix = read(path, "float64")
            _check_shape(path, matrix.shape, length)
            values = matrix.toarray()
        else:
            values = _read_text(path, _decoded(head + file.read()))
    _check_shape(path, values.shape, length)
    return np.array(values, np.float64).reshape(length)
