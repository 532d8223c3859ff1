"""Sparse layers for PyTorch. Unlike the rest of Tulle, this package imports it."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as _cause:
    if _cause.name != "torch":
        raise
    raise ModuleNotFoundError(
        "tulle.torch needs PyTorch. Add it with: pip install torch", name="torch"
    ) from None

from tulle._tracers import operators as _operators_of_graphs  # noqa: F401  Saved programs name them.
from tulle.torch import _averaging  # noqa: F401  It wraps a method of AveragedModel.
from tulle.torch._accelerate import accelerate
from tulle.torch._attention import SparseMultiheadAttention
from tulle.torch._compile import Compiled, compile
from tulle.torch._convolution import SparseConv2d
from tulle.torch._layer import SparseLayer
from tulle.torch._linear import SparseConv1D, SparseLinear
from tulle.torch._regrowth import dense_gradients, masks
from tulle.torch._report import Decision, Report
from tulle.torch._sparsify import sparsify
from tulle.torch._state import compact_state_dict

__all__ = [
    "Compiled",
    "Decision",
    "Report",
    "SparseConv1D",
    "SparseConv2d",
    "SparseLayer",
    "SparseLinear",
    "SparseMultiheadAttention",
    "accelerate",
    "compact_state_dict",
    "compile",
    "dense_gradients",
    "masks",
    "sparsify",
]
