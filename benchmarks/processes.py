"""Measuring in a new process, for what an earlier call in this one would change."""

import multiprocessing
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def in_new_process(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def printed_by(*command: object) -> list[float]:
    """The numbers that a program prints."""
    return [float(word) for word in subprocess.check_output(list(map(str, command))).split()]


def printed_by_python(code: str, *arguments: object) -> list[float]:
    """The same for an interpreter that has imported nothing but what `code` does."""
    return printed_by(sys.executable, "-c", code, *arguments)
