"""Convolutions with dense filters."""

from functools import partial

import convolution_reference as reference
from operator_list import more_channels, scaled_images, using, with_arguments

GEOMETRY = {"stride": 2, "padding": 1}


def layers(scale):
    """The name of each, and the shapes of its images, filters and result."""
    for name, images, (count, _, *kernel) in [
        ("conv1d", (2, 3, 7), (2, 3, 3)),
        ("conv2d", (2, 3, 5, 6), (4, 3, 3, 2)),
    ]:
        x = scaled_images(images, scale)
        w = (more_channels(count, scale), x[1], *kernel)
        sides = [(side + 2 - size) // 2 + 1 for side, size in zip(x[2:], kernel, strict=True)]
        yield name, x, w, (x[0], w[0], *sides)


def _entry(name, expected, shapes, **arguments):
    arguments |= GEOMETRY
    use = with_arguments(**arguments)
    return using("Convolution", name, use, partial(expected, **arguments), shapes)


def _entries(name, x, w, y):
    return [
        _entry(name, reference.forward, [x, w, w[:1]]),
        _entry(f"{name}_backward_data", reference.backward_data, [y, w], input_shape=x),
        _entry(f"{name}_backward_filter", reference.backward_filter, [x, y], filter_shape=w),
    ]


def entries(scale):
    return [entry for layer in layers(scale) for entry in _entries(*layer)]
