"""Opens a file for writing. Whatever the package writes under a user's name goes through here."""

import contextlib
import os
from collections.abc import Iterator
from typing import IO

from tulle import _core, error


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Yields a draft, which takes the place and the permissions of `path` if the block succeeds."""
    draft = _core.FileReplacement(path)
    try:
        with open(draft.descriptor, "wb", closefd=False) as file:
            yield file
        draft.commit()
    except error.Error:
        raise
    except OSError as cause:
        raise error.OSError(f"cannot write '{path}': {cause.strerror or cause}") from None
    finally:
        draft.discard()
