"""Finds the matrix inside compression and archives. Nothing is unpacked to disk."""

import contextlib
import io
import itertools
import os
import re
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import IO, Any

from tulle import _core, error
from tulle._files import boeing, npz
from tulle._files.compression import (
    CHUNK_BYTES,
    Limited,
    compression_of,
    damage_reported,
    head_of,
    unpacked,
)
from tulle._files.stored import Request, Stored
from tulle._matrix.sources import Source

_SPREADSHEET = "a spreadsheet. Save the sheet as CSV, and read that"
_UNSUPPORTED = {
    b"\x93NUMPY": "a dense NumPy array. Use tulle.sparse(numpy.load(path))",
    b"MATLAB ": "a MATLAB file. Use tulle.sparse on the matrix that scipy.io.loadmat finds in it",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it first",
    b"\x04\x22\x4d\x18": "compressed with LZ4. Unpack it first",
    b"7z\xbc\xaf": "a 7-Zip archive. Unpack it first",
    b"Rar!\x1a": "a RAR archive. Unpack it first",
    b"\xd0\xcf\x11\xe0": _SPREADSHEET,
    b"PAR1\x15": "a Parquet table. Save it as CSV, or pass its columns to tulle.from_edges",
    b"\x89HDF": "an HDF5 file. Use tulle.sparse on the arrays that h5py finds in it",
}
# Formats that are zip archives, by the name of a member that each has.
_UNSUPPORTED_ZIPS = {
    r"^xl/workbook\.(xml|bin)$|^META-INF/manifest\.xml$|^Index/Document\.iwa$": _SPREADSHEET,
    r"/data\.pkl$": "a PyTorch file. Use tulle.sparse on the tensor that torch.load finds in it",
}
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_MATRIX_SUFFIXES = (".mtx", ".smtx", ".rb", ".hb", ".rua", ".rsa")
_EDGE_LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".edges", ".edgelist")
_MAX_MEMBERS = 100_000


def encoding_of(head: bytes) -> str:
    return "utf-16" if head.startswith(_UTF16_MARKS) else "utf-8-sig"


def _parse(name: str, read: Callable[[int], bytes] | None, request: Request) -> Stored:
    """Without `read`, the extension opens the file itself."""
    dtype = request.dtype or ""
    shape, data, indices, indptr, *description = _core.read_matrix_text(
        os.fsencode(name),
        read,
        "int64" if "int" in dtype else dtype,
        request.columns,
        request.max_unpacked_bytes,
    )
    file_format, field, symmetry = map(str, description)
    source = Source("csr", data, (indices, indptr), shape)
    return Stored(source, file_format, field, symmetry, is_canonical=True)


def _read_text(stream: IO[bytes], name: str, request: Request) -> Stored:
    head = head_of(stream)
    for magic, what in _UNSUPPORTED.items():
        if head.startswith(magic):
            raise error.ValueError(f"{name}: this is {what}")
    if boeing.is_one(head):
        return boeing.read(Limited(stream, name, request).read(), name)
    if head.startswith(_UTF16_MARKS):
        text = Limited(stream, name, request).read().decode("utf-16")
        stream = io.BytesIO(text.encode())
    return _parse(name, stream.read, request)


def _choose(members: list[str], name: str, request: Request) -> str:
    """SuiteSparse keeps a matrix as Name/Name.mtx, beside Name_b.mtx, Name_coord.mtx and others."""
    paths = [PurePosixPath(member) for member in members]
    # Archivers on macOS add a hidden twin for each file.
    paths = [path for path in paths if not path.name.startswith(".")]

    def stem_and_suffix(path: PurePosixPath) -> tuple[str, str]:
        return os.path.splitext(re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower()))

    if request.member is not None:
        wanted = PurePosixPath(request.member)
        found = [path for path in paths if path == wanted]
        found = found or [path for path in paths if path.name == request.member]
    else:
        matrices = [path for path in paths if stem_and_suffix(path)[1] in _MATRIX_SUFFIXES]
        named = [path for path in matrices if stem_and_suffix(path)[0] == path.parent.name.lower()]
        lists = [
            path
            for path in paths
            if stem_and_suffix(path)[1] in _EDGE_LIST_SUFFIXES
            and stem_and_suffix(path)[0] not in ("readme", "license")
        ]
        # KONECT calls its edge lists out.NAME.
        graphs = [path for path in paths if re.search(r"^out\.|\.(graph|metis)$", path.name)]
        found = named or matrices or lists or graphs or paths
    if len(found) == 1:
        return next(member for member in members if PurePosixPath(member) == found[0])
    shown = found or paths
    listing = ", ".join(repr(str(path)) for path in shown[:8]) + (", ..." if shown[8:] else "")
    if not shown:
        raise error.ValueError(f"{name}: the archive holds no file")
    if found:
        raise error.ValueError(f"{name}: several files could be the matrix: {listing}. Pass member")
    raise error.ValueError(f"{name}: it has no member {request.member!r}, only {listing}")


