"""Compares _core.pyi with the built extension: names, parameters, defaults and types.

pybind11 states a signature only in a docstring, where mypy's stubtest does not look.
"""

import argparse
import ast
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tulle import _core

# pybind11's spellings, and the stub's, of what is one type here. A class that pybind11 names in
# C++, because it is registered later, could be anything.
_SPELLINGS = (
    (r"(\w+::)+\w+(<[^ ]*>)?", "object"),
    (r"numpy\.typing\.(NDArray|ArrayLike)", "NumpyArray"),
    (r"\b(tulle\._core|typing|collections\.abc)\.", ""),
    (r"SupportsInt( \| SupportsIndex)?", "int"),
    (r"SupportsFloat( \| SupportsIndex)?", "float"),
)
# What a parameter takes beside its own type.
_CONVERTED = {
    "float": {"int"},
    "str": {"bytes"},
    "Sequence": {"list", "tuple"},
    "Mapping": {"dict"},
}
# The stub's private aliases stand where the extension says no more than `tuple` or `object`.
_ANYTHING = re.compile(r"(object|Any|_\w+)$")
_ITEMWISE = {"Sequence", "Mapping", "list", "tuple", "dict"}


def signatures(function: object) -> list[ast.FunctionDef]:
    """One for each overload. Parameters that pybind11 calls arg0, arg1... have no names."""
    lines = (function.__doc__ or "").splitlines()
    is_overloaded = "Overloaded function." in lines
    found = []
    for line in [x for x in lines if re.match(r"\d+\. ", x)] if is_overloaded else lines[:1]:
        if match := re.fullmatch(r"[\w. ]*(\(.*\) -> .*)", line):
            text = re.sub(r"(.*\barg\d+: .*)\) -> (?!.*\) -> )", r"\1, /) -> ", match[1])
            for pattern, replacement in _SPELLINGS:
                text = re.sub(pattern, replacement, text)
            found += ast.parse(f"def f{text}: ...").body
    return found


def alternatives(annotation: ast.expr) -> Iterator[tuple[str, list[ast.expr]]]:
    """The name and the type arguments of each member of a union."""
    match annotation:
        case ast.BinOp(left, _, right):
            yield from (*alternatives(left), *alternatives(right))
        case ast.Subscript(ast.Name("Annotated"), ast.Tuple([inner, *_])):
            yield from alternatives(inner)
        case ast.Subscript(name, ast.Tuple(items)):
            yield ast.unparse(name), items
        case ast.Subscript(name, item):
            yield ast.unparse(name), [item]
        case _:
            yield ast.unparse(annotation), []


def fits(given: ast.expr | None, wanted: ast.expr | None) -> bool:
    return (
        given is None
        or wanted is None
        or all(any(fits_one(*g, *w) for w in alternatives(wanted)) for g in alternatives(given))
    )


def fits_one(name: str, items: list[ast.expr], wanted: str, wanted_items: list[ast.expr]) -> bool:
    if _ANYTHING.match(name) or _ANYTHING.match(wanted):
        return True
    if name != wanted and name not in _CONVERTED.get(wanted, ()):
        return False
    if wanted not in _ITEMWISE or not items or not wanted_items:
        return True
    if wanted == "Sequence":
        return all(fits(item, wanted_items[0]) for item in items if ast.unparse(item) != "...")
    return len(items) == len(wanted_items) and all(map(fits, items, wanted_items))


def parameters(function: ast.FunctionDef) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]


def form(function: ast.FunctionDef) -> tuple[object, ...]:
    """All that a call must agree with, but for the types."""
    arguments = function.args
    named = [parameter.arg for parameter in arguments.args if parameter.arg != "self"]
    keywords = [parameter.arg for parameter in arguments.kwonlyargs]
    defaults = [
        value and ast.unparse(value) for value in arguments.defaults + arguments.kw_defaults
    ]
    variadic = (arguments.vararg is None, arguments.kwarg is None)
    return len(parameters(function)), named, keywords, defaults, variadic


def agrees(stated: ast.FunctionDef, real: ast.FunctionDef) -> bool:
    pairs = zip(parameters(stated), parameters(real), strict=True)
    return (
        form(stated) == form(real)
        and all(fits(a.annotation, b.annotation) for a, b in pairs)
        and fits(real.returns, stated.returns)
    )


def function_faults(name: str, stated: ast.FunctionDef, member: Any) -> Iterator[str]:
    if inspect.isdatadescriptor(member) and not isinstance(member, property):
        return  # A class that was made without pybind11 states no types.
    decorators = {ast.unparse(decorator) for decorator in stated.decorator_list}
    for kind in (property, staticmethod):
        if isinstance(member, kind) != (kind.__name__ in decorators):
            yield f"{name} is a {kind.__name__} in only one of the stub and the extension"
            return
    function = member.fget if isinstance(member, property) else member
    real = signatures(getattr(function, "__func__", function))
    # A slot that was filled without pybind11 has no signature to compare.
    if real and not any(agrees(stated, overload) for overload in real):
        shown = " or ".join(f"({ast.unparse(f.args)}) -> {ast.unparse(f.returns)}" for f in real)
        yield f"{name} is {shown} in the extension"


def faults(body: list[ast.stmt], owner: object, prefix: str = "") -> Iterator[str]:
    members = vars(owner)
    declared = set()
    for node in body:
        if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.AnnAssign):
            continue
        name = ast.unparse(node.target) if isinstance(node, ast.AnnAssign) else node.name
        declared.add(name)
        member = members.get(name)
        if name not in members:
            yield f"{prefix}{name} is not in the extension"
        elif isinstance(node, ast.FunctionDef):
            yield from function_faults(prefix + name, node, member)
        elif isinstance(node, ast.ClassDef):
            bases = [base.__name__ for base in member.__bases__ if hasattr(_core, base.__name__)]
            if bases != [ast.unparse(base) for base in node.bases]:
                yield f"{name} has the bases {bases} in the extension"
            yield from faults(node.body, member, f"{name}.")
        elif not inspect.ismemberdescriptor(member) and (
            type(member).__name__ != ast.unparse(node.annotation)
        ):
            yield f"{prefix}{name} has the type {type(member).__name__} in the extension"
    for name in members:
        is_constructor = name == "__init__" and signatures(getattr(owner, name))
        if name not in declared and (is_constructor or not name.startswith("_")):
            yield f"{prefix}{name} is not in the stub"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    beside = Path(_core.__file__).with_name("_core.pyi")
    parser.add_argument("stub", nargs="?", type=Path, default=beside)
    stub = parser.parse_args().stub
    found = list(faults(ast.parse(stub.read_text("utf-8")).body, _core))
    for fault in found:
        print(f"{stub.name}: {fault}")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
