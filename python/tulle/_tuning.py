"""Choosing the plans of products by measurement."""

from __future__ import annotations

import contextlib
import numbers
import sys
from collections.abc import Iterator

from tulle import _core, _expect, _progress


class _Bars:
    """One bar after another, each for as long as its search runs."""

    def __init__(self, show: bool | None) -> None:
        self._show = show
        self._exits = contextlib.ExitStack()
        self._bar = _progress.Progress(None)

    def report(self, product: str, fraction: float, tried: int, total: int, speedup: float) -> None:
        if fraction == 0:
            self.close()  # That of a search which was interrupted.
            bar = _progress.progress(f"Tuning {product}", 1, show=self._show)
            self._bar = self._exits.enter_context(bar)
        self._bar.reach(fraction)
        self._bar.describe(f"{tried} of {total} plans, best {speedup:.2f}x")
        if fraction == 1:
            self.close()

    def close(self) -> None:
        self._bar = _progress.Progress(None)
        self._exits.close()


@contextlib.contextmanager
def tuning(seconds: float = 10, *, progress: bool | None = None) -> Iterator[None]:
    """Chooses by measurement how the `SparseMatrix` products inside the block run.

    The first product of each pattern, type and class of widths on this thread tries the candidate
    plans for up to `seconds`. The best is recorded in the cache folder, and is used from then on,
    also outside the block and by other processes.

    A progress bar shows on a terminal and in a notebook, unless `progress` says otherwise.
    """
    if isinstance(seconds, bool) or not isinstance(seconds, numbers.Real):
        raise _expect.mismatch("tuning: seconds", "a number", seconds)
    if progress is not None:
        _expect.instance(progress, bool, "tuning: progress", "True, False or None")
    if isinstance(seconds, int):
        seconds = max(-sys.maxsize, min(seconds, sys.maxsize))
    bars = _Bars(progress)
    scope = _core.TuningScope(float(seconds), bars.report)
    try:
        yield
    finally:
        scope.close()
        bars.close()
