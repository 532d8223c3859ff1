"""Recurrent layers."""

import lstm_reference
from operator_list import Entry
from tulle import ops

STATE = (2, 3)
OPERANDS = [(2, 4, 5), (12, 5), (12, 3), (12,), STATE, STATE]
WITH_GRADIENTS = [*OPERANDS, (2, 4, 3), STATE, STATE]


def forward(x, w_ih, w_hh, bias, h, c):
    return ops.lstm(x, w_ih, w_hh, bias, (h, c))


def backward(x, w_ih, w_hh, bias, h, c, dy, dh, dc):
    return ops.lstm_backward(x, w_ih, w_hh, bias, (h, c), dy=dy, dh=dh, dc=dc)


BACKWARD = Entry(
    "Recurrent", "lstm_backward", backward, lstm_reference.lstm_backward, WITH_GRADIENTS, ()
)
ENTRIES = [
    Entry("Recurrent", "lstm", forward, lstm_reference.lstm, OPERANDS),
    BACKWARD,
    BACKWARD._replace(reference=lstm_reference.sparse_lstm_backward, sparse=None, dense=False),
]
