"""Tulle: a tensor compiler for sparse operators.

`sparse(A) @ B` multiplies with a kernel that is fitted to the matrix. For operators of your own,
define tensors with `placeholder` and `compute`, arrange their loops with `create_schedule`, and
compile them with `build`. `tulle.topi` holds ready-made operators and schedules.
"""

import importlib as _importlib
import typing as _typing

from tulle import (
    _assembly,  # noqa: F401
    _core,
    _pickled_names,  # noqa: F401
    compat,
    error,
    expr,
    linalg,
    module,
    mpi,
    ndarray,
    ops,
    schedule,
    target,
    tensor,
    topi,
)
from tulle import ndarray as nd
from tulle._files.from_any import sparse
from tulle._files.matrix_file import read
from tulle._files.write import write
from tulle._jit.function import jit
from tulle._matrix.matrix import SparseMatrix
from tulle._matrix.tensor import SparseTensor
from tulle._process import get_num_threads, set_num_threads, stats
from tulle._reuse.block import reuse
from tulle._reuse.lineage import Lineage, lineage
from tulle._reuse.replay import replay
from tulle._te.buffer import decl_buffer
from tulle._te.build import build, lower
from tulle._te.definitions import compute, placeholder, scan
from tulle._te.extern import call_packed, extern, get_global_func, register_func
from tulle._te.functions import (
    abs,
    acos,
    asin,
    atan,
    atan2,
    ceil,
    conj,
    cos,
    cosh,
    div,
    erf,
    erfc,
    exp,
    expm1,
    floor,
    floordiv,
    floormod,
    fmod,
    imag,
    indexdiv,
    indexmod,
    isnan,
    log,
    log1p,
    popcount,
    power,
    real,
    round,
    rsqrt,
    sigmoid,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    trunc,
    truncdiv,
    truncmod,
)
from tulle._te.gpu_axes import thread_axis
from tulle._te.reductions import comm_reducer, max, min, reduce_axis, sum
from tulle._te.scalars import (
    all,
    any,
    const,
    convert,
    if_then_else,
    max_value,
    min_value,
    thread_count,
    var,
)
from tulle._te.semiring import Semiring
from tulle._tuning import tuning
from tulle.compat._names import cl, contrib, float32, int8, int32, make, testing
from tulle.error import Error
from tulle.ndarray import context, cpu, gpu
from tulle.ops._edges import from_edges
from tulle.schedule import create_schedule

if _typing.TYPE_CHECKING:
    from tulle import onnx as onnx
    from tulle import torch as torch
else:

    def __getattr__(name: str) -> object:
        """These import the packages of their names, so they wait for their first use."""
        if name in ("onnx", "scipy", "torch"):
            return _importlib.import_module(f"tulle.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__version__ = _core.version

__all__ = [
    "Error",
    "Lineage",
    "Semiring",
    "SparseMatrix",
    "SparseTensor",
    "abs",
    "acos",
    "all",
    "any",
    "asin",
    "atan",
    "atan2",
    "build",
    "call_packed",
    "ceil",
    "cl",
    "comm_reducer",
    "compat",
    "compute",
    "conj",
    "const",
    "context",
    "contrib",
    "convert",
    "cos",
    "cosh",
    "cpu",
    "create_schedule",
    "decl_buffer",
    "div",
    "erf",
    "erfc",
    "error",
    "exp",
    "expm1",
    "expr",
    "extern",
    "float32",
    "floor",
    "floordiv",
    "floormod",
    "fmod",
    "from_edges",
    "get_global_func",
    "get_num_threads",
    "gpu",
    "if_then_else",
    "imag",
    "indexdiv",
    "indexmod",
    "int8",
    "int32",
    "isnan",
    "jit",
    "linalg",
    "lineage",
    "log",
    "log1p",
    "lower",
    "make",
    "max",
    "max_value",
    "min",
    "min_value",
    "module",
    "mpi",
    "nd",
    "ndarray",
    "ops",
    "placeholder",
    "popcount",
    "power",
    "read",
    "real",
    "reduce_axis",
    "register_func",
    "replay",
    "reuse",
    "round",
    "rsqrt",
    "scan",
    "schedule",
    "set_num_threads",
    "sigmoid",
    "sin",
    "sinh",
    "sparse",
    "sqrt",
    "stats",
    "sum",
    "tan",
    "tanh",
    "target",
    "tensor",
    "testing",
    "thread_axis",
    "thread_count",
    "topi",
    "trunc",
    "truncdiv",
    "truncmod",
    "tuning",
    "var",
    "write",
]
