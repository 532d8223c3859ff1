"""The list of all operators: the `ENTRIES` of the modules of this package.

test_all_operators.py runs each entry on every target, and scripts/operator_table.py makes the
table of the docs from them.
"""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from typing import NamedTuple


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

    @property
    def matrices(self):
        of_rank_two = [i for i, shape in enumerate(self.shapes) if len(shape) == 2]
        return of_rank_two if self.sparse is None else list(self.sparse)


def entries():
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return [x for name in names for x in importlib.import_module(f"{__name__}.{name}").ENTRIES]