def _read_member(stream: IO[bytes], archive: str, member: str, request: Request) -> Stored:
    name = f"{archive}: {member.encode('unicode_escape').decode()}"
    with unpacked(stream, name, request) as text:
        return _read_text(text, name, request)


def _read_tar(stream: IO[bytes], name: str, request: Request) -> Stored:
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        entries = list(itertools.islice(archive, _MAX_MEMBERS + 1))
        if len(entries) > _MAX_MEMBERS:
            raise error.MemoryError(f"{name}: it has more than {_MAX_MEMBERS} members")
        # tarfile takes a damaged header for the end, and the checksum of gzip comes after that.
        stream.seek(archive.offset)
        while rest := stream.read(CHUNK_BYTES):
            if rest.strip(b"\0"):
                raise tarfile.ReadError("a member's header is not valid")
        files = {entry.name: entry for entry in entries if entry.isfile()}
        chosen = files[_choose(list(files), name, request)]
        request.check_size(name, chosen.size)  # A member with holes is larger than its archive.
        member: Any = archive.extractfile(chosen)
        with member:
            return _read_member(member, name, chosen.name, request)


def _read_zip(stream: IO[bytes], name: str, request: Request) -> Stored:
    with zipfile.ZipFile(stream) as archive:
        entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
        for pattern, what in _UNSUPPORTED_ZIPS.items():
            if request.member is None and any(re.search(pattern, e.filename) for e in entries):
                raise error.ValueError(f"{name}: this is {what}")
        # zipfile gives no more than the stated size, but bounds its buffer for these methods alone.
        if any(e.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for e in entries):
            raise error.ValueError(f"{name}: only deflate is supported in a zip. Unpack it first")
        if entries and all(entry.filename.endswith(".npy") for entry in entries):
            _refuse_member(name, request)
            request.check_size(name, sum(entry.file_size for entry in entries))
            return npz.read(archive, name, request)
        chosen = _choose([entry.filename for entry in entries], name, request)
        request.check_size(name, archive.getinfo(chosen).file_size)
        with archive.open(chosen) as member:
            return _read_member(member, name, chosen, request)


def _refuse_member(name: str, request: Request) -> None:
    if request.member is not None:
        raise error.ValueError(f"{name}: member is for archives, and this file is none")


def read_stream(file: IO[bytes], path: str, request: Request) -> Stored:
    outer_head = head_of(file)
    if outer_head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _read_zip(file, path, request)
    with unpacked(file, path, request) as stream:
        head = head_of(stream)
        if head[257:263] in (b"ustar\0", b"ustar "):
            return _read_tar(stream, path, request)
        _refuse_member(path, request)
        is_plain_text = not (head.startswith((*_UTF16_MARKS, *_UNSUPPORTED)) or boeing.is_one(head))
        is_on_disk = not isinstance(file, io.BytesIO)
        if is_plain_text and is_on_disk and compression_of(outer_head) in (None, "gzip"):
            return _parse(path, None, request)  # It reads and unpacks faster than Python.
        return _read_text(stream, path, request)


@contextlib.contextmanager
def opened(path: str) -> Iterator[tuple[IO[bytes], int]]:
    """A stream that can be read twice, as telling formats apart needs, and its size."""
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            is_pipe = stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)
            if not is_pipe and not stat.S_ISREG(status.st_mode):
                raise error.OSError(f"{path}: cannot read it: it is a device")
            content = file.read() if is_pipe else b""
            with damage_reported(path):
                yield io.BytesIO(content) if is_pipe else file, status.st_size or len(content)
    except error.Error:
        raise
    except OSError as cause:
        raise error.OSError(f"{path}: cannot read it: {cause.strerror}") from None


def read(
    path: str, dtype: str | None, member: str | None, columns: list[int], limit: int | None
) -> Stored:
    with opened(path) as (file, size):
        if limit is None:
            limit = _core.default_unpacked_limit(size)
        return read_stream(file, path, Request(dtype, member, columns, limit))
