"""The gradient of each operator of the registry. The modules of `rules` fill the table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tulle import error


class Step(NamedTuple):
    """One node of a graph, in traced values, as the rule for one of its operands sees it.

    The gradient of a sparse value is a vector, with an element for each of its entries.
    """

    operator: str
    operands: Sequence[Any]
    attributes: Mapping[str, Any]
    results: Sequence[Any]
    # Those of the results. Of several, any may be None, which stands for zeros.
    gradients: Sequence[Any]
    # That of the operand whose gradient is asked for.
    position: int

    @property
    def x(self) -> Any:
        """The operand whose gradient is asked for."""
        return self.operands[self.position]

    @property
    def other(self) -> Any:
        """The other one of the first two operands."""
        return self.operands[1 - self.position]

    @property
    def y(self) -> Any:
        return self.results[0]

    @property
    def dy(self) -> Any:
        return self.gradients[0]


# Gives the gradient of `step.x`, in any floating type and in a shape that `step.x` broadcasts to.
# What it records is kept for all operands with the same specs, so it may depend on nothing else.
Rule = Callable[[Step], Any]

_RULES: dict[str, Sequence[Rule | None]] = {}


def define(operator: str, *rules: Rule | None) -> None:
    """One rule for each operand; the last also serves any further ones.

    None says that the results do not vary with that operand, such as one that lends its pattern.
    """
    _RULES[operator] = rules


def missing(what: str) -> error.TypeError:
    return error.TypeError(
        f"{what} has no gradient, but an operand requires one. "
        "Detach that operand, or call it under torch.no_grad()."
    )


def rule_for(operator: str, position: int) -> Rule | None:
    if operator not in _RULES:
        raise missing(operator)
    rules = _RULES[operator]
    return rules[min(position, len(rules) - 1)]
