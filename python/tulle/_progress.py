"""Progress bars for work that keeps a person waiting."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any


class Progress:
    """Work under way, as `progress` yields it."""

    def __init__(self, bar: Any) -> None:
        self._bar = bar

    def advance(self, amount: float = 1) -> None:
        """Counts `amount` more of the total as done."""
        if self._bar is not None:
            self.reach(self._bar.n + amount)

    def reach(self, done: float) -> None:
        """Sets how much of the total is done."""
        if self._bar is not None:
            self._bar.n = min(done, self._bar.total)
            self._bar.refresh()

    def describe(self, text: str) -> None:
        """Says what is being done now."""
        if self._bar is not None:
            self._bar.set_postfix_str(text)


def _is_watched() -> bool:
    # A notebook's stream is no terminal, but redraws a line as one does.
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel.")


@contextlib.contextmanager
def progress(title: str, total: float, *, show: bool | None = None) -> Iterator[Progress]:
    """Shows a bar on stderr while the block runs: by default, on a terminal or in a notebook."""
    if total <= 0 or sys.stderr is None or not (_is_watched() if show is None else show):
        yield Progress(None)
        return

    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}% |{bar:24}| {elapsed}{postfix}"
    with tqdm(desc=title, total=total, file=sys.stderr, leave=False, bar_format=layout) as bar:
        yield Progress(bar)
