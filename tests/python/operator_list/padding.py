from functools import partial

import numpy as np

from operator_list import scaled, using, with_arguments
from pad_reference import pad_backward

WIDTHS = ((1, 0), (2, 1))

ENTRIES = [
    using(
        "Padding",
        name,
        with_arguments(pad_width=WIDTHS, mode=mode),
        partial(reference, mode),
        variant=mode,
    )
    for mode in ("constant", "edge", "reflect")
    for name, reference in (
        ("pad", lambda mode, x: np.pad(x, WIDTHS, mode)),
        ("pad_backward", lambda mode, dy: pad_backward(dy, WIDTHS, mode)),
    )
]

entries = partial(scaled, ENTRIES)
