"""The four ways to call Tulle."""

import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tulle
from benchmarks.race import Call
from benchmarks.sweep.grid import Trial
from benchmarks.sweep.operands import as_tensor
from tulle._cli.bench.matrices import aligned_empty
from tulle._jit.trees import leaves


def _jitted(trial: Trial) -> Any:
    @tulle.jit
    def swept(*operands: Any) -> Any:
        return trial.call(*operands)

    return swept


def _arrays(trial: Trial) -> list[np.ndarray]:
    return [operand for operand in trial.operands if isinstance(operand, np.ndarray)]


def _torch(trial: Trial) -> Call | None:
    return partial(trial.call, *map(as_tensor, trial.operands)) if _arrays(trial) else None


def _exported(trial: Trial) -> Call | None:
    """A module takes arrays, and writes into those that it is given."""
    function, arrays = _jitted(trial), _arrays(trial)
    results = leaves(function(*trial.operands))
    if not arrays or not all(isinstance(result, np.ndarray) for result in results):
        return None
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "export: .* only the shapes of the example")
        function.export(Path(folder, "swept.so"), *trial.operands)
        module = tulle.module.load(Path(folder, "swept.so"))
    outputs = [aligned_empty(result.shape, result.dtype) for result in results]
    for output in outputs:
        output.fill(0)  # Freed memory may hold another contender's result.

    def call() -> list[np.ndarray]:
        module(*arrays, *outputs)
        return outputs

    return call


# Each gives None for a job that cannot be put to it.
CALLS: dict[str, Callable[[Trial], Call | None]] = {
    "numpy": lambda trial: partial(trial.call, *trial.operands),
    "torch": _torch,
    "jit": lambda trial: partial(_jitted(trial), *trial.operands),
    "exported": _exported,
}
