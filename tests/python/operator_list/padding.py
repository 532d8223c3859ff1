from functools import partial

import numpy as np

from operator_list import Entry
from pad_reference import pad_backward
from tulle import ops

WIDTHS = ((1, 0), (2, 1))

ENTRIES = [
    Entry("Padding", name, partial(call, pad_width=WIDTHS, mode=mode), partial(reference, mode))
    for mode in ("constant", "edge", "reflect")
    for name, call, reference in (
        ("pad", ops.pad, lambda mode, x: np.pad(x, WIDTHS, mode)),
        ("pad_backward", ops.pad_backward, lambda mode, dy: pad_backward(dy, WIDTHS, mode)),
    )
]
