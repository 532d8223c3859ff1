"""The rules of `table`, written with `tulle.ops`."""

from tulle._autograd.rules import (  # noqa: F401
    aggregation,
    attention,
    elementwise,
    networks,
    products,
    reductions,
    shapes,
    sparse,
)
