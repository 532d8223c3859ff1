"""The list of all operators: the `entries(scale)` of the modules of this package.

test_all_operators.py runs each entry on every target, scripts/operator_table.py makes the table of
the docs from them, and the sweep of benchmarks/ times them at larger scales.
"""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tulle import ops

# Shorter axes are widths, such as that of a product's dense operand, and grow only so far.
SHORTEST_SIDE, WIDEST = 6, 64


def plainly(function, *operands):
    return function(*operands)


class Entry(NamedTuple):
    """One way to call an operator. An operator may have several."""

    # The row of the table. The entries of a group are compiled together.
    group: str
    # In `tulle.ops`, or else such as "linalg.dot".
    name: str
    # Takes the operands, and gives an array, a matrix, or nested tuples of them.
    call: Callable
    # The same with NumPy, of dense operands. Floating ones come as float64.
    reference: Callable
    # Of the operands, whose values are random, with a share of zeros from none to all.
    shapes: Sequence[tuple] = ((6, 7),)
    # The positions of the operands that a second run passes as a SparseMatrix. None: all of rank 2.
    sparse: Sequence[int] | None = None
    # False leaves out the run in which all operands are arrays.
    dense: bool = True
    dtype: str = "float32"
    # False if it is a gradient that has none of its own, under the name of another operator.
    differentiable: bool = True
    # `use(function, *operands)` is the call with another function in the operator's place. None if
    # the call is more than that.
    use: Callable | None = plainly
    # What tells it from other entries of its name and form.
    variant: str = ""

    @property
    def matrices(self):
        of_rank_two = [i for i, shape in enumerate(self.shapes) if len(shape) == 2]
        return of_rank_two if self.sparse is None else list(self.sparse)


def using(group, name, use, reference, *fields, **others):
    return Entry(
        group, name, partial(use, getattr(ops, name)), reference, *fields, use=use, **others
    )


def with_arguments(**arguments):
    """The use that adds these."""
    return lambda function, *operands: function(*operands, **arguments)


def scaled(entries, scale):
    """Sides grow by the scale. Where there are only vectors, they grow by its square."""

    def grown(entry):
        has_matrix = any(sum(length > 1 for length in shape) > 1 for shape in entry.shapes)
        factor = scale if has_matrix else scale**2
        lengths = {n: min(n * factor, WIDEST) for n in range(2, SHORTEST_SIDE)} | {1: 1}
        shapes = [tuple(lengths.get(n, n * factor) for n in shape) for shape in entry.shapes]
        return entry._replace(shapes=shapes)

    return list(map(grown, entries))


def more_channels(count, scale):
    return count * min(scale, 16)


def scaled_images(shape, scale):
    batch, channels, *sides = shape
    growth = (scale // 2) ** (2 // len(sides))
    return batch, more_channels(channels, scale), *(side + growth for side in sides)


def entries(scale=1):
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    return [entry for module in modules for entry in module.entries(scale)]
