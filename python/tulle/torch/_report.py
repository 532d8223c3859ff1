"""What `sparsify` and `accelerate` tell their callers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple


class Decision(NamedTuple):
    """What was done with one layer, under its first name in the model."""

    name: str
    swapped: bool
    reason: str


class Report(str):
    """What `sparsify` or `accelerate` did, as text.

    `layers` has a `Decision` for each layer of a kind that could be swapped. `left` has the reason
    for each weight that is still dense, or each graph layer that is still as it was, by its name.
    """

    layers: tuple[Decision, ...]
    left: dict[str, str]


def written(
    user: str,
    decisions: Sequence[Decision],
    noun: str,
    left: dict[str, str],
    others: dict[str, str],
) -> Report:
    """`left` has the dense weights of the layers in `decisions`, and `others` all the rest."""
    swapped = sum(decision.swapped for decision in decisions)
    lines = [f"{user}: swapped {swapped} of {len(decisions)} {noun}"]
    groups = defaultdict(list)
    for name, is_swapped, reason in (*decisions, *((n, False, r) for n, r in others.items())):
        groups["swapped" if is_swapped else "left", reason].append(name or "the model")
    for (verb, reason), names in groups.items():
        more = f" and {len(names) - 3} more" * (len(names) > 3)
        lines.append(f"  {verb} {', '.join(names[:3])}{more}: {reason}")
    report = Report("\n".join(lines))
    report.layers, report.left = tuple(decisions), left | others
    return report
