"""SciPy's .npz: a zip of arrays, as `scipy.sparse.save_npz` writes it. Nothing is unpickled."""

import functools
import io
import math
import zipfile
from collections.abc import Callable
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from tulle import _core, error
from tulle._files.stored import Request, Stored
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.sources import Shape, Source, from_blocks, from_diagonals

Array = NDArray[Any]

# Two more arrays, which SciPy ignores, name a type that it lacks and whose values float32 holds.
_VERSION = 1
_TYPES_IN_FLOAT32 = ("float16", "bfloat16", "pattern")
_CHUNK_BYTES = 1 << 20


class _Arrays:
    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self._archive, self._name = archive, name

    def __contains__(self, key: str) -> bool:
        return f"{key}.npy" in self._archive.namelist()

    def fault(self, message: str) -> error.ValueError:
        return error.ValueError(f"{self._name}: {message}")

    def expanded(self, expand: Callable[..., Source], *arguments: Any) -> Source:
        try:
            return expand(*arguments)
        except error.ValueError as cause:
            raise self.fault(str(cause).removeprefix("sparse: ")) from None

    def load(self, key: str, kinds: str, ndim: int) -> Array:
        if key not in self:
            raise self.fault(f"it has no array {key!r}. Was it written by scipy.sparse.save_npz?")
        entry = self._archive.getinfo(f"{key}.npy")
        with self._archive.open(entry) as stream:
            head = io.BytesIO(stream.read(_CHUNK_BYTES))  # A header states its own length.
            is_first_version = npy.read_magic(head) == (1, 0)
            header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            shape, is_fortran, dtype = header(head)
            if dtype.kind not in kinds or dtype.char in "gG":
                raise self.fault(f"the array {key!r} cannot have the type {dtype}")
            if len(shape) != ndim:
                raise self.fault(f"the array {key!r} has {len(shape)} axes, but needs {ndim}")
            size, held = math.prod(shape) * dtype.itemsize, entry.file_size - head.tell()
            if size != held:
                raise self.fault(f"the array {key!r} declares {size} bytes, but holds {held}")
            content = bytearray(head.read())
            while chunk := stream.read(_CHUNK_BYTES):
                content += chunk
        return np.frombuffer(content, dtype).reshape(shape, order="F" if is_fortran else "C")

    def text(self, key: str) -> str:
        value = self.load(key, "SU", 0).item()
        return value.decode("latin-1") if isinstance(value, bytes) else str(value)

    def data(self, ndim: int = 1) -> Array:
        return self.load("data", "biufc", ndim)

    def index(self, key: str, ndim: int = 1) -> Array:
        return self.load(key, "iu", ndim)


def _compressed(form: str, arrays: _Arrays, shape: Shape) -> Source:
    return Source(form, arrays.data(), (arrays.index("indices"), arrays.index("indptr")), shape)


def _coo(arrays: _Arrays, shape: Shape) -> Source:
    if "coords" not in arrays:
        return Source("coo", arrays.data(), (arrays.index("row"), arrays.index("col")), shape)
    coordinates = arrays.index("coords", 2)
    if len(coordinates) != 2:
        raise arrays.fault(f"coords is for {len(coordinates)} axes, but a matrix has 2")
    return Source("coo", arrays.data(), (coordinates[0], coordinates[1]), shape)


def _bsr(arrays: _Arrays, shape: Shape) -> Source:
    parts = arrays.data(3), arrays.index("indices"), arrays.index("indptr")
    return arrays.expanded(from_blocks, *parts, shape, True)


def _dia(arrays: _Arrays, shape: Shape) -> Source:
    return arrays.expanded(from_diagonals, arrays.data(2), arrays.load("offsets", "i", 1), shape)


_FORMATS: dict[str, Callable[[_Arrays, Shape], Source]] = {
    "csr": functools.partial(_compressed, "csr"),
    "csc": functools.partial(_compressed, "csc"),
    "coo": _coo,
    "bsr": _bsr,
    "dia": _dia,
}


def _written_type(arrays: _Arrays) -> str | None:
    if "tulle_version" not in arrays:
        return None
    version = arrays.index("tulle_version", 0).item()
    if version != _VERSION:
        raise arrays.fault(f"it has version {version}, but this Tulle reads version {_VERSION}")
    name = arrays.text("tulle_dtype")
    if name not in _TYPES_IN_FLOAT32:
        raise arrays.fault(f"tulle_dtype is {name!r} (valid: {', '.join(_TYPES_IN_FLOAT32)})")
    return name


def read(archive: zipfile.ZipFile, name: str, request: Request) -> Stored:
    arrays = _Arrays(archive, name)
    if request.columns:
        raise arrays.fault("columns is for edge lists, and this file is none")
    layout = arrays.text("format")
    if layout not in _FORMATS:
        raise arrays.fault(f"the format is {layout[:40]!r} (valid: {', '.join(_FORMATS)})")
    sizes = arrays.index("shape")
    if len(sizes) != 2:
        raise arrays.fault(f"the shape has {len(sizes)} axes, but a matrix has 2")
    rows, columns = sizes.tolist()
    if min(rows, columns) < 0 or max(rows, columns) >= 2**63:
        raise arrays.fault(f"({rows}, {columns}) is no valid shape")
    source = _FORMATS[layout](arrays, (rows, columns))
    if layout != "csr" and rows - len(source.data) > _core.max_empty_rows():
        raise error.MemoryError(
            f"{name}: {rows} rows are too many for {len(source.data)} entries: "
            f"the limit is {_core.max_empty_rows()} empty rows"
        )
    written_type, kind = _written_type(arrays), source.data.dtype.kind
    if written_type == "pattern":
        return Stored(source, "SciPy npz", "pattern")
    return Stored(source, "SciPy npz", "real" if kind == "f" else "integer", dtype=written_type)


def write(file: IO[bytes], matrix: SparseMatrix) -> None:
    data, indices, indptr = matrix._csr
    arrays: dict[str, Any] = {
        "format": b"csr",
        "shape": np.array(matrix.shape, np.int64),
        "indptr": indptr,
        "indices": indices,
        "data": data,
        "_is_array": True,
    }
    written_type = "pattern" if matrix._is_pattern else data.dtype.name
    if written_type in _TYPES_IN_FLOAT32:
        arrays.update(data=data.astype(np.float32), tulle_version=_VERSION)
        arrays.update(tulle_dtype=written_type.encode())
    with zipfile.ZipFile(file, "w") as archive:
        for key, value in arrays.items():
            # A ZipInfo has a fixed date, so equal matrices give equal files.
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(value), allow_pickle=False)
