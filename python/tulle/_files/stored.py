"""What is asked of a file, and what is found in it."""

from typing import NamedTuple

from tulle import error
from tulle._matrix.sources import Source


class Request(NamedTuple):
    dtype: str | None
    member: str | None
    columns: list[int]
    max_unpacked_bytes: int

    def check_size(self, name: str, unpacked_bytes: int) -> None:
        if unpacked_bytes > self.max_unpacked_bytes:
            raise error.MemoryError(
                f"{name}: it unpacks to more than the limit of {self.max_unpacked_bytes} bytes. "
                "If you trust it, raise max_unpacked_bytes"
            )


class Stored(NamedTuple):
    source: Source
    format: str
    field: str
    symmetry: str = "general"
    # Whether `source` is checked CSR, with sorted rows and no duplicates.
    is_canonical: bool = False
    # The type that the matrix had when it was written, if the file holds its values in a wider one.
    dtype: str | None = None
