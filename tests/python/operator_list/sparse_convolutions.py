"""Convolutions with sparse filters."""

import math

import convolution_reference as reference
from operator_list import Entry
from tulle import ops


def _entry(name, expected, images, filters, **arguments):
    geometry = {"stride": 2, "padding": 1, **arguments}
    return Entry(
        "Convolution",
        name,
        lambda x, w: getattr(ops, name)(x, w, kernel_size=filters[2:], **geometry),
        lambda x, w: expected(x, w.reshape(filters), **geometry),
        [images, (filters[0], math.prod(filters[1:]))],
        dense=False,
    )


def _entries(name, x, w, y):
    return [
        _entry(name, reference.forward, x, w),
        _entry(f"{name}_backward_data", reference.backward_data, y, w, input_shape=x),
    ]


ENTRIES = [
    *_entries("conv1d", (2, 3, 7), (2, 3, 3), (2, 2, 4)),
    *_entries("conv2d", (2, 3, 5, 6), (4, 3, 3, 2), (2, 4, 3, 4)),
]
