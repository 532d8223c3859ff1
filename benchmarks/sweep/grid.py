"""The axes of the sweep, and what it asks of a job at a point of them."""

import fnmatch
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from benchmarks.race import Call

INTERFACES = ("numpy", "torch", "jit", "exported")
# The error allowed in each type, as a share of the result's largest element.
TOLERANCES = {
    "float32": 1e-4,
    "float64": 1e-9,
    "float16": 1e-2,
    "bfloat16": 5e-2,
    "int32": 1e-9,
    "int8": 1e-9,
}
FLOATS = ("float32", "float64", "float16", "bfloat16")
NARROW = ("float16", "bfloat16", "int8")
# A matrix of scale n is 6n × 7n.
SCALES = {"small": 3, "medium": 50, "large": 250}
DENSITIES = (0.01, 0.1, 0.4)


class Point(NamedTuple):
    scale: int
    dtype: str
    # None where all operands are arrays.
    density: float | None


class Trial(NamedTuple):
    """A job at one point."""

    # Takes the operands, which are NumPy arrays and sparse matrices.
    call: Callable[..., Any]
    operands: Sequence[Any]
    expected: Any
    # Those that fail or are wrong drop out.
    peers: dict[str, list[Call]]


class Job(NamedTuple):
    operator: str
    variant: str
    trial: Callable[[Point], Trial]
    is_sparse: bool = True
    types: Sequence[str] = FLOATS
    interfaces: Sequence[str] = INTERFACES

    @property
    def name(self) -> str:
        return f"{self.operator} ({self.variant})" if self.variant else self.operator


def named(jobs: Sequence[Job], patterns: Collection[str]) -> list[Job]:
    """The jobs whose operators match a pattern, or all if there is none."""
    operators = {job.operator for job in jobs}
    wanted = set() if patterns else operators
    for pattern in patterns:
        if not (matches := fnmatch.filter(operators, pattern)):
            raise ValueError(f"no operator is '{pattern}' (valid: {', '.join(sorted(operators))})")
        wanted.update(matches)
    return [job for job in jobs if job.operator in wanted]
