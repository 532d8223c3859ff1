"""Tulle's benchmarks: `python -m benchmarks SUITE...`, from the root of the repository."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
