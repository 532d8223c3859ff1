"""`tulle cache`: the kernels and tuning records that are kept on disk."""

from __future__ import annotations

import argparse
import json
import os

from tulle import _core
from tulle._cli.text import aligned, printable

SUMMARY = "show or clear the cache of compiled kernels and tuning records"

_CLEARERS = {"kernels": _core.clear_kernels, "records": _core.clear_records}


def _size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.0f} TB"


def _describe(usage: dict[str, int]) -> str:
    return f"{usage['files']} file{'' if usage['files'] == 1 else 's'}, {_size(usage['bytes'])}"


def _usage(pair: tuple[int, int]) -> dict[str, int]:
    return {"files": pair[0], "bytes": pair[1]}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--clear",
        nargs="?",
        const="kernels",
        choices=[*_CLEARERS, "all"],
        help="delete the kernels (the default), the tuning records, or both",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def run(arguments: argparse.Namespace) -> None:
    cleared = {
        name: _usage(clear())
        for name, clear in _CLEARERS.items()
        if arguments.clear in (name, "all")
    }
    folder, problem, limit, kernels, records = _core.cache_status()
    if arguments.json:
        report = {
            "folder": os.fsdecode(folder) or None,
            "problem": os.fsdecode(problem) or None,
            "limit_bytes": limit,
            "kernels": _usage(kernels),
            "records": _usage(records),
            "cleared": cleared,
        }
        print(json.dumps(report, indent=2))
        return
    bound = f"at most {_size(limit)}" if limit else "off, as TULLE_CACHE_SIZE is 0"
    rows = [(f"Cleared {name}", _describe(usage)) for name, usage in cleared.items()]
    rows += [
        ("Folder", printable(os.fsdecode(folder)) or "none"),
        ("Kernels", f"{_describe(_usage(kernels))} ({bound})"),
        ("Tuning records", _describe(_usage(records))),
    ]
    if problem:
        rows.append(("Nothing is stored", printable(os.fsdecode(problem))))
    print(aligned(rows))
