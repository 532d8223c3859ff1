"""Harwell-Boeing and Rutherford-Boeing files, whose Fortran records `fortranformat` parses."""

import importlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from tulle import _core, error
from tulle._files.stored import Stored
from tulle._matrix.sources import Source

# A title, a line of counts, and then the three letters of the type with the sizes.
_HEAD = re.compile(rb"[^\r\n]*\r?\n[ \d]+\r?\n[rcipq][suhzr][ae] +\d+ +\d+ +\d", re.IGNORECASE)
_FIELDS = {"r": "real", "c": "complex", "i": "integer", "p": "pattern", "q": "pattern"}
_SYMMETRIES = {"s": "symmetric", "h": "hermitian", "z": "skew-symmetric"}


def is_one(head: bytes) -> bool:
    return _HEAD.match(head) is not None


class _Records:
    def __init__(self, text: str, name: str) -> None:
        try:
            self._reader = importlib.import_module("fortranformat").FortranRecordReader
        except ImportError:
            raise error.Error(
                f"{name}: this is a Harwell-Boeing or Rutherford-Boeing file, which needs "
                "fortranformat. Add it with: pip install fortranformat"
            ) from None
        self._lines: Iterator[str] = iter(text.splitlines())
        self._name, self._number = name, 0
        self._is_whole = text.endswith("\n")

    def fault(self, cause: str) -> error.ValueError:
        return error.ValueError(f"{self._name}: line {self._number}: {cause}")

    def line(self) -> str:
        self._number += 1
        if (line := next(self._lines, None)) is None:
            raise self.fault("the file ends too early")
        return line

    def numbers(self, form: str, count: int, dtype: npt.DTypeLike) -> npt.NDArray[Any]:
        found: list[Any] = []
        if not (parts := re.search(r"(\d*)[IEDFG]S?(\d+)", form.upper())):
            raise self.fault(f"the format {form} has no field for a number")
        per_line, width, reader = int(parts[1] or 1), int(parts[2]), None
        while len(found) < count:
            line = self.line().rstrip()
            # SciPy writes narrower fields than it declares, with blanks between them.
            if len(line.split()) == min(per_line, count - len(found)) and self._is_whole:
                line = "".join(word.rjust(width) for word in line.split())
            try:
                reader = reader or self._reader(form)
                fields = reader.read(line)[: count - len(found)]
            except Exception as cause:  # The library has no base class for its own.
                raise self.fault(f"it does not fit the format {form}: {cause}") from None
            # Fortran takes blanks for zeros, which would hide a line that was cut or shifted.
            if not fields or None in fields or len(line) < width * len(fields):
                cut = "" if self._is_whole else ". The file ends within a line, so it may be cut"
                raise self.fault(f"expected {len(fields)} numbers in the format {form}{cut}")
            found += fields
        try:
            return np.array(found, dtype)
        except OverflowError:
            raise self.fault("an integer is beyond 64 bits") from None


def read(content: bytes, name: str) -> Stored:
    """Right-hand sides that follow the matrix are left out."""
    records = _Records(content.decode("latin-1"), name)
    records.line()
    counts = records.line().split()
    kind, *sizes = records.line().lower().split()
    if kind[2] == "e":
        raise records.fault("it lists finite elements, and only assembled matrices are supported")
    if not all(size.isdigit() and len(size) < 19 for size in sizes):
        raise records.fault(f"expected the sizes, but found {' '.join(sizes)!r}")
    rows, columns, entries = map(int, sizes[:3])
    field, symmetry = _FIELDS[kind[0]], _SYMMETRIES.get(kind[1], "general")
    if rows > 2 * entries + _core.max_empty_rows() or (symmetry != "general" and rows != columns):
        raise records.fault(
            f"a {symmetry} matrix of {entries} entries cannot be {rows} x {columns}"
        )
    forms = re.findall(r"\([\w., ]{2,20}\)", records.line())
    if len(forms) < 3 - (field == "pattern") or any(re.search(r"\d{4}", form) for form in forms):
        raise records.fault("expected a Fortran format for offsets, rows and values")
    if any(map(int, counts[4:5])):
        records.line()
    offsets = records.numbers(forms[0], columns + 1, np.int64) - 1
    if offsets[0] != 0 or offsets[-1] != entries or (np.diff(offsets) < 0).any():
        raise records.fault(f"the offsets must rise from 1 to {entries + 1}")
    row = records.numbers(forms[1], entries, np.int64) - 1
    column = np.repeat(np.arange(columns), np.diff(offsets))
    data: npt.NDArray[Any] = np.ones(entries, np.float32)
    if field == "complex":
        data = records.numbers(forms[2], 2 * entries, np.float64).view(np.complex128)
    elif field != "pattern":
        data = records.numbers(forms[2], entries, np.int64 if field == "integer" else np.float64)
    if symmetry != "general":
        if (row < column).any() and (row > column).any():
            raise records.fault(f"a {symmetry} matrix must list only one triangle")
        off = row != column
        images = {"hermitian": data.conj(), "skew-symmetric": -data}.get(symmetry, data)[off]
        data, row, column = np.r_[data, images], np.r_[row, column[off]], np.r_[column, row[off]]
    source = Source("coo", data, (row, column), (rows, columns))
    return Stored(source, "Rutherford-Boeing", field, symmetry)
