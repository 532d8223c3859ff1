"""What an exported function sees in place of its batch size."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from tulle import error


class FreeLength:
    """A length that may be compared with its like, or be part of a shape for `reshape`.

    Any other use calls `note_use` and raises, since the result would hold for this length alone.
    """

    def __init__(self, length: int, note_use: Callable[[], None]) -> None:
        self.length = length
        self._note_use = note_use

    def _refuse(self, *others: object, **options: object) -> NoReturn:
        self._note_use()
        raise error.TypeError("export: the batch size is not a number")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FreeLength) or other.length != self.length:
            self._refuse()
        return True

    def __repr__(self) -> str:
        return "batch"

    __hash__ = __bool__ = __index__ = __array__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __pow__ = __rpow__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __mod__ = __rmod__ = _refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _refuse
