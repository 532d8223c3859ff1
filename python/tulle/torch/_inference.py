"""The product on the CPU for values that stay the same: arranged once, and launched directly."""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from typing import Any

from torch import Tensor

from tulle import _core
from tulle._jit.place import choose
from tulle._jit.plan import plan_for
from tulle._jit.trace import Trace
from tulle._matrix import SparseMatrix
from tulle.torch._patterns import content

_MOST_LAUNCHES = 512

# A kernel, and what it reads of the matrix.
_Launch = tuple[_core.Function, list[_core.NDArray]]


class Arranged:
    """A pattern with a copy of its values."""

    def __init__(self, pattern: SparseMatrix, values: Tensor, source: Hashable) -> None:
        self.source = source
        self._matrix = pattern.with_values(values)
        self._pattern = pattern  # While it lives, no other has its id.
        self._launches: dict[Hashable, _Launch] = {}

    def _affine(self, x: Any, bias: Any = None) -> Any:
        y = x @ self._matrix.T
        return y if bias is None else y + bias

    def _prepare(self, dense: tuple[Tensor, ...]) -> _Launch:
        trace = Trace()
        inputs = [trace.add_array(array, "SparseLinear: an operand") for array in dense]
        graph = trace.graph([trace.follow(self._affine, inputs, {})])
        place = choose(trace.operands, self._matrix.target)
        plan = plan_for(graph, (None,) * len(graph.inputs), place.target)
        parts = plan.parts(trace.operands, place)
        return plan.function(parts), [array for _, part in parts for array in part.operands]

    def multiply(self, x: Tensor, bias: Tensor | None) -> Tensor:
        """x·Wᵀ + bias, for compact operands of the values' type."""
        dense = (x,) if bias is None else (x, bias)
        key = (x.shape, bias is None, _core.plan_epoch(), _core.get_num_threads())
        launch = self._launches.get(key)
        if launch is None:
            if len(self._launches) >= _MOST_LAUNCHES:
                self._launches.clear()
            launch = self._launches[key] = self._prepare(dense)
        y = x.new_empty(x.shape[0], self._pattern.shape[0])
        launch[0](*dense, *launch[1], y)
        return y


_by_storage: weakref.WeakKeyDictionary[object, Arranged] = weakref.WeakKeyDictionary()


def arranged(indices: Tensor, pattern: SparseMatrix, values: Tensor) -> Arranged:
    """It is kept with `indices`. The values are hashed, since not every write leaves a trace."""
    storage, source = indices.untyped_storage(), (id(pattern), content(values))
    found = _by_storage.get(storage)
    if found is None or found.source != source:
        found = _by_storage[storage] = Arranged(pattern, values, source)
    return found
