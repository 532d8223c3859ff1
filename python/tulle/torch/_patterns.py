"""Where a layer has entries, and the way between its values and a dense weight."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import fake_tensor_tls

from tulle import error
from tulle._files.from_any import sparse
from tulle._matrix.matrix import SparseMatrix

if TYPE_CHECKING:
    from tulle.torch._products import Inspected

_FAKE = torch._C._TorchDispatchModeKey.FAKE


class Pattern:
    """Sorted CSR on the host. It never changes, and only its layer can reach its tensors.

    `shape` is the weight's. All its axes but the first make up a row of the matrix.
    """

    def __init__(self, indices: Tensor, indptr: Tensor, shape: Sequence[int]) -> None:
        self.shape, self.matrix_shape, self.nnz = tuple(shape), as_matrix(shape), len(indices)
        # With the versions of the two tensors, and the device.
        self.last_inspection: tuple[tuple[int, int], torch.device, Inspected] | None = None
        dtype = torch.int32 if max(self.nnz, self.matrix_shape[1]) < 1 << 31 else torch.int64
        with torch.inference_mode(False):  # Or a backward pass could not save them.
            self.indices = indices.to("cpu", dtype, copy=True)
            self.indptr = indptr.to("cpu", dtype, copy=True)

    @staticmethod
    def at(positions: Tensor, shape: Sequence[int]) -> Pattern:
        """The reverse of `positions`."""
        rows, columns = as_matrix(shape)
        starts = torch.arange(rows + 1, device=positions.device) * columns
        return Pattern(positions % max(columns, 1), torch.searchsorted(positions, starts), shape)

    @staticmethod
    def of(kept: Tensor) -> Pattern:
        """That of a dense mask."""
        return Pattern.at(kept.flatten().nonzero().flatten(), kept.shape)

    @staticmethod
    def empty(shape: Sequence[int]) -> Pattern:
        return Pattern.at(torch.zeros(0, dtype=torch.int64, device="cpu"), shape)

    def split(self, count: int) -> list[tuple[Pattern, int]]:
        """Into parts with equally many rows, each with the number of entries before it."""
        rows, parts = self.shape[0] // count, []
        for part in range(count):
            indptr = self.indptr[part * rows : (part + 1) * rows + 1]
            start, shape = int(indptr[0]), (rows, *self.shape[1:])
            parts.append((Pattern(self.indices[start : indptr[-1]], indptr - start, shape), start))
        return parts

    def arrays(self) -> tuple[Tensor, Tensor]:
        """The indices and indptr, for a computation that may be traced."""
        if torch.compiler.is_compiling() or not torch._C._get_dispatch_mode(_FAKE):
            return self.indices, self.indptr
        # A trace on fake tensors refuses a real one, unless it is told that this is a constant.
        before = fake_tensor_tls.allow_non_fake_inputs_override
        fake_tensor_tls.allow_non_fake_inputs_override = True
        try:
            return self.indices[...], self.indptr[...]
        finally:
            fake_tensor_tls.allow_non_fake_inputs_override = before

    def positions(self, device: torch.device | str = "cpu") -> Tensor:
        """The place of each entry in the flattened dense weight. They rise."""
        return positions(*self.arrays(), self.shape).to(device)

    def dense(self, values: Tensor) -> Tensor:
        flat = values.new_zeros(math.prod(self.shape))
        return flat.scatter_(0, self.positions(values.device), values.flatten()).view(self.shape)

    def mask(self, device: torch.device) -> Tensor:
        """The reverse of `of`."""
        return self.dense(torch.ones(self.nnz, dtype=torch.bool, device=device))

    def gathered(self, dense: Tensor) -> Tensor:
        return dense.take(self.positions(dense.device))

    def carried(self, values: Tensor, source: Pattern) -> Tensor:
        """Values of `source` at this pattern's entries, with zeros where it has none."""
        if source.nnz == 0:
            return values.new_zeros(self.nnz)
        have, wanted = source.positions(values.device), self.positions(values.device)
        found = torch.searchsorted(have, wanted).clamp(max=source.nnz - 1)
        return values.flatten()[found].masked_fill(have[found] != wanted, 0)

    def after_loading(self, weight: Tensor) -> Pattern:
        """That of a dense weight, which comes to a layer that has this one."""
        return Pattern.of(entries(weight, self.mask(weight.device)))

    def union(self, other: Pattern) -> Pattern:
        return Pattern.at(torch.cat([self.positions(), other.positions()]).unique(), self.shape)

    def equals(self, other: Pattern) -> bool:
        return self is other or (
            self.shape == other.shape
            and torch.equal(self.indptr, other.indptr)
            and torch.equal(self.indices, other.indices)
        )

    def __reduce__(self) -> Any:
        """The constructor brings back to the host what `map_location` has moved."""
        return Pattern, (self.indices, self.indptr, self.shape)


def as_matrix(shape: Sequence[int]) -> tuple[int, int]:
    return shape[0], math.prod(shape[1:])


def positions(indices: Tensor, indptr: Tensor, shape: Sequence[int]) -> Tensor:
    rows, columns = as_matrix(shape)
    starts = torch.arange(rows, device=indptr.device) * columns
    return starts.repeat_interleave(indptr.diff(), output_size=indices.shape[0]) + indices


def as_parameter(values: Tensor, requires_grad: bool) -> nn.Parameter:
    """It has two axes, since that is how many scripts tell a weight from a bias."""
    return nn.Parameter(values.detach().reshape(1, -1).clone(), requires_grad)


def checked(indices: Tensor, indptr: Tensor, shape: tuple[int, int], where: str) -> SparseMatrix:
    """The pattern as a matrix on the tensors' device. Malformed indices raise."""
    try:
        return sparse((None, indices, indptr), shape=shape)
    except (error.TypeError, error.ValueError) as cause:
        raise type(cause)(f"{where}: {str(cause).removeprefix('sparse: ')}") from None


def signed(values: Tensor) -> Tensor:
    """In a dense weight an entry that is zero is -0.0, which tells it from a pruned one."""
    return values.masked_fill(values == 0, -0.0)


def entries(weight: Tensor, expected: Tensor | None = None) -> Tensor:
    """The mask of a dense weight's nonzeros, and of the zeros that `signed` marked.

    Multiplying by a mask also gives -0.0, for every other pruned weight. So the signs count only
    if they are far fewer than that, or give the very mask that was `expected`.
    """
    zeros = weight == 0
    marked = zeros & weight.signbit()
    both = ~zeros | marked
    is_expected = expected is not None and torch.equal(both, expected.to(weight.device))
    return both if is_expected or 3 * int(marked.sum()) <= int(zeros.sum()) else ~zeros
