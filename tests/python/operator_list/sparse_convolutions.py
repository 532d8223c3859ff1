"""Convolutions with sparse filters."""

import math

import convolution_reference as reference
from operator_list import using, with_arguments
from operator_list.convolutions import GEOMETRY, layers


def _entry(name, expected, images, filters, **arguments):
    geometry = GEOMETRY | arguments
    return using(
        "Convolution",
        name,
        with_arguments(kernel_size=filters[2:], **geometry),
        lambda x, w: expected(x, w.reshape(filters), **geometry),
        [images, (filters[0], math.prod(filters[1:]))],
        dense=False,
    )


def _entries(name, x, w, y):
    return [
        _entry(name, reference.forward, x, w),
        _entry(f"{name}_backward_data", reference.backward_data, y, w, input_shape=x),
    ]


def entries(scale):
    return [entry for layer in layers(scale) for entry in _entries(*layer)]
