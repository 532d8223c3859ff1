"""What `torch.compile` reads in place of a public function of Tulle's.

It puts one opaque step in its graph. That takes the tensors among the arguments, and an *outline*
of the rest, made of constants. Its later stages run the step, and `recording` meets them there.
"""

from __future__ import annotations

import itertools
import operator
import types
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.variables.builtin import BUILTIN_TO_TENSOR_RFN_MAP
from torch.fx.experimental.symbolic_shapes import guard_scalar

from tulle import _core
from tulle._dispatch.detect import FUNCTIONS
from tulle._matrix.edge_list import EdgeList, Edges
from tulle._matrix.live import LiveMatrix, View
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.staleness import check_in_place
from tulle._matrix.tensor import SparseTensor
from tulle._te.semiring import Semiring

# Dynamo hands `A @ x` to `__torch_function__` with its operands swapped. Its table of reflected
# operators lacks this one, so the call would look just like `x @ A`.
BUILTIN_TO_TENSOR_RFN_MAP.setdefault(operator.matmul, torch.Tensor.__rmatmul__)

_TUPLES: dict[str, Any] = {"tuple": tuple, "list": list, "View": View._make, "Edges": Edges._make}

# Matrices and edge lists by their names in outlines.
_named: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_serials = itertools.count()
# Those that steps have made, where compiled code finds them. They go when their source does.
_made = types.SimpleNamespace()
# What the step that was traced last has returned.
_last = types.SimpleNamespace()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _name_of(value: Any) -> str:
    name = next((name for name, known in _named.items() if known is value), None)
    if name is None:
        _named[name := f"object{next(_serials)}"] = value
    return name


def _outline(value: Any, tensors: list[Any], objects: dict[str, Any]) -> Any:
    """Moves the tensors and the objects within `value` to those two."""
    if isinstance(value, (torch.Tensor, np.ndarray)):
        is_tensor = isinstance(value, torch.Tensor)
        tensors.append(value if is_tensor else torch.as_tensor(value))
        return "tensor" if is_tensor else "ndarray", len(tensors) - 1
    if isinstance(value, LiveMatrix):
        check_in_place(value._tensor)
        parts = (value._base, value._tensor, value._view, value._edges)
        return "live", _outline(parts, tensors, objects)
    if isinstance(value, SparseTensor):
        return "levels", _outline((value._native, value._last), tensors, objects)
    if isinstance(value, (SparseMatrix, EdgeList, Semiring, _core.SparseTensor)):
        name = _name_of(value)
        objects[name] = value
        return "object", name
    if isinstance(value, (tuple, list)):
        kind = "list" if isinstance(value, list) else "tuple"
        kind = "View" if isinstance(value, View) else "Edges" if isinstance(value, Edges) else kind
        return kind, tuple([_outline(item, tensors, objects) for item in value])
    if isinstance(value, type):
        return "constant", np.dtype(value).name
    return "constant", guard_scalar(value) if isinstance(value, (int, float)) else value


def _filled(outline: Any, tensors: Any, objects: Any, has_arrays: bool) -> Any:
    kind, contents = outline
    if kind in ("tensor", "ndarray"):
        return tensors[contents].numpy() if has_arrays and kind == "ndarray" else tensors[contents]
    if kind == "object":
        return objects[contents] if contents in objects else getattr(_made, contents)
    if kind == "live":
        matrix = LiveMatrix.__new__(LiveMatrix)
        matrix._hold_tensor(*_filled(contents, tensors, objects, has_arrays))
        return matrix
    if kind == "levels":
        return SparseTensor._wrap(*_filled(contents, tensors, objects, has_arrays))
    if kind == "constant":
        return contents
    return _TUPLES[kind]([_filled(item, tensors, objects, has_arrays) for item in contents])


def _run(name: str, outline: Any, tensors: Any) -> tuple[Any, ...]:
    arguments, keywords = _filled(outline, tensors, _named, has_arrays=False)
    results: list[Any] = []
    objects: dict[str, Any] = {}
    outlined = _outline(FUNCTIONS[name](*arguments, **dict(keywords)), results, objects)
    _last.outline, _last.objects = outlined, objects
    return tuple(results)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _step(name: str, outline: Any, *tensors: Any) -> tuple[Any, ...]:
    return _run(name, outline, tensors)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _last_outline(given: tuple[str, ...]) -> Any:
    for name, value in vars(_last).pop("objects").items():
        if name not in given and not hasattr(_made, name):
            setattr(_made, name, value)
            for source in given[:1]:
                weakref.finalize(_named[source], vars(_made).pop, name, None)
    return _last.outline


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_constant(name: str, outline: Any) -> bool:
    """Runs a step that takes no tensors. One that gives none needs no place in the graph."""
    return not _run(name, outline, ())


def _has(value: Any, is_wanted: Callable[[Any], bool]) -> bool:
    if isinstance(value, (tuple, list)):
        return any(_has(item, is_wanted) for item in value)
    return is_wanted(value._last if isinstance(value, SparseTensor) else value)


def _is_pytorchs(value: Any) -> bool:
    return isinstance(value, (torch.Tensor, LiveMatrix))


def _may_be_stale(value: Any) -> bool:
    return isinstance(value, LiveMatrix) and len(value._origins) > 0


@torch.compiler.disable  # type: ignore[untyped-decorator]
def outside_the_graph(function: Any, arguments: Any, keywords: Any) -> Any:
    return function(*arguments, **keywords)


def call(name: str, arguments: Any, keywords: Any) -> Any:
    given = (arguments, tuple(keywords.items()))
    tensors: list[Any] = []
    objects: dict[str, Any] = {}
    outline = _outline(given, tensors, objects)
    # The graph has tensors for NumPy's arrays, so it could not give what NumPy's alone give.
    is_numpys = len(tensors) > 0 and not _has(given, _is_pytorchs)
    if is_numpys or keywords.get("out") is not None or _has(given, _may_be_stale):
        return outside_the_graph(FUNCTIONS[name], arguments, keywords)
    results = () if not tensors and _is_constant(name, outline) else _step(name, outline, *tensors)
    return _filled(_last_outline(tuple(objects)), results, objects, has_arrays=True)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _needs_one_graph() -> bool:
    return bool(InstructionTranslator.current_tx().one_graph)


def call_jitted(jitted: Any, arguments: Any, keywords: Any) -> Any:
    """As one step, the function would hide what it closes over. So it is read, or run outside."""
    if _needs_one_graph():
        return jitted._function(*arguments, **keywords)
    return outside_the_graph(jitted, arguments, keywords)
