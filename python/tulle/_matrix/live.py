"""A sparse matrix whose values are a PyTorch tensor."""

from __future__ import annotations

import copy
import operator
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, error
from tulle import _dtypes as dtypes
from tulle._dispatch import above
from tulle._dispatch.detect import is_recording, visible
from tulle._dispatch.methods import both_ways
from tulle._matrix import product, staleness
from tulle._matrix.edge_list import Edges
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.staleness import Origin
from tulle.target import Target

_VALUES = "with_values: data"

_multiply_on_left, _multiply_on_right = both_ways("matmul")


def is_live(values: Any) -> bool:
    """Whether a matrix holds these values themselves. A frozen parameter may be loaded later."""
    return arrays.is_torch(values) and (
        values.requires_grad or staleness.trained_owner(values) is not None or is_recording()
    )


class View(NamedTuple):
    """The steps from a tensor to a matrix's values. They are taken again at each use."""

    # Whether a tensor on a GPU follows the matrix to another device.
    moves: bool = False
    # Adds the values of parallel edges, if the tensor has one for each edge.
    merger: SparseMatrix | None = None
    conversions: tuple[str, ...] = ()
    # Whether the matrix is the transpose of the one that has those values.
    is_turned: bool = False

    def values_of(self, tensor: Any) -> Any:
        """Of the tensor, or of the traced value that stands for it."""
        values = tensor if self.merger is None else self.merger @ tensor
        for dtype in self.conversions:
            values = above.ops.astype(values, dtype)
        return values


