"""Peers that take part only where they are installed."""

import importlib
import importlib.util
from typing import Any

import tulle
from benchmarks.race import Section


def peer(name: str) -> Any:
    """The module, or None."""
    if importlib.util.find_spec(name) is None:
        return None
    module = importlib.import_module(name)
    if name == "graphblas":
        module.ss.config["nthreads"] = tulle.get_num_threads()
    return module


def absent(*names: str) -> Section:
    missing = [name for name in names if importlib.util.find_spec(name) is None]
    return Section(f"Not installed: {', '.join(missing)}." if missing else "All peers take part.")


def finished(expression: Any, **options: Any) -> Any:
    """GraphBLAS's result, with none of its work put off."""
    return expression.new(**options).wait("materialize")
