"""Puts what is here under the paths that TVM's scripts, and the manual, know it by."""

import sys

from tulle import ndarray, topi
from tulle.compat import _constants, _products, _references
from tulle.compat import _contrib as contrib
from tulle.compat import _make as make
from tulle.compat import _testing as testing

__all__ = ["cl", "contrib", "float32", "int8", "int32", "make", "testing"]

float32 = "float32"
int8 = "int8"
int32 = "int32"


def cl(dev_id: int = 0) -> ndarray.Context:
    """An OpenCL device. Tulle has no such target, so it never exists."""
    return ndarray.context("cl", dev_id)


# What `import` finds under each path.
_MODULES = {
    "contrib": contrib,
    "contrib.cc": contrib.cc,
    "contrib.cusparse": contrib.cusparse,
    "contrib.sparse": contrib.sparse,
    "contrib.util": contrib.util,
    "make": make,
    "testing": testing,
    "topi.testing": _references,
    "topi.util": _constants,
}
sys.modules.update({f"tulle.{path}": module for path, module in _MODULES.items()})

vars(ndarray).update(cl=cl, __all__=[*ndarray.__all__, "cl"])
vars(topi).update(testing=_references, util=_constants, __all__=[*topi.__all__, "testing", "util"])
vars(topi.sparse).update(
    csrmm=_products.csrmm,
    csrmv=_products.csrmv,
    dense=_products.dense,
    __all__=[*topi.sparse.__all__, "csrmm", "csrmv", "dense"],
)
