"""Benchmark cases: an operator and the width of its dense operand."""

import enum
from dataclasses import dataclass


class Operator(enum.Enum):
    """A product of the sparse matrix A [N, K] and a row-major dense operand."""

    LINEAR = "X[{width},K] @ A.T"
    SPMM = "A @ B[K,{width}]"


# Graphs and scientific matrices take the plain product; the name says which suite a figure is for.
_FAMILIES = {
    "linear": Operator.LINEAR,
    "spmm": Operator.SPMM,
    "graph": Operator.SPMM,
    "science": Operator.SPMM,
}


@dataclass(frozen=True)
class Case:
    name: str
    operator: Operator
    width: int

    @classmethod
    def parse(cls, name: str) -> "Case":
        """Reads a name such as "linear-256"."""
        family, _, width = name.partition("-")
        if family not in _FAMILIES or not width.isdecimal() or int(width) < 1:
            valid = ", ".join(f"{family}-N" for family in _FAMILIES)
            raise ValueError(f"unknown case '{name}' (valid: {valid}, for a width N of 1 or more)")
        return cls(name, _FAMILIES[family], int(width))

    @property
    def work(self) -> str:
        return self.operator.value.format(width=self.width)
