"""The exceptions that Tulle raises.

Each is a `tulle.Error`, and also the built-in exception of the same name.
"""

import builtins

__all__ = [
    "Error",
    "IndexError",
    "InternalError",
    "MemoryError",
    "OSError",
    "ScheduleError",
    "TypeError",
    "ValueError",
]


class Error(RuntimeError):
    """Base of Tulle's exceptions. The message says where, what was expected and what was found."""


class ValueError(Error, builtins.ValueError):
    """An argument of the right kind with a wrong value: a shape, a coordinate, an option."""


class IndexError(ValueError, builtins.IndexError):
    """A subscript that does not fit a matrix."""


class TypeError(Error, builtins.TypeError):
    """An argument of the wrong kind or data type, or a wrong number of arguments."""


class ScheduleError(ValueError):
    """A schedule that is illegal, or that cannot be honoured."""


class OSError(Error, builtins.OSError):
    """A file or library that cannot be opened, read or written."""


class MemoryError(Error, builtins.MemoryError):
    """An allocation that cannot be satisfied."""


class InternalError(Error):
    """A bug in Tulle itself."""
