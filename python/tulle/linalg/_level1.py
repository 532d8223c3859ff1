"""Level 1 of BLAS: operations on dense vectors of one length, type and device."""

from __future__ import annotations

import functools
import numbers
from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, _expect, error
from tulle import _dtypes as dtypes
from tulle._dispatch import context
from tulle._dispatch.detect import is_recording, visible
from tulle._jit.graph import Spec
from tulle._jit.operands import device_of, empty_like, moved, readable, spec_of
from tulle._jit.run import choose
from tulle._jit.trace import current, traceable
from tulle._jit.traced import Traced, leaked, unsupported
from tulle._matrix.matrix import SparseMatrix
from tulle.ops._elementwise import astype

_REDUCTIONS = ("dot", "sum", "nrm1", "nrm2")

# The least magnitude that rounds to infinity.
_FLOAT32_END = float.fromhex("0x1.ffffffp127")


def _vector(name: str, role: str, value: Any) -> Any:
    """An array or a traced value of a type that the routine takes."""
    where = f"{name}: {role}"
    if isinstance(value, SparseMatrix) or (type(value) is Traced and value._pattern):
        raise error.TypeError(f"{where} must be a dense vector, but is a sparse matrix")
    vector = value if type(value) is Traced else readable(value, where)
    dtype = _dtype_of(vector, where)
    if dtypes.is_floating(dtype):
        return vector
    wanted = dtypes.total(dtype) if name == "sum" else "float64"
    return vector if dtype == wanted else astype(vector, wanted)


def _dtype_of(vector: Any, where: str = "a vector") -> str:
    return (vector._spec if type(vector) is Traced else spec_of(vector, where)).dtype


def _scalar(name: str, role: str, value: Any) -> Any:
    """A float, an array or a traced value."""
    where = f"{name}: {role}"
    if isinstance(value, (numbers.Real, np.bool_)):
        try:
            return float(value)
        except OverflowError:
            raise error.ValueError(f"{where} is beyond the range of float64") from None
    if type(value) is Traced and not value._pattern:
        return value
    if not hasattr(value, "__dlpack__") or isinstance(value, np.generic):
        raise _expect.mismatch(where, "a real number or an array without axes", value)
    return readable(value, where)


def _lift(value: Any, working: str, where: str) -> Traced:
    if type(value) is not float:
        return current().lift(value, where)
    if working == "float32" and _FLOAT32_END <= abs(value) < np.inf:
        raise error.ValueError(f"{where} is {value}, which is too large for float32")
    return current().add_number(value, working, where)


def _record(name: str, operands: dict[str, Any]) -> Any:
    working = dtypes.common(_dtype_of(operands["x"]), "float32")
    lifted = [_lift(value, working, f"{name}: {role}") for role, value in operands.items()]
    return current().record(f"linalg.{name}", lifted)


def _run_elsewhere(name: str, arguments: dict[str, Any], device: _core.Context) -> None:
    """Runs on copies of the host's arrays."""
    copies = {role: x if type(x) is float else moved(x, device) for role, x in arguments.items()}
    _core.run_level1(name, tuple(copies), tuple(copies.values()))
    arrays.view(copies["out"], "a copy").copyto(arrays.view(arguments["out"], f"{name}: out"))


def _run(name: str, operands: dict[str, Any], out: Any) -> Any:
    x = operands["x"]
    if out is None:
        _, shape, dtype, _ = spec_of(x)
        out = empty_like(x, Spec("array", () if name in _REDUCTIONS else shape, dtype))
    else:
        arrays.check_writable(out, f"{name}: out")
        arrays.note_written(out)
    arguments = {**operands, "out": out}
    device = choose((x,)).device
    if device != arrays.HOST and all(
        type(value) is float or device_of(value) == arrays.HOST for value in arguments.values()
    ):
        _run_elsewhere(name, arguments, device)
    else:
        _core.run_level1(name, tuple(arguments), tuple(arguments.values()))
    return out


def _lift_tensor(value: Any, where: str) -> Any:
    return current().lift(value, where) if arrays.is_torch(value) else value


def _apply(name: str, out: Any, **given: Any) -> Any:
    is_traced = context.is_tracing()
    is_recorded = is_recording() or any(map(arrays.needs_gradient, given.values()))
    if out is None and not is_traced and is_recorded:
        return traceable(functools.partial(_apply, name, None))(**given)
    if is_traced:
        given = {role: _lift_tensor(x, f"{name}: {role}") for role, x in given.items()}
    if is_traced and out is not None:
        raise unsupported(f"{name} with out=")
    operands = {
        role: (_vector if role in ("x", "y") else _scalar)(name, role, value)
        for role, value in given.items()
    }
    if is_traced:
        return _record(name, operands)
    if Traced in map(type, operands.values()):
        raise leaked()
    return _run(name, operands, out)


@visible
def scale(alpha: Any, x: Any, *, out: Any = None) -> Any:
    """`alpha * x`. `out` may be `x`."""
    return _apply("scale", out, alpha=alpha, x=x)


@visible
def axpy(alpha: Any, x: Any, y: Any, *, out: Any = None) -> Any:
    """`alpha * x + y`. `y` changes only if it is also `out`."""
    return _apply("axpy", out, alpha=alpha, x=x, y=y)


@visible
def axpby(alpha: Any, x: Any, beta: Any, y: Any, *, out: Any = None) -> Any:
    """`alpha * x + beta * y`. With `beta=0`, the elements of `y` take no part."""
    return _apply("axpby", out, alpha=alpha, x=x, beta=beta, y=y)


@visible
def add(x: Any, y: Any, *, out: Any = None) -> Any:
    """`x + y`. `out` may be either."""
    return _apply("add", out, x=x, y=y)


@visible
def subtract(x: Any, y: Any, *, out: Any = None) -> Any:
    """`x - y`. `out` may be either."""
    return _apply("subtract", out, x=x, y=y)


@visible
def multiply(x: Any, y: Any, *, out: Any = None) -> Any:
    """`x * y`, element by element. `out` may be either."""
    return _apply("multiply", out, x=x, y=y)


@visible
def divide(x: Any, y: Any, *, out: Any = None) -> Any:
    """`x / y`, element by element. `out` may be either."""
    return _apply("divide", out, x=x, y=y)


@visible
def dot(x: Any, y: Any, *, out: Any = None) -> Any:
    """The sum of the products, worked out in float64, as an array without axes."""
    return _apply("dot", out, x=x, y=y)


@visible
def sum(x: Any, *, out: Any = None) -> Any:
    """The sum, as an array without axes; of 64 bits for integers and booleans."""
    return _apply("sum", out, x=x)


@visible
def nrm1(x: Any, *, out: Any = None) -> Any:
    """The sum of the magnitudes, as an array without axes."""
    return _apply("nrm1", out, x=x)


@visible
def nrm2(x: Any, *, out: Any = None) -> Any:
    """The Euclidean length, which overflows or underflows only if the result does."""
    return _apply("nrm2", out, x=x)
