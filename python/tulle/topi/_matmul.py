"""Products of dense tensors."""

from __future__ import annotations

from tulle import _core, _expect
from tulle.tensor import Tensor, _tensor
from tulle.topi._transform import transpose


def matmul(a: Tensor, b: Tensor, transp_a: bool = False, transp_b: bool = False) -> Tensor:
    """a · b, by NumPy's rules: either may be a vector, and leading axes broadcast.

    `transp_a` and `transp_b` first swap the last two axes of that operand.
    """
    return Tensor(_core.matmul(_operand(a, "a", transp_a), _operand(b, "b", transp_b)))


def _operand(x: Tensor, name: str, transposed: bool) -> _core.Tensor:
    handle = _tensor(x, f"matmul: {name}")
    if _expect.flag(transposed, f"matmul: transp_{name}") and x.ndim > 1:
        return transpose(x, [*range(x.ndim - 2), -1, -2])._handle
    return handle
