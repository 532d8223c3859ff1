"""Formats that an inspector fits to one matrix. docs/internals/formats.md describes each."""

from __future__ import annotations

from collections.abc import Sequence

from tulle import _core, _expect, error, ndarray
from tulle._files.from_any import matrix_of
from tulle._matrix.matrix import SparseMatrix
from tulle._te import coerce
from tulle._te.coerce import Size
from tulle.target import _chosen
from tulle.tensor import Tensor, _tensor


class LaidOutMatrix:
    """The placeholders for an inspected matrix, from `Inspection.declare`."""

    __slots__ = ("_handle",)

    def __init__(self, handle: _core.LaidOutMatrix) -> None:
        self._handle = _expect.instance(
            handle, _core.LaidOutMatrix, "LaidOutMatrix", "made by Inspection.declare"
        )

    @property
    def tensors(self) -> list[Tensor]:
        """The values and then the structure: one for each of `Inspection.arrays`."""
        return [Tensor(tensor) for tensor in self._handle.tensors()]

    def product(self, dense: Tensor, *, transposed: bool = False) -> Tensor:
        """A · dense for `dense` [K, n] or [K]; with `transposed`, dense · Aᵀ for `dense` [n, K].

        It is defined for the enclosing target, and left in the type that it is summed in.
        """
        operand = _tensor(dense, "product: dense")
        transposed = _expect.flag(transposed, "product: transposed")
        return Tensor(self._handle.product(operand, transposed, _chosen()._handle))


class Inspection:
    """A matrix in one format, from `inspect`."""

    __slots__ = ("_handle", "_matrix")

    def __init__(self, handle: _core.Inspection, matrix: SparseMatrix) -> None:
        self._handle = _expect.instance(handle, _core.Inspection, "Inspection", "made by inspect")
        self._matrix = matrix

    @property
    def format(self) -> str:
        return self._handle.layout()[0]

    @property
    def parameters(self) -> dict[str, int]:
        """All of the format's, also those that the inspector chose."""
        return self._handle.layout()[1]

    def arrays(self, ctx: ndarray.Context | None = None) -> list[ndarray.NDArray]:
        """Copies of the values and then the structure, on `ctx` or else the CPU."""
        return [ndarray.array(array, ctx) for array in self._handle.arrays(self._matrix._native)]

    def with_values(self, data: object) -> Inspection:
        """The same structure with other values, in the order of `SparseMatrix.data`."""
        return Inspection(self._handle, self._matrix.with_values(data))

    def declare(self, shape: Sequence[Size] | None = None) -> LaidOutMatrix:
        """Placeholders for a matrix of `shape`, which may hold variables, or else of this one's.

        They fit every inspection with the same format, parameters and types.
        """
        sizes = coerce.shape(self._matrix.shape if shape is None else shape, "declare: shape")
        if len(sizes) != 2:
            raise error.ValueError(f"declare: shape must have 2 axes, but has {len(sizes)}")
        return LaidOutMatrix(self._handle.declare(self._matrix._native, sizes[0], sizes[1]))

    def __repr__(self) -> str:
        parameters = "".join(f", {name}={value}" for name, value in self.parameters.items())
        return f"<Inspection of a matrix {self._matrix.shape}: {self.format}{parameters}>"


def inspect(matrix: object, format: str = "csr", **parameters: int) -> Inspection:
    """Lays out a `SparseMatrix`, or anything that `tulle.sparse` takes, in a format."""
    name = _expect.text(format, "inspect: format")
    values = {
        _expect.text(key, "inspect: a parameter"): _expect.integer(value, f"inspect: {key}", 64)
        for key, value in parameters.items()
    }
    checked = matrix if isinstance(matrix, SparseMatrix) else matrix_of(matrix, prepare=False)
    return Inspection(_core.Inspection(checked._native, name, values), checked)
