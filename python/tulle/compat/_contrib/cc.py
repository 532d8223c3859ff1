"""Linking with a C compiler, for the `fcompile` of `export_library`."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence

from tulle import _core, error

__all__ = ["create_shared", "cross_compiler"]

_Path = str | os.PathLike[str]


def create_shared(
    output: _Path,
    objects: _Path | Sequence[_Path],
    options: Sequence[str] | None = None,
    cc: _Path | None = None,
) -> None:
    """Link object files and C sources into a shared object. `cc` defaults to $CC, then to cc."""
    single = isinstance(objects, (str, os.PathLike))
    _core.create_shared(output, [objects] if single else objects, options, cc)


def cross_compiler(
    compile_func: _Path | Callable[..., object], base_options: Sequence[str] | None = None
) -> Callable[..., None]:
    """An `fcompile` that always passes `base_options` to a compiler, given by name or function."""
    if isinstance(base_options, str):
        raise error.TypeError("cross_compiler: base_options must be a list, not a string")
    link = (
        compile_func
        if callable(compile_func)
        else functools.partial(create_shared, cc=compile_func)
    )

    def fcompile(
        output: _Path, objects: Sequence[_Path], options: Sequence[str] | None = None
    ) -> None:
        link(output, objects, options=[*(base_options or ()), *(options or ())])

    return fcompile