class LiveMatrix(SparseMatrix):
    """A pattern and a tensor, which graphs take as two inputs and so read at each use.

    All else goes through `_native`, which copies the values unless that would lose a gradient.
    """

    __slots__ = ("_base", "_edges", "_origins", "_tensor", "_view")

    # The trained tensors from which the values were computed.
    _origins: tuple[Origin, ...]

    def __init__(
        self,
        base: SparseMatrix,
        tensor: Any,
        view: View = View(),  # noqa: B008  It is immutable.
        origins: tuple[Origin, ...] | None = None,
    ) -> None:
        """The values are in the order of `base.data`, also if this is the transpose of that."""
        edges = base._derived.get("edges")
        edges = edges and edges.without_terms()
        self._hold_tensor(base, tensor, view, edges and (edges.T if view.is_turned else edges))
        self._checked_tensor()
        if not is_recording():
            if origins is None:
                staleness.hold(tensor)
            self._origins = staleness.behind(tensor) if origins is None else origins

    def _hold_tensor(
        self, base: SparseMatrix, tensor: Any, view: View, edges: Edges | None
    ) -> None:
        self._base, self._tensor, self._view = base, tensor, view
        self._edges = edges
        self._on_host, self._is_transpose = base._on_host, False
        self._origins = ()

    def _seen(self, view: View, edges: Edges | None, base: Any = None) -> LiveMatrix:
        base = self._base if base is None else base
        matrix = LiveMatrix(base, self._tensor, view, self._origins)
        matrix._edges = edges
        return matrix

    def _checked_tensor(self) -> Any:
        """A module's `to` may have changed the tensor since the last use."""
        tensor, native = arrays.differentiable(self._tensor, _VALUES), self._base._native
        if arrays.is_torch_sparse(tensor):
            raise error.TypeError(f"{_VALUES} must be a dense vector, but is a sparse tensor")
        shape, _ = arrays.describe(tensor, _VALUES)
        merger = self._view.merger
        count, item = (native.entries, "stored entry") if merger is None else (merger.nnz, "edge")
        if shape != (count,):
            raise error.ValueError(
                f"{_VALUES} must have shape ({count},), one value for each {item}, "
                f"but has shape {tuple(shape)}"
            )
        if self._view.moves and tensor.is_cuda:
            tensor = tensor.to("cpu" if self._on_host else native.device.device_id)
        product.check_device(native, arrays.device_of(tensor, _VALUES), _VALUES)
        return tensor

    def _check_origins(self) -> None:
        staleness.check_in_place(self._tensor)
        for origin in self._origins:
            staleness.check_in_place(origin.tensor)
        if not is_recording():
            staleness.check_held(self._tensor)
            for origin in self._origins:
                origin.check()

    def _origins_of_results(self) -> tuple[Origin, ...]:
        return self._origins or staleness.read(self._tensor)

    @property
    def _native(self) -> _core.Matrix:  # type: ignore[override]
        if arrays.needs_gradient(self._tensor):
            raise error.ValueError(
                "the values of this SparseMatrix require a gradient, which would be lost here. "
                "Use matrix.detach() if none is needed, or matrix.torch_values() for the tensor."
            )
        self._check_origins()
        return self._copy()

    def _copy(self) -> _core.Matrix:
        values = self._view.values_of(self._checked_tensor().detach())
        native = self._base._native.with_values(arrays.shared(values, _VALUES))
        return native.transposed() if self._view.is_turned else native

    @property
    def _derived(self) -> dict[Any, Any]:  # type: ignore[override]
        """Nothing is kept, because the values may change."""
        return {}

    _shared_notes = _derived

    @property
    def _structure(self) -> SparseMatrix:
        return self._base.T if self._view.is_turned else self._base

    @property
    def requires_grad(self) -> bool:
        return bool(self._tensor.requires_grad)

    @property
    def _dtype_name(self) -> str:
        _, merger, conversions, _ = self._view
        if conversions:
            return conversions[-1]
        own = arrays.dtype_name(self._tensor.dtype, _VALUES)
        return own if merger is None else merger._native.result_type(own, False)

    @property
    @visible
    def T(self) -> SparseMatrix:
        view, edges = self._view, self._edges
        return self._seen(view._replace(is_turned=not view.is_turned), edges and edges.T)

    @visible
    def detach(self) -> SparseMatrix:
        edges = self._edges and self._edges.mapped("detach")
        if not is_recording():
            return self._alike(self._copy(), edges)
        matrix = LiveMatrix(self._base, self._tensor.detach().clone(), self._view)
        matrix._edges = edges
        return matrix

    @visible
    def torch_values(self) -> Any:
        self._check_origins()
        values = self._view.values_of(self._checked_tensor())
        if not self._view.is_turned:
            return values
        base = self._base
        if "by_columns" not in base._derived:
            base._derived["by_columns"] = base.with_values(np.arange(base.nnz)).T.data.copy()
        return values[base._derived["by_columns"]]

    @visible
    def to(self, target: str | Target | _core.Context) -> SparseMatrix:
        base, merger, edges = self._base.to(target), self._view.merger, self._edges
        view = self._view._replace(moves=True, merger=None if merger is None else merger.to(target))
        return self._seen(view, edges and edges.mapped("to", target), base)

    @visible
    def astype(self, dtype: Any) -> SparseMatrix:
        name, edges = arrays.dtype_name(dtype, "astype: dtype"), self._edges
        if dtypes.is_complex(name) and self.requires_grad:
            raise error.TypeError("astype: complex values take no gradients. Use detach() first.")
        if not dtypes.is_floating(name):
            return super().astype(name)
        view = self._view._replace(conversions=(*self._view.conversions, name))
        return self._seen(view, edges and edges.mapped("astype", name))

    def explain(self, dense: Any, **options: Any) -> product.Explanation:
        return self.detach().explain(dense, **options)

    def _takes_gradient(self, dense: Any) -> bool:
        return self.requires_grad or arrays.is_torch(dense)

    @visible
    def _multiply(self, on_right: bool, dense: Any) -> Any:
        return (_multiply_on_right if on_right else _multiply_on_left)(self, dense)

    def __repr__(self) -> str:
        return (
            f"<tulle.SparseMatrix shape={self.shape}, nnz={self.nnz}, dtype={self._dtype_name}, "
            f"target={self.target!r}, requires_grad={self.requires_grad}>"
        )

    def __deepcopy__(self, memo: Any) -> SparseMatrix:
        """The copy of a module then follows the copy of its parameter."""
        origins = tuple(map(Origin._make, copy.deepcopy(self._origins_of_copies(), memo)))
        matrix = LiveMatrix(self._base, copy.deepcopy(self._tensor, memo), self._view)
        matrix._origins, matrix._edges = (
            origins,
            self._edges and self._edges.mapped("__deepcopy__", memo),
        )
        return matrix

    def __reduce__(self) -> Any:
        """As the public calls that make it, which hold the same tensor as a pickled module."""
        _, merger, conversions, is_turned = view = self._view
        if origins := self._origins_of_copies():
            values = sys.modules["torch"].nn.Parameter(self.torch_values().clone(), False)
            state = (origins, self._edges and self.detach())
            return operator.methodcaller("with_values", values), (self._structure,), state
        if is_turned:
            return operator.attrgetter("T"), (self.T,)
        if not is_live(self._tensor):
            return copy.copy, (self.detach(),)
        if conversions:
            before = self._seen(view._replace(conversions=conversions[:-1]), self._edges)
            return operator.methodcaller("astype", conversions[-1]), (before,)
        method = "with_values" if merger is None else "with_edge_values"
        return operator.methodcaller(method, self._tensor), (self._base,)

    def __setstate__(self, state: Any) -> None:
        origins, with_edges = state
        self._origins = tuple(map(Origin._make, origins))
        self._edges = None if with_edges is None else with_edges._edges

    def _origins_of_copies(self) -> list[tuple[Any, Any]]:
        """The copy of a view has memory of its own, so it too counts as computed."""
        if not self._tensor.is_leaf:
            raise error.ValueError(
                "the values of this SparseMatrix are computed from tensors that require gradients, "
                "which would not reach them from a copy. Use matrix.detach()."
            )
        self._check_origins()
        tensors = [self._tensor] * (self._tensor._base is not None) + [
            x.tensor for x in self._origins
        ]
        owners = (staleness.trained_owner(tensor) for tensor in tensors)
        return [(x, staleness.read(x)[0].stamp) for x in owners if x is not None]


def watching(matrix: SparseMatrix, origins: Iterable[Origin]) -> SparseMatrix:
    """A new result, which refuses to be used once one of the tensors behind it has changed."""
    distinct = tuple({id(origin.tensor): origin for origin in origins}.values())
    if not distinct or not dtypes.is_floating(matrix._dtype_name):
        return matrix
    if not isinstance(matrix, LiveMatrix):
        matrix = LiveMatrix(matrix, matrix.torch_values())
    matrix._origins = distinct
    return matrix
