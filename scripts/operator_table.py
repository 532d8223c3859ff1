"""Rewrites the table of operators in docs/ops.md from the list that the tests walk."""

import inspect
import itertools
import operator
import re
import sys
from pathlib import Path

import tulle

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "ops.md"
HEADER = "| Group | Functions |\n|---|---|\n"


def function_of(name):
    return operator.attrgetter(name)(tulle if "." in name else tulle.ops)


def parameters_of(name):
    """As in a call, without annotations."""
    signature = inspect.signature(function_of(name))
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(bare)).replace("'", '"')


def cell(names):
    """Neighbours with the same parameters state them once."""
    runs = []
    for parameters, run in itertools.groupby(names, parameters_of):
        *others, last = run
        runs.append(", ".join([*(f"`{name}`" for name in others), f"`{last}{parameters}`"]))
    return "; ".join(runs)


def table(entries):
    groups = {}
    for entry in entries:
        groups.setdefault(entry.group, {})[entry.name] = None
    return HEADER + "".join(f"| {group} | {cell(names)} |\n" for group, names in groups.items())


def updated(text):
    import operator_list

    old = re.search(re.escape(HEADER) + r"(\|.*\n)*", text)
    return text[: old.start()] + table(operator_list.entries()) + text[old.end() :]


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT / "tests" / "python"))
    PAGE.write_text(updated(PAGE.read_text("utf-8")), "utf-8")
