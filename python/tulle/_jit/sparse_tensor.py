"""A sparse matrix, as the definition of an operator sees it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tulle import _core, error, topi
from tulle._jit.graph import Spec
from tulle._jit.matrices import (
    ArrayName,
    ArrayRequest,
    FilterArrayName,
    FilterForm,
    FilterRequest,
    ProductRequest,
    Request,
    Shrinking,
)
from tulle._matrix.product import USUAL, Options
from tulle._te import definitions
from tulle._te.coerce import Size, size
from tulle.expr import Expr
from tulle.tensor import Tensor


def product_shape(matrix: Sequence[int], dense: Sequence[int], on_right: bool) -> tuple[int, ...]:
    axis = max(len(dense) - (1 if on_right else 2), 0)
    return (*dense[:axis], matrix[1 if on_right else 0], *dense[axis + 1 :])


class Source:
    """Gives the tensors of one matrix among a graph's inputs.

    This class only notes what is asked for, and answers with placeholders that stand for nothing.
    """

    def __init__(self, spec: Spec, rows: Size, entries: Size) -> None:
        self.spec = spec
        self.requests: list[Request] = []
        self._entries = entries
        self._lengths = {
            "indptr": rows + 1,  # type: ignore[operator]
            "column_offsets": spec.shape[1] + 1,
            "row_scales": rows,
            "column_scales": spec.shape[1],
        }
        self._arrays: dict[Request, Tensor] = {}

    @property
    def entries(self) -> _core.Expr:
        size = self._entries
        assert isinstance(size, (Expr, int))
        return size._handle if isinstance(size, Expr) else _core.Expr(size)

    def array(self, name: ArrayName) -> Tensor:
        return self.requested(ArrayRequest(name))

    def requested(self, request: ArrayRequest | FilterRequest) -> Tensor:
        if request not in self._arrays:
            self._arrays[request] = self._declare(request)
        return self._arrays[request]

    def _placeholder(self, request: ArrayRequest | FilterRequest, dtype: str) -> Tensor:
        length = self._lengths.get(request.name, self._entries)
        if isinstance(request, FilterRequest) and request.name == "starts":
            length = _core.FilterForm(*request.form).count_starts()
        return definitions.placeholder((length,), dtype, request.name)

    def _declare(self, request: ArrayRequest | FilterRequest) -> Tensor:
        self.requests.append(request)
        types = {"data": self.spec.dtype, "row_scales": "float32", "column_scales": "float32"}
        return self._placeholder(request, types.get(request.name, "int32"))

    def product(
        self,
        matrix: SparseTensor,
        dense: Tensor,
        on_right: bool,
        dtype: str,
        options: Options,
        alpha: Tensor | None,
    ) -> Tensor:
        shape = tuple(map(int, dense.shape))
        how = matrix.transposed, matrix.given is not None, options, matrix.shrinking
        self.requests.append(ProductRequest(on_right, shape, dense.dtype, dtype, *how))
        return definitions.placeholder(product_shape(matrix.shape, shape, on_right), dtype)


@dataclass(frozen=True)
class SparseTensor:
    """The pattern of a matrix among the inputs, or its transpose, with its own or other values.

    Entries keep the order of that matrix, also in its transpose.
    """

    source: Source
    given: Tensor | None = None
    transposed: bool = False
    # Whether, as a result, it leaves out the entries whose value is zero.
    sheds_zeros: bool = False
    # Set if its values are the matrix's own, scaled as `matrices.Shrinking` says.
    shrinking: Shrinking | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.spec.shape[:: -1 if self.transposed else 1]

    @property
    def dtype(self) -> str:
        if self.shrinking is not None:
            return self.shrinking.dtype
        return self.source.spec.dtype if self.given is None else self.given.dtype

    @property
    def values(self) -> Tensor:
        values = self.source.array("data") if self.given is None else self.given
        if self.shrinking is None:
            return values
        by_columns, dtype = self.shrinking
        lines = self.source.array("indices" if by_columns else "rows")
        scales = topi.take(self.scales(by_columns), lines)
        scaled: Tensor = topi.multiply(topi.cast(values, dtype), scales)
        return scaled

    def scales(self, by_columns: bool) -> Tensor:
        return self.source.array("column_scales" if by_columns else "row_scales")

    def shrunk(self, dtype: str) -> SparseTensor:
        """With each row divided by the least power of two that is at least its length."""
        result = replace(self, shrinking=Shrinking(self.transposed, dtype))
        # A product prepares the matrix's own values once, and takes any others at each call.
        return result if self.given is None else self.with_values(result.values)

    @property
    def T(self) -> SparseTensor:
        return replace(self, transposed=not self.transposed)

    def has_length(self, axis: int, length: Expr) -> bool:
        """Either may be a variable."""
        return length._handle.provably_equal(size(self.shape[axis], "a matrix's length"))

    def with_values(self, values: Tensor) -> SparseTensor:
        return replace(self, given=values, shrinking=None)

    def coordinates(self, axis: int) -> Tensor:
        """The row or the column of each entry."""
        return self.source.array("rows" if axis == self.transposed else "indices")

    def lines(self, axis: int) -> _core.Lines:
        """What a reduction along `axis` takes together: the columns for 0, and the rows for 1."""
        array, entries = self.source.array, self.source.entries
        if axis != self.transposed:
            return _core.Lines(array("indptr")._handle, entries, None)
        return _core.Lines(array("column_offsets")._handle, entries, array("by_columns")._handle)

    @property
    def offsets(self) -> Tensor:
        """Where each of its rows starts among the entries `in_row_order`."""
        return self.source.array("column_offsets" if self.transposed else "indptr")

    def in_row_order(self, entries: Tensor) -> Tensor:
        """An element for each entry, row by row of the matrix as it is seen, transposed or not."""
        if not self.transposed:
            return entries
        return Tensor(_core.take_or_zero(entries._handle, self.source.array("by_columns")._handle))

    def csr(self) -> tuple[Tensor, Tensor, Tensor]:
        """The data, indices and indptr."""
        return self.in_row_order(self.values), self.in_row_order(self.coordinates(1)), self.offsets

    def as_filter(self, kernel: Sequence[int], groups: int, backward: bool) -> _core.SparseFilter:
        """Arranged for a convolution, or with `backward` for the gradient of its input."""
        *_, height, width = (1, 1, *kernel)
        form = FilterForm(self.shape[0], self.shape[1], (height, width), groups, backward)

        def array(name: FilterArrayName) -> Tensor:
            return self.source.requested(FilterRequest(name, form, self.transposed))

        # Its own values are arranged once, if NumPy has their type.
        is_kept = self.given is None and self.dtype != "bfloat16"
        values = array("data") if is_kept else topi.take(self.values, array("sources"))
        return _core.SparseFilter(
            _core.FilterForm(*form), values._handle, array("taps")._handle, array("starts")._handle
        )

    def product(
        self,
        dense: Tensor,
        on_right: bool,
        dtype: str,
        options: Options = USUAL,
        alpha: Tensor | None = None,
    ) -> Tensor:
        """self @ dense, or dense @ self, times `alpha`, in the layout that is planned for it."""
        if dense.ndim == 0:
            raise error.ValueError("matmul: the dense operand must have an axis, but has none")
        length = dense.shape[max(dense.ndim - (1 if on_right else 2), 0)]
        if not self.has_length(0 if on_right else 1, length):
            shapes = [list(self.shape), list(dense.shape)][:: -1 if on_right else 1]
            raise error.ValueError(f"matmul: the shapes {shapes[0]} and {shapes[1]} do not fit")
        return self.source.product(self, dense, on_right, dtype, options, alpha)
