"""A data gradient multiplies no zero that stands between or around the outputs."""

import math

import numpy as np
import pytest

import convolution_reference as reference
import tulle
from support import assert_close, random_array
from tulle import ops

# The shapes of the images and the filters, and the geometry.
CASES = {
    "border": ((2, 4, 6, 19), (5, 4, 3, 3), {}),
    "padded": ((1, 80, 5, 5), (80, 80, 3, 3), {"padding": 1}),
    "stride": ((2, 3, 9, 20), (4, 3, 3, 2), {"stride": (2, 3), "padding": ((2, 0), (1, 4))}),
    "pointwise": ((1, 3, 5, 6), (4, 3, 1, 1), {"stride": 2}),
    "depthwise": ((2, 3, 7, 9), (3, 1, 2, 3), {"groups": 3, "dilation": (3, 2), "padding": 1}),
    "line": ((2, 4, 30), (6, 2, 5), {"groups": 2, "dilation": 2}),
}


@pytest.mark.products(cusparse=False)
@pytest.mark.sampled
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_only_the_positions_that_a_weight_touches_feel_it(target, rng, case, is_sparse):
    images, filters, geometry = CASES[case]
    w = random_array(rng, filters)
    dy = random_array(rng, reference.forward(np.zeros(images), w, **geometry).shape)
    w.flat[[0, -1]] = np.inf, np.nan
    # These are operands, of either sign, so they do give NaN.
    dy[..., -1], dy[..., -2] = 0.0, -0.0
    expected = reference.backward_data(dy, w, images, **geometry)
    assert np.isinf(expected).any() or case == "pointwise"

    matrix = w.reshape(filters[0], math.prod(filters[1:]))
    weights = tulle.sparse(matrix, target=target) if is_sparse else matrix
    backward = getattr(ops, f"conv{len(images) - 2}d_backward_data")
    gradient = tulle.jit(
        lambda dy: backward(dy, weights, images, kernel_size=filters[2:], **geometry), target=target
    )
    assert_close(gradient(dy), expected)
