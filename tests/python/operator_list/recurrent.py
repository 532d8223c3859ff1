"""Recurrent layers."""

from functools import partial

import lstm_reference
from operator_list import using
from tulle import ops


def _forward(lstm, x, w_ih, w_hh, bias, h, c):
    return lstm(x, w_ih, w_hh, bias, (h, c))


def _backward(lstm_backward, x, w_ih, w_hh, bias, h, c, dy, dh, dc):
    return lstm_backward(x, w_ih, w_hh, bias, (h, c), dy=dy, dh=dh, dc=dc)


forward, backward = partial(_forward, ops.lstm), partial(_backward, ops.lstm_backward)


def entries(scale):
    batch, steps = 2 + scale // 8, 4 + scale // 5
    features, width = (length * min(scale, 50) for length in (5, 3))
    state, gates = (batch, width), 4 * width
    operands = [(batch, steps, features), (gates, features), (gates, width), (gates,), state, state]
    with_gradients = [*operands, (batch, steps, width), state, state]
    gradient = using(
        "Recurrent", "lstm_backward", _backward, lstm_reference.lstm_backward, with_gradients, ()
    )
    return [
        using("Recurrent", "lstm", _forward, lstm_reference.lstm, operands),
        gradient,
        gradient._replace(reference=lstm_reference.sparse_lstm_backward, sparse=None, dense=False),
    ]
