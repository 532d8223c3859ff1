"""Unpacks gzip, bzip2 and xz as they are read, up to a limit."""

import contextlib
import gzip
import importlib
import io
import os
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

from tulle import error
from tulle._files.stored import Request

CHUNK_BYTES = 1 << 20

_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh[1-9]": "bz2", rb"\xfd7zXZ\x00": "lzma"}
_HEAD_BYTES = 512


class _Streams(io.RawIOBase):
    """bzip2 or xz streams, one after another, with zeros allowed between them.

    `bz2.open` and `lzma.open` take padding, and a damaged later stream, for the end of the file.
    """

    def __init__(self, file: IO[bytes], start_stream: Callable[[], Any]) -> None:
        self._file, self._start_stream = file, start_stream
        self._rewind()

    def _rewind(self) -> None:
        self._file.seek(0)
        self._stream, self._position = self._start_stream(), 0

    def _unpack(self, size: int) -> bytes:
        data = b""
        while size and not data:
            packed = b""
            if self._stream.eof:
                packed = self._stream.unused_data.lstrip(b"\0")
                while not packed:
                    if not (following := self._file.read(io.DEFAULT_BUFFER_SIZE)):
                        return b""
                    packed = following.lstrip(b"\0")
                self._stream = self._start_stream()
            elif self._stream.needs_input:
                packed = self._file.read(io.DEFAULT_BUFFER_SIZE)
                if not packed:
                    raise EOFError
            data = self._stream.decompress(packed, size)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self._unpack(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        goal = {os.SEEK_SET: 0, os.SEEK_CUR: self._position}[whence] + offset
        if goal < self._position:
            self._rewind()
        while self._unpack(min(goal - self._position, CHUNK_BYTES)):
            pass
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


class Limited(io.BufferedIOBase):
    """Unpacked bytes, which cannot be read or skipped past the limit."""

    def __init__(self, stream: Any, name: str, request: Request) -> None:
        self._stream, self._name, self._request = stream, name, request

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(CHUNK_BYTES), b""))
        if size > CHUNK_BYTES:  # Such a size may be a header's claim.
            self._request.check_size(self._name, self.tell() + size - CHUNK_BYTES)
        data: bytes = self._stream.read(size)
        self._request.check_size(self._name, self.tell())
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._request.check_size(self._name, offset)
        return int(self._stream.seek(offset, whence))

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1, /) -> bytes:
        return self.read(size)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return int(self._stream.tell())


def head_of(stream: IO[bytes]) -> bytes:
    """Enough to tell formats apart, tar included."""
    head = stream.read(_HEAD_BYTES)
    stream.seek(0)
    return head


def compression_of(head: bytes) -> str | None:
    return next((name for magic, name in _COMPRESSIONS.items() if re.match(magic, head)), None)


@contextlib.contextmanager
def unpacked(stream: IO[bytes], name: str, request: Request) -> Iterator[Any]:
    kind = compression_of(head_of(stream))
    if kind is None:
        yield stream
        return
    reader: io.BufferedIOBase
    if kind == "gzip":
        reader = gzip.GzipFile(fileobj=stream, mode="rb")
    else:
        # Python can be built without either module.
        decompressor = getattr(importlib.import_module(kind), f"{kind.upper()}Decompressor")
        reader = io.BufferedReader(_Streams(stream, decompressor))
    with reader:
        yield Limited(reader, name, request)


@contextlib.contextmanager
def damage_reported(path: str) -> Iterator[None]:
    try:
        yield
    except (error.Error, MemoryError):
        raise
    except ImportError as cause:
        raise error.OSError(f"{path}: this Python cannot unpack it: {cause}") from None
    except EOFError:
        raise error.OSError(f"{path}: the compressed data is truncated") from None
    # What the unpacking libraries raise for damaged input is undocumented, and of a dozen types.
    except Exception as cause:
        raise error.OSError(f"{path}: the file is corrupt or truncated: {cause}") from cause
