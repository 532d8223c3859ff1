"""Tables and figures as Markdown that also reads well in a terminal."""

from collections.abc import Iterable, Sequence

ABSENT = "-"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ABSENT
    for unit, scale in (("us", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.2f} s"


def ratio(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2f}x"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"
