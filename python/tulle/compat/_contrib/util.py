"""Temporary folders."""

from __future__ import annotations

import os
import weakref

from tulle import _expect

__all__ = ["TempDirectory", "tempdir"]


class TempDirectory:
    """A new folder, which is removed with this object."""

    def __init__(self) -> None:
        import tempfile  # It takes longer to import than all of Tulle.

        self.temp_dir = tempfile.mkdtemp(prefix="tulle-")
        self._remove = weakref.finalize(self, _remove, self.temp_dir, os.getpid())

    def relpath(self, name: str) -> str:
        """The full path of `name` in the folder."""
        return os.path.join(self.temp_dir, _expect.text(name, "relpath: name"))

    def listdir(self) -> list[str]:
        return sorted(os.listdir(self.temp_dir))

    def remove(self) -> None:
        """Removes the folder and its contents now."""
        self._remove()


def tempdir() -> TempDirectory:
    """Makes a temporary folder."""
    return TempDirectory()


def _remove(path: str, owner: int) -> None:
    import shutil

    # A forked child must leave its parent's folder alone.
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
