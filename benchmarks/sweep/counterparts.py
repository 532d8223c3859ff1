"""The operators of other libraries, under the names and with the parameters of `tulle.ops`."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import scipy.sparse
import torch
from torch.nn import functional, grad

from benchmarks import torch_padding
from tulle._cli.bench.pytorch import bag_product

Function = Callable[..., Any]
aten = torch.ops.aten


def _pad_backward(dy: Any, pad_width: Any, mode: str) -> Any:
    return torch_padding.backward(dy[None], pad_width, mode)()[0]


def _gradient_of(pool: Function) -> Function:
    def backward(x: Any, dy: Any, *arguments: Any) -> Any:
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(pool(leaf, *arguments), leaf, dy)[0].contiguous()

    return backward


def _convolutions(name: str) -> dict[str, Function]:
    def filters(w: Any, kernel_size: Any) -> Any:
        return w.view(len(w), -1, *kernel_size) if kernel_size else w

    def forward(x: Any, w: Any, *bias: Any, kernel_size: Any = None, **geometry: Any) -> Any:
        return getattr(functional, name)(x, filters(w, kernel_size), *bias, **geometry)

    def of_data(dy: Any, w: Any, input_shape: Any, kernel_size: Any = None, **geometry: Any) -> Any:
        return getattr(grad, f"{name}_input")(input_shape, filters(w, kernel_size), dy, **geometry)

    def of_filter(x: Any, dy: Any, filter_shape: Any, **geometry: Any) -> Any:
        return getattr(grad, f"{name}_weight")(x, filter_shape, dy, **geometry)

    return {name: forward, f"{name}_backward_data": of_data, f"{name}_backward_filter": of_filter}


def _lstm(x: Any, w_ih: Any, w_hh: Any, bias: Any, state: Any) -> Any:
    weights = [w_ih, w_hh, bias, torch.zeros_like(bias)]
    options = {"num_layers": 1, "dropout": 0, "bidirectional": False, "batch_first": True}
    first = [part[None] for part in state]
    y, h, c = torch.lstm(x, first, weights, has_biases=True, train=x.requires_grad, **options)
    return y, h[0], c[0]


def _lstm_backward(x: Any, w_ih: Any, w_hh: Any, bias: Any, state: Any, **incoming: Any) -> Any:
    leaves = [part.detach().requires_grad_() for part in (x, w_ih, w_hh, bias, *state)]
    return torch.autograd.grad(_lstm(*leaves[:4], leaves[4:]), leaves, list(incoming.values()))


def _take_backward(dy: Any, indices: Any, length: int, axis: int) -> Any:
    return dy.new_zeros(len(dy), length).index_add_(axis, torch.from_numpy(indices) % length, dy)


_POOLS = [f"{form}{kind}_pool2d" for form in ("", "adaptive_") for kind in ("max", "avg")]

# Any other operator is PyTorch's of the same name, if it has one.
PYTORCH: dict[str, Function] = {
    "mod": torch.remainder,
    "power": torch.pow,
    "positive": torch.clone,
    "scale_rows": lambda x, factors: x * factors[:, None],
    "scale_columns": torch.mul,
    "astype": lambda x, dtype: x.to(getattr(torch, dtype)),
    "equal": torch.eq,
    "left_shift": torch.bitwise_left_shift,
    "right_shift": torch.bitwise_right_shift,
    "invert": torch.bitwise_not,
    "gelu": functional.gelu,
    "leaky_relu": functional.leaky_relu,
    "dense": functional.linear,
    "bias_add": torch.add,
    "relu_backward": lambda x, dy: aten.threshold_backward.default(dy, x, 0),
    "min": torch.amin,
    "max": torch.amax,
    "var": partial(torch.var, correction=0),
    "std": partial(torch.std, correction=0),
    "cummin": lambda x, axis: torch.cummin(x, axis).values,
    "cummax": lambda x, axis: torch.cummax(x, axis).values,
    "dot": torch.mv,
    "transpose": torch.t,
    "conjugate": torch.conj_physical,
    "imag": torch.zeros_like,
    "expand_dims": torch.unsqueeze,
    "take": lambda x, indices, axis: x.index_select(axis, torch.from_numpy(indices) % x.size(axis)),
    "take_backward": _take_backward,
    "softmax": partial(torch.softmax, dim=-1),
    "log_softmax": partial(torch.log_softmax, dim=-1),
    "softmax_backward": lambda y, dy: torch._softmax_backward_data(dy, y, -1, y.dtype),
    "log_softmax_backward": lambda y, dy: torch._log_softmax_backward_data(dy, y, -1, y.dtype),
    "sddmm": lambda a, q, k: (q @ k.T).mul_(a),
    "pad": lambda x, pad_width, mode: torch_padding.forward(pad_width, mode)(x[None])[0],
    "pad_backward": _pad_backward,
    **{name: getattr(functional, name) for name in _POOLS},
    **{f"{name}_backward": _gradient_of(getattr(functional, name)) for name in _POOLS},
    **_convolutions("conv1d"),
    **_convolutions("conv2d"),
    "lstm": _lstm,
    "lstm_backward": _lstm_backward,
    "linalg.scale": operator.mul,
    "linalg.axpy": lambda alpha, x, y: torch.add(y, x, alpha=alpha),
    "linalg.axpby": lambda alpha, x, beta, y: (beta * y).add_(x, alpha=alpha),
    "linalg.nrm1": partial(torch.linalg.vector_norm, ord=1),
    "linalg.nrm2": torch.linalg.vector_norm,
}


def _with_values(a: Any, values: Any) -> Any:
    return torch.sparse_csr_tensor(a.crow_indices(), a.col_indices(), values, a.shape)


def _softmax_of_rows(a: Any, scores: Any, logarithm: bool = False) -> Any:
    lengths = a.crow_indices().diff()

    def by_row(values: Any, reduce: str) -> Any:
        reduced = torch.segment_reduce(values, reduce, lengths=lengths, unsafe=True)
        return reduced.repeat_interleave(lengths, output_size=len(values))

    shifted = scores - by_row(scores, "max")
    powers = shifted.exp()
    sums = by_row(powers, "sum")
    return _with_values(a, shifted.sub_(sums.log_()) if logarithm else powers.div_(sums))


def _scores(a: Any, q: Any, k: Any, scale: float = 1) -> Any:
    return torch.sparse.sampled_addmm(a, q, k.T, beta=0, alpha=scale).values().mul_(a.values())


def _attention(product: Function, a: Any, q: Any, k: Any, v: Any) -> Any:
    return product(_softmax_of_rows(a, _scores(a, q, k, q.shape[1] ** -0.5)), v)


def _csr_matmul(a: Any, b: Any, reduce: str | None = None) -> Any:
    if reduce is None:
        return a @ b
    return torch.sparse.mm(a, b, reduce if reduce == "mean" else f"a{reduce}")


# For CSR tensors, where they need something else than the functions above.
PYTORCH_CSR: dict[str, Function] = {
    "matmul": _csr_matmul,
    "sum": lambda a, axis: torch.sum(a, axis, keepdim=True).to_dense().flatten(),
    "sddmm": lambda a, q, k: _with_values(a, _scores(a, q, k)),
    "attention": partial(_attention, torch.matmul),
    "softmax": lambda a: _softmax_of_rows(a, a.values()),
    "log_softmax": lambda a: _softmax_of_rows(a, a.values(), logarithm=True),
}


def _by_bags(a: Any, b: Any, reduce: str = "sum") -> Any:
    indptr = a.crow_indices()
    sums = bag_product(a.values(), a.col_indices(), indptr)(b)
    return sums.div_(indptr.diff().clamp(min=1)[:, None]) if reduce == "mean" else sums


def _linear_by_bags(x: Any, w: Any, *bias: Any) -> Any:
    product = _by_bags(w, x.T.contiguous()).T.contiguous()
    return product.add_(*bias) if bias else product


EMBEDDING_BAG: dict[str, Function] = {
    "matmul": _by_bags,
    "dense": _linear_by_bags,
    "attention": partial(_attention, _by_bags),
}

_SCIPY_METHODS = "multiply maximum minimum power astype transpose reshape"
_SCIPY_REDUCTIONS = "sum mean min max argmin argmax"

SCIPY: dict[str, Function] = {
    **{
        name: getattr(scipy.sparse.csr_array, name)
        for name in f"{_SCIPY_METHODS} {_SCIPY_REDUCTIONS}".split()
    },
    "add": operator.add,
    "subtract": operator.sub,
    "not_equal": operator.ne,
    "less": operator.lt,
    "greater": operator.gt,
    "scale_rows": lambda a, factors: a.multiply(factors[:, None]),
    "scale_columns": scipy.sparse.csr_array.multiply,
    "matmul": operator.matmul,
    "dot": operator.matmul,
    "dense": lambda x, w, *bias: sum(bias, x @ w.T),
    "swapaxes": lambda a, *_: a.T,
    "concatenate": lambda parts, _: scipy.sparse.hstack(parts, format="csr"),
    "take": lambda a, indices, _: a[:, indices],
}
