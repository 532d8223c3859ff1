"""`tulle.torch.SparseLinear`, and `SparseConv1D`, whose weight is its transpose."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from tulle import _expect, error
from tulle.torch import _kinds, _operators, _optimisers, _products, _state
from tulle.torch._layer import SparseLayer, check_type
from tulle.torch._patterns import Pattern, as_parameter
from tulle.torch._products import Affine


def multiply(
    pattern: Pattern, x: Tensor, values: Tensor, bias: Tensor | None, transposed: bool = False
) -> Tensor:
    """x·Wᵀ + bias, or if `transposed`, x·W + bias, along the last axis of checked operands."""
    width, leading = pattern.matrix_shape[transposed], x.shape[:-1]
    if x.ndim != 2:
        rows = x.reshape(math.prod(leading), x.shape[-1])
        return multiply(pattern, rows, values, bias, transposed).view(*leading, width)
    tensors = tuple([each.contiguous() for each in (x, values, bias) if each is not None])
    is_training = values.requires_grad and torch.is_grad_enabled()
    samples_densely = is_training and _operators.has_dense_gradient(pattern.nnz, pattern.shape)
    if not (samples_densely or _operators.are_needed(tensors)):
        inspected = _products.of_pattern(pattern, x.device)
        gradients = _operators.gradients_of_call[transposed]
        return inspected.multiply(tensors, Affine(transposed), None, gradients)
    where = pattern.arrays()
    return _operators.linear(x, values.flatten(), bias, *where, width, transposed, is_training)


def rows_of(nested: Tensor) -> tuple[Tensor, list[Tensor]]:
    """All rows of a nested tensor as one matrix, and its parts."""
    parts = list(nested.unbind())
    return torch.cat([part.reshape(-1, nested.size(-1)) for part in parts]), parts


def nested_like(rows: Tensor, parts: list[Tensor]) -> Tensor:
    """The reverse of `rows_of`, for rows of any width."""
    shapes = [(*part.shape[:-1], rows.shape[1]) for part in parts]
    pieces = rows.split([math.prod(shape[:-1]) for shape in shapes])
    return torch.nested.as_nested_tensor([*map(Tensor.view, pieces, shapes)])


class _Projection(SparseLayer):
    _AFFINE: Affine

    weight = property(SparseLayer._weight)

    def _as_before(self, x: Tensor) -> Tensor | None:
        """The result of a call that is like an earlier one, and so has passed the checks."""
        if type(x) is not Tensor or x.is_nested or self._on_gradient is not None or self._is_lent:
            return None
        parts = self._parameters
        # A module finds its parameters slowly, but a pruned bias is none of them.
        values, bias = parts["weight"], parts["bias"] if "bias" in parts else self.bias  # noqa: SIM401
        is_batch = x.ndim > 2 and x.layout is torch.strided and x.is_contiguous()
        rows = x.flatten(0, -2) if is_batch else x
        tensors = (rows, values) if bias is None else (rows, values, bias)
        if (product := _products.known(self._pattern, tensors, self._AFFINE)) is None:
            return None
        y = product(*tensors)[0]
        return y.view(*x.shape[:-1], y.shape[1]) if is_batch else y

    def forward(self, input: Tensor) -> Tensor:
        if not is_dynamo_compiling() and (result := self._as_before(input)) is not None:
            return result
        self._check_input(input)
        if input.is_nested:
            rows, pieces = rows_of(input)
            return nested_like(_Projection.forward(self, rows), pieces)
        transposed = self._AFFINE.transposed
        width = self._pattern.shape[not transposed]
        if input.ndim == 0 or input.shape[-1] != width:
            raise error.ValueError(
                f"{type(self).__name__}: the last axis of input must have length {width}, "
                f"but its shape is {tuple(input.shape)}"
            )
        if (weight := self._dense_operand()) is not None:
            return nn.functional.linear(input, weight.T if transposed else weight, self.bias)
        return multiply(self._pattern, *self._operands(input, self.bias), transposed)

    def extra_repr(self) -> str:
        settings = "".join(f"{name}={getattr(self, name)}, " for name in self._SETTINGS)
        return f"{settings}bias={self.bias is not None}, nnz={self.nnz}"


class SparseLinear(_Projection):
    """x·Wᵀ + bias, as `nn.Linear`, where W has entries at some places only.

    `from_dense` makes a layer. The constructor gives one without entries, for `load_state_dict` to
    fill.
    """

    _dense_kind = nn.Linear
    _DENSE_NAME = "an nn.Linear"
    _SETTINGS = ("in_features", "out_features")
    _AFFINE = Affine(transposed=False)

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        nn.Module.__init__(self)
        self.in_features = _expect.count(in_features, "SparseLinear: in_features")
        self.out_features = _expect.count(out_features, "SparseLinear: out_features")
        if dtype is not None:
            check_type(dtype, "SparseLinear: dtype")
        numbers = {"device": device, "dtype": dtype}
        self._pattern = Pattern.empty((self.out_features, self.in_features))
        self.values = as_parameter(torch.zeros(0, **numbers), True)
        self.register_parameter(
            "bias", nn.Parameter(torch.zeros(out_features, **numbers)) if bias else None
        )
        _optimisers.layers.add(self)

    @classmethod
    def from_dense(cls, linear: nn.Linear) -> SparseLinear:
        """A copy with the entries that a pruning mask keeps, or without one, the nonzeros."""
        return cls._copy_of(linear, "from_dense: linear")

    @classmethod
    def _blank(cls, dense: nn.Module, weight: Tensor) -> SparseLinear:
        """A user's subclass may have a constructor of its own."""
        rows, columns = weight.shape
        layer = cls(columns, rows, dense.bias is not None, weight.device, weight.dtype)
        layer.train(dense.training)
        return layer

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state.get("_format_version", 1) == 1:
            self._migrate()

    def _migrate(self) -> None:
        """Version 1 has the compact form in buffers, and in a parameter of one axis."""
        values = self._parameters.pop("values")
        tensors = {name: self._buffers.pop(name) for name in _state.COMPACT if name != "values"}
        shape = (self.out_features, self.in_features)
        where = "the pickled SparseLinear's "
        self._pattern, ordered = _state.read_compact({**tensors, "values": values}, shape, where)
        values.data = ordered[None]
        self._parameters = {"weight": values, **self._parameters}


class SparseConv1D(_Projection):
    """x·W + bias, as the `Conv1D` of Transformers, which GPT-2 uses for its linear layers."""

    _DENSE_NAME = "a Conv1D of Transformers"
    _SETTINGS = ("nf",)
    _AFFINE = Affine(transposed=True)

    @classmethod
    def _replaces(cls, kind: type) -> bool:
        return _kinds.is_conv1d(kind)

    @classmethod
    def _blank(cls, dense: nn.Module, weight: Tensor) -> SparseConv1D:
        layer = super()._blank(dense, weight)
        layer.nx, layer._dense_kind = len(weight), _kinds.kind_of(dense) or type(dense)
        return layer

    def to_dense(self) -> nn.Module:
        dense = super().to_dense()
        dense.nx = self.nx
        return dense

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x)
