"""`tulle.mpi.DistributedMatrix`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, error
from tulle._matrix import product as matrix_product
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.product import DENSE
from tulle.mpi._blocks import Blocks
from tulle.mpi._group import Group
from tulle.mpi._halo import Halo
from tulle.mpi._product import Product

_KEPT_PRODUCTS = 4


class DistributedMatrix:
    """A sparse matrix of which each rank has a range of rows.

    `scatter` and `from_local_rows` make one. Every rank of its communicator takes part in each
    product and solve. `shape` and `nnz` are those of the whole. This rank has the `rows` of the
    matrix and of a result, and the rows of an operand that `columns` names.
    """

    __module__ = "tulle.mpi"

    # NumPy then refuses `array @ matrix`.
    __array_ufunc__ = None

    def __init__(
        self,
        group: Group,
        blocks: Blocks,
        halo: Halo,
        owned: tuple[range, range],
        shape: tuple[int, int],
        nnz: int,
    ) -> None:
        self._group, self._blocks, self._halo = group, blocks, halo
        self._products: dict[tuple[str, tuple[int, ...]], Product] = {}
        self._name = f"matrix {group.matrices_made}"
        self.rows, self.columns = owned
        self.shape, self.nnz = shape, nnz

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._blocks.local.dtype

    @property
    def target(self) -> str:
        """What this rank's products are compiled for."""
        return self._blocks.local.target

    @property
    def rows_sent(self) -> int:
        """How many rows of an operand this rank sends to others in each product."""
        return self._halo.selection.shape[0]

    def _product(self, dtype: str, row_shape: tuple[int, ...]) -> Product:
        key = dtype, row_shape
        product = self._products.pop(key, None)
        if len(self._products) == _KEPT_PRODUCTS:
            del self._products[next(iter(self._products))]
        product = product or Product(self._group.comm, self._blocks, self._halo, *key)
        self._products[key] = product
        return product

    def _operand(self, x: Any) -> tuple[Any, _core.NDArray]:
        if isinstance(x, (SparseMatrix, DistributedMatrix)) or arrays.is_scipy_sparse(x):
            raise error.TypeError("matmul: a distributed matrix takes only dense operands")
        dense = arrays.readable(x, DENSE)
        view = arrays.view(dense, DENSE)
        matrix_product.check_device(self._blocks.local._native, view.ctx, DENSE)
        if view.ndim not in (1, 2) or view.shape[0] != len(self.columns):
            raise error.ValueError(
                f"{DENSE} must be a vector or a matrix with this rank's {len(self.columns)} rows, "
                f"those of {self.columns}, but has shape {view.shape}"
            )
        return dense, view

    def __matmul__(self, x: Any) -> Any:
        """This rank's `rows` of the product, from its part of a vector or a matrix."""
        group, local = self._group, self._blocks.local._native
        with group.together():
            dense, view = self._operand(x)
            dtype = local.result_type(view.dtype, arrays.promotes_as_numpy(dense))
            shape = (len(self.rows), *view.shape[1:])
            product = self._product(dtype, shape[1:])
            operand = f"{view.dtype} rows of shape {shape[1:]}"
            group.agree_on("matmul", f"{self._name} times {operand}, giving {dtype}")
            group.exchange = product.exchange
            if isinstance(dense, np.ndarray):
                result = local.numpy_result(False, dense)
            else:
                result = arrays.empty_beside(dense, shape, dtype, view.ctx)
            out = arrays.view(result, "matmul: the result")
            if view.ctx == local.device:
                product.multiply(view, out)
            else:
                on_device = _core.empty(shape, dtype, local.device)
                product.multiply(view.copyto(local.device), on_device)
                on_device.copyto(out)
        return result

    def __reduce__(self) -> str:
        raise error.TypeError("a DistributedMatrix belongs to its ranks, and cannot be pickled")

    def __repr__(self) -> str:
        return (
            f"<tulle.mpi.DistributedMatrix shape={self.shape}, nnz={self.nnz}, dtype={self.dtype}, "
            f"rows={self.rows} on rank {self._group.rank} of {self._group.size}>"
        )
