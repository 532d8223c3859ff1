"""`tulle.torch.SparseLinear`."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

from tulle import _expect, error
from tulle.torch import _operators, _patterns, _state, _weights


class SparseLinear(nn.Module):  # type: ignore[misc]
    """x·Wᵀ + bias, as `nn.Linear`, where W has a fixed pattern of entries.

    `values` and `bias` are parameters, and `indices` and `indptr` are CSR's buffers. `from_dense`
    makes one. The constructor gives a layer without entries, for `load_state_dict` to fill.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_features = _expect.count(in_features, "SparseLinear: in_features")
        self.out_features = _expect.count(out_features, "SparseLinear: out_features")
        if dtype is not None:
            _check_type(dtype, "SparseLinear: dtype")
        numbers = {"device": device, "dtype": dtype}
        self.values = nn.Parameter(torch.zeros(0, **numbers))
        self.register_parameter(
            "bias", nn.Parameter(torch.zeros(out_features, **numbers)) if bias else None
        )
        positions = {"device": device, "dtype": _state.index_type(0, in_features)}
        self.register_buffer("indices", torch.zeros(0, **positions))
        self.register_buffer("indptr", torch.zeros(out_features + 1, **positions))
        self.register_buffer("weight_shape", torch.tensor(self._shape, device=device))
        self.register_buffer("format_version", torch.tensor(_state.VERSION, device=device))

    @classmethod
    def from_dense(cls, linear: nn.Linear) -> SparseLinear:
        """A copy with the entries that a pruning mask keeps, or without one, the nonzeros."""
        _expect.instance(linear, nn.Linear, "from_dense: linear", "an nn.Linear")
        if any(nn.parameter.is_lazy(part) or part.is_meta for part in linear.parameters()):
            raise error.ValueError("from_dense: linear has no weights yet")
        weight: Tensor = _weights.current(linear, "weight")
        return cls._from_entries(linear, weight, _weights.entries(linear, weight))

    @classmethod
    def _from_entries(cls, linear: nn.Linear, weight: Tensor, kept: Tensor) -> SparseLinear:
        bias = _weights.current(linear, "bias")
        rows, columns = weight.shape
        layer = cls(columns, rows, bias is not None, weight.device, weight.dtype)
        layer.values = nn.Parameter(weight[kept], _weights.is_trained(linear, "weight"))
        if bias is not None:
            layer.bias = nn.Parameter(bias.clone(), _weights.is_trained(linear, "bias"))
        index_type = _state.index_type(layer.nnz, columns)
        layer.indices = kept.nonzero()[:, 1].to(index_type).contiguous()
        layer.indptr = nn.functional.pad(kept.sum(1).cumsum(0), (1, 0)).to(index_type)
        layer.train(linear.training)
        return layer

    def to_dense(self) -> nn.Linear:
        """A copy as an `nn.Linear`, with zeros where there is no entry."""
        _patterns.pattern(self.indices, self.indptr, self._shape)  # It checks them.
        values = self.values.detach()
        weight = values.new_zeros(self._shape)
        weight[torch.repeat_interleave(self.indptr.diff()), self.indices] = values
        linear = nn.Linear(self.in_features, self.out_features, bias=False, device="meta")
        linear.weight = nn.Parameter(weight, self.values.requires_grad)
        if self.bias is not None:
            linear.bias = nn.Parameter(self.bias.detach().clone(), self.bias.requires_grad)
        return linear.train(self.training)

    @property
    def nnz(self) -> int:
        """The number of stored entries."""
        return int(self.values.shape[0])

    @property
    def _shape(self) -> tuple[int, int]:
        return self.out_features, self.in_features

    def forward(self, input: Tensor) -> Tensor:
        values, bias = self.values, self.bias
        self._check_input(input, values.device)
        x, values, bias = _autocast(values.device.type, input, values, bias)
        _check_type(values.dtype, "SparseLinear: the type of the values")
        for name, tensor in (("input", x), ("bias", bias)):
            if tensor is not None and tensor.dtype != values.dtype:
                raise error.TypeError(
                    f"SparseLinear: {name} has {tensor.dtype}, but the values have {values.dtype}"
                )
        leading = x.shape[:-1]
        rows = x.reshape(math.prod(leading), self.in_features)
        width, is_training = self.out_features, values.requires_grad and torch.is_grad_enabled()
        y = _operators.linear(
            rows, values, bias, self.indices, self.indptr, width, False, is_training
        )
        return y.view(*leading, width)

    def _check_input(self, x: Tensor, device: torch.device) -> None:
        if not isinstance(x, Tensor):
            raise _expect.mismatch("SparseLinear: input", "a tensor", x)
        if x.layout != torch.strided or x.is_nested:
            raise error.TypeError("SparseLinear: input must be dense, but is sparse or nested")
        if x.device != device:
            raise error.ValueError(
                f"SparseLinear: input is on {x.device}, but the layer is on {device}"
            )
        if x.ndim == 0 or x.shape[-1] != self.in_features:
            raise error.ValueError(
                f"SparseLinear: the last axis of input must have length {self.in_features}, "
                f"but its shape is {tuple(x.shape)}"
            )

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        state = _state.checked(state_dict, prefix, self._shape, self.nnz)
        if "indices" in state and len(state["indices"]) != self.nnz:
            self._resize(len(state["indices"]))
        ordered = {prefix + name: tensor for name, tensor in state.items()}
        super()._load_from_state_dict({**state_dict, **ordered}, prefix, *rest)

    def _resize(self, entries: int) -> None:
        """`values` stays the same object, since an optimiser may hold it."""
        resized = self.values.new_empty(entries)
        self.values.grad = None
        # Only a change of type makes autograd forget the shape that an earlier graph saw.
        other = torch.float32 if resized.dtype == torch.float64 else torch.float64
        self.values.data = resized.new_empty(0, dtype=other)
        self.values.data = resized
        index_type = _state.index_type(entries, self.in_features)
        self.indices = resized.new_empty(entries, dtype=index_type)
        self.indptr = resized.new_empty(self.out_features + 1, dtype=index_type)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, nnz={self.nnz}"
        )


def _check_type(dtype: torch.dtype, where: str) -> None:
    if dtype not in _weights.FLOATS:
        raise error.TypeError(
            f"{where} must be float16, bfloat16, float32 or float64, but is {dtype}"
        )


def _autocast(device: str, *tensors: Any) -> tuple[Any, ...]:
    """As for `nn.Linear`, which leaves float64 as it is."""
    if device not in ("cpu", "cuda") or not torch.is_autocast_enabled(device):
        return tensors
    dtype, narrow = torch.get_autocast_dtype(device), (torch.float16, torch.bfloat16, torch.float32)
    return tuple(x.to(dtype) if x is not None and x.dtype in narrow else x for x in tensors)
