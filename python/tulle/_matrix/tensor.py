"""`tulle.SparseTensor`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from tulle import _arrays as arrays
from tulle import _core, error
from tulle._matrix import sources
from tulle._matrix import state as matrix_state
from tulle._matrix.formats import FORMATS
from tulle._matrix.matrix import SparseMatrix
from tulle.target import Target

LEVELS = ("compressed", "dense")

# Of a pickle's state.
VERSION = 1


class Coordinates(NamedTuple):
    """Unchecked arrays of any library. Without `data`, every entry is 1."""

    data: Any
    coords: Sequence[Any]
    shape: tuple[int, ...] | None
    # Whether values that are given only count entries.
    is_pattern: bool = False


class Layout(NamedTuple):
    order: Sequence[int] = ()
    are_dense: Sequence[bool] = ()


class SparseTensor:
    """An immutable sparse array of any rank but 2, for `ops.einsum`.

    `tulle.sparse` and `tulle.read` make one. It has a level for each axis, and its entries are
    sorted by their coordinates in the order of those.
    """

    # `_last` has the values, on the pattern of the last level. It is a matrix, one that holds a
    # tensor of PyTorch's, or a traced one. `_native` has those values only in the first case.
    __slots__ = ("__weakref__", "_last", "_native")
    __module__ = "tulle"  # Pickles name the class.
    __array_ufunc__ = None

    _last: Any
    _native: _core.SparseTensor

    def __init__(self, *arguments: object, **keywords: object) -> None:
        raise error.TypeError("SparseTensor cannot be constructed directly; use tulle.sparse")

    @staticmethod
    def _wrap(native: _core.SparseTensor, last: Any = None) -> SparseTensor:
        tensor = SparseTensor.__new__(SparseTensor)
        tensor._native = native
        tensor._last = SparseMatrix._wrap(native.last_level()) if last is None else last
        if last is None:
            tensor._last._edges = None
        return tensor

    def _with_last(self, last: Any) -> SparseTensor:
        if not isinstance(last, SparseMatrix):
            return self._wrap(self._native, last)
        return self._wrap(self._native.with_last_level(last._structure._native), last)

    @property
    def _structure(self) -> SparseMatrix:
        return SparseMatrix._wrap(self._native.last_level())

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._native.shape)

    @property
    def ndim(self) -> int:
        return len(self._native.order)

    @property
    def nnz(self) -> int:
        """The number of stored entries, stored zeros included."""
        return self._native.entries

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._last.dtype  # type: ignore[no-any-return]

    @property
    def target(self) -> str:
        """What its expressions are compiled for."""
        return self._structure.target

    @property
    def order(self) -> tuple[int, ...]:
        """The axis of each level, from the outermost in."""
        return tuple(self._native.order)

    @property
    def levels(self) -> tuple[str, ...]:
        """Whether each level is "dense" or "compressed"."""
        return tuple(LEVELS[is_dense] for is_dense in self._native.are_dense)

    @property
    def data(self) -> NDArray[Any]:
        """The values, as a read-only array on the host."""
        return self._last.data  # type: ignore[no-any-return]

    @property
    def coords(self) -> tuple[NDArray[np.int64], ...]:
        """For each axis, a new array with the coordinate of each value."""
        return tuple(np.asarray(self._native.coordinates(axis)) for axis in range(self.ndim))

    def toarray(self) -> NDArray[Any]:
        """A dense NumPy array, with zeros where nothing is stored."""
        data = self.data
        try:
            dense = np.zeros(self.shape, data.dtype)
        except (MemoryError, ValueError):
            raise error.MemoryError(
                f"toarray: there is no memory for an array of shape {self.shape}"
            ) from None
        dense[self.coords] = data
        return dense

    def to(self, target: str | Target | _core.Context) -> SparseTensor:
        """The same tensor for another target."""
        return self._with_last(self._last.to(target))

    def astype(self, dtype: Any) -> SparseTensor:
        """The values in another type. One that is beyond its range raises."""
        return self._with_last(self._last.astype(dtype))

    def with_values(self, data: Any) -> SparseTensor:
        """The same entries with other values, as `SparseMatrix.with_values` takes them."""
        return self._with_last(self._structure.with_values(data))

    def torch_values(self) -> Any:
        """`data` as a PyTorch tensor, through which gradients flow back to what it was made of."""
        return self._last.torch_values()

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise error.TypeError(
            "a SparseTensor does not become a dense array by itself. Use ops.einsum to compute "
            "with it, or toarray() for a dense copy."
        )

    def __bool__(self) -> NoReturn:
        raise error.ValueError("the truth of a SparseTensor is ambiguous. Use nnz for its entries.")

    def __repr__(self) -> str:
        return (
            f"<tulle.SparseTensor shape={self.shape}, nnz={self.nnz}, dtype={self.dtype}, "
            f"target={self.target!r}>"
        )

    def __copy__(self) -> SparseTensor:
        return self

    def __getstate__(self) -> dict[str, Any]:
        """As for a matrix, arrays are their little-endian bytes."""
        last = self._last._native
        return {
            "version": VERSION,
            "shape": self.shape,
            "order": self.order,
            "levels": self.levels,
            "coords": [column.tobytes() for column in self.coords],
            "dtype": last.dtype,
            "data": last.csr_bytes()[0],
            "is_pattern": last.is_pattern,
            "target": last.target,
            "device_id": last.device.device_id,
        }

    def __setstate__(self, state: Any) -> None:
        version = state.get("version") if isinstance(state, dict) else None
        if version != VERSION:
            raise error.ValueError(
                f"the pickled tensor has format version {version!r}, but Tulle {_core.version} "
                f"reads version {VERSION}. A later Tulle may read it."
            )
        try:
            place = matrix_state.place_here(state["target"], state["device_id"])
            native = _core.SparseTensor.from_coo(
                state["shape"],
                _core.array_from_bytes(state["data"], state["dtype"]),
                [_core.array_from_bytes(column, "int64") for column in state["coords"]],
                _core.MatrixOptions(None, *place, True, state["is_pattern"]),
                state["order"],
                [bool(LEVELS.index(kind)) for kind in state["levels"]],
            )
        except (KeyError, TypeError, ValueError) as cause:
            detail = (
                f"it lacks {cause}" if isinstance(cause, KeyError) else str(cause).split("\n")[0]
            )
            raise error.ValueError(f"the pickled tensor is damaged: {detail}") from None
        self._native, self._last = native, self._wrap(native)._last


def build(
    source: Coordinates,
    dtype: str | None = None,
    target: object = None,
    prepare: bool = True,
    layout: Layout = Layout(),  # noqa: B008  It is immutable.
) -> _core.SparseTensor:
    data = None if source.data is None else arrays.shared(source.data, "sparse: data")
    columns = [
        sources.index_array(column, f"the coordinates of axis {axis}")
        for axis, column in enumerate(source.coords)
    ]
    first = next((array for array in (data, *columns) if array is not None), None)
    place = sources.place(target, arrays.HOST if first is None else first.ctx, "sparse: target")
    options = _core.MatrixOptions(dtype, *place, prepare, source.is_pattern and dtype is None)
    return _core.SparseTensor.from_coo(source.shape, data, columns, options, *layout)


def from_coordinates(
    source: Coordinates,
    dtype: str | None,
    target: object = None,
    prepare: bool = True,
    layout: Layout = Layout(),  # noqa: B008
) -> SparseMatrix | SparseTensor:
    if len(source.coords) != 2:
        return SparseTensor._wrap(build(source, dtype, target, prepare, layout))
    refuse_layout(layout)
    listed = sources.Source("coo", source.data, tuple(source.coords), source.shape)  # type: ignore[arg-type]
    return SparseMatrix._from_source(listed, dtype=dtype, target=target, prepare=prepare)


def refuse_layout(layout: Layout) -> None:
    if layout != Layout():
        raise error.ValueError(
            "sparse: a matrix chooses its own layouts, so it takes no order or levels"
        )


def _of_pydata(array: Any) -> Coordinates:
    if array.fill_value != 0:
        raise error.ValueError(
            f"sparse: the source's fill_value must be 0, but is {array.fill_value}"
        )
    listed = array.asformat("coo")
    return Coordinates(listed.data, listed.coords, listed.shape)


def _of_torch(tensor: Any) -> Coordinates:
    arrays.refuse_gradient(tensor, "sparse: source")
    if not tensor.is_sparse or tensor.dense_dim() != 0:
        raise error.ValueError(
            f"sparse: a tensor of {tensor.ndim} axes must be COO, and sparse along all of them. "
            "Convert it with to_sparse_coo(), or a hybrid one with to_dense()."
        )
    return Coordinates(tensor._values(), tuple(tensor._indices()), tuple(tensor.shape))


def of_dense(array: Any, where: str) -> Coordinates:
    dense = arrays.shared(array, where).asnumpy()
    if dense.ndim == 0:
        raise error.ValueError(f"{where} must have an axis, but is one number")
    coords = np.nonzero(dense)
    return Coordinates(dense[coords], coords, dense.shape)


def coordinates_of(source: Any, shape: tuple[int, ...] | None) -> Coordinates | None:
    """None for what `sources.read_source` takes. `shape` is for a source that has none."""
    if isinstance(source, SparseTensor):
        last = source._last._native
        return Coordinates(last.csr_arrays()[0], source.coords, source.shape, last.is_pattern)
    if arrays.is_pydata_sparse(source):
        return _of_pydata(source)
    if isinstance(source, (SparseMatrix, *FORMATS)):
        return None
    if isinstance(source, tuple):
        has_rank = len(source) == 2 and hasattr(source[1], "__len__") and len(source[1]) != 2
        return Coordinates(*source, shape) if has_rank else None  # type: ignore[call-arg]
    if arrays.is_scipy_sparse(source):
        if source.ndim == 2:
            return None
        if source.format == "csr":
            return Coordinates(
                source.data[: source.nnz], [source.indices[: source.nnz]], source.shape
            )
        listed = source.tocoo()
        return Coordinates(listed.data, listed.coords, listed.shape)
    if arrays.is_torch_sparse(source):
        return None if source.ndim == 2 else _of_torch(source)
    dense = arrays.shared(source, "sparse: source")
    return None if dense.ndim in (0, 2) else of_dense(dense, "sparse: source")
