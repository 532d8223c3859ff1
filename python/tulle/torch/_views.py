"""Tensors that stand for a part of a layer which is stored in another form.

PyTorch's users read and write a layer through `layer.weight` and through its `state_dict`, which
share the parameter's memory. These tensors act as if they did: a read sees the present values, and
a write reaches them or raises.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import torch
from torch import Tensor, nn
from torch._C import DisableTorchFunctionSubclass
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils._pytree import tree_leaves, tree_map_only

from tulle import error
from tulle.torch._links import Gradient, Link, ReadOnly, Scattered, State

if TYPE_CHECKING:
    from tulle.torch._layer import SparseLayer

# What can be asked of a tensor without reading its elements.
_OUTLINE = {
    *(
        getattr(Tensor, name).__get__
        for name in ("device", "dtype", "grad_fn", "is_cpu", "is_cuda", "is_meta", "is_nested")
    ),
    *(getattr(Tensor, name).__get__ for name in ("is_sparse", "layout", "ndim", "shape")),
    *(getattr(Tensor, name) for name in ("__len__", "dim", "element_size", "numel", "size")),
    Tensor.is_floating_point,
}

_ASSIGNMENTS = ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__")
_VIEWING = ("__getitem__", "detach")
_ENCODER = nn.TransformerEncoder.forward.__code__
_ENCODER_LAYER = nn.TransformerEncoderLayer.forward.__code__


def _views_in(arguments: Any) -> Iterator[View]:
    return (leaf for leaf in tree_leaves(arguments) if isinstance(leaf, View))


class View(Tensor):  # type: ignore[misc]
    """An ordinary tensor with a link, which its own views share. Copies of it have none."""

    _link: Link

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        with DisableTorchFunctionSubclass():
            if func in _OUTLINE:
                return func(*args, **kwargs or {})
            args, kwargs = tree_map_only(Weight, Weight._filled, (args, kwargs or {}))
            views = [(view, view._version) for view in _views_in((args, kwargs))]
            links = {view.untyped_storage(): view._link for view, _ in views}
            for link in links.values():
                link.refresh()
            result = func(*args, **kwargs)
            for link in {view._link for view, version in views if view._version != version}:
                link.commit(func is Tensor.copy_)
            for leaf in tree_leaves(result):
                has_memory = type(leaf) is Tensor and leaf.layout == torch.strided
                if has_memory and (shared := links.get(leaf.untyped_storage())) is not None:
                    _linked(leaf, shared)
            return result

    def _owner(self) -> str:
        return self._link.owner

    def _plain(self) -> Tensor:
        view = self.detach()
        with DisableTorchFunctionSubclass():
            return view.detach()

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, tensor: Tensor) -> None:
        if (tensor.shape, tensor.dtype, tensor.device) != (self.shape, self.dtype, self.device):
            raise error.ValueError(
                f"{self._owner()}: assigning to data cannot change a shape, a type or a device. "
                "Use layer.to for the last two."
            )
        self.detach().copy_(tensor.detach())

    @property
    def _is_param(self) -> bool:
        return False

    @_is_param.setter
    def _is_param(self, _: bool) -> None:
        """`nn.Parameter(view)` sets this. It then belongs to another layer, with its own memory."""
        own = self._plain().clone()
        del self._link
        self.__class__ = nn.Parameter
        self.data = own

    def numpy(self, *, force: bool = False) -> Any:
        with DisableTorchFunctionSubclass():
            view = self._filled() if isinstance(self, Weight) else self
            view._link.refresh()
            array = Tensor.numpy(view, force=force)
        array.flags.writeable = False  # Nothing would notice the write.
        return array

    def __array__(self, dtype: Any = None) -> Any:
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

    def __repr__(self) -> str:
        return repr(self._plain())

    def __format__(self, specification: str) -> str:
        return format(self._plain(), specification)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self._plain().clone()

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A checkpoint has a plain tensor, which loads without Tulle."""
        return self._plain().__reduce_ex__(protocol)


