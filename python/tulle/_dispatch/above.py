"""What lower layers call in higher ones, as `A + B` calls `ops.add`. `_assembly` sets each."""

from collections.abc import Callable
from typing import Any

# The modules `tulle.ops` and `tulle._matrix.live`.
ops: Any
live: Any

# Each gives the module of that name, which it imports at its first call, and PyTorch with it.
autograd: Callable[[], Any]
compiling: Callable[[], Any]
recording: Callable[[], Any]
