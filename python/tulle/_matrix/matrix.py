"""`tulle.SparseMatrix`."""

from __future__ import annotations

import importlib
import numbers
import weakref
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tulle import _arrays as arrays
from tulle import _core, _expect, error
from tulle import _dtypes as dtypes
from tulle._dispatch import above, context
from tulle._dispatch.detect import is_compiling, is_recording, visible
from tulle._dispatch.methods import Arithmetic, operator
from tulle._dispatch.tensor_operators import TorchFunction
from tulle._matrix import edge_list, formats, product, sources, spgemm
from tulle._matrix import state as matrix_state
from tulle._matrix.edge_list import Edges
from tulle._matrix.product import Explanation
from tulle._matrix.sources import Shape, Source
from tulle.target import Target

_NUMBERS = (int, float)
_equal, _not_equal = operator("equal"), operator("not_equal")

_matmul, _with_traced_values = operator("matmul"), operator("_with_values")


def _has_elements(value: object) -> bool:
    return (
        isinstance(value, (*_NUMBERS, complex, np.number, np.bool_, list, Arithmetic))
        or hasattr(type(value), "__dlpack__")
        or arrays.is_scipy_sparse(value)
    )


class SparseMatrix(Arithmetic):
    """An immutable sparse matrix that picks the layout and the kernel for each of its products.

    `tulle.sparse` and `tulle.read` make one. Its rows are sorted, and have no duplicates.
    Arithmetic and methods such as `sum` are those of `tulle.ops`.
    """

    __slots__ = (
        "__weakref__",
        "_derived",
        "_is_transpose",
        "_native",
        "_on_host",
        "_shared_notes",
        "_transpose",
    )
    __module__ = "tulle"  # Pickles name the class.

    # NumPy and CuPy then leave `array @ matrix` to __rmatmul__.
    __array_ufunc__ = None
    __torch_function__ = TorchFunction()

    # What is worked out once for this matrix, by those who need it.
    _derived: dict[Any, Any]
    # What holds for this matrix and for those that `T` makes of it, and which side this one is.
    _shared_notes: dict[Any, Any]
    _is_transpose: bool
    _native: _core.Matrix
    _on_host: bool
    _transpose: SparseMatrix | None

    def __init__(self, *arguments: object, **keywords: object) -> None:
        raise error.TypeError("SparseMatrix cannot be constructed directly; use tulle.sparse")

    def _hold(self, native: _core.Matrix) -> None:
        self._derived = {}
        self._shared_notes, self._is_transpose = {}, False
        self._native = native
        self._on_host = native.device == arrays.HOST
        self._transpose = None

    @staticmethod
    def _wrap(native: _core.Matrix) -> SparseMatrix:
        matrix = SparseMatrix.__new__(SparseMatrix)
        matrix._hold(native)
        return matrix

    @property
    def _edges(self) -> Edges | None:
        if "edges" not in self._derived:
            self._derived["edges"] = edge_list.counted(self) if self._is_pattern else None
        edges: Edges | None = self._derived["edges"]
        return edges

    @_edges.setter
    def _edges(self, edges: Edges | None) -> None:
        self._derived["edges"] = edges

    @property
    def _parallel_edges(self) -> Edges | None:
        edges = self._edges
        return edges if edges is not None and edges.are_parallel else None

    def _kept_with(self, partner: SparseMatrix) -> dict[Any, Any]:
        """A place for what is worked out for two matrices, which lasts while both live."""
        by_partner, key = self._derived.setdefault("partners", {}), id(partner)
        if key not in by_partner:
            owner = weakref.ref(self)

            def forget(_: object) -> None:
                if (alive := owner()) is not None:
                    alive._derived["partners"].pop(key, None)

            by_partner.setdefault(key, (weakref.ref(partner, forget), {}))
        kept: dict[Any, Any] = by_partner[key][1]
        return kept

    def _alike(self, native: _core.Matrix, edges: Edges | None) -> SparseMatrix:
        matrix = self._wrap(native)
        matrix._edges = edges
        return matrix

    @classmethod
    def _from_csr(
        cls, data: Any, indices: Any, indptr: Any, shape: Shape, **options: Any
    ) -> SparseMatrix:
        return cls._from_source(Source("csr", data, (indices, indptr), shape), **options)

    @classmethod
    def _from_coo(cls, data: Any, row: Any, col: Any, shape: Shape, **options: Any) -> SparseMatrix:
        return cls._from_source(Source("coo", data, (row, col), shape), **options)

    @classmethod
    def _from_source(
        cls,
        source: Source,
        *,
        dtype: str | None = None,
        is_pattern: bool = False,
        target: object = None,
        prepare: bool = True,
    ) -> SparseMatrix:
        if dtype is not None and (is_pattern or source.data is None):
            # By way of a pattern, whose counts tell of parallel edges.
            pattern = sources.build(source, "float32", target, prepare, is_pattern=True)
            return cls._wrap(pattern).astype(dtype)
        return cls._wrap(sources.build(source, dtype, target, prepare, is_pattern))

    @property
    def _structure(self) -> SparseMatrix:
        """A matrix with this pattern and target, whatever its values."""
        return self

    @property
    def requires_grad(self) -> bool:
        """Whether the values are a PyTorch tensor that requires a gradient."""
        return False

    @property
    @visible
    def shape(self) -> tuple[int, int]:
        native = self._structure._native
        return native.rows, native.columns

    @property
    def ndim(self) -> int:
        return 2

    @property
    @visible
    def nnz(self) -> int:
        """The number of stored entries, stored zeros included."""
        return self._structure._native.entries

    @property
    def dtype(self) -> np.dtype[Any]:
        return arrays.numpy_dtype(self._dtype_name)

    @property
    def _dtype_name(self) -> str:
        return self._native.dtype

    @property
    def target(self) -> str:
        """What its products are compiled for."""
        return self._structure._native.target

    @property
    def _is_pattern(self) -> bool:
        return self._native.is_pattern

    @property
    def _csr(self) -> list[NDArray[Any]]:
        """The matrix's own `data`, `indices` and `indptr`, which no user may get hold of."""
        return [np.asarray(array) for array in self._native.csr_arrays()]

    def _shown(self, position: int) -> NDArray[Any]:
        """A copy, because PyTorch writes through any view, even of a read-only array."""
        derived = self._derived
        if ("shown", position) not in derived:
            native = self._native
            own = native.index_arrays()[position - 1] if position else native.csr_arrays()[0]
            derived["shown", position] = _core.unshared(own)
        return np.asarray(derived["shown", position])

    @property
    def data(self) -> NDArray[Any]:
        """The values, row by row. Like `indices` and `indptr`, a read-only array on the host."""
        return self._shown(0)

    @property
    def indices(self) -> NDArray[Any]:
        """The column of each value."""
        return self._structure._shown(1)

    @property
    def indptr(self) -> NDArray[Any]:
        """Row i has the positions from `indptr[i]` up to `indptr[i + 1]`."""
        return self._structure._shown(2)

    @property
    def T(self) -> SparseMatrix:
        """The transpose. Taking it copies nothing."""
        return self._turned() if is_compiling() or self._transpose is None else self._transpose

    @visible
    def _turned(self) -> SparseMatrix:
        if self._transpose is None:
            edges = self._edges
            turned = self._alike(self._native.transposed(), edges and edges.T)
            turned._shared_notes, turned._is_transpose = self._shared_notes, not self._is_transpose
            self._transpose = turned
        return self._transpose

    def transpose(self) -> SparseMatrix:
        """`T`, under SciPy's name."""
        return self.T

    @property
    def H(self) -> SparseMatrix:
        """The conjugate transpose."""
        if not dtypes.is_complex(self._dtype_name):
            return self.T
        if "conjugate" not in self._derived or context.is_tracing():
            conjugate: SparseMatrix = self.conj()
            if not isinstance(conjugate, SparseMatrix):
                return conjugate.T
            self._derived["conjugate"] = conjugate
        return self._derived["conjugate"].T  # type: ignore[no-any-return]

    def to_csr(self) -> formats.CSR:
        """Copies of the CSR arrays, as `tulle.nd` arrays on the matrix's device."""
        return formats.CSR(*_core.matrix_to_csr(self._native), self.shape)

    def to_csc(self) -> formats.CSC:
        """As `to_csr`, column by column."""
        return formats.CSC(*_core.matrix_to_csr(self._native.transposed()), self.shape)

    def to_coo(self) -> formats.COO:
        """As `to_csr`, with the row of each entry."""
        return formats.COO(*_core.matrix_to_coo(self._native), self.shape)

    def to_bsr(self, blocksize: tuple[int, int]) -> formats.BSR:
        """As `to_csr`, with the blocks that hold an entry. They must tile the matrix."""
        return formats.to_bsr(self._native, blocksize, "to_bsr")

    def to_dense(self) -> _core.NDArray:
        """A dense `tulle.nd` array on the matrix's device."""
        return _core.matrix_to_dense(self._native)

    def to_scipy(self, format: str = "csr", blocksize: tuple[int, int] | None = None) -> Any:
        """A copy as SciPy's "csr", "csc", "coo" or "bsr" array. Half precision is widened."""
        return formats.to_scipy(self._native, format, blocksize)

    def toarray(self) -> NDArray[Any]:
        """A dense NumPy array."""
        return np.asarray(self._native.to_dense())

    todense = toarray

    def tocsr(self, copy: bool = False) -> Any:
        """A copy as a `tulle.scipy.csr_array`, which any library takes that takes SciPy's."""
        return formats.to_subclass(self._native, "csr")

    def tocsc(self, copy: bool = False) -> Any:
        """A copy as a `tulle.scipy.csc_array`."""
        return formats.to_subclass(self._native, "csc")

    def tocoo(self, copy: bool = False) -> Any:
        """A copy as SciPy's `coo_array`."""
        return self.to_scipy("coo")

    def copy(self) -> SparseMatrix:
        """The matrix itself, since nothing can change it."""
        return self

    def nonzero(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The rows and the columns of the elements that are not zero, row by row."""
        indices, indptr = map(np.array, self.detach()._native.without_zeros().index_arrays())
        return np.repeat(np.arange(self.shape[0], dtype=indptr.dtype), np.diff(indptr)), indices

    def count_nonzero(self, axis: int | None = None) -> Any:
        """The number of elements that are not zero: in all, or along an axis."""
        return self.detach().astype("bool").sum(axis)

    def trace(self, offset: int = 0) -> Any:
        """The sum of a diagonal."""
        return above.ops.triu(above.ops.tril(self, offset), offset).sum()

    def without_zeros(self) -> SparseMatrix:
        """The same elements, without the entries that store a zero."""
        return above.ops._without_zeros(self)  # type: ignore[no-any-return]

    def with_diagonal(self, values: Any, k: int = 0) -> SparseMatrix:
        """The matrix with other elements [i, i + k]: one number for all, or one for each."""
        return above.ops._with_diagonal(self, values, k)  # type: ignore[no-any-return]

    def diagonal(self, k: int = 0) -> NDArray[Any]:
        """The elements [i, i + k], as a NumPy array."""
        offset = _expect.integer(k, "diagonal: k", bits=64)
        if offset == 0 and (self._on_host or not self._native.device.exist):
            return np.asarray(self._native.diagonal())
        return _core.matrix_diagonal(self._native, offset).asnumpy()

    @visible
    def to(self, target: str | Target | _core.Context) -> SparseMatrix:
        """The same matrix for another target. A context such as `tulle.gpu(1)` picks a device."""
        if target is None:
            raise _expect.mismatch("to: target", "a target or a context", target)
        place = sources.place(target, self._native.device, "to: target")
        edges = self._edges
        return self._alike(self._native.to(*place), edges and edges.mapped("to", target))

    @visible
    def astype(self, dtype: Any) -> SparseMatrix:
        """The values in another type. One that is beyond its range raises."""
        name, edges = arrays.dtype_name(dtype, "astype: dtype"), self._edges
        native = self._native.astype(name)
        if edges is not None:
            edges = edges.without_terms() if name == "bool" else edges.mapped("astype", name)
        return self._alike(native, edges)

    @visible
    def with_values(self, data: Any) -> SparseMatrix:
        """The same pattern with other values, in the order of `data`. It reuses the inspection.

        They are copied, except an `nn.Parameter` or a tensor that requires a gradient: that is read
        at each use. Each entry is then one term, whatever parallel edges it stood for.
        """
        if context.is_traced(data):
            return _with_traced_values(self._structure, data)  # type: ignore[no-any-return]
        structure = self._structure
        if arrays.is_torch(data) and above.live.is_live(data):
            return above.live.LiveMatrix(structure, data)  # type: ignore[no-any-return]
        values, edges = arrays.shared(data, "with_values: data"), structure._derived.get("edges")
        return self._alike(structure._native.with_values(values), edges and edges.without_terms())

    def torch_values(self) -> Any:
        """`data` as a PyTorch tensor, through which gradients flow back to what it was made of."""
        values = self._native.placed_data()
        return importlib.import_module("torch").from_dlpack(values.copyto(values.ctx))

    def detach(self) -> SparseMatrix:
        """The matrix with its present values, which neither change nor take gradients."""
        return self

    @visible
    def with_edge_values(self, values: Any) -> SparseMatrix:
        """As `with_values`, with a value for each edge that `from_edges` got, in that order."""
        return above.ops._with_edge_values(self, values, "with_edge_values: values")  # type: ignore[no-any-return]

    def explain(
        self, dense: Any, *, side: str = "left", extended: bool = False, schedule: str | None = None
    ) -> Explanation:
        """Describes how `self @ dense` runs, or with `side="right"`, `dense @ self`.

        `extended` and `schedule` are those of `ops.matmul`. The result is text. Its parts are also
        the attributes `format`, `parameters`, `choices`, `reason` and `ir`.
        """
        on_right = _expect.choice(side, ("left", "right"), "explain: side") == "right"
        if isinstance(dense, SparseMatrix):
            raise product.two_sparse_factors("explain")
        options = product.Options.checked(extended, schedule, "explain")
        return product.explain(self._native, on_right, dense, options)

    def _plan(self, dense_dtype: str, transposed: bool, width: int) -> Explanation:
        """Of A·B, or if `transposed` of X·Aᵀ, for a compact operand."""
        native, columns = self._native, self._native.columns
        matrix = native.transposed() if transposed else native
        shape = (width, columns) if transposed else (columns, width)
        result = native.result_type(dense_dtype, False)
        return product.explain_compact(matrix, transposed, shape, dense_dtype, result)

    def _module(self, dense_dtype: str, transposed: bool, width: int, name: str) -> _core.Module:
        """That product as a function `name(x, y)` of any width. A·B of width 1 takes vectors."""
        return self._native.compile(dense_dtype, transposed, width, name)

    def _takes_gradient(self, dense: Any) -> bool:
        """Whether its product with `dense` must run so that autograd can follow it."""
        return arrays.needs_gradient(dense)

    def _multiply(self, on_right: bool, dense: Any) -> Any:
        if isinstance(dense, _core.Recorded) and dense._trace.is_open and not dense._pattern:
            return dense._trace.record("matmul", (dense, self) if on_right else (self, dense))
        is_watched = type(dense) is not np.ndarray and (
            is_compiling()
            or is_recording()
            or isinstance(dense, SparseMatrix)
            or arrays.is_scipy_sparse(dense)
        )
        if is_watched or context.trace.get() is not None or context.interceptor.get() is not None:
            return _matmul(dense, self) if on_right else _matmul(self, dense)
        if type(dense) is np.ndarray or not arrays.needs_gradient(dense):
            return self._multiply_now(on_right, dense)
        return above.ops._with_gradient(self, on_right, dense)

    def _multiply_now(
        self,
        on_right: bool,
        dense: Any,
        out: Any = None,
        alpha: Any = 1,
        beta: Any = 0,
        options: product.Options = product.USUAL,
    ) -> Any:
        native = self._native
        # The usual call needs no conversion, and may take less time than the checks for one.
        if (
            self._on_host
            and type(dense) is np.ndarray
            and type(alpha) in _NUMBERS
            and type(beta) in _NUMBERS
            and dense.dtype.isnative
            and dense.flags.aligned
        ):
            if out is None and beta == 0:
                out = native.numpy_result(on_right, dense)
            if type(out) is np.ndarray:
                native.multiply(on_right, (dense, out, alpha, beta), options)
                return out
        elif out is None and type(alpha) in _NUMBERS and type(beta) is int and beta == 0:
            out = native.tensor_result(on_right, dense)
            if out is not None:
                native.multiply(on_right, (dense, out, alpha, beta), options)
                return out
        if isinstance(dense, SparseMatrix):
            return spgemm.multiply(*((dense, self) if on_right else (self, dense)))
        return product.multiply(native, on_right, dense, out, alpha, beta, options)

    def __matmul__(self, dense: Any) -> Any:
        return self._multiply(False, dense)

    def __rmatmul__(self, dense: Any) -> Any:
        return self._multiply(True, dense)

    def matvec(self, x: Any) -> Any:
        """`self @ x`, under a name that SciPy's solvers look for."""
        return self._multiply(False, x)

    def rmatvec(self, x: Any) -> Any:
        """`self.H @ x`, under a name that SciPy's solvers look for."""
        return self.H._multiply(False, x)

    matmat, rmatmat = matvec, rmatvec

    def dot(self, other: Any) -> Any:
        """`self @ other`, or as in SciPy, `self * other` for a number."""
        return self * other if isinstance(other, numbers.Number) else self._multiply(False, other)

    @visible
    def __eq__(self, other: object) -> Any:
        """By element. As the key of a dict, a matrix still counts by its identity."""
        return _equal(self, other) if _has_elements(other) else NotImplemented

    @visible
    def __ne__(self, other: object) -> Any:
        return _not_equal(self, other) if _has_elements(other) else NotImplemented

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        if self.shape != (1, 1):
            raise error.ValueError(
                "the truth of a SparseMatrix is ambiguous. Use any() or all() for its elements, "
                "nnz for its entries, or `is` to tell matrices apart."
            )
        return bool(self.any())

    def __getitem__(self, subscripts: object) -> Any:
        """By integers, slices, arrays and masks, as for SciPy's sparse arrays."""
        return above.ops._select(self, subscripts)

    def __setitem__(self, subscripts: object, value: object) -> NoReturn:
        raise error.TypeError(
            "a SparseMatrix cannot be changed. Use with_values or with_diagonal for a new one, or "
            "tocsr() for a copy that can."
        )

    __iter__ = None  # Python would otherwise try __getitem__.

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[Any]:
        """Without this, NumPy would wrap the matrix in an array of objects."""
        raise error.TypeError(
            "a SparseMatrix does not become a NumPy array by itself. Use @ to multiply, "
            "toarray() for a dense copy, or to_scipy() for SciPy's other functions. Where "
            "both factors are sparse, convert the one on the left with tulle.sparse."
        )

    def __repr__(self) -> str:
        native = self._native
        notes = ", a pattern" * native.is_pattern + ", not prepared" * (not native.prepares)
        return (
            f"<tulle.SparseMatrix shape={self.shape}, nnz={native.entries}, "
            f"dtype={native.dtype}, target={native.target!r}{notes}>"
        )

    def __copy__(self) -> SparseMatrix:
        return self

    def __deepcopy__(self, memo: object) -> SparseMatrix:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return matrix_state.save(self)

    def __setstate__(self, state: object) -> None:
        matrix_state.restore(self, state)
