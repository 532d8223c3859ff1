"""`tulle.torch.SparseLinear`."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from tulle import _expect, error
from tulle.torch import _links, _operators, _optimisers, _products, _state, _views, _weights
from tulle.torch._patterns import Pattern, as_parameter

_PICKLE_VERSION = 2


class SparseLinear(nn.Module):  # type: ignore[misc]
    """x·Wᵀ + bias, as `nn.Linear`, where W has entries at some places only.

    `values` and `bias` are the parameters. They are registered under the names that `nn.Linear`
    has, and `weight` and the `state_dict` show the values as a dense matrix. `from_dense` makes a
    layer. The constructor gives one without entries, for `load_state_dict` to fill.
    """

    _parameters: dict[str, Any]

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
        nowhere = torch.zeros(0, dtype=torch.int64, device="cpu")
        self._pattern = Pattern.at(nowhere, (self.out_features, self.in_features))
        self.values = as_parameter(torch.zeros(0, **numbers), True)
        self.register_parameter(
            "bias", nn.Parameter(torch.zeros(out_features, **numbers)) if bias else None
        )
        _optimisers.layers.add(self)

    @classmethod
    def from_dense(cls, linear: nn.Linear) -> SparseLinear:
        """A copy with the entries that a pruning mask keeps, or without one, the nonzeros."""
        _expect.instance(linear, nn.Linear, "from_dense: linear", "an nn.Linear")
        if any(nn.parameter.is_lazy(part) or part.is_meta for part in linear.parameters()):
            raise error.ValueError("from_dense: linear has no weights yet")
        weight: Tensor = _weights.current(linear, "weight")
        kept = _weights.masked_entries(linear, weight)
        return cls._from_entries(linear, weight, weight != 0 if kept is None else kept)

    @classmethod
    def _from_entries(cls, linear: nn.Linear, weight: Tensor, kept: Tensor | None) -> SparseLinear:
        """Without `kept`, it has no entries."""
        bias = _weights.current(linear, "bias")
        rows, columns = weight.shape
        layer = cls(columns, rows, bias is not None, weight.device, weight.dtype)
        if kept is not None:
            layer._pattern = Pattern.of(kept)
        values = layer._pattern.gathered(weight)
        layer.values = as_parameter(values, _weights.is_trained(linear, "weight"))
        if bias is not None:
            layer.bias = nn.Parameter(bias.clone(), _weights.is_trained(linear, "bias"))
        layer.train(linear.training)
        return layer

    def to_dense(self) -> nn.Linear:
        """A copy as an `nn.Linear`, with zeros where there is no entry."""
        weight = self._pattern.dense(self._checked_values().detach())
        linear = nn.Linear(self.in_features, self.out_features, bias=False, device="meta")
        linear.weight = nn.Parameter(weight, self.values.requires_grad)
        if self.bias is not None:
            linear.bias = nn.Parameter(self.bias.detach().clone(), self.bias.requires_grad)
        return linear.train(self.training)

    @property
    def values(self) -> Tensor:
        """The parameter with the entries, of shape (1, nnz), in the order of `indices`."""
        return self._parameters["weight"]

    @values.setter
    def values(self, values: Tensor) -> None:
        self._parameters["weight"] = values

    @property
    def weight(self) -> Tensor:
        """W as a dense matrix, with gradients. A write reaches the values, or raises."""
        return self.values if self._is_lent_dense() else _views.weight(self)

    @property
    def indices(self) -> Tensor:
        """The column of each entry. Like `indptr`, it cannot be written."""
        return _views.read_only(self._pattern.arrays()[0], self.values)

    @property
    def indptr(self) -> Tensor:
        """Row i has the entries from `indptr[i]` up to `indptr[i + 1]`."""
        return _views.read_only(self._pattern.arrays()[1], self.values)

    @property
    def nnz(self) -> int:
        """The number of stored entries."""
        return self._pattern.nnz

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("indices", "indptr"):
            raise _links.fixed_pattern()
        if name == "values":
            object.__setattr__(
                self, name, _expect.instance(value, Tensor, "SparseLinear: values", "a tensor")
            )
        elif name != "weight":
            super().__setattr__(name, value)
        elif isinstance(value, Tensor) and value.shape == (1, self.nnz):
            self.values = value
        elif not _views.stands_for_weight(value, self):
            raise error.ValueError(
                "SparseLinear: weight cannot be replaced or tied. Use load_state_dict to copy a "
                "dense weight in, or to_dense() for an nn.Linear."
            )

    def register_parameter(self, name: str, param: Tensor | None) -> None:
        if isinstance(param, _views.Weight):
            raise error.TypeError(
                "SparseLinear: weight is computed from layer.values, so it cannot be wrapped. "
                "Use sparsify to prune further, or to_dense() for an nn.Linear."
            )
        super().register_parameter(name, param)

    def _is_lent_dense(self) -> bool:
        """Whether `functional_call` has put a dense weight in the parameter's place."""
        return bool(self.values.shape == self._pattern.shape != (1, self.nnz))

    def _checked_values(self) -> Tensor:
        return self._counted_values().flatten()

    def _counted_values(self) -> Tensor:
        values = self.values
        if values.numel() != self.nnz:
            raise error.ValueError(
                f"SparseLinear: values must have shape (1, {self.nnz}), one for each entry, "
                f"but has {tuple(values.shape)}"
            )
        return values

    def forward(self, input: Tensor) -> Tensor:
        # A call like an earlier one has passed the checks below.
        if not is_dynamo_compiling():
            parts = self._parameters
            # A module finds its parameters slowly, but a pruned bias is none of them.
            values, bias = parts["weight"], parts["bias"] if "bias" in parts else self.bias  # noqa: SIM401
            tensors = (input, values) if bias is None else (input, values, bias)
            if (product := _products.known(self._pattern, tensors)) is not None:
                return product(*tensors)[0]
        device = self.values.device
        self._check_input(input, device)
        if self._is_lent_dense():
            return nn.functional.linear(input, self.values, self.bias)
        x, values, bias = _autocast(device, input, self._counted_values(), self.bias)
        _check_types(x, values, bias)
        if x.ndim == 2:
            return self._multiply(x, values, bias)
        leading = x.shape[:-1]
        rows = x.reshape(math.prod(leading), self.in_features)
        return self._multiply(rows, values, bias).view(*leading, self.out_features)

    def _multiply(self, x: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
        tensors = tuple([each.contiguous() for each in (x, values, bias) if each is not None])
        if not _operators.are_needed(tensors):
            pattern = _products.of_pattern(self._pattern, x.device)
            return pattern.multiply(tensors, None, _operators.gradients_of_call)
        is_training = values.requires_grad and torch.is_grad_enabled()
        where, width = self._pattern.arrays(), self.out_features
        return _operators.linear(x, values.flatten(), bias, *where, width, False, is_training)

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

    def _take_pattern(self, pattern: Pattern) -> None:
        """The values, their gradient and optimisers' state stay with the entries that remain."""
        former, values = self._pattern, self.values
        if pattern.equals(former):
            return
        with torch.inference_mode(False), torch.no_grad():
            gradient, values.grad = values.grad, None
            _reshape(values, pattern.carried(values, former)[None])
            if gradient is not None:
                values.grad = pattern.carried(gradient, former)[None]
            self._pattern = pattern
            _optimisers.follow(self)

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if _state.is_compact.get():
            del destination[prefix + "weight"]
            tensors = _state.compact(self._pattern, self._checked_values())
            destination.update({prefix + name: tensor for name, tensor in tensors.items()})
        elif not self._is_lent_dense():
            self._checked_values()
            with torch.set_grad_enabled(keep_vars):
                destination[prefix + "weight"] = _views.state(self)

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, metadata: dict[str, Any], *rest: Any
    ) -> None:
        state = dict(state_dict)
        weight = _state.take_weight(state, prefix, self._pattern)
        if self.bias is not None and (key := prefix + "bias") in state:
            _state.numbers(state[key], (self.out_features,), f"load_state_dict: {key}")
        if weight is not None:
            self._take_pattern(weight[0])
            state[prefix + "weight"] = weight[1][None]
        before = dict(self._parameters)
        super()._load_from_state_dict(state, prefix, metadata, *rest)
        for name, old in before.items():
            # With assign=True an optimiser may hold the old parameter, so that takes the new data.
            new = self._parameters[name]
            if new is not old and not old.is_meta:
                old.grad = None
                _reshape(old, new.detach())
                self._parameters[name] = old

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": _PICKLE_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version", 1)
        if version not in (1, _PICKLE_VERSION):
            raise error.ValueError(
                f"the pickled SparseLinear has format version {version!r}, but this Tulle reads "
                f"versions 1 and {_PICKLE_VERSION}. A later Tulle may read it."
            )
        super().__setstate__(state)
        if version == 1:
            self._migrate()
        _optimisers.layers.add(self)

    def _migrate(self) -> None:
        """Version 1 has the compact form in buffers, and in a parameter of one axis."""
        values = self._parameters.pop("values")
        tensors = {name: self._buffers.pop(name) for name in _state.COMPACT if name != "values"}
        shape = (self.out_features, self.in_features)
        where = "the pickled SparseLinear's "
        self._pattern, ordered = _state.read_compact({**tensors, "values": values}, shape, where)
        values.data = ordered[None]
        self._parameters = {"weight": values, **self._parameters}

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, nnz={self.nnz}"
        )


