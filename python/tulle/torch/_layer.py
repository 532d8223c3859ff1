"""`tulle.torch.SparseLayer`: all that a layer needs to have a sparse weight, but its arithmetic."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from tulle import _expect, error
from tulle.torch import _kinds, _links, _optimisers, _state, _views, _weights
from tulle.torch._patterns import Pattern, as_parameter

_PICKLE_VERSION = 2


class SparseLayer(nn.Module):  # type: ignore[misc]
    """The base of the layers whose weight has entries at some places only.

    `values` is the weight's parameter. It is registered under the name that the dense layer has for
    its weight, and that attribute and the `state_dict` show the values as a dense tensor.
    """

    _parameters: dict[str, Any]
    _pattern: Pattern
    # The dense layer's class, how a message calls it, and the attributes that the two share.
    _dense_kind: type
    _DENSE_NAME: ClassVar[str]
    _SETTINGS: ClassVar[tuple[str, ...]]
    # Whether `as_dense` has put a dense weight in the values' place.
    _is_lent = False
    # While it is set, the layer computes densely, and this gets the gradient of the whole weight.
    _on_gradient: Callable[[Tensor], None] | None = None

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        name = type(self).__name__
        raise error.TypeError(f"{name} has no constructor. Use {name}.from_dense or sparsify.")

    @classmethod
    def _replaces(cls, kind: type) -> bool:
        return kind is getattr(cls, "_dense_kind", None)

    @classmethod
    def from_dense(cls, layer: nn.Module) -> Self:
        """A copy with the entries that a pruning mask keeps, or without one, the nonzeros."""
        return cls._copy_of(layer, "from_dense: layer")

    @classmethod
    def _copy_of(cls, layer: nn.Module, where: str) -> Self:
        kind = _kinds.kind_of(layer) if isinstance(layer, nn.Module) else None
        if kind is None or not cls._replaces(kind):
            raise _expect.mismatch(where, cls._DENSE_NAME, layer)
        if any(nn.parameter.is_lazy(part) or part.is_meta for part in layer.parameters()):
            raise error.ValueError(f"{where} has no weights yet")
        weight: Tensor = _weights.current(layer, _kinds.weight_name(layer))
        kept = _weights.masked_entries(layer, weight)
        return cls._from_entries(layer, weight, weight != 0 if kept is None else kept)

    @classmethod
    def _from_entries(cls, dense: nn.Module, weight: Tensor, kept: Tensor | None) -> Self:
        """Without `kept`, it has no entries."""
        check_type(weight.dtype, f"{cls.__name__}: dtype")
        layer = cls._blank(dense, weight)
        layer._pattern = Pattern.empty(weight.shape) if kept is None else Pattern.of(kept)
        is_trained = _weights.is_trained(dense, _kinds.weight_name(dense))
        layer.values = as_parameter(layer._pattern.gathered(weight), is_trained)
        layer._copy_others(dense, layer)
        _optimisers.layers.add(layer)
        return layer

    @classmethod
    def _blank(cls, dense: nn.Module, weight: Tensor) -> Self:
        """One with the dense layer's settings."""
        layer: Self = _bare(cls, dense, cls._SETTINGS)
        return layer

    def to_dense(self) -> nn.Module:
        """A copy as the dense layer, with zeros where there is no entry."""
        dense = _bare(self._dense_kind, self, self._SETTINGS)
        dense._parameters[_kinds.weight_name(self)] = self._dense_parameter()
        self._copy_others(self, dense)
        return dense

    def _dense_parameter(self) -> nn.Parameter:
        weight = self._pattern.dense(self._checked_values().detach())
        return nn.Parameter(weight, self.values.requires_grad)

    @staticmethod
    def _copy_others(source: nn.Module, target: nn.Module) -> None:
        """What a layer has beside its weight and its settings, in the dense layer's order."""
        target._parameters["bias"] = _weights.copied(source, "bias")

    @property
    def values(self) -> Tensor:
        """The parameter with the entries, of shape (1, nnz), in the order of `indices`."""
        return self._parameters[_kinds.weight_name(self)]

    @values.setter
    def values(self, values: Tensor) -> None:
        self._parameters[_kinds.weight_name(self)] = values

    def _weight(self) -> Tensor:
        """The weight as a dense tensor, with gradients. A write reaches the values, or raises."""
        if self._is_lent_dense():
            return self.values
        stand_in = _views.stand_in(self.values)
        return _views.weight(self) if stand_in is None else stand_in

    @property
    def indices(self) -> Tensor:
        """The column of each entry, where a row is all but the first axis. It cannot be written."""
        return _views.read_only(self._pattern.arrays()[0], self)

    @property
    def indptr(self) -> Tensor:
        """Row i has the entries from `indptr[i]` up to `indptr[i + 1]`."""
        return _views.read_only(self._pattern.arrays()[1], self)

    @property
    def nnz(self) -> int:
        """The number of stored entries."""
        return self._pattern.nnz

    def __setattr__(self, name: str, value: Any) -> None:
        owner = type(self).__name__
        if name in ("indices", "indptr"):
            raise _links.fixed_pattern(owner)
        if name == "values":
            value = _expect.instance(value, Tensor, f"{owner}: values", "a tensor")
            object.__setattr__(self, name, value)
        elif name != _kinds.weight_name(self):
            super().__setattr__(name, value)
        elif isinstance(value, Tensor) and value.shape == (1, self.nnz):
            self.values = value
        elif not _views.stands_for_weight(value, self):
            raise error.ValueError(
                f"{owner}: {name} cannot be replaced or tied. Use load_state_dict to copy a "
                "dense weight in, or to_dense() for the dense layer."
            )

    def register_parameter(self, name: str, param: Tensor | None) -> None:
        if isinstance(param, _views.Weight):
            raise error.TypeError(
                f"{type(self).__name__}: weight is computed from layer.values, so it cannot be "
                "wrapped. Give sparsify a sparsity or masks, or use to_dense() for the dense layer."
            )
        super().register_parameter(name, param)

    def _is_lent_dense(self) -> bool:
        """Whether `functional_call` or `as_dense` has put a dense weight in the values' place."""
        return self._is_lent or bool(self.values.shape == self._pattern.shape != (1, self.nnz))

    def _dense_operand(self) -> Tensor | None:
        """The weight, if this call is to compute what the dense layer does, in the same way."""
        if self._is_lent_dense():
            return self.values
        if self._on_gradient is None or not torch.is_grad_enabled():
            return None
        return self._watched(self._pattern.dense(self._counted_values()))

    def _watched(self, weight: Tensor) -> Tensor:
        if self._on_gradient is not None and weight.requires_grad:
            weight.register_hook(self._on_gradient)
        return weight

    def _checked_values(self) -> Tensor:
        return self._counted_values().flatten()

    def _counted_values(self) -> Tensor:
        values = self.values
        if values.numel() != self.nnz:
            raise error.ValueError(
                f"{type(self).__name__}: values must have shape (1, {self.nnz}), one for each "
                f"entry, but has {tuple(values.shape)}"
            )
        return values

    def _check_input(self, x: Tensor, name: str = "input") -> None:
        owner = type(self).__name__
        if not isinstance(x, Tensor):
            raise _expect.mismatch(f"{owner}: {name}", "a tensor", x)
        if x.layout != torch.strided:
            raise error.TypeError(f"{owner}: {name} must be dense, but has the layout {x.layout}")
        if x.device != (device := self.values.device):
            raise error.ValueError(
                f"{owner}: {name} is on {x.device}, but the layer is on {device}"
            )

    def _operands(self, x: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
        """`x`, the values and `bias`, in the one type that they are to be multiplied in."""
        x, values, bias = _autocast(x.device, x, self._counted_values(), bias)
        dtype, owner = values.dtype, type(self).__name__
        check_type(dtype, f"{owner}: the type of the values")
        for name, tensor in (("input", x), ("bias", bias)):
            if tensor is not None and tensor.dtype != dtype:
                raise error.TypeError(
                    f"{owner}: {name} has {tensor.dtype}, but the values have {dtype}"
                )
        return x, values, bias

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
        key = prefix + _kinds.weight_name(self)
        if _state.is_compact.get():
            del destination[key]
            tensors = _state.compact(self._pattern, self._checked_values())
            destination.update({prefix + name: tensor for name, tensor in tensors.items()})
        elif not self._is_lent_dense():
            self._checked_values()
            with torch.set_grad_enabled(keep_vars):
                destination[key] = _views.state(self)

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, metadata: dict[str, Any], *rest: Any
    ) -> None:
        state, weight_name = dict(state_dict), _kinds.weight_name(self)
        weight = _state.take_weight(state, prefix, weight_name, self._pattern)
        for name, part in self._parameters.items():
            if part is not None and (key := prefix + name) in state:
                _state.numbers(state[key], tuple(part.shape), f"load_state_dict: {key}")
        if weight is not None:
            self._take_pattern(weight[0])
            state[prefix + weight_name] = weight[1][None]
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
        state = {**super().__getstate__(), "_format_version": _PICKLE_VERSION}
        state.pop("_on_gradient", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version", 1)
        if version not in (1, _PICKLE_VERSION):
            raise error.ValueError(
                f"the pickled {type(self).__name__} has format version {version!r}, but this Tulle "
                f"reads versions 1 and {_PICKLE_VERSION}. A later Tulle may read it."
            )
        super().__setstate__(state)
        _optimisers.layers.add(self)


def is_layer(module: nn.Module) -> bool:
    """Whether it is a sparse layer, or of a kind that could become one."""
    return isinstance(module, SparseLayer) or _kinds.kind_of(module) is not None


@contextlib.contextmanager
def as_dense(model: nn.Module) -> Iterator[None]:
    """Within it, each sparse layer has a dense copy of its weight as its parameter, and runs
    PyTorch's own functions. An exporter then sees the dense model, with its hooks and names."""
    with contextlib.ExitStack() as restore:
        for layer in model.modules():
            if isinstance(layer, SparseLayer) and not layer._is_lent_dense():
                restore.callback(setattr, layer, "values", layer.values)
                restore.callback(delattr, layer, "_is_lent")
                layer.values, layer._is_lent = layer._dense_parameter(), True
        yield


def _bare(kind: Any, source: nn.Module, settings: tuple[str, ...]) -> Any:
    """A module without parameters. A constructor would allocate and fill a dense weight."""
    module = kind.__new__(kind)
    nn.Module.__init__(module)
    vars(module).update({name: getattr(source, name) for name in ("training", *settings)})
    return module


def _reshape(parameter: Tensor, data: Tensor) -> None:
    """The parameter stays the same object, since an optimiser may hold it."""
    if parameter.shape != data.shape:
        # Only a change of type makes autograd forget the shape that an earlier graph saw.
        other = torch.float32 if data.dtype == torch.float64 else torch.float64
        parameter.data = data.new_empty(0, dtype=other)
    parameter.data = data
    torch.autograd.graph.increment_version(parameter)


def check_type(dtype: torch.dtype, where: str) -> None:
    if dtype not in _weights.FLOATS:
        raise error.TypeError(
            f"{where} must be float16, bfloat16, float32 or float64, but is {dtype}"
        )


def _autocast(place: torch.device, *tensors: Any) -> tuple[Any, ...]:
    """As for PyTorch's layers, which leave float64 as it is."""
    if not torch._C._is_any_autocast_enabled():
        return tensors
    if (device := place.type) not in ("cpu", "cuda") or not torch.is_autocast_enabled(device):
        return tensors
    dtype, narrow = torch.get_autocast_dtype(device), (torch.float16, torch.bfloat16, torch.float32)
    return tuple(x.to(dtype) if x is not None and x.dtype in narrow else x for x in tensors)