def _linked(tensor: Tensor, link: Link) -> Tensor:
    tensor.__class__, tensor._link = View, link
    return tensor


def _is_traced(values: Tensor) -> bool:
    """Then there are no elements to keep in step, and a plain computation is recorded."""
    if torch.compiler.is_compiling():
        return True
    is_plain = type(values) in (Tensor, nn.Parameter) and not values.is_meta
    return not is_plain or get_proxy_mode() is not None


def read_only(original: Tensor, layer: SparseLayer) -> Tensor:
    """A copy on the layer's device."""
    if _is_traced(values := layer.values):
        return original.to(values.device, copy=True)
    with torch.inference_mode(False):  # Only a normal tensor has a version, which shows a write.
        copy = original.to(values.device, copy=True)
        return _linked(copy, ReadOnly(copy, original, type(layer).__name__))


def _scattered(kind: type[Scattered], layer: SparseLayer, values: Tensor) -> Tensor:
    if _is_traced(values):
        return layer._pattern.dense(values)
    records = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(records):
        dense = layer._pattern.dense(values)
        link = kind(dense, layer)
        link.refresh()
        return _linked(dense, link)


def state(layer: SparseLayer) -> Tensor:
    """The weight in a `state_dict`."""
    return _scattered(State, layer, layer.values)


def _refuse(what: str) -> Callable[..., NoReturn]:
    def refuse(weight: Weight, *arguments: Any, **keywords: Any) -> NoReturn:
        raise error.TypeError(
            f"{weight._owner()}: weight is computed from layer.values, so {what}. Use layer.values."
        )

    return refuse


class Weight(View):
    """`layer.weight`. It has no memory, so asking for its type or shape costs nothing."""

    _layer: SparseLayer
    _is_param = True  # For isinstance(weight, nn.Parameter).
    is_leaf = False  # So that an optimiser refuses it.

    register_hook = register_post_accumulate_grad_hook = _refuse("it takes no hooks")
    data_ptr = untyped_storage = _refuse("it has no address")

    def _owner(self) -> str:
        return type(self._layer).__name__

    def _filled(self) -> Tensor:
        dense = _scattered(Scattered, self._layer, self._layer.values)
        with DisableTorchFunctionSubclass():
            return self._layer._watched(dense)

    @classmethod
    def __torch_dispatch__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """Only code that skips `__torch_function__`, such as a backward pass, gets here."""
        args, kwargs = tree_map_only(
            Weight, lambda w: w._layer._pattern.dense(w._layer.values.detach()), (args, kwargs)
        )
        return func(*args, **kwargs or {})

    @property
    def requires_grad(self) -> bool:
        return bool(self._layer.values.requires_grad)

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        self._layer.values.requires_grad = requires_grad

    def requires_grad_(self, requires_grad: bool = True) -> Weight:
        self.requires_grad = requires_grad
        return self

    @property
    def grad(self) -> Tensor | None:
        gradient = self._layer.values.grad
        return None if gradient is None else _scattered(Gradient, self._layer, gradient)

    @grad.setter
    def grad(self, dense: Tensor | None) -> None:
        if dense is not None and dense.shape != self.shape:
            raise error.ValueError(
                f"{self._owner()}: the gradient of weight must have shape {tuple(self.shape)}, "
                f"but has {tuple(dense.shape)}"
            )
        layer = self._layer
        layer.values.grad = None if dense is None else layer._pattern.gathered(dense)[None]


