"""Checks the arrays that a model is called with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle import error
from tulle._jit.graph import Spec
from tulle._jit.operands import readable, spec_of
from tulle.onnx._reading import Port


def in_order(ports: Sequence[Port], given: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
    names = [port.name for port in ports]
    if len(given) == len(names) and not named:
        return list(given)
    rest = names[len(given) :]
    if len(given) > len(names):
        mistake = f"got {len(given)} inputs"
    elif unknown := [name for name in named if name not in rest]:
        mistake = f"got {unknown[0]!r}" + " twice" * (unknown[0] in names)
    elif missing := [name for name in rest if name not in named]:
        mistake = f"lacks {', '.join(map(repr, missing))}"
    else:
        return [*given, *(named[name] for name in rest)]
    raise error.TypeError(f"the model takes {', '.join(map(str, ports))}, but {mistake}")


def wrong_type(port: Port, found: str) -> error.TypeError:
    return error.TypeError(f"the input {port.name!r} must have dtype {port.dtype}, but has {found}")


def _typed(port: Port, value: Any) -> tuple[Any, Spec]:
    """An array converts only where nothing is lost. Python's numbers have no width to lose."""
    where = f"the input {port.name!r}"
    array = readable(value, where)
    spec = spec_of(array, where)
    if spec.dtype == port.dtype:
        return array, spec
    wanted = arrays.numpy_dtype(port.dtype)
    is_safe = np.can_cast(arrays.numpy_dtype(spec.dtype), wanted)
    if arrays.is_torch(array) and is_safe:
        return arrays.converted(array, port.dtype), spec._replace(dtype=port.dtype)
    if isinstance(array, np.ndarray):
        with np.errstate(all="ignore"):
            converted = array.astype(wanted)
        is_plain = isinstance(value, (list, tuple, int, float))
        if is_safe or (is_plain and (wanted.kind not in "biu" or (converted == array).all())):
            return converted, spec._replace(dtype=port.dtype)
    raise wrong_type(port, spec.dtype)


def check_shapes(ports: Sequence[Port], shapes: Sequence[tuple[int, ...]]) -> None:
    """Axes of one name have one length."""
    lengths: dict[str, int] = {}
    for port, shape in zip(ports, shapes, strict=True):
        if port.shape is None:
            continue
        earlier = len(lengths)
        fits = len(port.shape) == len(shape)
        for wanted, found in zip(port.shape, shape, strict=False):
            length = lengths.setdefault(wanted, found) if isinstance(wanted, str) else wanted
            fits &= length is None or length == found
        if not fits:
            known = {name: f"{name} = {n}" for name, n in list(lengths.items())[:earlier]}
            shown = ", ".join("?" if n is None else known.get(str(n), str(n)) for n in port.shape)
            raise error.ValueError(
                f"the input {port.name!r} must have shape [{shown}], but has {list(shape)}"
            )


def checked(ports: Sequence[Port], values: Sequence[Any]) -> tuple[list[Any], list[Spec]]:
    """Arrays of the inputs' types and shapes."""
    pairs = [_typed(port, value) for port, value in zip(ports, values, strict=True)]
    check_shapes(ports, [spec.shape for _, spec in pairs])
    return [array for array, _ in pairs], [spec for _, spec in pairs]
