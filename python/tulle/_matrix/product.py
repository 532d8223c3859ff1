"""The product of a sparse matrix and a dense operand of any library.

`on_right` says that the matrix is the right factor.
"""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tulle import _arrays as arrays
from tulle import _core, _expect, error
from tulle._arrays import HOST

DENSE = "matmul: the dense operand"
OUT = "matmul: out"


class Options(NamedTuple):
    """Those of `ops.matmul`, where "" stands for no schedule."""

    extended: bool = False
    schedule: str = ""

    @staticmethod
    def checked(extended: object, schedule: object, where: str) -> Options:
        if schedule is not None:
            schedule = _expect.choice(schedule, ("vector", "adaptive"), f"{where}: schedule")
        return Options(_expect.flag(extended, f"{where}: extended"), schedule or "")

    @staticmethod
    def among(attributes: Mapping[str, Any]) -> Options:
        return Options.checked(
            attributes.get("extended", False), attributes.get("schedule"), "matmul"
        )

    def attributes(self) -> dict[str, Any]:
        """For a node of a graph, which names only those that are set."""
        return {name: value for name, value in self._asdict().items() if value}


USUAL = Options()


class Explanation(str):
    """The text that describes a product's plan, with its parts as attributes."""

    format: str  # type: ignore[assignment]  # As in SciPy; this text is no template.
    parameters: dict[str, int]
    choices: dict[str, int]
    reason: str
    ir: str

    def __repr__(self) -> str:
        return str(self)


def two_sparse_factors(where: str) -> error.TypeError:
    if where == "explain":
        return error.TypeError("explain: the operand must be dense, but both factors are sparse")
    return error.TypeError(
        f"{where}: both factors are sparse, but only one is a SparseMatrix; "
        "convert the other with tulle.sparse"
    )


def nothing_to_scale(beta: float) -> error.ValueError:
    return error.ValueError(f"matmul: beta is {_expect.shown(beta)}, but there is no out to scale")


def refuse_sparse(operand: Any, where: str) -> None:
    if arrays.is_scipy_sparse(operand) or arrays.is_torch_sparse(operand):
        raise two_sparse_factors(where)


def _dense(operand: Any, where: str) -> Any:
    refuse_sparse(operand, where)
    return arrays.readable(operand, f"{where}: the dense operand")


def factor(value: Any, name: str) -> float:
    if isinstance(value, (int, numbers.Integral, np.bool_)):  # The first is the quickest to ask.
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    raise _expect.mismatch(f"matmul: {name}", "a real number", value)


def check_device(matrix: _core.Matrix, device: _core.Context, where: str) -> None:
    if device not in (HOST, matrix.device):
        raise error.ValueError(
            f"{where} is on {device}, but the matrix is on {matrix.device}. "
            f"Move the array, or the matrix with to(tulle.{device})."
        )


def _empty_result(matrix: _core.Matrix, on_right: bool, dense: Any, device: _core.Context) -> Any:
    if isinstance(dense, np.ndarray):
        return matrix.numpy_result(on_right, dense)
    shape, dtype = arrays.describe(dense, DENSE)
    result = matrix.result_type(dtype, arrays.promotes_as_numpy(dense))
    return arrays.empty_beside(dense, matrix.result_shape(on_right, shape), result, device)


def _multiply_host_arrays_on_gpu(
    matrix: _core.Matrix,
    on_right: bool,
    dense: Any,
    out: Any,
    alpha: float,
    beta: float,
    options: Options,
) -> None:
    gpu = matrix.device
    source, destination = arrays.view(dense, DENSE), arrays.view(out, OUT)
    _core.check_product_output(destination, source)
    if beta == 0:
        result = _core.empty(destination.shape, destination.dtype, gpu)
    else:
        result = destination.copyto(gpu)
    matrix.multiply(on_right, (source.copyto(gpu), result, alpha, beta), options)
    result.copyto(destination)


def multiply(
    matrix: _core.Matrix,
    on_right: bool,
    operand: Any,
    out: Any,
    alpha: Any,
    beta: Any,
    options: Options = USUAL,
) -> Any:
    dense = _dense(operand, "matmul")
    alpha, beta = factor(alpha, "alpha"), factor(beta, "beta")
    device = arrays.device_of(dense, DENSE)
    check_device(matrix, device, DENSE)
    if out is not None:
        arrays.check_writable(out, OUT)
        if (place := arrays.device_of(out, OUT)) != device:
            raise error.ValueError(f"{OUT} is on {place}, but the dense operand is on {device}")
        arrays.note_written(out)
    elif beta != 0:
        raise nothing_to_scale(beta)
    else:
        out = _empty_result(matrix, on_right, dense, device)
    if device == matrix.device:
        matrix.multiply(on_right, (dense, out, alpha, beta), options)
    else:
        _multiply_host_arrays_on_gpu(matrix, on_right, dense, out, alpha, beta, options)
    return out


def _explanation(text: str, *parts: Any) -> Explanation:
    result = Explanation(text)
    result.format, result.parameters, result.choices, result.reason, result.ir = parts
    return result


def explain_compact(
    matrix: _core.Matrix,
    on_right: bool,
    shape: Sequence[int],
    dtype: str,
    result: str,
    options: Options = USUAL,
) -> Explanation:
    return _explanation(*matrix.explain_compact(on_right, shape, dtype, result, options))


def explain(matrix: _core.Matrix, on_right: bool, operand: Any, options: Options) -> Explanation:
    dense = _dense(arrays.detached(operand), "explain")
    view = arrays.view(dense, "explain: the dense operand")
    check_device(matrix, view.ctx, "explain: the dense operand")
    result = matrix.result_type(view.dtype, arrays.promotes_as_numpy(dense))
    if view.ctx != matrix.device:  # The product would run on a compact copy.
        return explain_compact(matrix, on_right, view.shape, view.dtype, result, options)
    return _explanation(*matrix.explain(on_right, view, result, options))