class _Spread(torch.autograd.Function):  # type: ignore[misc]
    """Gives a `Weight` its place in autograd, for a user's `Function` that takes it."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, layer: SparseLayer) -> Tensor:
        pattern = layer._pattern
        ctx.pattern, ctx.shape, ctx.on_gradient = pattern, values.shape, layer._on_gradient
        place = {"dtype": values.dtype, "device": values.device}
        return Tensor._make_wrapper_subclass(Weight, pattern.shape, **place)

    @staticmethod
    def backward(ctx: Any, dense: Tensor) -> tuple[Tensor, None]:
        if ctx.on_gradient is not None:
            ctx.on_gradient(dense)
        return ctx.pattern.gathered(dense).view(ctx.shape), None


def _written(name: str, args: Any, kwargs: Any) -> Any:
    """The argument that a function of this name writes to, if any."""
    is_in_place = name in _ASSIGNMENTS or (name.endswith("_") and not name.endswith("__"))
    return args[0] if is_in_place and args else kwargs.get("tensor" if is_in_place else "out")


def _traced_write() -> error.ValueError:
    return error.ValueError(
        "a compiled or traced function cannot write to weight in a sparse layer. "
        "Write to layer.values."
    )


class _Compiled(Tensor):  # type: ignore[misc]
    """`layer.weight` under `torch.compile`, where a write would reach only a temporary."""

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, tensor: Tensor) -> None:
        self.detach().copy_(tensor)

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        if isinstance(_written(name, args, kwargs), _Compiled):
            raise _traced_write()
        with DisableTorchFunctionSubclass():
            result = func(*args, **kwargs)
            is_view = name in _VIEWING and type(result) is Tensor
            return result.as_subclass(_Compiled) if is_view else result


class _Recorded(_Compiled):
    """The same under `make_fx` and `torch.export`. They know a tensor by its identity, and it may
    be of their own class, so `_guarded` mixes this one in."""

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        with DisableTorchFunctionSubclass():
            written = tree_leaves(_written(func.__name__, args, kwargs := kwargs or {}))
            if any(isinstance(x, _Recorded) for x in written):
                raise _traced_write()
            result = func(*args, **kwargs)
            own = [x for x in tree_leaves((args, kwargs)) if isinstance(x, _Recorded)]
            for leaf in tree_leaves(result):
                has_memory = isinstance(leaf, Tensor) and leaf.layout == torch.strided
                if has_memory and any(torch._C._is_alias_of(leaf, x) for x in own):
                    _guarded(leaf)
            return result


@functools.cache
def _with_guard(kind: type) -> type:
    return kind if issubclass(kind, _Recorded) else type(kind.__name__, (_Recorded, kind), {})


def _guarded(tensor: Tensor) -> Tensor:
    kind: type = type(tensor)
    tensor.__class__ = _with_guard(kind)
    return tensor


def weight(layer: SparseLayer) -> Tensor:
    if _is_traced(layer.values):
        dense = layer._watched(layer._pattern.dense(layer.values))
        if torch.compiler.is_dynamo_compiling():
            return dense.as_subclass(_Compiled)
        return dense if get_proxy_mode() is None else _guarded(dense)
    lazy = _Spread.apply(layer.values, layer)
    lazy._layer = layer
    return lazy


def stand_in(values: Tensor) -> Tensor | None:
    """What to give for a weight, if a transformer of PyTorch's is reading the caller's property.

    They look only at its type, its device and `requires_grad`. An encoder skips padding, and gives
    zeros there, unless a weight is of a subclass of `Tensor`. Nothing but its frame tells of every
    encoder: one may be made after its layer was swapped, or be of a user's class.
    """
    if torch.compiler.is_dynamo_compiling():
        return None
    reader = sys._getframe(2).f_code
    if (reader is _ENCODER or reader is _ENCODER_LAYER) and get_proxy_mode() is not None:
        return _guarded(values.view(-1))  # A recorded program would fill a dense one at each call.
    return values if reader is _ENCODER else None


def stands_for_weight(tensor: object, layer: SparseLayer) -> bool:
    """True of what `layer.weight *= 2` assigns, after the write has been made."""
    link = getattr(tensor, "_link", None)
    if link is None or type(link) is not Scattered or link.layer is not layer:
        return isinstance(tensor, Weight) and tensor._layer is layer
    assert isinstance(tensor, View)
    return bool(tensor.shape == layer._pattern.shape and tensor.is_contiguous())
