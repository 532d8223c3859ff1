"""`tulle.torch.SparseMultiheadAttention`.

PyTorch's attention hands its weights to one function, which needs them dense. These classes
multiply by them first, and then attend in the same way.
"""

from __future__ import annotations

import math
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from tulle import _expect, error
from tulle.torch import _linear, _weights
from tulle.torch._layer import SparseLayer
from tulle.torch._linear import SparseLinear
from tulle.torch._patterns import Pattern


class Attention(nn.MultiheadAttention):  # type: ignore[misc]
    """With dense input projections, and an `out_proj` that may be sparse."""

    def _is_dense(self) -> bool:
        return not isinstance(self.out_proj, SparseLinear) or self.out_proj._is_lent

    def _project(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """The query, the key and the value, each of its own input, or all of one."""
        if self._qkv_same_embed_dim:
            return _projected(inputs, self.in_proj_weight, self.in_proj_bias)
        weights = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        inputs *= 3 // len(inputs)
        return tuple(map(functional.linear, inputs, weights, _thirds(self.in_proj_bias)))

    def _project_result(self, x: Tensor) -> Tensor:
        """As in PyTorch, the hooks of `out_proj` do not run."""
        if isinstance(self.out_proj, SparseLinear):
            return self.out_proj.forward(x)
        return functional.linear(x, self.out_proj.weight, self.out_proj.bias)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        if self._is_dense():
            options = key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal
            return super().forward(query, key, value, *options)  # type: ignore[no-any-return]
        inputs = (query,) if query is key and key is value else (query, key, value)
        for name, x in zip(("query", "key", "value"), inputs, strict=False):
            if not isinstance(x, Tensor):
                raise _expect.mismatch(f"{type(self).__name__}: {name}", "a tensor", x)
        if is_causal and attn_mask is None:
            raise self._mistake("is_causal is a hint about attn_mask, which is missing")
        if any(x.is_nested for x in inputs):
            if len(inputs) > 1 or key_padding_mask is not None or attn_mask is not None:
                raise self._mistake("a nested tensor needs self-attention, without masks")
            result, weights = self._of_nested(query, need_weights)
        else:
            self._check_shapes(query, key, value)
            q, k, v = (self._batch_first(x) for x in self._project(inputs))
            is_causal = is_causal and key_padding_mask is None and not need_weights
            mask = None if is_causal else self._mask(attn_mask, key_padding_mask, q, k, query.ndim)
            result, weights = self._attend(q, k, v, mask, is_causal, need_weights)
            if query.ndim == 2:
                result, weights = result[0], None if weights is None else weights[0]
            elif not self.batch_first:
                result = result.transpose(0, 1)
            result = self._project_result(result)
        return result, weights.mean(-3) if need_weights and average_attn_weights else weights

    def _of_nested(self, x: Tensor, need_weights: bool) -> tuple[Tensor, Any]:
        """The products take all sequences at once, and each attends on its own."""
        if x.dim() != 3 or x.size(2) != self.embed_dim:
            raise self._mistake(f"a nested tensor must hold sequences of {self.embed_dim} features")
        rows, parts = _linear.rows_of(x)
        lengths = [len(part) for part in parts]
        sequences = zip(*(y[None].split(lengths, 1) for y in self._project((rows,))), strict=True)
        attended = [self._attend(q, k, v, None, False, need_weights) for q, k, v in sequences]
        result = self._project_result(torch.cat([y[0] for y, _ in attended]))
        weights = None
        if need_weights:
            weights = torch.nested.as_nested_tensor([each[0] for _, each in attended])
            weights = weights.to_padded_tensor(0)
        return _linear.nested_like(result, parts), weights

    def _attend(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None,
        is_causal: bool,
        need_weights: bool,
    ) -> tuple[Tensor, Any]:
        """Of [batch, tokens, features]. The weights are [batch, heads, queries, keys]."""
        extra = [] if self.bias_k is None else [(self.bias_k, self.bias_v)]
        if self.add_zero_attn:
            extra.append((k.new_zeros(1, 1, self.embed_dim),) * 2)
        for more_k, more_v in extra:
            k = torch.cat([k, more_k.to(k.dtype).expand(k.shape[0], -1, -1)], 1)
            v = torch.cat([v, more_v.to(v.dtype).expand(v.shape[0], -1, -1)], 1)
            mask = None if mask is None else functional.pad(mask, (0, 1))
        q, k, v = (
            x.unflatten(2, (self.num_heads, self.head_dim)).transpose(1, 2) for x in (q, k, v)
        )
        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            scores = (q * math.sqrt(1 / self.head_dim)) @ k.mT
            weights = (scores if mask is None else scores + mask).softmax(-1)
            weights = functional.dropout(weights, dropout)
            result = weights @ v
        else:
            result = functional.scaled_dot_product_attention(q, k, v, mask, dropout, is_causal)
        return result.transpose(1, 2).flatten(2), weights

    def _batch_first(self, x: Tensor) -> Tensor:
        return x[None] if x.ndim == 2 else x if self.batch_first else x.transpose(0, 1)

    def _mask(
        self, pairs: Tensor | None, padding: Tensor | None, q: Tensor, k: Tensor, rank: int
    ) -> Tensor | None:
        """What both masks add to the scores."""
        batch, heads, queries, keys = q.shape[0], self.num_heads, q.shape[1], k.shape[1]
        if pairs is not None:
            shapes = (queries, keys), (batch * heads, queries, keys)
            pairs = self._added("attn_mask", pairs, shapes[pairs.ndim == 3], q)
            pairs = pairs.unflatten(0, (batch, heads)) if pairs.ndim == 3 else pairs[None, None]
        if padding is None:
            return pairs
        padding = self._added("key_padding_mask", padding, (batch, keys)[3 - rank :], q)
        padding = padding.reshape(batch, 1, 1, keys)
        return padding if pairs is None else pairs + padding

    def _added(self, name: str, mask: Tensor, shape: tuple[int, ...], like: Tensor) -> Tensor:
        if tuple(mask.shape) != shape:
            raise self._mistake(f"{name} must have shape {shape}, but has {tuple(mask.shape)}")
        if mask.is_floating_point():
            return mask.to(like.dtype)
        if mask.dtype != torch.bool:
            raise error.TypeError(
                f"{type(self).__name__}: {name} must hold booleans or floating-point numbers, "
                f"but has {mask.dtype}"
            )
        return like.new_zeros(shape).masked_fill(mask, -math.inf)

    def _check_shapes(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        batch = int(not self.batch_first)
        if not (
            query.ndim in (2, 3)
            and query.ndim == key.ndim
            and key.shape[:-1] == value.shape[:-1]
            and (query.ndim == 2 or query.shape[batch] == key.shape[batch])
            and (query.shape[-1], key.shape[-1], value.shape[-1])
            == (self.embed_dim, self.kdim, self.vdim)
        ):
            shapes = ", ".join(str(tuple(x.shape)) for x in (query, key, value))
            raise self._mistake(
                f"query, key and value must have 2 or 3 axes, one batch size, and "
                f"{self.embed_dim}, {self.kdim} and {self.vdim} features, with a value for each "
                f"key. Their shapes are {shapes}"
            )

    def _mistake(self, cause: str) -> error.ValueError:
        return error.ValueError(f"{type(self).__name__}: {cause}")


def _thirds(bias: Tensor | None) -> tuple[Tensor | None, ...]:
    return (None,) * 3 if bias is None else bias.chunk(3)


def _projected(
    inputs: tuple[Tensor, ...], weight: Tensor, bias: Tensor | None
) -> tuple[Tensor, ...]:
    if len(inputs) == 1:
        return tuple(functional.linear(inputs[0], weight, bias).chunk(3, -1))
    return tuple(map(functional.linear, inputs, weight.chunk(3), _thirds(bias)))


class SparseMultiheadAttention(SparseLayer, Attention):
    """As `nn.MultiheadAttention`, where `in_proj_weight` has entries at some places only."""

    _dense_kind = nn.MultiheadAttention
    _DENSE_NAME = "an nn.MultiheadAttention whose kdim and vdim are its embed_dim"
    _SETTINGS = (
        *("embed_dim", "kdim", "vdim", "_qkv_same_embed_dim", "num_heads", "head_dim", "dropout"),
        *("batch_first", "add_zero_attn"),
    )

    # Those of the query, the key and the value, each with the number of entries before it.
    _parts: list[tuple[Pattern, int]]

    in_proj_weight = property(SparseLayer._weight)

    @classmethod
    def from_dense(cls, layer: nn.Module) -> Self:
        """A copy with a sparse `in_proj_weight` and a sparse `out_proj`."""
        copy = super().from_dense(layer)
        copy.out_proj = SparseLinear.from_dense(_dense(layer.out_proj))
        return copy

    def to_dense(self) -> nn.Module:
        dense = super().to_dense()
        dense.out_proj = SparseLinear.from_dense(_dense(self.out_proj)).to_dense()
        return dense

    @staticmethod
    def _copy_others(source: nn.Module, target: nn.Module) -> None:
        for name in ("q_proj_weight", "k_proj_weight", "v_proj_weight"):
            target._parameters[name] = None
        for name in ("in_proj_bias", "bias_k", "bias_v"):
            target._parameters[name] = _weights.copied(source, name)
        target.out_proj = source.out_proj

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "_pattern":  # Not at the first use, which `torch.compile` may be tracing.
            self._parts = value.split(3)

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in super().__getstate__().items() if name != "_parts"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._parts = self._pattern.split(3)

    def _is_dense(self) -> bool:
        return self._is_lent and super()._is_dense()

    def _project(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        for name, x in zip(("query", "key", "value"), inputs, strict=False):
            self._check_input(x, name)
        if (weight := self._dense_operand()) is not None:
            return _projected(inputs, weight, self.in_proj_bias)
        if len(inputs) == 1:
            operands = self._operands(inputs[0], self.in_proj_bias)
            return tuple(_linear.multiply(self._pattern, *operands).chunk(3, -1))
        results = []
        for x, bias, (part, start) in zip(
            inputs, _thirds(self.in_proj_bias), self._parts, strict=True
        ):
            x, values, bias = self._operands(x, bias)
            own = values.flatten()[start : start + part.nnz]
            results.append(_linear.multiply(part, x, own, bias))
        return tuple(results)

    def extra_repr(self) -> str:
        return f"embed_dim={self.embed_dim}, num_heads={self.num_heads}, nnz={self.nnz}"


def _dense(linear: nn.Module) -> nn.Module:
    return linear.to_dense() if isinstance(linear, SparseLinear) else linear
