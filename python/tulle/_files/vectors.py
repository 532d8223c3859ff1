"""Files that hold one vector: NumPy's .npy, Matrix Market, or plain text."""

import io
import math
import re
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tulle import _arrays, _core, error
from tulle._files import compression, containers
from tulle._files.matrix_file import to_matrix
from tulle._files.stored import Request

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([ed][+-]?[0-9]+)?", re.IGNORECASE)
_HEADING = re.compile(r'"?(?!(nan?|n/a|inf(inity)?|null|none)"?$)[^\W\d]', re.IGNORECASE)
# Neither the sign in "50 %", nor a spreadsheet's error value such as "#N/A", starts one.
_COMMENT = re.compile(r"^\s*%.*|(^|(?<=[\s,;]))(%(?![0-9.,;%\s]*$)|#(?!N/A|NV$|[A-Z/0]+[!?])).*")
_SPACED_THOUSANDS = re.compile(r"(?<![\w.])[1-9][0-9]{0,2} 0[0-9]{2}\b")


def _decoded(content: bytes) -> str:
    return content.decode(containers.encoding_of(content), "replace")


def _number(cell: str, where: str) -> float:
    if not _NUMBER.fullmatch(cell):
        raise error.ValueError(f"{where}: expected a finite number, but found {cell[:40]!r}")
    value = float(cell.lower().replace("d", "e"))
    if math.isinf(value):
        raise error.ValueError(f"{where}: {cell[:40]} is outside the range of float64")
    return value


def _cells(line: str, where: str) -> list[str]:
    """One kind of separator serves, so that "1,5; 2,5" is not four numbers."""
    if "%" in line:
        raise error.ValueError(
            f"{where}: {line[:40]!r} has a percent sign. "
            "Write the number that is meant, such as 0.5 or 50"
        )
    if " " in line and (number := _SPACED_THOUSANDS.search(line)):
        raise error.ValueError(
            f"{where}: {number[0]!r} could be one number or two. Take the spaces out of the numbers"
        )
    separator = ";" if ";" in line else "," if "," in line else "[ \t]+"
    return [cell.strip().strip('"') for cell in re.split(separator, line)]


def _read_text(path: Path, text: str) -> NDArray[Any]:
    """One number on each line, or all on one line, perhaps under titles and a heading."""
    lines = [
        (number, content)
        for number, line in enumerate(re.split(r"\r\n|\r|\n", text), start=1)
        if (content := _COMMENT.sub("", line).strip().rstrip(",; \t")) not in ("", '""')
    ]
    # A damaged value that passes for a title leaves the vector too short, which is refused.
    del lines[: next((i for i, (_, line) in enumerate(lines) if not _HEADING.match(line)), 0)]
    values: list[float] = []
    for number, line in lines:
        where = f"{path}, line {number}"
        cells = _cells(line, where)
        if len(cells) > 1 and len(lines) > 1:
            raise error.ValueError(
                f"{where}: expected one number, but found {len(cells)} cells in {line[:40]!r}. "
                "Write one column, with decimal points and nothing between the thousands"
            )
        values += (_number(cell, where) for cell in cells)
    return np.array(values)


def _read_npy(path: Path, file: IO[bytes]) -> NDArray[Any]:
    try:
        if isinstance(file, io.BytesIO):  # From a pipe, which cannot be opened again.
            array = np.lib.format.read_array(file)
        else:  # Mapped, so that nothing is allocated on the word of a header.
            array = np.lib.format.open_memmap(path, mode="r")
    except Exception as cause:  # NumPy lets through whatever parsing the header raises.
        raise error.ValueError(f"{path}: this .npy file cannot be read: {cause}") from None
    return _arrays.to_numpy(array, str(path))


def _check_shape(path: Path, shape: tuple[int, ...], length: int) -> None:
    if shape not in ((length,), (length, 1), (1, length)):
        found = f"{shape[0]:,}" if len(shape) == 1 else f"an array of shape {shape}"
        raise error.ValueError(f"{path}: expected a vector of {length:,} values, but found {found}")


def _read_values(path: Path, file: IO[bytes], request: Request, length: int) -> NDArray[Any]:
    if compression.head_of(file).startswith(np.lib.format.MAGIC_PREFIX):
        return _read_npy(path, file)
    with compression.unpacked(file, str(path), request) as stream:
        start = _decoded(compression.head_of(stream))
        if "\0" not in start and not re.search(r"%\s*matrixmarket", start, re.IGNORECASE):
            return _read_text(path, _decoded(stream.read()))
    file.seek(0)
    stored = containers.read_stream(file, str(path), request)
    matrix = to_matrix(str(path), stored, None if stored.field == "complex" else "float64")
    _check_shape(path, matrix.shape, length)
    return matrix.toarray()


def read_vector(path: Path, length: int) -> NDArray[Any]:
    """The content decides the format. Archives hold a matrix of one column or row."""
    with containers.opened(str(path)) as (file, size):
        request = Request("float64", None, [], _core.default_unpacked_limit(size))
        values = _read_values(path, file, request, length)
    _check_shape(path, values.shape, length)
    return np.array(values, complex if values.dtype.kind == "c" else float).reshape(length)
