"""A jit function that writes to an array gives what NumPy gives, or raises."""

import numpy as np
import pytest

import tulle
from support import raises

pytestmark = pytest.mark.llvm


@pytest.mark.parametrize("length", [4, 300_000])
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_an_array_that_changes_after_its_use(library, length):
    zeros = pytest.importorskip(library).zeros
    kept = zeros(length)

    def refills(x):
        scratch = zeros(length)
        alias = scratch[:]
        for value in (1, 2):
            alias[:] = value
            x = x + scratch
        return x

    def marks_one(x):
        kept[1] = 1
        y = x + kept
        kept[1] = 0
        return y

    def clears_its_argument(x):
        y = x + 1
        kept[:] = 5
        return y

    def marks_its_argument(x):
        y = x + 1
        kept[1] += 1
        return y

    for function in (refills, marks_one, marks_one, clears_its_argument, marks_its_argument):
        with raises(ValueError, "changed after the function had used it"):
            tulle.jit(function)(kept)


@pytest.mark.parametrize("length", [4, 300_000])
def test_an_array_that_changes_between_calls_or_in_a_later_one(length):
    weights = np.zeros(length)

    @tulle.jit
    def function(x, resets=False):
        y = x + weights
        if resets:
            weights[1] = 0
        return y

    for value in (1, 2):
        weights[:] = value
        np.testing.assert_array_equal(function(np.ones(length)), np.full(length, value + 1))
    with raises(ValueError, "changed after"):
        function(np.ones(length), resets=True)


def aliased(x):
    y = x * 2
    same, other, copied = y, x * 2, y.copy()
    y += np.full(4, 0.5)
    y **= 2
    return same, other, copied


def through_a_view(x):
    y = (x + 1).reshape(4)
    y -= 3
    total = x.sum()
    total += y
    own = x.flatten()
    own *= 3
    return y, total, own


@pytest.mark.parametrize("function", [aliased, through_a_view])
def test_updates_in_place_mean_what_they_do_in_numpy(function):
    x = np.arange(4, dtype="float32")
    for actual, expected in zip(tulle.jit(function)(x), function(x), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_updates_that_would_be_lost_raise():
    def argument(state):
        state["w"] -= 1

    def view_of_an_argument(state):
        row = state["w"].T[0]
        row *= 2

    def base_of_a_view(state):
        y = state["w"] * 2
        row = y[0]
        y += 1
        return row

    def item(state):
        state["w"] = state["w"] - 1

    for function, message in [
        (argument, "cannot update the caller's array"),
        (view_of_an_argument, "cannot update the caller's array"),
        (base_of_a_view, "updated in place"),
        (item, "has changed a list or a dict"),
    ]:
        with raises(ValueError, message):
            tulle.jit(function)({"w": np.ones((2, 3))})
