"""Reference results in plain NumPy, for tests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tulle import _expect, error
from tulle.topi.nn.util import _Padding, get_pad_tuple

__all__ = [
    "conv2d_nchw_python",
    "dilate_python",
    "log_softmax_python",
    "pool_grad_nchw",
    "softmax_python",
]

_Array = NDArray[Any]


def softmax_python(a_np: _Array) -> _Array:
    """The softmax of each row of a matrix."""
    return np.asarray(np.exp(log_softmax_python(_of_rank(a_np, 2, "softmax_python: a_np"))))


def log_softmax_python(a_np: _Array) -> _Array:
    """The logarithm of the softmax of each row of a matrix."""
    shifted = _of_rank(a_np, 2, "log_softmax_python: a_np") - a_np.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def dilate_python(input_np: _Array, strides: Sequence[int]) -> _Array:
    """Puts `stride - 1` zeros between neighbours along each axis."""
    steps = [_positive(*item) for item in _expect.each(strides, "dilate_python: strides")]
    shape = _of_rank(input_np, len(steps), "dilate_python: input_np").shape
    lengths = [max((n - 1) * step + 1, 0) for n, step in zip(shape, steps, strict=True)]
    dilated = np.zeros(lengths, input_np.dtype)
    dilated[tuple(slice(None, None, step) for step in steps)] = input_np
    return dilated


def conv2d_nchw_python(
    a_np: _Array, w_np: _Array, stride: int | Sequence[int], padding: _Padding, groups: int = 1
) -> _Array:
    """Correlates images [N, C, H, W] with filters [F, C / groups, R, S], in float64."""
    user = "conv2d_nchw_python"
    batch, channels, _, _ = _of_rank(a_np, 4, f"{user}: a_np").shape
    filters, depth, *kernel = _of_rank(w_np, 4, f"{user}: w_np").shape
    if channels != depth * _positive(groups, f"{user}: groups") or filters % groups:
        raise error.ValueError(
            f"{user}: {groups} group(s) of filters {w_np.shape} do not fit images {a_np.shape}"
        )
    down, across = (
        _positive(step, f"{user}: stride") for step in _expect.pair(stride, f"{user}: stride")
    )
    top, left, bottom, right = get_pad_tuple(padding, kernel)
    padded = np.pad(a_np.astype(np.float64), [(0, 0), (0, 0), (top, bottom), (left, right)])
    if kernel[0] > padded.shape[2] or kernel[1] > padded.shape[3]:
        raise error.ValueError(f"{user}: filters {w_np.shape} exceed padded images {padded.shape}")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (1, 1, *kernel))
    windows = windows[:, :, ::down, ::across, 0, 0]
    result = np.einsum(
        "ngchwrs,gfcrs->ngfhw",
        windows.reshape(batch, groups, depth, *windows.shape[2:]),
        w_np.reshape(groups, filters // groups, depth, *kernel),
    )
    return np.asarray(result.reshape(batch, filters, *windows.shape[2:4]))


def pool_grad_nchw(
    a_np: _Array,
    out_grad_np: _Array,
    pool_size: Sequence[int],
    strides: Sequence[int],
    padding: _Padding,
    pool_type: str,
    ceil_mode: bool,
    count_include_pad: bool = True,
) -> _Array:
    """The gradient of "max" or "avg" pooling. Of equal maxima, the first takes it."""
    user = "pool_grad_nchw"
    _expect.choice(pool_type, ("max", "avg"), f"{user}: pool_type")
    batch, channels, height, width = _of_rank(a_np, 4, f"{user}: a_np").shape
    kernel = _expect.pair(pool_size, f"{user}: pool_size")
    down, across = (
        _positive(s, f"{user}: strides") for s in _expect.pair(strides, f"{user}: strides")
    )
    top, left, bottom, right = get_pad_tuple(padding, kernel)
    rows = _window_count(top + height + bottom, kernel[0], down, ceil_mode)
    columns = _window_count(left + width + right, kernel[1], across, ceil_mode)
    expected = (batch, channels, rows, columns)
    if _of_rank(out_grad_np, 4, f"{user}: out_grad_np").shape != expected:
        raise error.ValueError(
            f"{user}: out_grad_np must have shape {expected}, but has {out_grad_np.shape}"
        )

    gradient = np.zeros(a_np.shape)
    for row, column in np.ndindex(rows, columns):
        y, x = row * down - top, column * across - left
        window = np.s_[:, :, max(y, 0) : max(y + kernel[0], 0), max(x, 0) : max(x + kernel[1], 0)]
        values = a_np[window]
        area = values.shape[2] * values.shape[3]
        if area == 0:
            continue
        incoming = out_grad_np[:, :, row, column, None, None]
        if pool_type == "avg":
            gradient[window] += incoming / (kernel[0] * kernel[1] if count_include_pad else area)
        else:
            winner = values.reshape(batch, channels, area).argmax(axis=2)[:, :, None]
            gradient[window] += incoming * (np.arange(area) == winner).reshape(values.shape)
    return gradient


def _window_count(length: int, size: int, stride: int, ceil_mode: bool) -> int:
    return (length - size + (stride - 1 if ceil_mode else 0)) // stride + 1


def _of_rank(value: _Array, rank: int, where: str) -> _Array:
    if _expect.instance(value, np.ndarray, where, "a NumPy array").ndim != rank:
        raise error.ValueError(f"{where} must have {rank} axes, but has shape {value.shape}")
    return value


def _positive(value: object, where: str) -> int:
    number = _expect.integer(value, where)
    if number < 1:
        raise error.ValueError(f"{where} must be positive, but is {number}")
    return number
