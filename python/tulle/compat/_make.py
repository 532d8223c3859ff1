"""Expression constructors, under the names that TVM scripts use."""

from tulle.expr import Select

__all__ = ["Select"]
