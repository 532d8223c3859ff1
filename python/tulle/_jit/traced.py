"""The values that a function sees while it is traced."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, error
from tulle import _dtypes as dtypes
from tulle._dispatch import above
from tulle._dispatch.blame import located
from tulle._dispatch.methods import Arithmetic, Method, both_ways, call, operator
from tulle._jit.graph import INPUT

# NumPy's names for what `tulle.ops` has under another.
_SYNONYMS = {"amax": "max", "amin": "min", "around": "round", "rint": "round", "fabs": "abs"}
_SYNONYMS |= {"true_divide": "divide", "expit": "sigmoid"}

_LEAKED = "a traced value is used outside the call of the jit function that made it; return it"


class _NoAttributeError(error.TypeError, AttributeError):
    """Lets `hasattr` work."""


def leaked() -> error.ValueError:
    return located(error.ValueError(_LEAKED))


def unsupported(what: str) -> error.TypeError:
    return located(error.TypeError(f"{what} is not supported on a traced value; see tulle.ops"))


def _call_for_numpy(name: str, arguments: Any, keywords: dict[str, Any]) -> Any:
    ours = _SYNONYMS.get(name, name)
    if ours not in above.ops.__all__:
        raise unsupported(f"numpy.{name}")
    if name == "where" and len(arguments) != 3:
        raise unsupported("numpy.where with one argument, whose result has no fixed shape,")
    return call(ours, f"numpy.{name}", arguments, keywords)


class Memory:
    """Stands for what an array and its views would share in NumPy."""

    __slots__ = ("is_overwritten", "is_the_callers")

    def __init__(self, is_the_callers: bool) -> None:
        self.is_the_callers, self.is_overwritten = is_the_callers, False


def overwritten() -> error.ValueError:
    return located(
        error.ValueError(
            "this traced value shares its elements with one that was updated in place, which a "
            "jit function cannot follow. Write x = x + y in place of x += y."
        )
    )


def _recorded(name: str) -> tuple[Method, Method]:
    """As `both_ways`. Without parallel edges, the function of `tulle.ops` would only record."""

    def method(general: Method, step: int) -> Method:
        def apply(self: Traced, other: Any) -> Any:
            trace = self._trace
            result = trace.record(name, (self, other)[::step]) if trace.is_open else None
            return general(self, other) if result is None or trace.has_edges else result

        return apply

    forward, reflected = both_ways(name)
    return method(forward, 1), method(reflected, -1)


def _in_place(name: str) -> Method:
    compute, _ = both_ways(name)

    def update(self: Traced, other: Any) -> Any:
        result = compute(self, other)
        if self._pattern is not None:
            return result
        memory = self._shared_memory()
        if memory.is_the_callers:
            raise located(
                error.ValueError(
                    "a jit function cannot update the caller's array in place. "
                    "Write x = x + y in place of x += y, and return the new value."
                )
            )
        # As for NumPy's scalars, or where NumPy has no meaning for it, the name is only rebound.
        own, new = self._spec, result._spec
        if not own.shape or own[:2] != new[:2] or dtypes.kind(own.dtype) < dtypes.kind(new.dtype):
            return result
        result = result if new == own else result.astype(own.dtype)
        if self._trace.heeds_no_grad and self._trace._stops_gradients():
            result = self._trace.record("detach", (result, self))
        memory.is_overwritten = True
        self._become(result)
        self._memory = Memory(is_the_callers=False)
        return self

    return update


class Traced(_core.Recorded, Arithmetic):
    """An array or a sparse matrix whose shape and type are known, and whose elements are not."""

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self._trace.shown(self._spec.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return arrays.numpy_dtype(self._spec.dtype)

    def __len__(self) -> int:
        if not self.ndim:
            raise located(error.TypeError("a traced value without axes has no len()"))
        return self.shape[0]

    def __iter__(self) -> Iterator[Traced]:
        return iter([self[row] for row in range(len(self))])

    __add__, __radd__ = _recorded("add")
    __sub__, __rsub__ = _recorded("subtract")
    __mul__, __rmul__ = _recorded("multiply")
    __truediv__, __rtruediv__ = _recorded("divide")
    __matmul__, __rmatmul__ = both_ways("matmul")
    __lshift__, __rlshift__ = both_ways("left_shift")
    __rshift__, __rrshift__ = both_ways("right_shift")
    __eq__, __ne__ = operator("equal"), operator("not_equal")
    __hash__ = object.__hash__
    __getitem__ = operator("_subscript")

    __iadd__, __isub__, __imul__ = map(_in_place, ("add", "subtract", "multiply"))
    __itruediv__, __ifloordiv__, __imod__ = map(_in_place, ("divide", "floor_divide", "mod"))
    __ipow__, __imatmul__ = map(_in_place, ("power", "matmul"))
    __iand__, __ior__, __ixor__ = map(_in_place, ("bitwise_and", "bitwise_or", "bitwise_xor"))
    __ilshift__, __irshift__ = map(_in_place, ("left_shift", "right_shift"))

    T = property(operator("transpose"))
    astype, clip, round = operator("astype"), operator("clip"), operator("round")
    squeeze, swapaxes, take = operator("squeeze"), operator("swapaxes"), operator("take")
    ravel = operator("ravel")
    dot, toarray = operator("dot"), operator("_to_dense")

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def reshape(self, *shape: Any, **keywords: Any) -> Any:
        return operator("reshape")(self, shape[0] if len(shape) == 1 else shape, **keywords)

    def transpose(self, *axes: Any) -> Any:
        return operator("transpose")(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, *arguments: Any, **keywords: Any) -> Any:
        return self.ravel(*arguments, **keywords).copy()

    def copy(self) -> Traced:
        if self._pattern is not None:
            return self
        result: Traced = self._trace.lift(self, "copy")._twin()
        result._memory = Memory(is_the_callers=False)
        return result

    __copy__ = copy

    def _shared_memory(self) -> Memory:
        if self._memory is None:
            self._memory = Memory(is_the_callers=self._ref[0] == INPUT)
        return self._memory

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        if method != "__call__":
            raise unsupported(f"numpy.{ufunc.__name__}.{method}")
        if "out" in keywords:
            raise unsupported("writing into an array, as out= and += on a NumPy array do,")
        return _call_for_numpy(ufunc.__name__, operands, keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if function in (np.shape, np.ndim):
            return getattr(self, function.__name__)
        if function.__module__ != "numpy":
            raise unsupported(f"{function.__module__}.{function.__name__}")
        return _call_for_numpy(function.__name__, arguments, keywords)

    @classmethod
    def __torch_function__(cls, function: Any, *details: Any, **more: Any) -> NoReturn:
        # PyTorch's operators take this for NotImplemented, and Python then calls ours.
        raise unsupported(f"PyTorch's {getattr(function, '__name__', 'function')}")

    def _refuse(self, use: str) -> NoReturn:
        if not self._trace.is_open:
            raise leaked()
        raise located(
            error.TypeError(f"the elements of a traced value are not known yet, so {use}")
        )

    def __bool__(self) -> NoReturn:
        self._refuse("if, while, and, or and not cannot use it; use tulle.ops.where")

    def __index__(self, *digits: object) -> NoReturn:
        self._refuse("it cannot become a Python number; use the functions of tulle.ops")

    __int__ = __float__ = __complex__ = __round__ = __trunc__ = item = __index__

    def __array__(self, *arguments: object, **keywords: object) -> NoReturn:
        self._refuse("it cannot become a NumPy array; use the functions of tulle.ops")

    tolist = __array__

    def __setitem__(self, subscripts: object, value: object) -> NoReturn:
        raise unsupported("assigning to elements")

    def __getattr__(self, name: str) -> NoReturn:
        mistake = _NoAttributeError(f"a traced value has no attribute {name!r}; see tulle.ops")
        raise mistake if name.startswith("_") else located(mistake)

    def __repr__(self) -> str:
        kind, shape, dtype, _ = self._spec
        return f"<traced {kind} shape={shape}, dtype={dtype}>"