def _reshape(parameter: Tensor, data: Tensor) -> None:
    """The parameter stays the same object, since an optimiser may hold it."""
    if parameter.shape != data.shape:
        # Only a change of type makes autograd forget the shape that an earlier graph saw.
        other = torch.float32 if data.dtype == torch.float64 else torch.float64
        parameter.data = data.new_empty(0, dtype=other)
    parameter.data = data
    torch.autograd.graph.increment_version(parameter)


def _check_type(dtype: torch.dtype, where: str) -> None:
    if dtype not in _weights.FLOATS:
        raise error.TypeError(
            f"{where} must be float16, bfloat16, float32 or float64, but is {dtype}"
        )


def _check_types(x: Tensor, values: Tensor, bias: Tensor | None) -> None:
    _check_type(dtype := values.dtype, "SparseLinear: the type of the values")
    for name, tensor in (("input", x), ("bias", bias)):
        if tensor is not None and tensor.dtype != dtype:
            raise error.TypeError(
                f"SparseLinear: {name} has {tensor.dtype}, but the values have {dtype}"
            )


def _autocast(place: torch.device, *tensors: Any) -> tuple[Any, ...]:
    """As for `nn.Linear`, which leaves float64 as it is."""
    if not torch._C._is_any_autocast_enabled():
        return tensors
    if (device := place.type) not in ("cpu", "cuda") or not torch.is_autocast_enabled(device):
        return tensors
    dtype, narrow = torch.get_autocast_dtype(device), (torch.float16, torch.bfloat16, torch.float32)
    return tuple(x.to(dtype) if x is not None and x.dtype in narrow else x for x in tensors)
