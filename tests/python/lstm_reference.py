"""An LSTM and its gradients in NumPy, one step at a time."""

import numpy as np
from scipy.special import expit


def _steps(x, w_ih, w_hh, bias, h, c, reverse):
    """For each step: its position, the state before it, its gates, and the state after it."""
    for t in range(x.shape[1])[:: -1 if reverse else 1]:
        i, f, g, o = np.split(x[:, t] @ w_ih.T + h @ w_hh.T + bias, 4, axis=1)
        i, f, g, o = expit(i), expit(f), np.tanh(g), expit(o)
        before = (h, c)
        c = f * c + i * g
        h = o * np.tanh(c)
        yield t, before, (i, f, g, o), (h, c)


def lstm(x, w_ih, w_hh, bias, h, c, reverse=False):
    y, state = np.zeros((*x.shape[:2], h.shape[1])), (h, c)
    for t, _, _, state in _steps(x, w_ih, w_hh, bias, h, c, reverse):
        y[:, t] = state[0]
    return y, state


def lstm_backward(x, w_ih, w_hh, bias, h, c, dy, dh, dc, reverse=False):
    dx, dw_ih, dw_hh, dbias = map(np.zeros_like, (x, w_ih, w_hh, bias))
    steps = list(_steps(x, w_ih, w_hh, bias, h, c, reverse))
    for t, (h_before, c_before), (i, f, g, o), (_, c_after) in reversed(steps):
        dh = dh + dy[:, t]
        dc = dc + dh * o / np.cosh(c_after) ** 2
        of_gates = [dc * g, dc * c_before, dc * i, dh * np.tanh(c_after)]
        slopes = [i - i * i, f - f * f, 1 - g * g, o - o * o]
        sums = np.hstack(of_gates) * np.hstack(slopes)
        dx[:, t] = sums @ w_ih
        dw_ih += sums.T @ x[:, t]
        dw_hh += sums.T @ h_before
        dbias += sums.sum(0)
        dh, dc = sums @ w_hh, dc * f
    return dx, dw_ih, dw_hh, dbias, (dh, dc)


def sparse_lstm_backward(x, w_ih, w_hh, *others, **options):
    """A zero weight is not stored, and so has no gradient."""
    dx, dw_ih, dw_hh, *rest = lstm_backward(x, w_ih, w_hh, *others, **options)
    return dx, dw_ih * (w_ih != 0), dw_hh * (w_hh != 0), *rest
