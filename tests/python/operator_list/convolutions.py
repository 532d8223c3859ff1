"""Convolutions with dense filters."""

from functools import partial

import convolution_reference as reference
from operator_list import Entry
from tulle import ops


def _entry(name, expected, shapes, **arguments):
    call = partial(getattr(ops, name), stride=2, padding=1, **arguments)
    return Entry(
        "Convolution", name, call, partial(expected, stride=2, padding=1, **arguments), shapes
    )


def _entries(name, x, w, y):
    return [
        _entry(name, reference.forward, [x, w, w[:1]]),
        _entry(f"{name}_backward_data", reference.backward_data, [y, w], input_shape=x),
        _entry(f"{name}_backward_filter", reference.backward_filter, [x, y], filter_shape=w),
    ]


ENTRIES = [
    *_entries("conv1d", (2, 3, 7), (2, 3, 3), (2, 2, 4)),
    *_entries("conv2d", (2, 3, 5, 6), (4, 3, 3, 2), (2, 4, 3, 4)),
]
