"""A pickle names the module of a class or a function. Those of version 0.1.0 name these."""

import sys

from tulle._matrix import formats, product

# Of the first three, a pickle can name only functions that the package itself has.
sys.modules.update(
    {
        **dict.fromkeys(
            ["tulle._edges", "tulle._matrix_file", "tulle._sparse"], sys.modules["tulle"]
        ),
        "tulle._matrix_formats": formats,
        "tulle._matrix_product": product,
    }
)
