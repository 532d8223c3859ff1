"""Finds the matrix inside compression and archives. Nothing is unpacked to disk."""

import contextlib
import importlib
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
from tulle._files import npz
from tulle._files.stored import Request, Stored
from tulle._sparse_sources import Source

_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh[1-9]": "bz2", rb"\xfd7zXZ\x00": "lzma"}
_UNSUPPORTED = {
    b"\x93NUMPY": "a dense NumPy array. Use tulle.sparse(numpy.load(path))",
    b"MATLAB ": "a MATLAB file. Use tulle.sparse on the matrix that scipy.io.loadmat finds in it",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it first",
}
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_MATRIX_SUFFIXES = (".mtx", ".smtx")
_EDGE_LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".edges", ".edgelist")
_MAX_MEMBERS = 100_000
_CHUNK_BYTES = 1 << 20


class _Limited(io.BufferedIOBase):
    """Unpacked bytes, which cannot be read or skipped past the limit."""

    def __init__(self, stream: IO[bytes], name: str, request: Request) -> None:
        self._stream, self._name, self._request = stream, name, request

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(_CHUNK_BYTES), b""))
        if size > _CHUNK_BYTES:  # Such a size may be a header's claim.
            self._request.check_size(self._name, self.tell() + size - _CHUNK_BYTES)
        data = self._stream.read(size)
        self._request.check_size(self._name, self.tell())
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._request.check_size(self._name, offset)
        return self._stream.seek(offset, whence)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._stream.tell()


def _head(stream: IO[bytes]) -> bytes:
    head = stream.read(tarfile.BLOCKSIZE)
    stream.seek(0)
    return head


def _compression(head: bytes) -> str | None:
    return next((name for magic, name in _COMPRESSIONS.items() if re.match(magic, head)), None)


@contextlib.contextmanager
def _unpacked(stream: IO[bytes], name: str, request: Request) -> Iterator[Any]:
    module = _compression(_head(stream))
    if module is None:
        yield stream
        return
    with importlib.import_module(module).open(stream, "rb") as unpacked:
        yield _Limited(unpacked, name, request)


def _parse(name: str, read: Callable[[int], bytes] | None, request: Request) -> Stored:
    """Without `read`, the extension opens the file itself."""
    dtype = request.dtype or "float64"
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
    head = _head(stream)
    for magic, what in _UNSUPPORTED.items():
        if head.startswith(magic):
            raise error.ValueError(f"{name}: this is {what}")
    if head.startswith(_UTF16_MARKS):
        text = _Limited(stream, name, request).read().decode("utf-16")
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
        found = named or matrices or lists or paths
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
    with _unpacked(stream, name, request) as text:
        return _read_text(text, name, request)


def _read_tar(stream: IO[bytes], name: str, request: Request) -> Stored:
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        entries = list(itertools.islice(archive, _MAX_MEMBERS + 1))
        if len(entries) > _MAX_MEMBERS:
            raise error.MemoryError(f"{name}: it has more than {_MAX_MEMBERS} members")
        # tarfile takes a damaged header for the end, and the checksum of gzip comes after that.
        stream.seek(archive.offset)
        while rest := stream.read(_CHUNK_BYTES):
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


def _read_stream(file: IO[bytes], path: str, request: Request) -> Stored:
    outer_head = _head(file)
    if outer_head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _read_zip(file, path, request)
    with _unpacked(file, path, request) as stream:
        head = _head(stream)
        if head[257:263] in (b"ustar\0", b"ustar "):
            return _read_tar(stream, path, request)
        _refuse_member(path, request)
        is_plain_text = not head.startswith((*_UTF16_MARKS, *_UNSUPPORTED))
        is_on_disk = not isinstance(file, io.BytesIO)
        if is_plain_text and is_on_disk and _compression(outer_head) in (None, "gzip"):
            return _parse(path, None, request)  # It reads and unpacks faster than Python.
        return _read_text(stream, path, request)


def read(
    path: str, dtype: str | None, member: str | None, columns: list[int], limit: int | None
) -> Stored:
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            # A pipe cannot be read twice, as telling formats apart needs.
            is_pipe = stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)
            if not is_pipe and not stat.S_ISREG(status.st_mode):
                raise error.OSError(f"{path}: cannot read it: it is a device")
            content = file.read() if is_pipe else b""
            if limit is None:
                limit = _core.default_unpacked_limit(status.st_size or len(content))
            request = Request(dtype, member, columns, limit)
            with _damage_reported(path):
                return _read_stream(io.BytesIO(content) if is_pipe else file, path, request)
    except error.Error:
        raise
    except OSError as cause:
        raise error.OSError(f"{path}: cannot read it: {cause.strerror}") from None
    except MemoryError:
        raise error.MemoryError(f"{path}: no memory to read it") from None


@contextlib.contextmanager
def _damage_reported(path: str) -> Iterator[None]:
    try:
        yield
    except (error.Error, MemoryError):
        raise
    except EOFError:
        raise error.OSError(f"{path}: the compressed data is truncated") from None
    # What the unpacking libraries raise for damaged input is undocumented, and of a dozen types.
    except Exception as cause:
        raise error.OSError(f"{path}: the file is corrupt or truncated: {cause}") from cause
