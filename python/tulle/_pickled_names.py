"""A pickle names the module of a class or a function. Those of version 0.1.0 name these."""

import sys

from tulle._files import matrix_file
from tulle._matrix import formats, from_any, from_edges, product

sys.modules.update(
    {
        "tulle._edges": from_edges,
        "tulle._matrix_file": matrix_file,
        "tulle._matrix_formats": formats,
        "tulle._matrix_product": product,
        "tulle._sparse": from_any,
    }
)
